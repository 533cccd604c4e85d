//! Connections between agents, and the frames on them.
