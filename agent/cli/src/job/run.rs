use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use troupe_model::job::{Job, Periodic, Schedule};

use super::source::Source;
use crate::api::{Api, Refused, in_namespace};
use crate::monitor::Follow;
use crate::show::{self, Fields, plain, print_json};
use crate::ui::{self, Browser};

#[derive(clap::Args)]
pub struct Run {
    /// Only if the job's modify index is still this, as `job plan` gave it. 0 means that there is no such job
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// The priority of the evaluation, in place of the job's
    #[arg(long)]
    eval_priority: Option<u32>,
    /// Print the job as JSON, and submit nothing
    #[arg(long)]
    output: bool,
    /// Keep the counts that the groups have now
    #[arg(long)]
    preserve_counts: bool,
    /// Keep the resources that the tasks have now
    #[arg(long)]
    preserve_resources: bool,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    browser: Browser,
    #[command(flatten)]
    source: Source,
}

impl Run {
    pub fn run(self, api: &Api) -> Result<()> {
        let loaded = self.source.load()?;
        let job = &loaded.file.job;
        if self.output {
            return print_json(&json!({ "Job": job }));
        }
        let body = json!({
            "Job": job,
            "Submission": loaded.submission(),
            "EnforceIndex": self.check_index.is_some(),
            "JobModifyIndex": self.check_index,
            "EvalPriority": self.eval_priority,
            "PreserveCounts": self.preserve_counts,
            "PreserveResources": self.preserve_resources,
        });
        let namespace =
            job["Namespace"].as_str().filter(|name| !name.is_empty()).or(api.connection.namespace.as_deref());
        let reply = api
            .at(in_namespace("/v1/jobs", namespace))
            .put(&body)
            .map_err(|error| loaded.explain(error))
            .context("Error submitting job")?;
        super::warn(&reply);
        self.browser.visit(api, ui::job_page(&json!({"ID": job["ID"], "Namespace": namespace})));
        self.follow.reply(api, &reply, "Job registration successful")?;
        if let Some(launch) = next_launch(job) {
            println!("Approximate next launch time: {launch}");
        }
        Ok(())
    }
}

/// When a periodic job is next due, in its own time zone.
pub fn next_launch(job: &Value) -> Option<String> {
    let periodic: Periodic = troupe_model::json::from_value(job["Periodic"].clone()).ok()?;
    let (schedule, now) = (Schedule::new(&periodic).ok().filter(|_| periodic.enabled)?, show::now());
    let next = schedule.next_after(now)?;
    Some(format!("{} ({} from now)", show::time_in(next, schedule.zone().clone()), show::whole_seconds(next - now)))
}

#[derive(clap::Args)]
pub struct Validate {
    #[command(flatten)]
    source: Source,
}

impl Validate {
    pub fn run(self, api: &Api) -> Result<()> {
        let file = self.source.load()?.file;
        let request = api.at(in_namespace("/v1/validate/job", file.job["Namespace"].as_str()));
        let reply = match request.put(&json!({ "Job": file.job })) {
            Err(error) if !error.is::<Refused>() => {
                eprintln!("No agent answered, so the job was checked without the cluster's settings.");
                validate_here(file.job.clone())
            }
            reply => reply.context("Error validating job")?,
        };
        super::warn(&reply);
        let errors: Vec<_> = reply["ValidationErrors"].items().iter().map(plain).collect();
        if !errors.is_empty() {
            bail!("Job validation errors:\n{}", file.explain(errors.iter().map(String::as_str)));
        }
        if !reply.text("Error").is_empty() {
            bail!("Job validation errors:\n{}", reply.text("Error"));
        }
        println!("Job validation successful");
        Ok(())
    }
}

fn validate_here(job: Value) -> Value {
    match Job::from_json(job).map(|job| job.validate()) {
        Ok(report) => json!({"ValidationErrors": report.errors, "Warnings": report.warnings.join("\n")}),
        Err(error) => json!({"ValidationErrors": error.problems}),
    }
}
