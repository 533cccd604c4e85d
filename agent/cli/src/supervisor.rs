//! `supervisor`.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use troupe_model::Duration;

use crate::agent::Which;
use crate::api::{Api, Request};
use crate::show::{self, Fields, Format, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Draw an agent's actors
    Tree {
        /// Draw it again each time it changes
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        agent: Which,
        /// The subtree to draw, such as /agent/client
        path: Option<String>,
    },
    /// Restart an actor and all below it. Tasks keep running
    Restart {
        #[command(flatten)]
        agent: Which,
        path: String,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Tree { watch, format, agent, path } => {
                tree(&agent.at(api, "/v1/agent/supervisors")?.maybe("path", path), &format, watch)
            }
            Self::Restart { agent, path } => {
                let request = agent.at(api, "/v1/agent/supervisors/restart")?;
                request.put(&json!({ "Path": path })).context("Error restarting")?;
                println!("Restarted {path}");
                Ok(())
            }
        }
    }
}

/// Looking at the tree sends its actors no message, so there is nothing to wait on, and watching asks again.
fn tree(request: &Request<'_>, format: &Format, watch: bool) -> Result<()> {
    let mut shown = String::new();
    loop {
        let root = request.get().context("Error reading the supervision tree")?;
        let mut table = Table::new(["Actor", "State", "Restarts", "Mailbox", "Started", "Last Failure"]);
        draw(&root, root.text("Path"), "", &mut table);
        let text = table.to_string();
        if text != shown {
            if watch && !format.is_data() {
                print!("{}", if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "\n" });
            }
            format.print(&root, || &text)?;
            shown = text;
        }
        if !watch {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

fn draw(actor: &Value, label: String, indent: &str, table: &mut Table) {
    let state = match Duration(actor.number("BusyFor")) {
        busy if busy >= Duration::seconds(1) => {
            format!("{} (busy for {})", actor.text("State"), show::whole_seconds(busy))
        }
        _ => actor.text("State"),
    };
    let started = show::time(actor.time("StartedAt"));
    table.row([label, state, actor.text("Restarts"), actor.text("Mailbox"), started, actor.text("LastFailure")]);
    let (children, path) = (actor["Children"].items(), actor.text("Path"));
    for (index, child) in children.iter().enumerate() {
        let (branch, stem) = if index + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let whole = child.text("Path");
        let name = whole.strip_prefix(&path).unwrap_or(&whole).trim_start_matches('/');
        draw(child, format!("{indent}{branch}{name}"), &format!("{indent}{stem}"), table);
    }
}
