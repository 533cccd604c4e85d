use anyhow::{Context, Result};
use serde_json::Value;

use super::checks;
use crate::api::Api;
use crate::show::{self, Detail, Fields, Format, Table, bytes, megabytes, section};

#[derive(Default, clap::Args)]
pub struct Status {
    /// Give each task one line
    #[arg(long)]
    pub short: bool,
    /// Show the use of memory and CPU in detail
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    /// Its ID, or the start of it. With none, -json prints them all
    #[arg(required_unless_present_any = ["json", "template"])]
    pub allocation: Option<String>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let data = match &self.allocation {
            Some(prefix) => super::find(api, prefix)?,
            None => api.at("/v1/allocations").get().context("Error querying allocations")?,
        };
        self.format.show(&data, || {
            self.describe(api, &data);
            Ok(())
        })
    }

    /// What only the node knows is left out if the node does not answer.
    fn describe(&self, api: &Api, alloc: &Value) {
        let (id, is_running) = (alloc.text("ID"), alloc["ClientStatus"] == "running");
        println!("{}", self.basics(alloc));
        let shared = &alloc["AllocatedResources"]["Shared"];
        if !shared["Ports"].items().is_empty() {
            section("Allocation Addresses:", addresses(shared));
        }
        let checks = is_running.then(|| checks::fetch(api, &id).ok()).flatten().unwrap_or_default();
        if checks.entries().next().is_some() {
            section("Nomad Service Checks:", checks::table(&checks));
        }
        if self.short {
            return section("Tasks", short_tasks(alloc));
        }
        let stats = is_running
            .then(|| api.at(format_args!("/v1/client/allocation/{id}/stats")).get())
            .and_then(|stats| stats.map_err(|error| eprintln!("Couldn't retrieve stats: {error:#}")).ok());
        for (name, state) in alloc["TaskStates"].entries() {
            let usage = stats.as_ref().map_or(&Value::Null, |stats| &stats["Tasks"][name]["ResourceUsage"]);
            let hook = Some(lifecycle(alloc, name)).filter(|hook| hook != "main").map(|hook| format!(" ({hook})"));
            println!("\nTask {name:?}{} is {:?}", hook.unwrap_or_default(), state.text("State"));
            println!("Task Resources:\n{}", resources(alloc, name, usage));
            if self.stats && !usage.is_null() {
                for (title, key) in [("Memory Stats", "MemoryStats"), ("CPU Stats", "CpuStats")] {
                    let measured = usage[key].entries().filter(|(_, value)| value.is_number());
                    section(title, Table::pairs(measured.map(|(name, value)| (name, value.to_string()))));
                }
            }
            events(state);
        }
    }

    fn basics(&self, alloc: &Value) -> Table {
        let detail = self.detail;
        let mut pairs = Table::pairs([
            ("ID", alloc.text("ID")),
            ("Eval ID", detail.id(alloc, "EvalID")),
            ("Name", alloc.text("Name")),
            ("Node ID", detail.id(alloc, "NodeID")),
            ("Node Name", alloc.text("NodeName")),
            ("Job ID", alloc.text("JobID")),
            ("Job Version", alloc["Job"].text("Version")),
            ("Client Status", alloc.text("ClientStatus")),
            ("Client Description", alloc.text("ClientDescription")),
            ("Desired Status", alloc.text("DesiredStatus")),
            ("Desired Description", alloc.text("DesiredDescription")),
            ("Created", detail.age(alloc, "CreateTime")),
            ("Modified", detail.age(alloc, "ModifyTime")),
        ]);
        if !alloc.text("DeploymentID").is_empty() {
            let health = alloc["DeploymentStatus"]["Healthy"].as_bool();
            pairs.pair("Deployment ID", detail.id(alloc, "DeploymentID"));
            pairs.pair(
                "Deployment Health",
                health.map_or("unset", |is| if is { "healthy" } else { "unhealthy" }).into(),
            );
        }
        if alloc["DeploymentStatus"]["Canary"] == true {
            pairs.pair("Canary", "true".into());
        }
        for (label, key) in [("Replacement Alloc ID", "NextAllocation"), ("Followup Eval ID", "FollowupEvalID")] {
            if !alloc.text(key).is_empty() {
                pairs.pair(label, detail.id(alloc, key));
            }
        }
        pairs
    }
}

fn addresses(shared: &Value) -> Table {
    let dynamic = || shared["Networks"].items().iter().flat_map(|network| network["DynamicPorts"].items());
    Table::of(["Label", "Dynamic", "Address"], shared["Ports"].items(), |port| {
        let is_dynamic = dynamic().any(|it| it["Label"] == port["Label"]);
        let inside = if port.number("To") > 0 { format!(" -> {}", port["To"]) } else { String::new() };
        let address = format!("{}:{}{inside}", port.text("HostIP"), port["Value"]);
        [format!("*{}", port.text("Label")), if is_dynamic { "yes" } else { "no" }.into(), address]
    })
}

fn lifecycle(alloc: &Value, task: &str) -> String {
    match super::tasks(alloc).iter().find(|it| it["Name"] == task).map(|task| &task["Lifecycle"]) {
        Some(hook) if hook["Sidecar"] == true => format!("{} sidecar", hook.text("Hook")),
        Some(hook) if hook.is_object() => hook.text("Hook"),
        _ => "main".into(),
    }
}

fn short_tasks(alloc: &Value) -> Table {
    let mut table = Table::new(["Name", "State", "Last Event", "Time", "Lifecycle"]);
    for (name, state) in alloc["TaskStates"].entries() {
        let last = state["Events"].items().last().unwrap_or(&Value::Null);
        table.row([
            name.clone(),
            state.text("State"),
            last.text("Type"),
            show::time(last.time("Time")),
            lifecycle(alloc, name),
        ]);
    }
    table
}

fn resources(alloc: &Value, task: &str, usage: &Value) -> Table {
    let (given, memory) = (&alloc["AllocatedResources"], &usage["MemoryStats"]);
    let used = |amount: String| if usage.is_null() { String::new() } else { amount + "/" };
    let resident = Some(memory.number("RSS")).filter(|resident| *resident > 0).unwrap_or(memory.number("Usage"));
    let mut table = Table::new(["CPU", "Memory", "Disk"]);
    table.row([
        format!(
            "{}{} MHz",
            used(usage["CpuStats"].number("TotalTicks").to_string()),
            given["Tasks"][task]["Cpu"]["CpuShares"]
        ),
        used(bytes(resident)) + &megabytes(given["Tasks"][task]["Memory"].number("MemoryMB")),
        megabytes(given["Shared"].number("DiskMB")),
    ]);
    table
}

fn events(state: &Value) {
    let times = Table::pairs([
        ("Started At", show::time(state.time("StartedAt"))),
        ("Finished At", show::time(state.time("FinishedAt"))),
        ("Total Restarts", state.text("Restarts")),
        ("Last Restart", show::time(state.time("LastRestart"))),
    ]);
    section("Task Events:", times);
    let row = |event: &Value| [show::time(event.time("Time")), event.text("Type"), event.text("DisplayMessage")];
    section("Recent Events:", Table::of(["Time", "Type", "Description"], state["Events"].items().iter().rev(), row));
}
