//! `node`.

pub mod status;

use anyhow::{Context, Result, bail};

use crate::api::Api;
use crate::show::Fields;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, or show one
    Status(status::Status),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Status(status) => status.run(api),
        }
    }
}

/// The whole ID of the node with this prefix or, with none, of the agent's own.
pub fn find(api: &Api, prefix: Option<&str>) -> Result<String> {
    if let Some(prefix) = prefix {
        return api.find_id("node", "/v1/nodes", prefix);
    }
    match api.at("/v1/agent/self").get().context("Error querying the agent")?["stats"]["client"].text("node_id") {
        id if id.is_empty() => bail!("The agent runs no client, so it has no node of its own"),
        id => Ok(id),
    }
}
