//! Scenarios for the simulator.

mod consensus;
mod jobs;
mod rollouts;
