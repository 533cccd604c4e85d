//! `job`.

mod control;
mod diff;
mod export;
mod init;
mod launch;
mod lists;
mod plan;
mod restart;
mod run;
mod scale;
mod source;
pub mod status;
mod versions;
mod why;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::api::{Api, escape, in_namespace};
use crate::show::Fields;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command that the job file names, inside a task
    Action(crate::alloc::exec::Action),
    /// List a job's allocations
    Allocs(lists::Allocs),
    /// List a job's deployments
    Deployments(lists::Deployments),
    /// Launch a parameterized job
    Dispatch(launch::Dispatch),
    /// Have the scheduler look at a job again
    Eval(control::Eval),
    /// Write every job of a cluster, Nomad's or Troupe's, as a file that `job run` takes
    Export(export::Export),
    /// List a job's versions
    History(versions::History),
    /// Write an example job file
    Init(init::Init),
    /// Print a job as it is stored, or as it was written
    Inspect(versions::Inspect),
    /// Act on a periodic job
    #[command(subcommand)]
    Periodic(launch::Periodic),
    /// Show what running a job file would change. Exits with 1 if allocations would come or go, and 255 on an error
    Plan(plan::Plan),
    /// Accept the canaries of a job's latest deployment
    Promote(crate::deployment::PromoteJob),
    /// Restart or replace a job's allocations, batch by batch
    Restart(restart::Restart),
    /// Run an earlier version again
    Revert(versions::Revert),
    /// Submit a job file and follow its rollout. Exits with 2 if not all of it could be placed
    Run(run::Run),
    /// Change a group's count
    Scale(scale::Scale),
    /// List a job's recent changes of count
    ScalingEvents(scale::Events),
    /// Start a stopped job
    Start(control::Start),
    /// List the jobs, or show one
    Status(status::Status),
    /// Stop jobs
    Stop(control::Stop),
    /// Name versions, which keeps them
    #[command(subcommand)]
    Tag(versions::Tag),
    /// Check a job file
    Validate(run::Validate),
    /// Say in plain words why a job is not running, or not healthy
    Why(why::Why),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Action(command) => command.run(api),
            Self::Allocs(command) => command.run(api),
            Self::Deployments(command) => command.run(api),
            Self::Dispatch(command) => command.run(api),
            Self::Eval(command) => command.run(api),
            Self::Export(command) => command.run(api),
            Self::Why(command) => command.run(api),
            Self::History(command) => command.run(api),
            Self::Init(command) => command.run(api),
            Self::Inspect(command) => command.run(api),
            Self::Periodic(command) => command.run(api),
            Self::Plan(command) => command.run(api),
            Self::Promote(command) => command.run(api),
            Self::Restart(command) => command.run(api),
            Self::Revert(command) => command.run(api),
            Self::Run(command) => command.run(api),
            Self::Scale(command) => command.run(api),
            Self::ScalingEvents(command) => command.run(api),
            Self::Start(command) => command.run(api),
            Self::Status(command) => command.run(api),
            Self::Stop(command) => command.run(api),
            Self::Tag(command) => command.run(api),
            Self::Validate(command) => command.run(api),
        }
    }
}

/// The job with this ID, or else the only one whose ID begins with it.
pub fn find(api: &Api, prefix: &str) -> Result<Value> {
    let exact = api.at(format_args!("/v1/job/{}", escape(prefix))).get_if_found();
    if let Some(job) = exact.context("Error querying job")? {
        return Ok(job);
    }
    let missing = || format!("No job(s) with prefix or ID {prefix:?} found");
    // Under `-namespace=*`, even a whole ID is found only here.
    let found = api.at("/v1/jobs").with("prefix", prefix).get()?;
    let exact: Vec<_> = found.items().iter().filter(|job| job["ID"] == prefix).cloned().collect();
    match if exact.is_empty() { found.items() } else { &exact } {
        [] => bail!(missing()),
        [only] => api.at(path(only, "")).get_if_found()?.with_context(missing),
        several => bail!("Prefix {prefix:?} matched multiple jobs\n\n{}", status::table(api, several)),
    }
}

/// The path of something that belongs to a job, such as `/versions`, in the job's own namespace.
pub fn path(job: &Value, part: &str) -> String {
    in_namespace(format_args!("/v1/job/{}{part}", escape(&job.text("ID"))), job["Namespace"].as_str())
}

/// As much as a [`path`] needs of the job that an evaluation or a deployment belongs to.
pub fn owner_of(record: &Value) -> Value {
    json!({"ID": record["JobID"], "Namespace": record["Namespace"]})
}

fn warn(reply: &Value) {
    if !reply.text("Warnings").is_empty() {
        eprintln!("Job Warnings:\n{}\n", reply.text("Warnings"));
    }
}
