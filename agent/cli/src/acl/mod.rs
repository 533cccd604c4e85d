//! `acl`.

mod policy;
mod role;
mod token;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::api::Api;
use crate::files::read_text;
use crate::show::Format;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the first management token. Run it on an agent's own machine, or with a client certificate
    Bootstrap {
        #[command(flatten)]
        format: Format,
        /// A file that holds a UUID to use as its secret, or - for standard input
        file: Option<PathBuf>,
    },
    /// Manage policies, which say what may be done
    #[command(subcommand)]
    Policy(policy::Command),
    /// Manage roles, which are named sets of policies
    #[command(subcommand)]
    Role(role::Command),
    /// Manage tokens
    #[command(subcommand)]
    Token(token::Command),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Bootstrap { format, file } => {
                let secret = file.map(|file| read_text(&file)).transpose()?.unwrap_or_default();
                let body = json!({"BootstrapSecret": secret.trim_start_matches('\u{feff}').trim()});
                token::show(&format, &api.at("/v1/acl/bootstrap").put(&body).context("Error bootstrapping")?)
            }
            Self::Policy(command) => command.run(api),
            Self::Role(command) => command.run(api),
            Self::Token(command) => command.run(api),
        }
    }
}
