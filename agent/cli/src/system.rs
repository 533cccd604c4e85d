//! `system`.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::api::Api;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Forget finished jobs, allocations, evaluations and deployments, and nodes that are down
    Gc,
    /// Count again
    #[command(subcommand)]
    Reconcile(Reconcile),
}

#[derive(clap::Subcommand)]
pub enum Reconcile {
    /// Count every job's allocations and children again
    Summaries,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let path = match self {
            Self::Gc => "/v1/system/gc",
            Self::Reconcile(Reconcile::Summaries) => "/v1/system/reconcile/summaries",
        };
        api.at(path).put(&Value::Null).map(drop).context("Error running the system command")
    }
}
