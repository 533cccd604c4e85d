//! Giving a stopped server a new list of members, when a quorum is lost for good.

use raft::eraftpb::HardState;
use raft::{GetEntriesContext, Storage};
use troupe_state::cluster::{ClusterCommand, Server};
use troupe_state::disk::Disk;
use troupe_state::{Command, Entry};

use super::journal::{self, Batch, Loaded};
use super::{Fault, entries};

/// The whole log counts as committed, since any of it may have been. It becomes a snapshot that has these servers.
pub fn recover(disk: &dyn Disk, servers: Vec<Server>) -> Result<(), Fault> {
    let Loaded { mut state, log, .. } = journal::load(disk)?;
    if state.cluster_id().is_none() {
        return Err("this server was never in a cluster, so there is nothing to recover".into());
    }
    let last = log.last();
    for entry in log.entries(state.log_index + 1, last + 1, None, GetEntriesContext::empty(false))? {
        _ = state.apply(entry.index, entries::read(&entry, |_| None)?.0);
    }
    // One past the log, so that the snapshot in use stays whole until this one takes its place.
    let command = Command::Cluster(ClusterCommand::Recover { servers });
    state.apply(last + 1, Entry { command, ..Entry::default() })?;

    let mut batch = Batch::default();
    batch.replace_log(state, log.term(last)?);
    batch.set_hard_state(&HardState { commit: last + 1, ..log.hard_state });
    batch.must_sync = true;
    Ok(batch.write(disk).map(drop)?)
}
