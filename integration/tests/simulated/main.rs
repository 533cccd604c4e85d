//! Scenarios for the simulator.

mod consensus;
