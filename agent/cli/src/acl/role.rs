//! `acl role`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::api::{Api, Request, escape};
use crate::show::{Fields, Format, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a role
    Create(Terms),
    /// Delete a role
    Delete { id: String },
    /// Show a role
    Info {
        /// The argument is its name, and not its ID
        #[arg(long)]
        by_name: bool,
        #[command(flatten)]
        format: Format,
        role: String,
    },
    /// List the roles
    List(Format),
    /// Change a role
    Update {
        #[command(flatten)]
        terms: Terms,
        /// Replace the role whole, and do not add to it
        #[arg(long)]
        no_merge: bool,
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// The role's name
    #[arg(long)]
    name: Option<String>,
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// One of its policies. May be repeated
    #[arg(long)]
    policy: Vec<String>,
    #[command(flatten)]
    format: Format,
}

fn at<'a>(api: &'a Api, id: &str) -> Request<'a> {
    api.at(format_args!("/v1/acl/role/{}", escape(id)))
}

fn policies(role: &Value) -> Vec<String> {
    role["Policies"].items().iter().map(|link| link.text("Name")).collect()
}

fn show(format: &Format, role: &Value) -> Result<()> {
    let mut table = Table::of_record(&["ID", "Name", "Description"], role);
    table.pair("Policies", policies(role).join(","));
    table.pair("Create Index", role.text("CreateIndex"));
    table.pair("Modify Index", role.text("ModifyIndex"));
    format.print(role, || table)
}

impl Terms {
    /// What is not given is as in `old`.
    fn write(self, request: Request<'_>, old: &Value) -> Result<()> {
        let names: BTreeSet<_> = policies(old).into_iter().chain(self.policy).collect();
        let role = json!({
            "Name": self.name.unwrap_or(old.text("Name")),
            "Description": self.description.unwrap_or(old.text("Description")),
            "Policies": Vec::from_iter(names.iter().map(|name| json!({"Name": name}))),
        });
        show(&self.format, &request.put(&role).context("Error writing ACL role")?)
    }
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Create(terms) => terms.write(api.at("/v1/acl/role"), &Value::Null),
            Self::Delete { id } => {
                at(api, &id).delete().context("Error deleting ACL role")?;
                println!("ACL role {id} successfully deleted");
                Ok(())
            }
            Self::Info { by_name, format, role } => {
                let request =
                    if by_name { api.at(format_args!("/v1/acl/role/name/{}", escape(&role))) } else { at(api, &role) };
                show(&format, &request.get().context("Error reading ACL role")?)
            }
            Self::List(format) => {
                let all = api.at("/v1/acl/roles").get().context("Error listing ACL roles")?;
                let table = Table::of(["ID", "Name", "Description", "Policies"], all.items(), |it| {
                    [it.text("ID"), it.text("Name"), it.text("Description"), policies(it).join(",")]
                });
                format.print(&all, || table.or("No ACL roles found"))
            }
            Self::Update { terms, no_merge, id } => {
                let old = if no_merge { Value::Null } else { at(api, &id).get().context("Error reading ACL role")? };
                terms.write(at(api, &id), &old)
            }
        }
    }
}
