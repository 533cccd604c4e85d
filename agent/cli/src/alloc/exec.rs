//! Commands that run inside a task.

use anyhow::{Result, bail};

use super::{Which, any_of_job, choose_task, find};
use crate::api::Api;
use crate::job;
use crate::session::Terminal;
use crate::show::Fields;

#[derive(clap::Args)]
pub struct Exec {
    /// The task, if the allocation has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    terminal: Terminal,
    #[command(flatten)]
    which: Which,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Exec {
    pub fn run(self, api: &Api) -> Result<()> {
        let alloc = self.which.find(api)?;
        let request = api.at(format_args!("/v1/client/allocation/{}/exec", alloc.text("ID")));
        let request = request.with("task", choose_task(&alloc, self.task)?);
        self.terminal.attach(api, request.with("command", serde_json::to_string(&self.command)?))
    }
}

#[derive(clap::Args)]
pub struct Action {
    /// The job that names the action
    #[arg(long, required = true)]
    job: String,
    /// Run it in this allocation, and not in any of the job's
    #[arg(long)]
    alloc: Option<String>,
    /// Pick the allocation from this group
    #[arg(long)]
    group: Option<String>,
    /// The task, if the allocation has several
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    terminal: Terminal,
    action: String,
}

impl Action {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = job::find(api, &self.job)?;
        let alloc = match &self.alloc {
            Some(prefix) => find(api, prefix)?,
            None => any_of_job(api, &self.job, self.group.as_deref())?,
        };
        if alloc["JobID"] != job["ID"] {
            bail!("The allocation does not belong to the job {:?}", job.text("ID"));
        }
        let request = api.at(job::path(&job, "/action")).with("allocID", alloc.text("ID")).with("action", self.action);
        self.terminal.attach(api, request.with("task", choose_task(&alloc, self.task)?))
    }
}
