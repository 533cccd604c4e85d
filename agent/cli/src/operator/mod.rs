//! `operator`.

mod autopilot;
mod http;
mod keyring;
mod raft;
mod scheduler;
mod snapshot;

use crate::api::Api;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a request to the API, with the usual address, token and certificates
    Api(http::Call),
    /// Look at the servers' health, and how it is judged
    #[command(subcommand)]
    Autopilot(autopilot::Autopilot),
    /// Print an agent's metrics
    Metrics(http::Metrics),
    /// Look at and change which servers vote and lead
    #[command(subcommand)]
    Raft(raft::Raft),
    /// Manage the cluster's keyring
    #[command(subcommand)]
    Root(keyring::Root),
    /// Look at and change the scheduler's settings
    #[command(subcommand)]
    Scheduler(scheduler::Scheduler),
    /// Back up and restore the cluster's state
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
}

impl Command {
    pub fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::Autopilot(command) => command.run(api),
            Self::Api(command) => command.run(api),
            Self::Metrics(command) => command.run(api),
            Self::Raft(command) => command.run(api),
            Self::Root(command) => command.run(api),
            Self::Scheduler(command) => command.run(api),
            Self::Snapshot(command) => command.run(api),
        }
    }
}
