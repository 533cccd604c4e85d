//! The replicated tables, and the commands that change them.
