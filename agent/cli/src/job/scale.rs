//! `job scale` and `scaling-events`.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{find, path};
use crate::api::Api;
use crate::monitor::Follow;
use crate::show::{self, Detail, Fields, Table};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Scale {
    /// Only if the job's modify index is still this
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    #[command(flatten)]
    follow: Follow,
    job: String,
    /// May be left out if the job has one group
    group: Option<String>,
    count: u32,
}

impl Scale {
    pub fn run(self, api: &Api) -> Result<()> {
        let job = find(api, &self.job)?;
        let group = match (self.group, job["TaskGroups"].items()) {
            (Some(group), _) => group,
            (None, [only]) => only.text("Name"),
            (None, _) => bail!("Group name required: the job has several"),
        };
        let body = json!({
            "Target": {"Job": job["ID"], "Group": group},
            "Count": self.count,
            "Message": "submitted using the Troupe CLI",
            "JobModifyIndex": self.check_index,
        });
        let reply = api.at(path(&job, "/scale")).put(&body).context("Error submitting scaling request")?;
        self.follow.reply(api, &reply, "Job scale successful")
    }
}

#[derive(clap::Args)]
pub struct Events {
    #[command(flatten)]
    detail: Detail,
    job: String,
}

impl Events {
    pub fn run(self, api: &Api) -> Result<()> {
        let status = api.at(path(&find(api, &self.job)?, "/scale")).get().context("Error listing scaling events")?;
        let groups = status["TaskGroups"].entries();
        let mut events: Vec<_> =
            groups.flat_map(|(name, it)| it["Events"].items().iter().map(move |it| (name, it))).collect();
        events.sort_by_key(|(_, event)| std::cmp::Reverse(event.number("Time")));
        let more = if self.detail.verbose { usize::MAX } else { 0 };
        let headings = ["Task Group", "Count", "PrevCount"].into_iter();
        let mut table =
            Table::new(headings.chain(["Error", "Message", "Eval ID"].into_iter().take(more)).chain(["Date"]));
        for (group, event) in events {
            let cells = [group.clone(), event.text("Count"), event.text("PreviousCount")].into_iter();
            let details = ["Error", "Message", "EvalID"].map(|key| event.text(key));
            table.row(cells.chain(details.into_iter().take(more)).chain([show::time(event.time("Time"))]));
        }
        println!("{}", table.or("No events found"));
        Ok(())
    }
}
