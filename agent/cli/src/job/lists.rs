//! `job allocs` and `deployments`.

use anyhow::{Context, Result};

use super::{find, path};
use crate::api::Api;
use crate::show::{Detail, Fields, Format};
use crate::{alloc, deployment};

#[derive(clap::Args)]
pub struct Allocs {
    /// Include those of an earlier job of the same name
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
    job: String,
}

impl Allocs {
    pub fn run(self, api: &Api) -> Result<()> {
        let request = api.at(path(&find(api, &self.job)?, "/allocations")).with("all", self.all);
        let allocs = request.get().context("Error retrieving allocations")?;
        self.format.print(&allocs, || alloc::table(&allocs, self.detail))
    }
}

#[derive(clap::Args)]
pub struct Deployments {
    /// Include those of an earlier job of the same name
    #[arg(long)]
    all: bool,
    /// Show only the latest
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    format: Format,
    job: String,
}

impl Deployments {
    pub fn run(self, api: &Api) -> Result<()> {
        let request = api.at(path(&find(api, &self.job)?, if self.latest { "/deployment" } else { "/deployments" }));
        let found = request.with("all", self.all).get().context("Error retrieving deployments")?;
        let mut all: Vec<_> = found.items().iter().collect();
        all.sort_by_key(|deployment| std::cmp::Reverse(deployment.number("CreateIndex")));
        self.format.print(&found, || match found.is_object() {
            true => deployment::describe(&found, self.detail),
            false => deployment::table(all, self.detail),
        })
    }
}
