//! `node drain` and `node eligibility`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use troupe_model::Duration;

use crate::api::Api;
use crate::flags::key_and_value;
use crate::monitor::heading;
use crate::show::{self, Fields};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// Act on the agent's own node
    #[arg(long = "self")]
    own: bool,
    /// Its ID, or the start of it
    node: Option<String>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["enable", "disable", "monitor"]))]
pub struct Drain {
    /// Start a drain, or change the one under way
    #[arg(long)]
    enable: bool,
    /// Cancel the drain
    #[arg(long, conflicts_with_all = ["deadline", "force", "no_deadline", "ignore_system"])]
    disable: bool,
    /// Only follow the drain that is under way
    #[arg(long)]
    monitor: bool,
    /// When to stop whatever has not left
    #[arg(long, default_value = "1h", value_parser = positive)]
    deadline: Duration,
    /// Stop everything now
    #[arg(long, conflicts_with_all = ["deadline", "no_deadline"])]
    force: bool,
    /// Wait for as long as it takes
    #[arg(long, conflicts_with = "deadline")]
    no_deadline: bool,
    /// Leave system jobs running
    #[arg(long)]
    ignore_system: bool,
    /// With -disable, leave the node ineligible
    #[arg(long)]
    keep_ineligible: bool,
    /// Return at once
    #[arg(long)]
    detach: bool,
    /// A message to keep with the drain
    #[arg(long = "m", value_name = "MESSAGE")]
    message: Option<String>,
    /// Metadata to keep with the drain. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
    /// Do not ask when the node is named by only the start of its ID
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    target: Target,
}

fn positive(text: &str) -> Result<Duration> {
    Some(text.parse()?).filter(|length| *length > Duration::ZERO).context("a deadline must be positive")
}

impl Drain {
    pub fn run(self, api: &Api) -> Result<()> {
        let id = super::find(api, self.target.node.as_deref())?;
        let node = api.at(format_args!("/v1/node/{id}")).get()?;
        if self.monitor && node["DrainStrategy"].is_null() {
            println!("No drain strategy set");
            return Ok(());
        } else if self.monitor {
            return follow(api, &id);
        }
        if !self.yes && self.target.node.as_ref().is_some_and(|given| *given != id) {
            let verb = if self.enable { "enable" } else { "disable" };
            if !show::confirm(format_args!("Are you sure you want to {verb} drain mode for node {id:?}?"))? {
                println!("Canceling drain toggle");
                return Ok(());
            }
        }

        let deadline = match (self.force, self.no_deadline) {
            (true, _) => Duration(-1),
            (_, true) => Duration::ZERO,
            _ => self.deadline,
        };
        let spec = self.enable.then(|| json!({"Deadline": deadline, "IgnoreSystemJobs": self.ignore_system}));
        let body = json!({"DrainSpec": spec, "MarkEligible": !self.keep_ineligible, "Meta": self.metadata(&node)});
        api.at(format_args!("/v1/node/{id}/drain")).put(&body).context("Error updating drain specification")?;
        println!("Node {id:?} drain strategy {}", if self.enable { "set" } else { "unset" });
        if self.enable && !self.detach { follow(api, &id) } else { Ok(()) }
    }

    /// Adds to that of the drain under way. An empty value removes its key.
    fn metadata(&self, node: &Value) -> BTreeMap<String, String> {
        let earlier = node["LastDrain"]["Meta"].entries().filter(|_| !node["DrainStrategy"].is_null());
        let mut meta: BTreeMap<_, _> = earlier.map(|(key, value)| (key.clone(), show::plain(value))).collect();
        let key = if self.enable { "message" } else { "cancel_message" };
        meta.extend(self.meta.iter().cloned().chain(self.message.clone().map(|text| (key.to_owned(), text))));
        meta.retain(|_, value| !value.is_empty());
        meta
    }
}

/// Fails if the drain is cancelled, so that no script takes the node for empty.
fn follow(api: &Api, id: &str) -> Result<()> {
    heading("Ctrl-C to stop monitoring: will not cancel the node drain");
    let node = api.at(format_args!("/v1/node/{id}"));
    // It ends when the node changes, which no wait on its allocations would see.
    let allocs = api.at(format_args!("/v1/node/{id}/allocations")).with("wait", "250ms");
    let mut known = BTreeMap::new();
    allocs.watch(|allocs| {
        for alloc in allocs.items() {
            let state = match (alloc.text("DesiredStatus").as_str(), alloc.text("ClientStatus")) {
                ("stop" | "evict", status) if status == "running" || status == "pending" => "draining".to_owned(),
                (_, status) => status,
            };
            if known.insert(alloc.text("ID"), state.clone()).map_or(state == "draining", |before| before != state) {
                heading(format_args!("Alloc {:?} is {state}", alloc.text("ID")));
            }
        }
        match node.get()?["LastDrain"].text("Status").as_str() {
            "draining" => Ok(None),
            "complete" => Ok(Some(())),
            _ => bail!("The drain of node {id:?} was cancelled"),
        }
    })?;
    heading(format_args!("Drain complete for node {id}"));
    Ok(())
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["enable", "disable"]))]
pub struct Eligibility {
    /// Let it take new allocations
    #[arg(long)]
    enable: bool,
    /// Give it no new allocations. Those that it has run on
    #[arg(long)]
    disable: bool,
    #[command(flatten)]
    target: Target,
}

impl Eligibility {
    pub fn run(self, api: &Api) -> Result<()> {
        let id = super::find(api, self.target.node.as_deref())?;
        let eligibility = if self.enable { "eligible" } else { "ineligible" };
        let request = api.at(format_args!("/v1/node/{id}/eligibility"));
        request.put(&json!({"Eligibility": eligibility})).context("Error updating scheduling eligibility")?;
        println!("Node {id:?} scheduling eligibility set: {eligibility} for scheduling");
        Ok(())
    }
}
