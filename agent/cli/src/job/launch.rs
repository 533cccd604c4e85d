//! `job dispatch` and `periodic force`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{find, path};
use crate::api::Api;
use crate::files::read_bytes;
use crate::flags::key_and_value;
use crate::monitor::{self, Follow};
use crate::show::{Fields, Table};
use crate::ui::{self, Browser};

#[derive(clap::Args)]
pub struct Dispatch {
    /// Metadata for this launch. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    meta: Vec<(String, String)>,
    /// Launch nothing if a launch with this token is still on record
    #[arg(long)]
    idempotency_token: Option<String>,
    /// Text to put in the new job's ID
    #[arg(long)]
    id_prefix_template: Option<String>,
    /// The new job's priority, in place of its parent's
    #[arg(long)]
    priority: Option<u32>,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    browser: Browser,
    job: String,
    /// The payload's file, or - for standard input
    payload: Option<PathBuf>,
}

impl Dispatch {
    pub fn run(self, api: &Api) -> Result<()> {
        let payload = self.payload.as_deref().map(read_bytes).transpose()?;
        let job = find(api, &self.job)?;
        let body = json!({
            "JobID": job["ID"],
            "Payload": payload.map(|bytes| STANDARD.encode(bytes)),
            "Meta": BTreeMap::from_iter(self.meta),
            "IdPrefixTemplate": self.id_prefix_template,
            "Priority": self.priority,
        });
        let request = api.at(path(&job, "/dispatch")).maybe("idempotency_token", self.idempotency_token);
        let reply = request.put(&body).context("Failed to dispatch job")?;
        let (mut pairs, eval) =
            (Table::pairs([("Dispatched Job ID", reply.text("DispatchedJobID"))]), reply.text("EvalID"));
        if !eval.is_empty() {
            pairs.pair("Evaluation ID", self.follow.detail.shorten(&eval));
        }
        println!("{pairs}");
        self.browser.visit(api, ui::job_page(&json!({"ID": reply["DispatchedJobID"], "Namespace": job["Namespace"]})));
        if self.follow.detach || eval.is_empty() {
            return Ok(());
        }
        println!();
        monitor::evaluation(api, &eval, self.follow.detail)
    }
}

#[derive(clap::Subcommand)]
pub enum Periodic {
    /// Launch it now, whatever its schedule and prohibit_overlap say
    Force {
        #[command(flatten)]
        follow: Follow,
        job: String,
    },
}

impl Periodic {
    pub fn run(self, api: &Api) -> Result<()> {
        let Self::Force { follow, job } = self;
        let reply = api.at(path(&find(api, &job)?, "/periodic/force")).put(&Value::Null);
        follow.reply(api, &reply.context("Error forcing periodic job")?, "Force periodic successful")
    }
}
