//! `operator raft`.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::api::{Api, Request};
use crate::show::{Fields, Table, plain};

#[derive(clap::Subcommand)]
pub enum Raft {
    /// List the servers, and say which vote
    ListPeers {
        /// Answer even without a leader
        #[arg(long)]
        stale: bool,
    },
    /// Take a dead server out of the quorum
    RemovePeer(Peer),
    /// Make another server the leader
    TransferLeadership(Peer),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Peer {
    /// The server's ID
    #[arg(long)]
    peer_id: Option<String>,
    /// Its RPC address
    #[arg(long, value_name = "HOST:PORT")]
    peer_address: Option<String>,
}

impl Peer {
    fn at<'a>(&self, api: &'a Api, path: &str) -> Request<'a> {
        api.at(path).maybe("id", self.peer_id.as_ref()).maybe("address", self.peer_address.as_ref())
    }
}

impl Raft {
    pub fn run(self, api: &Api) -> Result<()> {
        match self {
            Self::ListPeers { stale } => {
                let reply = api.at("/v1/operator/raft/configuration").with("stale", stale).get();
                let mut table = Table::new(["Node", "ID", "Address", "State", "Voter", "RaftProtocol"]);
                for server in reply.context("Error listing peers")?["Servers"].items() {
                    let state = if server["Leader"] == true { "leader" } else { "follower" };
                    let [node, id, address, voter, protocol] =
                        ["Node", "ID", "Address", "Voter", "RaftProtocol"].map(|key| plain(&server[key]));
                    table.row([node, id, address, state.to_owned(), voter, protocol]);
                }
                println!("{table}");
            }
            Self::RemovePeer(peer) => {
                peer.at(api, "/v1/operator/raft/peer").delete().context("Error removing the peer")?;
                println!("Removed the peer");
            }
            Self::TransferLeadership(peer) => {
                let reply = peer.at(api, "/v1/operator/raft/transfer-leadership").put(&Value::Null);
                println!(
                    "Transferred leadership to {}",
                    reply.context("Error transferring leadership")?["To"].text("Address")
                );
            }
        }
        Ok(())
    }
}
