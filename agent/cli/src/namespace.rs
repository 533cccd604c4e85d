//! `namespace`.

use anyhow::{Context, Result};
use serde_json::json;

use crate::api::{Api, escape};
use crate::show::{Fields, Format, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a namespace, or change its description
    Apply {
        #[arg(long)]
        description: Option<String>,
        name: String,
    },
    /// Delete a namespace that has no variables and no live jobs
    Delete { name: String },
    /// List the namespaces
    List(Format),
    /// Show a namespace
    Status {
        #[command(flatten)]
        format: Format,
        name: String,
    },
}

const COLUMNS: [&str; 2] = ["Name", "Description"];

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |name: &str| api.at(format_args!("/v1/namespace/{}", escape(name)));
        match self {
            Self::Apply { description, name } => {
                let mut namespace =
                    at(&name).get_if_found().context("Error looking up namespace")?.unwrap_or(json!({}));
                description.into_iter().for_each(|text| namespace["Description"] = text.into());
                at(&name).put(&namespace).context("Error applying namespace")?;
                println!("Successfully applied namespace {name:?}!");
            }
            Self::Delete { name } => {
                at(&name).delete().context("Error deleting namespace")?;
                println!("Successfully deleted namespace {name:?}!");
            }
            Self::List(format) => {
                let all = api.at("/v1/namespaces").get().context("Error retrieving namespaces")?;
                format.show(&all, || {
                    println!("{}", Table::of(COLUMNS, all.items(), |it| COLUMNS.map(|key| it.text(key))));
                    Ok(())
                })?;
            }
            Self::Status { format, name } => {
                let namespace = at(&name).get().context("Error retrieving namespace")?;
                format.show(&namespace, || {
                    println!("{}", Table::pairs(COLUMNS.map(|key| (key, namespace.text(key)))));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
