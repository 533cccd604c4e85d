//! `node pool`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use troupe_jobspec::hcl1::{self, Item};

use crate::api::{Api, Paging, escape};
use crate::job::source::read_text;
use crate::show::{Detail, Fields, Format, Table, plain, section};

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
    Init,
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
    /// Each column is a heading and its key.
    fn show<const N: usize>(&self, api: &Api, kind: &str, columns: [(&str, &str); N]) -> Result<()> {
        let request = api.at(format_args!("/v1/node/pool/{}/{kind}", escape(&self.pool)));
        let members = self.paging.get(request).with_context(|| format!("Error querying {kind}"))?;
        let cell =
            |it: &Value, key| if (kind, key) == ("nodes", "ID") { self.detail.id(it, key) } else { it.text(key) };
        let table = Table::of(columns.map(|it| it.0), members.items(), |it| columns.map(|(_, key)| cell(it, key)));
        self.format.show(&members, || {
            println!("{}", table.or(&format!("No {kind}")));
            Ok(())
        })
    }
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
                let pool = at(&pool).get().context("Error retrieving node pool")?;
                format.show(&pool, || {
                    println!("{}", Table::pairs(["Name", "Description"].map(|key| (key, pool.text(key)))));
                    section("Metadata", Table::pairs(pool["Meta"].entries().map(|(key, value)| (key, plain(value)))));
                    Ok(())
                })?;
            }
            Self::Init => {
                let written =
                    fs::File::create_new("pool.nomad.hcl").and_then(|mut it| it.write_all(EXAMPLE.as_bytes()));
                written.context("Error writing pool.nomad.hcl")?;
                println!("Example node pool specification written to pool.nomad.hcl");
            }
            Self::List { paging, format } => {
                let pools = paging.get(api.at("/v1/node/pools")).context("Error querying node pools")?;
                let columns = ["Name", "Description"];
                format.show(&pools, || {
                    println!("{}", Table::of(columns, pools.items(), |pool| columns.map(|key| pool.text(key))));
                    Ok(())
                })?;
            }
            Self::Jobs(members) => {
                members.show(api, "jobs", ["ID", "Type", "Priority", "Status"].map(|key| (key, key)))?
            }
            Self::Nodes(members) => {
                let columns = [
                    ("ID", "ID"),
                    ("DC", "Datacenter"),
                    ("Name", "Name"),
                    ("Class", "NodeClass"),
                    ("Drain", "Drain"),
                    ("Eligibility", "SchedulingEligibility"),
                    ("Status", "Status"),
                ];
                members.show(api, "nodes", columns)?;
            }
        }
        Ok(())
    }
}

/// Reads a pool file into the API's JSON.
fn read(text: &str, is_json: bool) -> Result<Value> {
    use hcl1::Value::{Object, String};
    if is_json {
        return Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
    }
    let only = |items: &[Item]| match items {
        [Item { key, value: Object(inner), .. }] => Some((key.clone(), inner.clone())),
        _ => None,
    };
    let block =
        only(&hcl1::parse(text)?).filter(|(kind, _)| kind == "node_pool").and_then(|(_, labelled)| only(&labelled));
    let (name, settings) = block.context("it must hold one block, node_pool \"NAME\" { … }")?;
    let mut pool = json!({"Name": name});
    for Item { key, line, value } in settings {
        match (key.as_str(), value) {
            ("description", String(text)) => pool["Description"] = text.into(),
            ("meta", Object(items)) => {
                for Item { key, line, value } in items {
                    pool["Meta"][&key] = match value {
                        String(text) => text.into(),
                        hcl1::Value::Int(number) => number.to_string().into(),
                        hcl1::Value::Bool(flag) => flag.to_string().into(),
                        _ => bail!("line {line}: {key} must be text"),
                    };
                }
            }
            ("scheduler_config" | "node_identity_ttl", _) => bail!("line {line}: Troupe does not support {key}"),
            _ => bail!("line {line}: a node pool has a `description` and a `meta` block, and no such `{key}`"),
        }
    }
    Ok(pool)
}

#[test]
fn pool_files_are_read_or_refused_by_line() {
    let pool = read(&format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")), false).unwrap();
    assert_eq!((&pool["Name"], &pool["Meta"]), (&json!("example"), &json!({"owner": "platform"})));
    let refusal = read("node_pool \"a\" {\n scheduler_config {}\n}", false).unwrap_err();
    assert_eq!(refusal.to_string(), "line 2: Troupe does not support scheduler_config");
}
