//! Scenarios for the simulator.

mod consensus;
mod jobs;
mod periodic;
mod rollouts;
