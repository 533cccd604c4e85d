use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{path, run};
use crate::api::{Api, in_namespace};
use crate::show::{self, Detail, Fields, Format, Table, section};
use crate::ui::{self, Browser};
use crate::{alloc, deployment, eval};

#[derive(Default, clap::Args)]
pub struct Status {
    /// Include the allocations of an earlier job of the same name
    #[arg(long)]
    pub all_allocs: bool,
    /// List the job's evaluations
    #[arg(long)]
    pub evals: bool,
    /// Show only the job itself
    #[arg(long)]
    pub short: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub browser: Browser,
    /// Its ID, or the start of it. With none, all are listed
    pub job: Option<String>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let jobs = match &self.job {
            Some(prefix) => vec![super::find(api, prefix)?],
            None => api.at("/v1/jobs").get().context("Error querying jobs")?.items().to_vec(),
        };
        self.browser.visit(api, self.job.as_ref().and(jobs.first()).map_or("jobs".into(), ui::job_page));
        let wanted = jobs.iter().filter(|_| self.format.is_data());
        let data = wanted.map(|job| self.activity(api, job)).collect::<Result<Value>>()?;
        self.format.show(&data, || match (&self.job, jobs.first()) {
            (Some(_), Some(job)) => self.describe(api, job),
            _ => {
                println!("{}", table(api, &jobs));
                Ok(())
            }
        })
    }

    fn activity(&self, api: &Api, job: &Value) -> Result<Value> {
        Ok(json!({
            "Summary": api.at(path(job, "/summary")).get()?,
            "Allocations": api.at(path(job, "/allocations")).with("all", self.all_allocs).get()?,
            "LatestDeployment": api.at(path(job, "/deployment")).get()?,
            "Evaluations": api.at(path(job, "/evaluations")).get()?,
        }))
    }

    fn describe(&self, api: &Api, job: &Value) -> Result<()> {
        let is_periodic = job["Periodic"].is_object();
        let is_parameterized = job["ParameterizedJob"].is_object() && job["Dispatched"] != true;
        let mut pairs = Table::pairs([
            ("ID", job.text("ID")),
            ("Name", job.text("Name")),
            ("Submit Date", show::time(job.time("SubmitTime"))),
            ("Type", job.text("Type")),
            ("Priority", job.text("Priority")),
            ("Datacenters", job.joined("Datacenters")),
            ("Namespace", job.text("Namespace")),
            ("Node Pool", job.text("NodePool")),
            ("Status", status(job)),
            ("Periodic", is_periodic.to_string()),
            ("Parameterized", is_parameterized.to_string()),
        ]);
        if is_periodic && !is_parameterized {
            let next = if job["Stop"] == true { Some("none (job stopped)".into()) } else { run::next_launch(job) };
            pairs.pair("Next Periodic Launch", next.unwrap_or("none".into()));
        }
        println!("{pairs}");
        if self.short {
            return Ok(());
        }
        if self.detail.verbose && job["Meta"].entries().next().is_some() {
            section("Meta", Table::of_map(&job["Meta"]));
        }
        if is_parameterized {
            let rules = &job["ParameterizedJob"];
            let pairs = [
                ("Payload", rules.text("Payload")),
                ("Required Metadata", rules.joined("MetaRequired")),
                ("Optional Metadata", rules.joined("MetaOptional")),
            ];
            section("Parameterized Job", Table::pairs(pairs));
            children(api, job, "Parameterized Job Summary", "Dispatched Jobs")
        } else if is_periodic {
            children(api, job, "Children Job Summary", "Previously Launched Jobs")
        } else {
            self.describe_activity(&self.activity(api, job)?);
            Ok(())
        }
    }

    fn describe_activity(&self, activity: &Value) {
        const COUNTS: [&str; 7] = ["Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown"];
        let detail = self.detail;
        let mut summary = Table::new(["Task Group"].into_iter().chain(COUNTS));
        for (group, counts) in activity["Summary"]["Summary"].entries() {
            summary.row([group.clone()].into_iter().chain(COUNTS.map(|key| counts.text(key))));
        }
        section("Summary", summary);

        let mut evals: Vec<_> = activity["Evaluations"].items().iter().collect();
        evals.sort_by_key(|eval| std::cmp::Reverse(eval.number("CreateIndex")));
        let failures = |eval: &Value| eval::placement_failures(&eval["FailedTGAllocs"]);
        if self.evals || detail.verbose {
            let row = |it: &Value| {
                let has_failed = (!failures(it).is_empty()).to_string();
                [detail.id(it, "ID"), it.text("Priority"), it.text("TriggeredBy"), it.text("Status"), has_failed]
            };
            let headings = ["ID", "Priority", "Triggered By", "Status", "Placement Failures"];
            section("Evaluations", Table::of(headings, evals.iter().copied(), row));
        }
        if evals.iter().any(|eval| eval["Status"] == "blocked")
            && let Some(latest) = evals.iter().map(|eval| failures(eval)).find(|text| !text.is_empty())
        {
            section("Placement Failure", latest.trim_end());
        }
        let waiting: Vec<_> =
            evals.into_iter().filter(|it| it["Status"] == "pending" && eval::is_settled(it)).collect();
        if !waiting.is_empty() {
            let row = |eval: &Value| {
                let failed = activity["Allocations"].items().iter().find(|it| it["FollowupEvalID"] == eval["ID"]);
                [
                    failed.map(|it| it.text("TaskGroup")).unwrap_or_default(),
                    detail.id(eval, "ID"),
                    detail.age(eval, "WaitUntil"),
                ]
            };
            section("Future Rescheduling Attempts", Table::of(["Task Group", "Eval ID", "Eval Time"], waiting, row));
        }

        let latest = &activity["LatestDeployment"];
        if latest.is_object() {
            let (id, description) = (detail.id(latest, "ID"), latest.text("StatusDescription"));
            let pairs = [("ID", id), ("Status", latest.text("Status")), ("Description", description)];
            section("Latest Deployment", Table::pairs(pairs));
            section("Deployed", deployment::groups(latest));
        }
        section("Allocations", alloc::table(&activity["Allocations"], detail));
    }
}

fn children(api: &Api, job: &Value, summary_title: &str, list_title: &str) -> Result<()> {
    const COUNTS: [&str; 3] = ["Pending", "Running", "Dead"];
    let summary = api.at(path(job, "/summary")).get()?;
    section(summary_title, Table::of(COUNTS, [&summary["Children"]], |counts| COUNTS.map(|key| counts.text(key))));
    let jobs =
        api.at(in_namespace("/v1/jobs", job["Namespace"].as_str())).with("prefix", job.text("ID") + "/").get()?;
    let children = jobs.items().iter().filter(|child| child["ParentID"] == job["ID"]);
    let table = Table::of(["ID", "Status"], children, |child| [child.text("ID"), child.text("Status")]);
    section(list_title, table.or("No instances found"));
    Ok(())
}

pub fn status(job: &Value) -> String {
    job.text("Status") + if job["Stop"] == true { " (stopped)" } else { "" }
}

/// A list of jobs, as `/v1/jobs` gives them.
pub fn table(api: &Api, jobs: &[Value]) -> String {
    let cells = |job: &Value| {
        let periodic = if job["Periodic"] == true { "/periodic" } else { "" };
        let parameterized = if job["ParameterizedJob"] == true { "/parameterized" } else { "" };
        [
            ("ID", true, job.text("ID")),
            ("Namespace", api.connection.is_in_every_namespace(), job.text("Namespace")),
            ("Type", true, job.text("Type") + periodic + parameterized),
            ("Priority", true, job.text("Priority")),
            ("Status", true, status(job)),
            ("Submit Date", true, show::time(job.time("SubmitTime"))),
        ]
    };
    Table::choosing(jobs, cells).or("No running jobs")
}
