//! `server`.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::api::Api;
use crate::show::{Detail, Fields, Format, Table, plain};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers, and say which leads
    Members {
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        format: Format,
    },
    /// Take a dead server out of the cluster
    ForceLeave { name: String },
    /// Have this server join others
    Join {
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
    },
}

impl Command {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::Members { detail, format } => {
                let members = api.at("/v1/agent/members").get().context("Error querying servers")?["Members"].take();
                format.show(&members, || list(api, &members, detail))
            }
            Self::ForceLeave { name } => api
                .at("/v1/agent/force-leave")
                .with("node", name)
                .put(&Value::Null)
                .map(drop)
                .context("Error removing the server"),
            Self::Join { addresses } => {
                let request =
                    addresses.iter().fold(api.at("/v1/agent/join"), |request, it| request.with("address", it));
                let reply = request.put(&Value::Null).context("Error joining")?;
                if reply.number("num_joined") == 0 {
                    bail!("Error joining: {}", reply.text("error"));
                }
                println!("Joined {} servers successfully", reply["num_joined"]);
                Ok(())
            }
        }
    }
}

/// The members are worth showing even when there is no leader to ask.
fn list(api: &Api, members: &Value, detail: Detail) -> Result<()> {
    let leader = api.at("/v1/status/leader").with("stale", true).get();
    let headings = ["Name", "Address", "Port", "Status", "Leader", "Raft Version", "Build", "Datacenter", "Region"];
    let mut table = Table::new(headings.into_iter().chain(detail.verbose.then_some("Tags")));
    let mut members = members.items().to_vec();
    members.sort_by_key(|member| member.text("Name"));
    for member in &members {
        let tags = &member["Tags"];
        let address = format!("{}:{}", tags.text("rpc_addr"), tags.text("port"));
        let leads = leader.as_ref().is_ok_and(|leader| plain(leader).replace(['[', ']'], "") == address);
        let all_tags: Vec<_> = tags.entries().map(|(key, value)| format!("{key}={}", plain(value))).collect();
        let own = ["Name", "Addr", "Port", "Status"].map(|key| member.text(key));
        let tagged = ["raft_vsn", "build", "dc", "region"].map(|key| tags.text(key));
        table.row(
            own.into_iter().chain([leads.to_string()]).chain(tagged).chain(detail.verbose.then(|| all_tags.join(","))),
        );
    }
    println!("{table}");
    leader.map(drop).context("Error determining the leader")
}
