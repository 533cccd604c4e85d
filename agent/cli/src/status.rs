//! `status`, which finds out what kind of thing an ID belongs to.

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::api::Api;
use crate::show::{Detail, Fields, plain};
use crate::{alloc, deployment, eval, job, node};

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    detail: Detail,
    /// The ID of a job, allocation, node, evaluation or deployment, or the start of one. With none, jobs are listed
    id: Option<String>,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let detail = self.detail;
        let Some(prefix) = self.id else { return job::status::Status { detail, ..Default::default() }.run(api) };
        let found =
            api.at("/v1/search").put(&json!({"Prefix": prefix, "Context": "all"})).context("Error searching")?;
        let ids = |kind| found["Matches"][kind].items().iter().map(move |id| (kind, plain(id)));
        let matches: Vec<_> = ["jobs", "allocs", "nodes", "evals", "deployment"].into_iter().flat_map(ids).collect();
        let (kind, id) = match (matches.iter().find(|(_, id)| *id == prefix), matches.as_slice()) {
            (Some(only), _) | (None, [only]) => only.clone(),
            (None, []) => bail!("Unable to resolve ID: {prefix:?}"),
            (None, _) => {
                let lines: Vec<_> = matches.iter().map(|(kind, id)| format!("{kind}: {id}")).collect();
                bail!("Multiple matches found for id {prefix:?}\n\n{}", lines.join("\n"))
            }
        };
        match kind {
            "jobs" => job::status::Status { detail, job: Some(id), ..Default::default() }.run(api),
            "allocs" => alloc::status::Status { detail, allocation: Some(id), ..Default::default() }.run(api),
            "nodes" => node::status::Status { detail, node: Some(id), ..Default::default() }.run(api),
            "evals" => eval::Status { detail, evaluation: id, ..Default::default() }.run(api),
            _ => deployment::Status { detail, deployment: Some(id), ..Default::default() }.run(api),
        }
    }
}
