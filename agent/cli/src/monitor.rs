//! Follows an evaluation, and the deployment that it starts.

use std::fmt::Display;

use anyhow::{Context, Result};
use serde_json::Value;
use troupe_model::Duration;

use crate::api::Api;
use crate::paint::Ink;
use crate::show::{self, Detail, Fields, Live};
use crate::{Exit, deployment, eval, job};

/// The flags of a command that makes an evaluation.
#[derive(Clone, Copy, clap::Args)]
pub struct Follow {
    /// Print the evaluation's ID and return at once
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub detail: Detail,
}

impl Follow {
    /// Follows the evaluation that a reply names. If there is none to follow, prints `done` and its ID.
    pub fn reply(self, api: &Api, reply: &Value, done: &str) -> Result<()> {
        let id = reply.text("EvalID");
        if !self.detach && !id.is_empty() {
            return evaluation(api, &id, self.detail);
        }
        println!("{done}");
        if !id.is_empty() {
            println!("Evaluation ID: {id}");
        }
        Ok(())
    }
}

pub fn heading(text: impl Display) {
    println!("{}", Ink::Bold.on(format_args!("==> {}: {text}", show::time(Some(show::now())))));
}

pub fn step(text: impl Display) {
    println!("    {}: {text}", show::time(Some(show::now())));
}

/// Exits with 2 if not everything could be placed, and with 1 if the deployment does not succeed.
pub fn evaluation(api: &Api, id: &str, detail: Detail) -> Result<()> {
    let short = detail.shorten(id);
    heading(format_args!("Monitoring evaluation {short:?}"));
    let has_ended = |eval: Value| Ok((eval["Status"] != "pending").then_some(eval));
    let eval = api.at(format_args!("/v1/evaluation/{id}")).watch(has_ended).context("Error reading evaluation")?;
    step(format_args!("Evaluation triggered by job {:?}", eval.text("JobID")));
    let deployment = eval.text("DeploymentID");
    if !deployment.is_empty() {
        step(format_args!("Evaluation within deployment: {:?}", detail.shorten(&deployment)));
    }
    for alloc in api.at(format_args!("/v1/evaluation/{id}/allocations")).get()?.items() {
        let change = if alloc.number("CreateIndex") < eval.number("CreateIndex") { "modified" } else { "created" };
        let (id, node, group) = (detail.id(alloc, "ID"), detail.id(alloc, "NodeID"), alloc.text("TaskGroup"));
        step(format_args!("Allocation {id:?} {change}: node {node:?}, group {group:?}"));
    }
    let status = eval.text("Status");
    step(format_args!("Evaluation status changed: \"pending\" -> {status:?}"));

    let has_failures = eval["FailedTGAllocs"].entries().next().is_some();
    let but = if has_failures { " but failed to place all allocations:" } else { "" };
    heading(format_args!("Evaluation {short:?} finished with status {status:?}{but}"));
    eval::placement_failures(&eval["FailedTGAllocs"]).lines().for_each(step);
    if !eval.text("BlockedEval").is_empty() {
        let blocked = detail.id(&eval, "BlockedEval");
        step(format_args!("Evaluation {blocked:?} waiting for additional capacity to place remainder"));
    }

    if has_failures {
        point_to_why(&eval);
    }

    if !deployment.is_empty() {
        self::deployment(api, &deployment, detail, None)?;
    }
    match status.as_str() {
        "failed" => Err(Exit(1).into()),
        _ if has_failures => Err(Exit(2).into()),
        _ => Ok(()),
    }
}

/// Exits with 1 unless it succeeds. If it is rolled back, that is followed too.
pub fn deployment(api: &Api, id: &str, detail: Detail, wait: Option<Duration>) -> Result<()> {
    let ended = until_ended(api, id, detail, wait)?;
    if ended["Status"] == "successful" {
        return Ok(());
    }
    if ended["Status"] == "failed" {
        point_to_why(&ended);
    }
    if ended.text("StatusDescription").contains("- rolling back") {
        // The revert's evaluation says whether it needs a deployment.
        let reverted = job::owner_of(&ended);
        let evals = api.at(job::path(&reverted, "/evaluations"));
        evals.watch(|evals| Ok(evals.items().iter().all(eval::is_settled).then_some(())))?;
        let latest = api.at(job::path(&reverted, "/deployment")).get()?;
        if latest.number("JobVersion") > ended.number("JobVersion") {
            until_ended(api, &latest.text("ID"), detail, wait)?;
        }
    }
    Err(Exit(1).into())
}

fn point_to_why(record: &Value) {
    let namespace = Some(record.text("Namespace")).filter(|name| name != troupe_model::DEFAULT_NAMESPACE);
    let namespace = namespace.map(|name| format!("-namespace {name} ")).unwrap_or_default();
    let job = show::shell_word(record.text("JobID"));
    eprintln!("For the reasons in full: {} job why {namespace}{job}", crate::program());
}

fn until_ended(api: &Api, id: &str, detail: Detail, wait: Option<Duration>) -> Result<Value> {
    heading(format_args!("Monitoring deployment {:?}", detail.shorten(id)));
    let mut live = Live::default();
    let look = |deployment: Value| {
        live.show(deployment::describe(&deployment, detail));
        let has_ended = matches!(deployment["Status"].as_str(), Some("successful" | "failed" | "cancelled"));
        Ok(has_ended.then_some(deployment))
    };
    api.at(format_args!("/v1/deployment/{id}")).maybe("wait", wait).watch(look).context("Error fetching deployment")
}
