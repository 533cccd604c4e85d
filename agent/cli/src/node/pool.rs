//! `node pool`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use troupe_jobspec::hcl1::{self, Item};

use crate::api::{Api, Paging, escape};
use crate::files::read_text;
use crate::show::{Detail, Fields, Format, Table, section};
use crate::{job, spec};

const EXAMPLE: &str = r#"node_pool "example" {
  description = "The nodes whose client config says node_pool = \"example\""

  meta {
    owner = "platform"
  }
}
"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or change a pool
    Apply {
        /// The file is in the API's JSON
        #[arg(long)]
        json: bool,
        /// The file, or - for standard input
        file: PathBuf,
    },
    /// Delete a pool that has no nodes and no live jobs
    Delete { pool: String },
    /// Show a pool
    Info {
        #[command(flatten)]
        format: Format,
        pool: String,
    },
    /// Write an example pool file, pool.nomad.hcl
    Init(spec::Init),
    /// List a pool's jobs
    Jobs(Members),
    /// List the pools
    List {
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        format: Format,
    },
    /// List a pool's nodes
    Nodes(Members),
}

#[derive(clap::Args)]
pub struct Members {
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
    pool: String,
}

impl Members {
    fn show(&self, api: &Api, kind: &str, table: impl FnOnce(&[Value]) -> String) -> Result<()> {
        let request = api.at(format_args!("/v1/node/pool/{}/{kind}", escape(&self.pool)));
        let members = self.paging.get(request).with_context(|| format!("Error querying {kind}"))?;
        self.format
            .print(&members, || if members.items().is_empty() { format!("No {kind}") } else { table(members.items()) })
    }
}

fn node_table(nodes: &[Value], detail: Detail) -> Table {
    Table::of(["ID", "DC", "Name", "Class", "Drain", "Eligibility", "Status"], nodes, |node| {
        let keys = ["ID", "Datacenter", "Name", "NodeClass", "Drain", "SchedulingEligibility", "Status"];
        keys.map(|key| if key == "ID" { detail.id(node, key) } else { node.text(key) })
    })
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let at = |pool: &str| api.at(format_args!("/v1/node/pool/{}", escape(pool)));
        match self {
            Self::Apply { json, file } => {
                let pool =
                    read(&read_text(&file)?, json).with_context(|| format!("Error reading {}", file.display()))?;
                api.at("/v1/node/pools").put(&pool).context("Error applying node pool")?;
                println!("Successfully applied node pool {:?}!", pool.text("Name"));
            }
            Self::Delete { pool } => {
                at(&pool).delete().context("Error deleting node pool")?;
                println!("Successfully deleted node pool {pool:?}!");
            }
            Self::Info { format, pool } => {
                let pool = api.find("node pool", "/v1/node/pools", &pool)?;
                format.show(&pool, || {
                    println!("{}", Table::of_record(&["Name", "Description"], &pool));
                    section(
                        "Metadata",
                        match pool["Meta"].entries().next() {
                            Some(_) => Table::of_map(&pool["Meta"]).to_string(),
                            None => "No metadata".into(),
                        },
                    );
                    Ok(())
                })?;
            }
            Self::Init(init) => init.write("node pool", "pool.nomad", EXAMPLE, read(EXAMPLE, false)?)?,
            Self::List { paging, format } => {
                let pools = paging.get(api.at("/v1/node/pools")).context("Error querying node pools")?;
                format.print(&pools, || Table::of_fields(&["Name", "Description"], pools.items()))?;
            }
            Self::Jobs(members) => members.show(api, "jobs", |jobs| job::status::table(api, jobs))?,
            Self::Nodes(members) => {
                members.show(api, "nodes", |nodes| node_table(nodes, members.detail).to_string())?
            }
        }
        Ok(())
    }
}

/// Reads a pool file into the API's JSON.
fn read(text: &str, is_json: bool) -> Result<Value> {
    use hcl1::Value::Object;
    if is_json {
        return spec::json(text);
    }
    let only = |items: &[Item]| match items {
        [Item { key, value: Object(inner), .. }] => Some((key.clone(), inner.clone())),
        _ => None,
    };
    let block =
        only(&hcl1::parse(text)?).filter(|(kind, _)| kind == "node_pool").and_then(|(_, labelled)| only(&labelled));
    let (name, settings) = block.context("it must hold one block, node_pool \"NAME\" { … }")?;
    let mut pool = spec::described("node pool", settings, &["scheduler_config", "node_identity_ttl"])?;
    pool["Name"] = json!(name);
    Ok(pool)
}

#[test]
fn pool_files_are_read_or_refused_by_line() {
    let pool = read(&format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")), false).unwrap();
    assert_eq!((&pool["Name"], &pool["Meta"]), (&json!("example"), &json!({"owner": "platform"})));
    let refusal = read("node_pool \"a\" {\n scheduler_config {}\n}", false).unwrap_err();
    assert_eq!(refusal.to_string(), "line 2: Troupe does not support scheduler_config");
}
