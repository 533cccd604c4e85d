//! `alloc`.

mod checks;
pub mod exec;
mod fs;
mod logs;
pub mod status;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::api::Api;
use crate::job;
use crate::monitor::Follow;
use crate::show::{Detail, Fields, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show an allocation's health checks
    Checks(checks::Checks),
    /// Run a command inside a task
    Exec(exec::Exec),
    /// List or print an allocation's files
    Fs(fs::Fs),
    /// Print a task's output
    Logs(logs::Logs),
    /// Restart an allocation's tasks where they are
    Restart(Restart),
    /// Send a signal to an allocation's tasks
    Signal(Signal),
    /// Show an allocation and its tasks
    Status(status::Status),
    /// Stop an allocation, and have it replaced
    Stop(Stop),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Checks(checks) => checks.run(api),
            Self::Exec(exec) => exec.run(api),
            Self::Fs(fs) => fs.run(api),
            Self::Logs(logs) => logs.run(api),
            Self::Restart(restart) => restart.run(api),
            Self::Signal(signal) => signal.run(api),
            Self::Status(status) => status.run(api),
            Self::Stop(stop) => stop.run(api),
        }
    }
}

#[derive(clap::Args)]
pub struct Stop {
    /// Do not wait out any shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    #[command(flatten)]
    follow: Follow,
    /// Its ID, or the start of it
    allocation: String,
}

impl Stop {
    fn run(self, api: &Api) -> Result<()> {
        let id = api.find_id("allocation", "/v1/allocations", &self.allocation)?;
        let request =
            api.at(format_args!("/v1/allocation/{id}/stop")).with("no_shutdown_delay", self.no_shutdown_delay);
        let reply = request.put(&Value::Null).context("Error stopping allocation")?;
        if self.follow.detach {
            println!("{}", reply.text("EvalID"));
            return Ok(());
        }
        self.follow.reply(api, &reply, "Allocation stopped")
    }
}

#[derive(clap::Args)]
pub struct Restart {
    /// Also run again the tasks that have finished, in the order of their lifecycle
    #[arg(long, conflicts_with_all = ["task", "task_name"])]
    all_tasks: bool,
    #[command(flatten)]
    tasks: Tasks,
}

impl Restart {
    fn run(self, api: &Api) -> Result<()> {
        self.tasks.order(api, "restart", json!({"TaskName": self.tasks.only(), "AllTasks": self.all_tasks}))
    }
}

#[derive(clap::Args)]
pub struct Signal {
    /// The signal's name
    #[arg(long = "s", default_value = "SIGKILL")]
    signal: String,
    #[command(flatten)]
    tasks: Tasks,
}

impl Signal {
    fn run(self, api: &Api) -> Result<()> {
        self.tasks.order(api, "signal", json!({"Task": self.tasks.only(), "Signal": self.signal}))
    }
}

/// An allocation's tasks, or one of them.
#[derive(clap::Args)]
struct Tasks {
    /// Only this task
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    detail: Detail,
    /// Its ID, or the start of it
    allocation: String,
    #[arg(value_name = "TASK")]
    task_name: Option<String>,
}

impl Tasks {
    fn only(&self) -> Option<&String> {
        self.task.as_ref().or(self.task_name.as_ref())
    }

    fn order(&self, api: &Api, verb: &str, body: Value) -> Result<()> {
        let id = api.find_id("allocation", "/v1/allocations", &self.allocation)?;
        let done = api.at(format_args!("/v1/client/allocation/{id}/{verb}")).put(&body);
        done.map(drop).with_context(|| format!("Failed to {verb} allocation {:?}", self.detail.shorten(&id)))
    }
}

/// An allocation that is named, or any of a job's.
#[derive(clap::Args)]
pub struct Which {
    /// Take the argument for a job, and pick one of its allocations
    #[arg(long)]
    job: bool,
    /// With -job, pick from this group
    #[arg(long, requires = "job")]
    group: Option<String>,
    /// Its ID, or the start of it
    allocation: String,
}

impl Which {
    fn find(&self, api: &Api) -> Result<Value> {
        if self.job { any_of_job(api, &self.allocation, self.group.as_deref()) } else { find(api, &self.allocation) }
    }
}

/// The whole record of the allocation whose ID begins with `prefix`.
pub fn find(api: &Api, prefix: &str) -> Result<Value> {
    let id = api.find_id("allocation", "/v1/allocations", prefix)?;
    api.at(format_args!("/v1/allocation/{id}")).get().context("Error querying allocation")
}

/// The whole record of one of a job's allocations, running if any is.
pub fn any_of_job(api: &Api, job: &str, group: Option<&str>) -> Result<Value> {
    let allocs = api.at(job::path(&job::find(api, job)?, "/allocations")).get()?;
    let candidates = allocs.items().iter().filter(|alloc| group.is_none_or(|group| alloc["TaskGroup"] == group));
    match candidates.max_by_key(|alloc| (alloc["ClientStatus"] == "running", alloc.number("CreateIndex"))) {
        Some(alloc) => find(api, &alloc.text("ID")),
        None => bail!("The job {job:?} has no such allocations"),
    }
}

/// The tasks of a whole record, as the job declares them.
pub fn tasks(alloc: &Value) -> &[Value] {
    let group = alloc["Job"]["TaskGroups"].items().iter().find(|group| group["Name"] == alloc["TaskGroup"]);
    group.map_or(&[], |group| group["Tasks"].items())
}

/// The task that was asked for, which must exist, or else the only one.
pub fn choose_task(alloc: &Value, asked: Option<String>) -> Result<String> {
    let names: Vec<_> = tasks(alloc).iter().map(|task| task.text("Name")).collect();
    match (asked, names.as_slice()) {
        (Some(name), _) if names.contains(&name) => Ok(name),
        (Some(name), _) => bail!("Could not find task named: {name}, found: {}", names.join(", ")),
        (None, [only]) => Ok(only.clone()),
        (None, _) => bail!("The allocation runs several tasks. Please specify one of: {}", names.join(", ")),
    }
}

pub fn is_live(alloc: &Value) -> bool {
    alloc["DesiredStatus"] == "run" && matches!(alloc["ClientStatus"].as_str(), Some("pending" | "running" | "unknown"))
}

/// A list of allocations, newest first.
pub fn table(allocs: &Value, detail: Detail) -> String {
    let mut allocs: Vec<_> = allocs.items().iter().collect();
    allocs.sort_by_key(|alloc| std::cmp::Reverse(alloc.number("CreateIndex")));
    let cells = |alloc: &Value| {
        [
            ("ID", true, detail.id(alloc, "ID")),
            ("Eval ID", detail.verbose, detail.id(alloc, "EvalID")),
            ("Node ID", true, detail.id(alloc, "NodeID")),
            ("Node Name", detail.verbose, alloc.text("NodeName")),
            ("Task Group", true, alloc.text("TaskGroup")),
            ("Version", true, alloc.number("JobVersion").max(alloc["Job"].number("Version")).to_string()),
            ("Desired", true, alloc.text("DesiredStatus")),
            ("Status", true, alloc.text("ClientStatus")),
            ("Created", true, detail.age(alloc, "CreateTime")),
            ("Modified", true, detail.age(alloc, "ModifyTime")),
        ]
    };
    Table::choosing(allocs, cells).or("No allocations placed")
}
