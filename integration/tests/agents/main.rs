//! Whole agents, from outside: real processes, driven through the API and the CLI.

pub mod harness;

mod cluster;
mod events;
mod jobs;
mod reports;
mod safety;
mod scheduling;
mod signals;
mod tls;
