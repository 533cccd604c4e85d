//! `namespace`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::api::{Api, Request, escape};
use crate::files::read_text;
use crate::show::{Fields, Format, Table, print_json, section};
use crate::spec;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or change a namespace
    Apply(Apply),
    /// Delete a namespace that has no variables and no live jobs
    Delete { name: String },
    /// Print a namespace as JSON
    Inspect {
        #[command(flatten)]
        format: Format,
        name: String,
    },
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

fn at<'a>(api: &'a Api, name: &str) -> Request<'a> {
    api.at(format_args!("/v1/namespace/{}", escape(name)))
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Apply(apply) => apply.run(api),
            Self::Delete { name } => {
                at(api, &name).delete().context("Error deleting namespace")?;
                println!("Successfully deleted namespace {name:?}!");
                Ok(())
            }
            Self::Inspect { format, name } => {
                let namespace = find(api, &name)?;
                format.show(&namespace, || print_json(&namespace))
            }
            Self::List(format) => {
                let all = api.at("/v1/namespaces").get().context("Error retrieving namespaces")?;
                format.print(&all, || Table::of_fields(&COLUMNS, all.items()))
            }
            Self::Status { format, name } => {
                let namespace = find(api, &name)?;
                format.show(&namespace, || {
                    println!("{}", Table::of_record(&COLUMNS, &namespace));
                    if namespace["Meta"].entries().next().is_some() {
                        section("Metadata", Table::of_map(&namespace["Meta"]));
                    }
                    Ok(())
                })
            }
        }
    }
}

fn find(api: &Api, prefix: &str) -> Result<Value> {
    api.find("namespace", "/v1/namespaces", prefix)
}

#[derive(clap::Args)]
pub struct Apply {
    /// What the namespace is for
    #[arg(long)]
    description: Option<String>,
    /// The file is in the API's JSON
    #[arg(long)]
    json: bool,
    /// The namespace's name, a file that describes it, or - for standard input
    input: String,
}

impl Apply {
    fn run(self, api: &Api) -> Result<()> {
        let file = Path::new(&self.input);
        let mut namespace = if self.input == "-" || file.is_file() {
            read(&read_text(file)?, self.json).with_context(|| format!("Error reading {}", self.input))?
        } else {
            let known = at(api, &self.input).get_if_found().context("Error looking up namespace")?;
            known.unwrap_or(json!({"Name": self.input}))
        };
        let Some(name) = namespace["Name"].as_str().map(str::to_owned) else { bail!("The namespace has no name") };
        self.description.into_iter().for_each(|text| namespace["Description"] = text.into());
        at(api, &name).put(&namespace).context("Error applying namespace")?;
        println!("Successfully applied namespace {name:?}!");
        Ok(())
    }
}

fn read(text: &str, is_json: bool) -> Result<Value> {
    let lacking = ["quota", "capabilities", "node_pool_config", "vault", "consul"];
    if is_json { spec::json(text) } else { spec::described("namespace", troupe_jobspec::hcl1::parse(text)?, &lacking) }
}

#[test]
fn namespace_files_are_read_or_refused_by_line() {
    let namespace = read("\u{feff}name = \"prod\"\r\nmeta {\r\n tier = 1\r\n}\r\n", false).unwrap();
    assert_eq!(namespace, json!({"Name": "prod", "Meta": {"tier": "1"}}));
    let refusal = read("name = \"a\"\ncapabilities {}", false).unwrap_err();
    assert_eq!(refusal.to_string(), "line 2: Troupe does not support capabilities");
}
