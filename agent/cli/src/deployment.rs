//! `deployment`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::api::{Api, Paging};
use crate::job;
use crate::monitor::{self, Follow};
use crate::show::{self, Detail, Fields, Format, Table};
use crate::ui::Browser;

#[derive(clap::Subcommand)]
pub enum Command {
    /// End a deployment as failed, which reverts the job if it says auto_revert
    Fail(Steer),
    /// List deployments
    List(List),
    /// Replace no more allocations until resumed
    Pause(Steer),
    /// Accept a deployment's canaries, and go on to the rest
    Promote {
        #[command(flatten)]
        groups: Groups,
        #[command(flatten)]
        steer: Steer,
    },
    /// Go on with a paused deployment
    Resume(Steer),
    /// Show a deployment
    Status(Status),
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Fail(steer) => steer.run(api, "fail", json!({}), "failed"),
            Self::List(list) => list.run(api),
            Self::Pause(steer) => steer.run(api, "pause", json!({"Pause": true}), "paused"),
            Self::Promote { groups, steer } => steer.run(api, "promote", groups.body(), "promoted"),
            Self::Resume(steer) => steer.run(api, "pause", json!({"Pause": false}), "resumed"),
            Self::Status(status) => status.run(api),
        }
    }
}

#[derive(clap::Args)]
pub struct Steer {
    #[command(flatten)]
    follow: Follow,
    /// Its ID, or the start of it
    deployment: String,
}

impl Steer {
    fn run(self, api: &Api, verb: &str, body: Value, done: &str) -> Result<()> {
        let id = api.find_id("deployment", "/v1/deployments", &self.deployment)?;
        let reply = api.at(format_args!("/v1/deployment/{verb}/{id}")).put(&body);
        let reply = reply.with_context(|| format!("The deployment could not be {done}"))?;
        let mut done = format!("Deployment {id:?} {done}");
        if let Some(version) = reply["RevertedJobVersion"].as_u64() {
            done += &format!(". Auto-reverted to job version {version}.");
        }
        self.follow.reply(api, &reply, &done)
    }
}

#[derive(clap::Args)]
pub struct Groups {
    /// Promote only this group. May be repeated
    #[arg(long)]
    group: Vec<String>,
}

impl Groups {
    fn body(&self) -> Value {
        json!({"All": self.group.is_empty(), "Groups": self.group})
    }
}

/// `job promote`.
#[derive(clap::Args)]
pub struct PromoteJob {
    #[command(flatten)]
    groups: Groups,
    #[command(flatten)]
    follow: Follow,
    /// Its ID, or the start of it
    job: String,
}

impl PromoteJob {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = job::find(api, &self.job)?;
        let deployment = api.at(job::path(&job, "/deployment")).get()?.text("ID");
        anyhow::ensure!(!deployment.is_empty(), "Job {:?} has no deployment to promote", job.text("ID"));
        Command::Promote { groups: self.groups, steer: Steer { follow: self.follow, deployment } }.run(api)
    }
}

#[derive(Default, clap::Args)]
pub struct List {
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
}

impl List {
    fn run(self, api: &Api) -> Result<()> {
        let deployments =
            self.paging.get(api.at("/v1/deployments").with("reverse", true)).context("Error retrieving deployments")?;
        self.format.print(&deployments, || table(deployments.items(), self.detail))
    }
}

#[derive(Default, clap::Args)]
pub struct Status {
    /// Follow it until it has ended
    #[arg(long, conflicts_with_all = ["json", "template"])]
    pub monitor: bool,
    /// With -monitor, the longest that one request waits for news
    #[arg(long, requires = "monitor")]
    pub wait: Option<troupe_model::Duration>,
    #[command(flatten)]
    pub browser: Browser,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub format: Format,
    /// Its ID, or the start of it. With none, all are listed
    pub deployment: Option<String>,
}

impl Status {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self { monitor, wait, browser, detail, format, deployment } = self;
        let Some(prefix) = deployment else { return List { detail, format, ..List::default() }.run(api) };
        let deployment = api.find("deployment", "/v1/deployments", &prefix)?;
        browser.visit(api, format_args!("deployments/{}", deployment.text("ID")));
        if monitor {
            return monitor::deployment(api, &deployment.text("ID"), detail, wait);
        }
        format.print(&deployment, || describe(&deployment, detail))
    }
}

pub fn table<'a>(deployments: impl IntoIterator<Item = &'a Value>, detail: Detail) -> String {
    let row = |it: &Value| {
        [detail.id(it, "ID"), it.text("JobID"), it.text("JobVersion"), it.text("Status"), it.text("StatusDescription")]
    };
    Table::of(["ID", "Job ID", "Job Version", "Status", "Description"], deployments, row).or("No deployments found")
}

pub fn describe(deployment: &Value, detail: Detail) -> String {
    let pairs = Table::pairs([
        ("ID", detail.id(deployment, "ID")),
        ("Job ID", deployment.text("JobID")),
        ("Job Version", deployment.text("JobVersion")),
        ("Status", deployment.text("Status")),
        ("Description", deployment.text("StatusDescription")),
    ]);
    format!("{pairs}\n\nDeployed\n{}", groups(deployment))
}

/// How far each group has come. A column that no group has a use for is left out.
pub fn groups(deployment: &Value) -> Table {
    type Column = (&'static str, bool, fn(&Value) -> String);
    let groups = &deployment["TaskGroups"];
    let any = |key: &str| groups.entries().any(|(_, group)| group[key] == true || group.number(key) > 0);
    let promoted = |it: &Value| if it.number("DesiredCanaries") > 0 { it.text("Promoted") } else { "N/A".into() };
    let columns: [Column; 8] = [
        ("Auto Revert", any("AutoRevert"), |it| it.text("AutoRevert")),
        ("Promoted", any("DesiredCanaries"), promoted),
        ("Desired", true, |it| it.text("DesiredTotal")),
        ("Canaries", any("DesiredCanaries"), |it| it.text("DesiredCanaries")),
        ("Placed", true, |it| it.text("PlacedAllocs")),
        ("Healthy", true, |it| it.text("HealthyAllocs")),
        ("Unhealthy", true, |it| it.text("UnhealthyAllocs")),
        ("Progress Deadline", any("ProgressDeadline"), |it| show::time(it.time("RequireProgressBy"))),
    ];
    let shown = || columns.iter().filter(|(_, is_shown, _)| *is_shown);
    let mut table = Table::new(["Task Group"].into_iter().chain(shown().map(|(heading, ..)| *heading)));
    for (name, group) in groups.entries() {
        table.row([name.clone()].into_iter().chain(shown().map(|(.., cell)| cell(group))));
    }
    table
}
