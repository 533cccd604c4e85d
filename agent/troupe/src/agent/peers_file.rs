//! `server/raft/peers.json`, with which an operator names the servers that are left after a quorum is lost for good.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use troupe_model::{Member, ServerId};
use troupe_state::cluster::{Server, Suffrage};
use troupe_state::disk::Disk;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Peer {
    id: ServerId,
    address: String,
    #[serde(default)]
    non_voter: bool,
}

/// The file is removed once it has taken effect, or it would undo every later change of members at each start.
pub fn apply_if_present(file: &Path, disk: &dyn Disk, me: ServerId) -> anyhow::Result<()> {
    let apply = || {
        let peers: Vec<Peer> = serde_json::from_str(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}'))?;
        ensure!(
            peers.iter().any(|peer| peer.id == me && !peer.non_voter),
            "it must list this server, {me}, as a voter"
        );
        let servers = peers.into_iter().map(|Peer { id, address, non_voter }| Server {
            member: Member { id, rpc_address: address, ..Member::default() },
            suffrage: if non_voter { Suffrage::Learner } else { Suffrage::Voter },
            ..Server::default()
        });
        troupe_server::recover(disk, servers.collect()).map_err(|fault| anyhow!("{fault}"))?;
        tracing::warn!("the cluster's servers are now those of {}", file.display());
        Ok(std::fs::remove_file(file)?)
    };
    if file.exists() { apply().with_context(|| format!("cannot recover from {}", file.display())) } else { Ok(()) }
}
