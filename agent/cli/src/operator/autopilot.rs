//! `operator autopilot`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use troupe_model::Duration;

use crate::api::{Api, Refused};
use crate::show::{Fields, Format, Table, plain};

#[derive(clap::Subcommand)]
pub enum Autopilot {
    /// Show how each server is doing
    Health(Format),
    /// Show the settings
    GetConfig,
    /// Change the settings that are named, and keep the rest
    SetConfig {
        /// Remove servers that have gone silent
        #[arg(long)]
        cleanup_dead_servers: Option<bool>,
        /// A server that the leader has not heard for longer is unhealthy
        #[arg(long)]
        last_contact_threshold: Option<Duration>,
        /// So is one that lacks more entries
        #[arg(long)]
        max_trailing_logs: Option<u64>,
        /// Clean-up never leaves fewer voters
        #[arg(long)]
        min_quorum: Option<u32>,
        /// How long a newcomer must be healthy before it votes
        #[arg(long)]
        server_stabilization_time: Option<Duration>,
    },
}

const SETTINGS: [&str; 5] =
    ["CleanupDeadServers", "LastContactThreshold", "MaxTrailingLogs", "MinQuorum", "ServerStabilizationTime"];

impl Autopilot {
    pub fn run(self, api: &Api) -> Result<()> {
        let settings = api.at("/v1/operator/autopilot/configuration");
        match self {
            Self::Health(format) => {
                let health = match api.at("/v1/operator/autopilot/health").get().map_err(anyhow::Error::downcast) {
                    Ok(health) => health,
                    // That is how an unhealthy cluster answers.
                    Err(Ok(Refused { status: 429, message })) => serde_json::from_str(&message)?,
                    Err(other) => return Err(other.map_or_else(|error| error, Into::into)),
                };
                let columns = "ID Name Address SerfStatus Version Leader Voter Healthy LastContact LastTerm LastIndex StableSince";
                format.show(&health, || {
                    for key in ["Healthy", "FailureTolerance", "Leader"] {
                        println!("{key}: {}", health.text(key));
                    }
                    println!("Voters:");
                    health["Voters"].items().iter().for_each(|voter| println!("\t{}", plain(voter)));
                    println!(
                        "Servers:\n{}",
                        Table::of_fields(&Vec::from_iter(columns.split(' ')), health["Servers"].items())
                    );
                    Ok(())
                })?;
            }
            Self::GetConfig => {
                let config = settings.get().context("Error querying the autopilot's settings")?;
                SETTINGS.iter().for_each(|key| println!("{key} = {}", config.text(key)));
            }
            Self::SetConfig {
                cleanup_dead_servers,
                last_contact_threshold,
                max_trailing_logs,
                min_quorum,
                server_stabilization_time,
            } => {
                let mut config = settings.get().context("Error querying the autopilot's settings")?;
                let text = |time: Option<Duration>| time.map(|time| time.to_string().into());
                let given: [Option<Value>; 5] = [
                    cleanup_dead_servers.map(Into::into),
                    text(last_contact_threshold),
                    max_trailing_logs.map(Into::into),
                    min_quorum.map(Into::into),
                    text(server_stabilization_time),
                ];
                SETTINGS
                    .iter()
                    .zip(given)
                    .filter_map(|(key, value)| Some((key, value?)))
                    .for_each(|(key, value)| config[key] = value);
                let was_set =
                    settings.with("cas", &config["ModifyIndex"]).put(&config).context("Error changing the settings")?;
                ensure!(was_set == true, "The settings were changed by someone else meanwhile: try again");
                println!("Configuration updated!");
            }
        }
        Ok(())
    }
}
