//! Tests from outside: whole agents, and the seeded simulator.

pub mod sim;
