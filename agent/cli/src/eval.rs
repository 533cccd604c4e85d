//! `eval`.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::api::{Api, Paging};
use crate::show::{self, Detail, Fields, Format, Table, section};
use crate::ui::{self, Browser};
use crate::{alloc, job, monitor};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Delete evaluations. The scheduler must be paused
    Delete(Delete),
    /// List evaluations, the newest first
    List(List),
    /// Show an evaluation, and why it could not place what it did not
    Status(Status),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Delete(delete) => delete.run(api),
            Self::List(list) => list.run(api),
            Self::Status(status) => status.run(api),
        }
    }
}

#[derive(clap::Args)]
pub struct Delete {
    /// All that match this expression
    #[arg(long, conflicts_with = "evaluations")]
    filter: Option<String>,
    /// With -filter, do not ask first
    #[arg(long)]
    yes: bool,
    /// Their IDs, or the starts of them
    #[arg(required_unless_present = "filter")]
    evaluations: Vec<String>,
}

impl Delete {
    fn run(self, api: &Api) -> Result<()> {
        if let Some(filter) = self.filter.as_ref().filter(|_| !self.yes) {
            let matching = api.at("/v1/evaluations/count?namespace=*").with("filter", filter).get()?.number("Count");
            if !show::confirm(format_args!("Are you sure you want to delete {matching} evals?"))? {
                println!("Cancelling eval deletion");
                return Ok(());
            }
        }
        let ids = self.evaluations.iter().map(|it| api.find_id("evaluation", "/v1/evaluations", it));
        let body = json!({"EvalIDs": ids.collect::<Result<Vec<_>>>()?, "Filter": self.filter});
        let count = api.at("/v1/evaluations").delete_with(&body).context("Error deleting evaluations")?.number("Count");
        println!("Successfully deleted {count} evaluation{}", if count == 1 { "" } else { "s" });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Only those of this job
    #[arg(long)]
    job: Option<String>,
    /// Only those with this status
    #[arg(long)]
    status: Option<String>,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    browser: Browser,
}

impl List {
    fn run(self, api: &Api) -> Result<()> {
        let request =
            api.at("/v1/evaluations").with("reverse", true).maybe("job", self.job).maybe("status", self.status);
        let (evals, detail) = (self.paging.get(request).context("Error querying evaluations")?, self.detail);
        let headings =
            ["ID", "Priority", "Triggered By", "Job ID", "Namespace", "Node ID", "Status", "Placement Failures"];
        let row = |it: &Value| {
            let has_failures = match it["Status"] == "blocked" {
                true => "N/A - In Progress".to_owned(),
                false => it["FailedTGAllocs"].entries().next().is_some().to_string(),
            };
            let [priority, trigger, job, namespace] =
                ["Priority", "TriggeredBy", "JobID", "Namespace"].map(|key| it.text(key));
            [
                detail.id(it, "ID"),
                priority,
                trigger,
                job,
                namespace,
                detail.id(it, "NodeID"),
                it.text("Status"),
                has_failures,
            ]
        };
        self.browser.visit(api, "jobs");
        self.format.print(&evals, || Table::of(headings, evals.items(), row).or("No evals found"))
    }
}

#[derive(Default, clap::Args)]
pub struct Status {
    /// Follow it until it has ended
    #[arg(long, conflicts_with_all = ["json", "template"])]
    pub monitor: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub browser: Browser,
    /// Its ID, or the start of it
    pub evaluation: String,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let (eval, detail) = (api.find("evaluation", "/v1/evaluations", &self.evaluation)?, self.detail);
        self.browser.visit(api, ui::job_page(&job::owner_of(&eval)));
        if self.monitor {
            return monitor::evaluation(api, &eval.text("ID"), detail);
        }
        self.format.show(&eval, || {
            let failures = placement_failures(&eval["FailedTGAllocs"]);
            let description = Some(eval.text("StatusDescription")).filter(|text| !text.is_empty());
            let mut pairs = Table::pairs([
                ("ID", detail.id(&eval, "ID")),
                ("Create Time", detail.age(&eval, "CreateTime")),
                ("Modify Time", detail.age(&eval, "ModifyTime")),
                ("Status", eval.text("Status")),
                ("Status Description", description.unwrap_or(eval.text("Status"))),
                ("Type", eval.text("Type")),
                ("TriggeredBy", eval.text("TriggeredBy")),
                ("Job ID", eval.text("JobID")),
                ("Namespace", eval.text("Namespace")),
                ("Priority", eval.text("Priority")),
                ("Placement Failures", (!failures.is_empty()).to_string()),
                ("Previous Eval", detail.id(&eval, "PreviousEval")),
                ("Next Eval", detail.id(&eval, "NextEval")),
                ("Blocked Eval", detail.id(&eval, "BlockedEval")),
            ]);
            if let Some(time) = eval.time("WaitUntil") {
                pairs.pair("Wait Until", show::time(Some(time)));
            }
            println!("{pairs}");
            let related = api.at(format_args!("/v1/evaluation/{}", eval.text("ID"))).with("related", true).get()?;
            if !related["RelatedEvals"].items().is_empty() {
                section("Related Evaluations", related_table(&related["RelatedEvals"], detail));
            }
            let placed = api.at(format_args!("/v1/evaluation/{}/allocations", eval.text("ID"))).get()?;
            if !placed.items().is_empty() {
                section("Placed Allocations", alloc::table(&placed, detail));
            }
            if !failures.is_empty() {
                section("Failed Placements", failures.trim_end());
            }
            Ok(())
        })
    }
}

fn related_table(evals: &Value, detail: Detail) -> Table {
    Table::of(["ID", "Priority", "Triggered By", "Node ID", "Status", "Description"], evals.items(), |it| {
        let [priority, trigger, status, description] =
            ["Priority", "TriggeredBy", "Status", "StatusDescription"].map(|key| it.text(key));
        [detail.id(it, "ID"), priority, trigger, detail.id(it, "NodeID"), status, description]
    })
}

/// Whether the scheduler has nothing to do about it now.
pub fn is_settled(eval: &Value) -> bool {
    eval["Status"] != "pending" || eval.time("WaitUntil").is_some()
}

/// Why each group of a `FailedTGAllocs` could not be placed. Empty if all were.
pub fn placement_failures(groups: &Value) -> String {
    let mut text = String::new();
    for (group, metrics) in groups.entries() {
        let count = metrics.number("CoalescedFailures") + 1;
        let _ = writeln!(
            text,
            "Task Group {group:?} (failed to place {count} allocation{}):",
            if count > 1 { "s" } else { "" }
        );
        reasons(metrics).iter().for_each(|reason| _ = writeln!(text, "  * {reason}"));
    }
    text
}

fn reasons(metrics: &Value) -> Vec<String> {
    let each = |key: &str, line: fn(&str, &Value) -> String| -> Vec<String> {
        metrics[key].entries().map(|(name, count)| line(name, count)).collect()
    };
    let mut reasons = Vec::new();
    if metrics.number("NodesEvaluated") == 0 {
        reasons.push("No nodes were eligible for evaluation".to_owned());
    }
    let empty = metrics["NodesAvailable"].entries().filter(|(_, count)| **count == 0);
    reasons.extend(empty.map(|(name, _)| format!("No nodes are available in datacenter {name:?}")));
    reasons.extend(each("ClassFiltered", |name, count| format!("Class {name:?}: {count} nodes excluded by filter")));
    reasons.extend(each("ConstraintFiltered", |name, count| {
        format!("Constraint {name:?}: {count} nodes excluded by filter")
    }));
    if metrics.number("NodesExhausted") > 0 {
        reasons.push(format!("Resources exhausted on {} nodes", metrics["NodesExhausted"]));
    }
    reasons.extend(each("ClassExhausted", |name, count| format!("Class {name:?} exhausted on {count} nodes")));
    reasons.extend(each("DimensionExhausted", |name, count| format!("Dimension {name:?} exhausted on {count} nodes")));
    reasons
}
