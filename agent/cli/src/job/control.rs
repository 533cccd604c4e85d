//! `job stop`, `start` and `eval`.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{find, path};
use crate::api::Api;
use crate::monitor::{self, Follow};
use crate::show::{Fields, confirm};

#[derive(clap::Args)]
pub struct Stop {
    /// The priority of the evaluation, in place of the job's
    #[arg(long)]
    eval_priority: Option<u32>,
    /// Do not wait out any shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    /// Forget the job and its versions as well
    #[arg(long)]
    purge: bool,
    /// In every region, of which there is one
    #[arg(long = "global", hide = true)]
    _everywhere: bool,
    /// Do not ask before stopping a job that was named by a prefix
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    follow: Follow,
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
}

impl Stop {
    /// Every job is found before any is stopped, and all are stopped before any is followed.
    pub fn run(self, api: &Api) -> Result<()> {
        let jobs = self.jobs.iter().map(|prefix| find(api, prefix)).collect::<Result<Vec<_>>>()?;
        let mut evals = Vec::new();
        for (job, given) in jobs.iter().zip(&self.jobs) {
            let question = format!("Are you sure you want to stop job {:?}?", job.text("ID"));
            if job["ID"] != *given && !self.yes && !confirm(question)? {
                println!("Cancelling job stop");
                continue;
            }
            let request = api.at(path(job, "")).with("purge", self.purge).maybe("eval_priority", self.eval_priority);
            let reply = request.with("no_shutdown_delay", self.no_shutdown_delay).delete();
            evals.push(reply.context("Error deregistering job")?.text("EvalID"));
        }
        for id in evals.iter().filter(|id| !id.is_empty()) {
            if self.follow.detach { println!("{id}") } else { monitor::evaluation(api, id, self.follow.detail)? }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Start {
    #[command(flatten)]
    follow: Follow,
    job: String,
}

impl Start {
    pub fn run(self, api: &Api) -> Result<()> {
        let mut job = find(api, &self.job)?;
        if job["Stop"] != true {
            bail!("Job {:?} has not been stopped and has status {}", job.text("ID"), job.text("Status"));
        }
        job["Stop"] = false.into();
        let submission = api.at(path(&job, "/submission")).with("version", job.number("Version")).get_if_found()?;
        let index = job.number("JobModifyIndex");
        let body = json!({"Job": job, "Submission": submission, "EnforceIndex": true, "JobModifyIndex": index});
        let reply = api.at(path(&job, "")).put(&body).context("Error starting job")?;
        self.follow.reply(api, &reply, "Job start successful")
    }
}

#[derive(clap::Args)]
pub struct Eval {
    /// Replace failed allocations now, whatever their reschedule policy says
    #[arg(long)]
    force_reschedule: bool,
    #[command(flatten)]
    follow: Follow,
    job: String,
}

impl Eval {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = find(api, &self.job)?;
        let body = json!({"JobID": job["ID"], "EvalOptions": {"ForceReschedule": self.force_reschedule}});
        let reply = api.at(path(&job, "/evaluate")).put(&body).context("Error evaluating job")?;
        if !self.follow.detach {
            return monitor::evaluation(api, &reply.text("EvalID"), self.follow.detail);
        }
        println!("Created eval ID: {:?}", self.follow.detail.id(&reply, "EvalID"));
        Ok(())
    }
}
