//! `acl token`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::api::{Api, Request, escape};
use crate::show::{Fields, Format, Table, now, section, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token
    Create {
        #[command(flatten)]
        terms: Terms,
        /// Mark it as global. A cluster is one region, so that changes nothing else
        #[arg(long)]
        global: bool,
        /// How long it lasts, such as 8h
        #[arg(long)]
        ttl: Option<String>,
    },
    /// Delete a token. It stops working at once
    Delete { accessor: String },
    /// Show a token, with its secret
    Info {
        #[command(flatten)]
        format: Format,
        accessor: String,
    },
    /// List the tokens
    List(Format),
    /// Show your own token
    #[command(name = "self")]
    Own(Format),
    /// Change a token's name, type, policies or roles
    Update {
        #[command(flatten)]
        terms: Terms,
        accessor: String,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    /// Whose it is
    #[arg(long)]
    name: Option<String>,
    /// client, or management for one that may do anything
    #[arg(long = "type", value_parser = ["client", "management"])]
    kind: Option<String>,
    /// One of its policies. May be repeated
    #[arg(long)]
    policy: Vec<String>,
    /// The ID of one of its roles. May be repeated
    #[arg(long)]
    role_id: Vec<String>,
    /// The name of one of its roles. May be repeated
    #[arg(long)]
    role_name: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Terms {
    /// What is not given stays as it is in `token`.
    fn write(self, api: &Api, request: Request<'_>, mut token: Value) -> Result<()> {
        let ids = self.role_id.iter().map(|id| json!({"ID": id}));
        let roles: Vec<_> = ids.chain(self.role_name.iter().map(|name| json!({"Name": name}))).collect();
        let is_promoted = self.kind.as_deref() == Some("management");
        for (key, list) in [("Policies", json!(self.policy)), ("Roles", json!(roles))] {
            if is_promoted || !list.items().is_empty() {
                token[key] = list;
            }
        }
        self.name.into_iter().for_each(|name| token["Name"] = name.into());
        self.kind.into_iter().for_each(|kind| token["Type"] = kind.into());
        let token = request.put(&token).context("Error writing ACL token")?;
        for name in &self.policy {
            if let Ok(None) = api.at(format_args!("/v1/acl/policy/{}", escape(name))).get_if_found() {
                eprintln!("There is no policy {name:?} yet, so it allows nothing.");
            }
        }
        show(&self.format, &token)
    }
}

fn at<'a>(api: &'a Api, accessor: &str) -> Request<'a> {
    api.at(format_args!("/v1/acl/token/{}", escape(accessor)))
}

pub fn show(format: &Format, token: &Value) -> Result<()> {
    format.show(token, || {
        let is_management = token["Type"] == "management";
        let mut table = Table::pairs([
            ("Accessor ID", token.text("AccessorID")),
            ("Secret ID", token.text("SecretID")),
            ("Name", token.text("Name")),
            ("Type", token.text("Type")),
            ("Global", token.text("Global")),
            ("Create Time", time(token.time("CreateTime"))),
            ("Expiry Time", token.time("ExpirationTime").map(|at| time(Some(at))).unwrap_or_default()),
            ("Create Index", token.text("CreateIndex")),
            ("Modify Index", token.text("ModifyIndex")),
            (
                "Policies",
                if is_management { "n/a".into() } else { format!("[{}]", token.joined("Policies").replace(',', " ")) },
            ),
        ]);
        if is_management {
            table.pair("Roles", "n/a".into());
        }
        println!("{table}");
        if !is_management {
            section("Roles", Table::of_fields(&["ID", "Name"], token["Roles"].items()).or("<none>"));
        }
        Ok(())
    })
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let read = |accessor: &str| at(api, accessor).get().context("Error fetching ACL token");
        match self {
            Self::Create { terms, global, ttl } => terms.write(
                api,
                api.at("/v1/acl/token"),
                json!({"Type": "client", "Global": global, "ExpirationTTL": ttl}),
            ),
            Self::Delete { accessor } => {
                at(api, &accessor).delete().context("Error deleting token")?;
                println!("Token {accessor} successfully deleted");
                Ok(())
            }
            Self::Info { format, accessor } => show(&format, &read(&accessor)?),
            Self::List(format) => {
                let all = api.at("/v1/acl/tokens").get().context("Error listing ACL tokens")?;
                let table = Table::of(["Name", "Type", "Global", "Accessor ID", "Expired"], all.items(), |it| {
                    let has_expired = it.time("ExpirationTime").is_some_and(|at| at <= now());
                    [
                        it.text("Name"),
                        it.text("Type"),
                        it.text("Global"),
                        it.text("AccessorID"),
                        has_expired.to_string(),
                    ]
                });
                format.print(&all, || table)
            }
            Self::Own(format) => show(&format, &read("self")?),
            Self::Update { terms, accessor } => terms.write(api, at(api, &accessor), read(&accessor)?),
        }
    }
}
