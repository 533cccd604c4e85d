//! A supervision tree for actix actors.
