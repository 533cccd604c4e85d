//! `scaling`.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::api::Api;
use crate::show::{Detail, Fields, Format, Table, section};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Look at the policies that groups declare
    #[command(subcommand)]
    Policy(Policy),
}

#[derive(clap::Subcommand)]
pub enum Policy {
    /// List scaling policies
    List {
        /// Only those of this job
        #[arg(long)]
        job: Option<String>,
        /// Only those of this type
        #[arg(long = "type")]
        kind: Option<String>,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        format: Format,
    },
    /// Show a scaling policy
    Info {
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        format: Format,
        /// Its ID, or the start of it
        policy: String,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Policy(Policy::List { job, kind, detail, format }) => {
                let request = api.at("/v1/scaling/policies").maybe("job", job).maybe("type", kind);
                let policies = request.get().context("Error listing scaling policies")?;
                format.print(&policies, || {
                    let row = |it: &Value| [detail.id(it, "ID"), it.text("Enabled"), it.text("Type"), target(it)];
                    Table::of(["ID", "Enabled", "Type", "Target"], policies.items(), row).or("No policies found")
                })
            }
            Self::Policy(Policy::Info { detail, format, policy }) => {
                let id = api.find_id("scaling policy", "/v1/scaling/policies", &policy)?;
                let policy = api.at(format_args!("/v1/scaling/policy/{id}")).get()?;
                format.show(&policy, || {
                    describe(&policy, detail);
                    Ok(())
                })
            }
        }
    }
}

fn target(policy: &Value) -> String {
    ["Namespace", "Job", "Group"].map(|key| format!("{key}:{}", policy["Target"].text(key))).join(",")
}

fn describe(policy: &Value, detail: Detail) {
    let pairs = [
        ("ID", detail.id(policy, "ID")),
        ("Enabled", policy.text("Enabled")),
        ("Target", target(policy)),
        ("Min", policy.text("Min")),
        ("Max", policy.text("Max")),
    ];
    println!("{}", Table::pairs(pairs));
    section("Policy:", policy["Policy"].entries().next().map_or("<empty>".into(), |_| policy.text("Policy")));
}
