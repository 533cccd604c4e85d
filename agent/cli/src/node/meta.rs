//! `node meta`.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::api::{Api, Request};
use crate::flags::key_and_value;
use crate::show::{Fields, Format, Table, plain, section};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set or remove a node's metadata. The change outlives a restart
    Apply {
        #[command(flatten)]
        target: Target,
        /// Keys to remove, separated by commas
        #[arg(long, value_name = "KEYS", value_delimiter = ',')]
        unset: Vec<String>,
        #[arg(value_name = "KEY=VALUE", value_parser = key_and_value, required_unless_present = "unset")]
        set: Vec<(String, String)>,
    },
    /// Show a node's metadata, and where each key comes from
    Read {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The node's ID, or the start of it [default: the agent's own node]
    #[arg(long)]
    node_id: Option<String>,
}

impl Target {
    fn request<'a>(&self, api: &'a Api) -> Result<Request<'a>> {
        let id = self.node_id.as_deref().map(|prefix| super::find(api, Some(prefix))).transpose()?;
        Ok(api.at("/v1/client/metadata").maybe("node_id", id))
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Apply { target, unset, set } => {
                let mut meta: Map<_, _> = unset.into_iter().map(|key| (key, Value::Null)).collect();
                meta.extend(set.into_iter().map(|(key, value)| (key, value.into())));
                target.request(api)?.put(&json!({"Meta": meta})).map(drop).context("Error applying node metadata")
            }
            Self::Read { target, format } => {
                let meta = target.request(api)?.get().context("Error reading node metadata")?;
                let shown = |value: &Value| if value.is_null() { "<unset>".to_owned() } else { plain(value) };
                let pairs = |key: &str| Table::pairs(meta[key].entries().map(|(key, value)| (key, shown(value))));
                format.show(&meta, || {
                    println!("All Meta\n{}", pairs("Meta"));
                    section("Dynamic Meta", pairs("Dynamic"));
                    section("Static Meta", pairs("Static"));
                    Ok(())
                })
            }
        }
    }
}
