//! `ui`, and the `-ui` flag: the web UI, in a browser.

use std::fmt::Display;
use std::process::Stdio;

use anyhow::Result;
use serde_json::Value;

use crate::api::{Api, escape};
use crate::job;
use crate::show::Fields;
use crate::status::{self, Kind};

#[derive(clap::Args)]
pub struct Command {
    /// Print the page's address, and open nothing
    #[arg(long)]
    show_url: bool,
    /// The ID of a job, allocation, deployment or node, or the start of one
    id: Option<String>,
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        let page = match self.id.map(|prefix| status::resolve(api, &prefix)).transpose()? {
            None => String::new(),
            Some((Kind::Job, id)) => job_page(&job::find(api, &id)?),
            Some((Kind::Allocation, id)) => format!("allocations/{id}"),
            Some((Kind::Node, id)) => format!("clients/{id}"),
            Some((Kind::Deployment, id)) => format!("deployments/{id}"),
            Some((Kind::Evaluation, id)) => {
                job_page(&job::owner_of(&api.at(format_args!("/v1/evaluation/{id}")).get()?))
            }
        };
        if self.show_url {
            println!("URL for web UI: {}", url(api, page));
        } else {
            open(&url(api, page));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Browser {
    /// Also open it in the web UI
    #[arg(long)]
    ui: bool,
}

impl Browser {
    pub fn visit(self, api: &Api, page: impl Display) {
        if self.ui {
            open(&url(api, page));
        }
    }
}

pub fn job_page(job: &Value) -> String {
    let namespace = job["Namespace"].as_str().unwrap_or(troupe_model::DEFAULT_NAMESPACE);
    format!("jobs/{}@{}", escape(&job.text("ID")), escape(namespace))
}

fn url(api: &Api, page: impl Display) -> String {
    format!("{}/ui/{page}", api.connection.address)
}

fn open(url: &str) {
    let opener = std::process::Command::new("xdg-open").arg(url).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    match opener {
        Ok(_) => eprintln!("Opening {url}"),
        Err(_) => eprintln!("There is no browser here. Open {url}"),
    }
}
