use anyhow::{Context, Result};
use serde_json::Value;

use crate::alloc;
use crate::api::{Api, Paging};
use crate::show::{self, Detail, Fields, Format, Table, bytes, megabytes, plain, section};

#[derive(Default, clap::Args)]
pub struct Status {
    /// Show the agent's own node
    #[arg(long = "self", conflicts_with = "node")]
    pub own: bool,
    /// Show the use of each core and disk
    #[arg(long)]
    pub stats: bool,
    /// Count each node's running allocations
    #[arg(long)]
    pub allocs: bool,
    /// Leave out events and resources
    #[arg(long)]
    pub short: bool,
    /// Name each node's operating system
    #[arg(long)]
    pub os: bool,
    /// Print only IDs
    #[arg(long)]
    pub quiet: bool,
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    /// Its ID, or the start of it. With none, all are listed
    pub node: Option<String>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        if self.node.is_none() && !self.own {
            let request = api.at("/v1/nodes").maybe("os", self.os.then_some(true));
            let nodes = self.paging.get(request).context("Error querying node status")?;
            return self.format.show(&nodes, || self.list(api, nodes.items()));
        }
        let node = api.at(format_args!("/v1/node/{}", super::find(api, self.node.as_deref())?)).get()?;
        self.format.show(&node, || self.describe(api, &node))
    }

    fn list(&self, api: &Api, nodes: &[Value]) -> Result<()> {
        if self.quiet {
            nodes.iter().for_each(|node| println!("{}", node.text("ID")));
            return Ok(());
        }
        let allocs =
            if self.allocs { api.at("/v1/allocations").with("task_states", false).get()? } else { Value::Null };
        let mut running = std::collections::BTreeMap::<_, usize>::new();
        for alloc in allocs.items().iter().filter(|alloc| alloc["ClientStatus"] == "running") {
            *running.entry(alloc.text("NodeID")).or_default() += 1;
        }
        let (os, verbose) = (self.os, self.detail.verbose);
        let cells = |node: &Value| {
            let cells = [
                ("ID", true, self.detail.id(node, "ID")),
                ("Node Pool", true, node.text("NodePool")),
                ("DC", true, node.text("Datacenter")),
                ("Name", true, node.text("Name")),
                ("Class", true, node.text("NodeClass")),
                ("OS", os, node["Attributes"].text("os.name")),
                ("Address", verbose, node.text("Address")),
                ("Version", verbose, node.text("Version")),
                ("Drain", true, node.text("Drain")),
                ("Eligibility", true, node.text("SchedulingEligibility")),
                ("Status", true, node.text("Status")),
                ("Running Allocs", self.allocs, running.get(&node.text("ID")).unwrap_or(&0).to_string()),
            ];
            cells.into_iter().filter(|(_, is_shown, _)| *is_shown)
        };
        let mut table = Table::new(cells(&Value::Null).map(|(heading, ..)| heading));
        nodes.iter().for_each(|node| table.row(cells(node).map(|(.., cell)| cell)));
        println!("{}", table.or("No nodes registered"));
        Ok(())
    }

    fn describe(&self, api: &Api, node: &Value) -> Result<()> {
        let id = node.text("ID");
        let wants_stats = !self.short && node["Status"] == "ready";
        let stats = wants_stats
            .then(|| api.at("/v1/client/stats").with("node_id", &id).get())
            .and_then(|stats| stats.map_err(|error| eprintln!("error fetching node stats: {error:#}")).ok());
        println!("{}", basics(node, stats.as_ref()));
        let allocs = api.at(format_args!("/v1/node/{id}/allocations")).get()?;
        if !self.short {
            let row = |it: &Value| [show::time(it.time("Timestamp")), it.text("Subsystem"), it.text("Message")];
            section(
                "Node Events",
                Table::of(["Time", "Subsystem", "Message"], node["Events"].items().iter().rev(), row),
            );
            section("Allocated Resources", allocated(node, allocs.items()));
        }
        if let Some(stats) = &stats {
            self.utilization(node, stats);
        }
        section("Allocations", alloc::table(&allocs, self.detail));
        if self.detail.verbose {
            for key in ["Attributes", "Meta"] {
                section(key, Table::pairs(node[key].entries().map(|(name, value)| (name, plain(value)))));
            }
        }
        Ok(())
    }

    fn utilization(&self, node: &Value, stats: &Value) {
        let share = |of: &Value, total| format!("{}/{}", bytes(of.number("Used")), bytes(of.number(total)));
        let cpu = format!("{}/{} MHz", stats.number("CPUTicksConsumed"), node["NodeResources"]["Cpu"]["CpuShares"]);
        let mut table = Table::new(["CPU", "Memory", "Disk"]);
        table.row([cpu, share(&stats["Memory"], "Total"), share(&stats["AllocDirStats"], "Size")]);
        section("Host Resource Utilization", table);
        if self.stats {
            let percent = |it: &Value, key: &str| format!("{:.2}%", it[key].as_f64().unwrap_or(0.0));
            let core = |it: &Value| [it.text("CPU"), percent(it, "User"), percent(it, "System"), percent(it, "Idle")];
            section("CPU Stats", Table::of(["CPU", "User", "System", "Idle"], stats["CPU"].items(), core));
            let memory = ["Total", "Available", "Used", "Free"].map(|key| (key, bytes(stats["Memory"].number(key))));
            section("Memory Stats", Table::pairs(memory));
            let disk = |it: &Value| [it.text("Device"), it.text("Mountpoint"), share(it, "Size")];
            section("Disk Stats", Table::of(["Device", "MountPoint", "Used"], stats["DiskStats"].items(), disk));
        }
    }
}

fn basics(node: &Value, stats: Option<&Value>) -> Table {
    let names = |key: &str, is_wanted: fn(&Value) -> bool| {
        let wanted = node[key].entries().filter(|(_, entry)| is_wanted(entry));
        wanted.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(",")
    };
    let drain = match node["DrainStrategy"].time("ForceDeadline") {
        Some(deadline) => format!("true; {} deadline", show::time(Some(deadline))),
        None => node.text("Drain"),
    };
    let mut pairs = Table::pairs([
        ("ID", node.text("ID")),
        ("Name", node.text("Name")),
        ("Node Pool", node.text("NodePool")),
        ("Class", node.text("NodeClass")),
        ("DC", node.text("Datacenter")),
        ("Drain", drain),
        ("Eligibility", node.text("SchedulingEligibility")),
        ("Status", node.text("Status")),
    ]);
    if let Some(stats) = stats {
        pairs.pair("Uptime", troupe_model::Duration::seconds(stats.number("Uptime")).to_string());
    }
    pairs.pair("Host Volumes", names("HostVolumes", |_| true));
    pairs.pair("Host Networks", names("HostNetworks", |_| true));
    pairs.pair("Driver Status", names("Drivers", |driver| driver["Healthy"] == true));
    pairs
}

fn allocated(node: &Value, allocs: &[Value]) -> Table {
    let live: Vec<_> =
        allocs.iter().filter(|alloc| alloc::is_live(alloc)).map(|it| &it["AllocatedResources"]).collect();
    let tasks = || live.iter().flat_map(|resources| resources["Tasks"].entries()).map(|(_, task)| task);
    let used = |part: &str, key: &str| tasks().map(|task| task[part].number(key)).sum::<i64>();
    let has =
        |part: &str, key: &str| node["NodeResources"][part].number(key) - node["ReservedResources"][part].number(key);
    let disk = live.iter().map(|resources| resources["Shared"].number("DiskMB")).sum();
    let mut table = Table::new(["CPU", "Memory", "Disk", "Alloc Count"]);
    table.row([
        format!("{}/{} MHz", used("Cpu", "CpuShares"), has("Cpu", "CpuShares")),
        format!("{}/{}", megabytes(used("Memory", "MemoryMB")), megabytes(has("Memory", "MemoryMB"))),
        format!("{}/{}", megabytes(disk), megabytes(has("Disk", "DiskMB"))),
        live.len().to_string(),
    ]);
    table
}
