use anyhow::{Context, Result};
use serde_json::Value;

use super::usage;
use crate::alloc;
use crate::api::{Api, Paging};
use crate::show::{self, Detail, Fields, Format, Table, plain, section};
use crate::ui::Browser;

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
    #[arg(long, conflicts_with_all = ["verbose", "json", "template"])]
    pub quiet: bool,
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub browser: Browser,
    /// Its ID, or the start of it. With none, all are listed
    pub node: Option<String>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        if self.node.is_none() && !self.own {
            let request = api.at("/v1/nodes").maybe("os", self.os.then_some(true));
            let nodes = self.paging.get(request).context("Error querying node status")?;
            self.browser.visit(api, "clients");
            return self.format.show(&nodes, || self.list(api, nodes.items()));
        }
        let node = api.at(format_args!("/v1/node/{}", super::find(api, self.node.as_deref())?)).get()?;
        self.browser.visit(api, format_args!("clients/{}", node.text("ID")));
        self.format.show(&node, || self.describe(api, &node))
    }

    fn list(&self, api: &Api, nodes: &[Value]) -> Result<()> {
        if self.quiet {
            nodes.iter().for_each(|node| println!("{}", node.text("ID")));
            return Ok(());
        }
        let everywhere = api.at("/v1/allocations?namespace=*").with("task_states", false);
        let allocs = if self.allocs { everywhere.get()? } else { Value::Null };
        let mut running = std::collections::BTreeMap::<_, usize>::new();
        for alloc in allocs.items().iter().filter(|alloc| alloc["ClientStatus"] == "running") {
            *running.entry(alloc.text("NodeID")).or_default() += 1;
        }
        let (os, verbose) = (self.os, self.detail.verbose);
        let cells = |node: &Value| {
            [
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
            ]
        };
        println!("{}", Table::choosing(nodes, cells).or("No nodes registered"));
        Ok(())
    }

    fn describe(&self, api: &Api, node: &Value) -> Result<()> {
        let id = node.text("ID");
        let wants_stats = !self.short && node["Status"] == "ready";
        let stats = wants_stats
            .then(|| api.at("/v1/client/stats").with("node_id", &id).get())
            .and_then(|stats| stats.map_err(|error| eprintln!("error fetching node stats: {error:#}")).ok());
        println!("{}", self.basics(node, stats.as_ref()));
        let allocs = api.at(format_args!("/v1/node/{id}/allocations")).get()?;
        if !self.short {
            if self.detail.verbose {
                print_equipment(node);
            }
            section("Node Events", self.events(node));
            section("Allocated Resources", usage::allocated(node, allocs.items()));
        }
        if let Some(stats) = &stats {
            section("Allocation Resource Utilization", usage::of_allocs(api, node, allocs.items()));
            section("Host Resource Utilization", usage::of_host(node, stats));
            if self.stats {
                usage::print_in_detail(stats);
            }
        }
        section("Allocations", alloc::table(&allocs, self.detail));
        if self.detail.verbose {
            ["Attributes", "Meta"].iter().for_each(|key| section(key, Table::of_map(&node[key])));
        }
        Ok(())
    }

    fn events(&self, node: &Value) -> Table {
        Table::choosing(node["Events"].items().iter().rev(), |event| {
            let details: Vec<_> = event["Details"].entries().map(|(key, it)| format!("{key}: {}", plain(it))).collect();
            [
                ("Time", true, show::time(event.time("Timestamp"))),
                ("Subsystem", true, event.text("Subsystem")),
                ("Message", true, event.text("Message")),
                ("Details", self.detail.verbose, details.join(", ")),
            ]
        })
    }

    fn basics(&self, node: &Value, stats: Option<&Value>) -> Table {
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
        if self.short || !self.detail.verbose {
            pairs.pair("Host Volumes", names("HostVolumes", |_| true));
            pairs.pair("Host Networks", names("HostNetworks", |_| true));
            pairs.pair(
                if self.short { "Drivers" } else { "Driver Status" },
                names("Drivers", |it| it["Healthy"] == true),
            );
        }
        pairs
    }
}

/// A table for each kind of thing that it has any of.
fn print_equipment(node: &Value) {
    let print = |title: &str, key: &str, headings: &[&str], row: &dyn Fn(&Value) -> Vec<String>| {
        let mut table = Table::new(headings);
        node[key].entries().for_each(|(name, it)| table.row([name.clone()].into_iter().chain(row(it))));
        node[key].entries().next().inspect(|_| section(title, table));
    };
    let cells = |it: &Value, keys: &[&str]| keys.iter().map(|key| it.text(key)).collect::<Vec<_>>();
    print("Host Volumes", "HostVolumes", &["Name", "ReadOnly", "Source"], &|it| cells(it, &["ReadOnly", "Path"]));
    let network = ["Name", "CIDR", "Interface", "ReservedPorts"];
    print("Host Networks", "HostNetworks", &network, &|it| cells(it, &network[1..]));
    print("Drivers", "Drivers", &["Driver", "Detected", "Healthy", "Message", "Time"], &|it| {
        [cells(it, &["Detected", "Healthy", "HealthDescription"]), vec![show::time(it.time("UpdateTime"))]].concat()
    });
}
