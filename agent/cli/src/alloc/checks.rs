use anyhow::{Context, Result};
use serde_json::Value;
use troupe_model::{Duration, Timestamp};

use crate::api::Api;
use crate::show::{self, Detail, Fields, Format, Table};

#[derive(clap::Args)]
pub struct Checks {
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
    /// Its ID, or the start of it
    allocation: String,
}

impl Checks {
    pub fn run(self, api: &Api) -> Result<()> {
        let id = api.find_id("allocation", "/v1/allocations", &self.allocation)?;
        let checks = fetch(api, &id).context("Error querying allocation checks")?;
        self.format.show(&checks, || {
            println!("Status of {} Nomad Service Checks", checks.entries().count());
            checks.entries().for_each(|(_, check)| println!("\n{}", describe(check)));
            Ok(())
        })
    }
}

pub fn fetch(api: &Api, alloc: &str) -> Result<Value> {
    api.at(format_args!("/v1/client/allocation/{alloc}/checks")).get()
}

pub fn table(checks: &Value) -> Table {
    let row = |it: &Value| [it.text("Service"), owner(it), it.text("Check"), it.text("Mode"), it.text("Status")];
    Table::of(["Service", "Task", "Name", "Mode", "Status"], checks.entries().map(|(_, check)| check), row)
}

fn owner(check: &Value) -> String {
    Some(check.text("Task")).filter(|task| !task.is_empty()).unwrap_or("(group)".into())
}

fn describe(check: &Value) -> Table {
    let mut pairs = Table::pairs([
        ("ID", check.text("ID")),
        ("Name", check.text("Check")),
        ("Group", check.text("Group")),
        ("Task", owner(check)),
        ("Service", check.text("Service")),
        ("Status", check.text("Status")),
    ]);
    if check.number("StatusCode") > 0 {
        pairs.pair("StatusCode", check.text("StatusCode"));
    }
    pairs.pair("Mode", check.text("Mode"));
    pairs.pair("Timestamp", show::time(Some(Timestamp::default() + Duration::seconds(check.number("Timestamp")))));
    pairs.pair("Output", check.text("Output"));
    pairs
}
