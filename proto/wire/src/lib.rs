//! Messages between agents, and to the keeper.
