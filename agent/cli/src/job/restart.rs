use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use troupe_model::{BadDuration, Duration};

use super::{find, path};
use crate::api::Api;
use crate::monitor::{heading, step};
use crate::show::{Detail, Fields, confirm};
use crate::{Exit, alloc, eval};

#[derive(clap::Args)]
pub struct Restart {
    /// Also run again the tasks that have finished, in the order of their lifecycle
    #[arg(long, conflicts_with = "task")]
    all_tasks: bool,
    /// How many allocations at once: a number, or a percentage such as 25%
    #[arg(long, default_value = "1")]
    batch_size: BatchSize,
    /// How long to wait between batches, or "ask"
    #[arg(long, default_value = "0")]
    batch_wait: BatchWait,
    /// Only the allocations of this group. May be repeated
    #[arg(long)]
    group: Vec<String>,
    /// Do not wait out any shutdown_delay of the allocations that are replaced
    #[arg(long, requires = "reschedule")]
    no_shutdown_delay: bool,
    /// What to do when a batch fails
    #[arg(long, value_enum, default_value = "ask")]
    on_error: OnError,
    /// Replace the allocations, and wait for each replacement to run
    #[arg(long, conflicts_with = "task")]
    reschedule: bool,
    /// Only this task. May be repeated
    #[arg(long)]
    task: Vec<String>,
    /// Answer yes to every question
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    detail: Detail,
    job: String,
}

#[derive(Clone, Copy)]
enum BatchSize {
    Count(usize),
    Percent(usize),
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_suffix('%').unwrap_or(text).parse(), text.ends_with('%')) {
            (Ok(percent @ 1..=100), true) => Ok(Self::Percent(percent)),
            (Ok(count @ 1..), false) => Ok(Self::Count(count)),
            _ => Err("expected a number above zero, or a percentage"),
        }
    }
}

#[derive(Clone, Copy)]
enum BatchWait {
    For(Duration),
    Ask,
}

impl FromStr for BatchWait {
    type Err = BadDuration;

    fn from_str(text: &str) -> Result<Self, BadDuration> {
        if text == "ask" { Ok(Self::Ask) } else { text.parse().map(Self::For) }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OnError {
    Ask,
    Fail,
}

impl Restart {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = find(api, &self.job)?;
        self.check(&job)?;
        if job["ID"] != self.job
            && !self.agrees(&format!("Are you sure you want to restart job {:?}?", job.text("ID")))?
        {
            return Ok(());
        }
        let allocs = api.at(path(&job, "/allocations")).get()?;
        let allocs: Vec<_> = allocs.items().iter().filter(|alloc| self.covers(alloc)).collect();
        let size = match self.batch_size {
            BatchSize::Count(count) => count,
            BatchSize::Percent(percent) => (allocs.len() * percent).div_ceil(100).max(1),
        };
        heading(format_args!("Restarting {} allocations", allocs.len()));
        let mut has_failed = false;
        for (number, batch) in allocs.chunks(size).enumerate() {
            match self.batch_wait {
                _ if number == 0 => {}
                BatchWait::Ask if !self.agrees("Proceed with the next batch?")? => bail!("Job restart canceled"),
                BatchWait::Ask => {}
                BatchWait::For(length) => std::thread::sleep(length.to_std()),
            }
            let deployment = api.at(path(&job, "/deployment")).get()?;
            if matches!(deployment["Status"].as_str(), Some("running" | "paused")) {
                bail!(
                    "Deployment {:?} is {}: restart the job once it has ended",
                    self.detail.id(&deployment, "ID"),
                    deployment["Status"]
                );
            }
            let errors = self.restart_batch(api, batch);
            errors.iter().for_each(|error| eprintln!("{error:#}"));
            has_failed |= !errors.is_empty();
            if !errors.is_empty() && (self.on_error == OnError::Fail || !self.agrees("Proceed all the same?")?) {
                break;
            }
        }
        heading(if has_failed { "Job restart finished with errors" } else { "Job restart finished" });
        if has_failed { Err(Exit(1).into()) } else { Ok(()) }
    }

    fn check(&self, job: &Value) -> Result<()> {
        let groups = job["TaskGroups"].items();
        if let Some(name) = self.group.iter().find(|name| !groups.iter().any(|group| group["Name"] == **name)) {
            bail!("The job has no group {name:?}");
        }
        let tasks = || groups.iter().flat_map(|group| group["Tasks"].items());
        if let Some(name) = self.task.iter().find(|name| !tasks().any(|task| task["Name"] == **name)) {
            bail!("The job has no task {name:?}");
        }
        if self.reschedule && job["Type"] == "sysbatch" {
            bail!("The allocations of a sysbatch job cannot be rescheduled");
        }
        Ok(())
    }

    fn agrees(&self, question: &str) -> Result<bool> {
        Ok(self.yes || confirm(question)?)
    }

    fn covers(&self, alloc: &Value) -> bool {
        alloc::is_live(alloc)
            && (self.group.is_empty() || self.group.contains(&alloc.text("TaskGroup")))
            && (self.task.is_empty() || self.task.iter().any(|task| alloc["TaskStates"][task].is_object()))
    }

    fn restart_batch(&self, api: &Api, batch: &[&Value]) -> Vec<anyhow::Error> {
        let restart = |alloc: &Value| {
            let (id, group) = (self.detail.id(alloc, "ID"), alloc.text("TaskGroup"));
            let verb = if self.reschedule { "Rescheduling" } else { "Restarting" };
            step(format_args!("{verb} allocation {id:?} for group {group:?}"));
            let done = if self.reschedule { self.replace(api, alloc) } else { self.restart_in_place(api, alloc) };
            done.with_context(|| format!("Error restarting allocation {id:?}")).err()
        };
        std::thread::scope(|threads| {
            let running: Vec<_> = batch.iter().map(|alloc| threads.spawn(|| restart(alloc))).collect();
            running
                .into_iter()
                .filter_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    fn restart_in_place(&self, api: &Api, alloc: &Value) -> Result<()> {
        let request = api.at(format_args!("/v1/client/allocation/{}/restart", alloc.text("ID")));
        if self.task.is_empty() {
            request.put(&json!({"AllTasks": self.all_tasks}))?;
        }
        let mut tasks = self.task.iter().filter(|task| alloc["TaskStates"][task].is_object());
        tasks.try_for_each(|task| request.put(&json!({ "TaskName": task })).map(drop))
    }

    fn replace(&self, api: &Api, alloc: &Value) -> Result<()> {
        let at = |id: &str, part: &str| api.at(format_args!("/v1/allocation/{id}{part}"));
        let id = alloc.text("ID");
        let stopped = at(&id, "/stop").with("no_shutdown_delay", self.no_shutdown_delay).put(&Value::Null)?;
        let evaluation = api.at(format_args!("/v1/evaluation/{}", stopped.text("EvalID")));
        let failures = evaluation.watch(|it| Ok(eval::is_settled(&it).then(|| it["FailedTGAllocs"].clone())))?;
        let next = match at(&id, "").get()?.text("NextAllocation") {
            next if !next.is_empty() => next,
            _ => bail!("no replacement was placed\n{}", eval::placement_failures(&failures)),
        };
        step(format_args!("Waiting for its replacement {:?} to start", self.detail.shorten(&next)));
        at(&next, "").watch(|replacement| match replacement.text("ClientStatus").as_str() {
            "pending" => Ok(None),
            "running" | "complete" => Ok(Some(())),
            status => bail!("its replacement is {status}"),
        })
    }
}
