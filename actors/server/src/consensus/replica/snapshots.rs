//! When a replica takes a snapshot, and what it then drops of its log.

use std::sync::Arc;

use raft::SnapshotStatus;
use raft::eraftpb::{Message, MessageType};
use troupe_state::State;
use troupe_state::cluster::Server;

use super::Replica;
use crate::Compaction;
use crate::consensus::journal::Saved;

/// A log this long is worth a snapshot however few entries it has, because it is all in memory.
const LONG_LOG_BYTES: usize = 256 << 10;
/// One this long does not wait for the interval.
const URGENT_LOG_BYTES: usize = 128 << 20;
/// The most that is kept of the log before a snapshot.
const TRAILING_BYTES: usize = 16 << 20;

impl Replica {
    pub fn receive_snapshot(&mut self, message: Message, state: State) {
        if message.to == self.node.raft.id && message.msg_type == MessageType::MsgSnapshot {
            self.offered.insert(state.log_index, state);
            _ = self.node.step(message);
        }
    }

    pub fn snapshot_sent(&mut self, peer: u64, status: SnapshotStatus) {
        self.node.report_snapshot(peer, status);
    }

    pub fn needs_snapshot_soon(&self) -> bool {
        self.bytes_since_snapshot >= URGENT_LOG_BYTES
    }

    /// The state to snapshot, with its term, once the log is long enough. A log shorter than the last snapshot never
    /// is, which keeps the cost of snapshots in step with that of the writes.
    pub fn snapshot_due(&mut self, compaction: Compaction) -> Option<(State, u64)> {
        let entries = self.state.log_index - self.snapshot.at.index;
        let is_long = entries >= compaction.snapshot_threshold.max(1) || self.bytes_since_snapshot >= LONG_LOG_BYTES;
        (is_long && self.bytes_since_snapshot >= self.snapshot.bytes).then(|| {
            self.bytes_since_snapshot = 0;
            (self.state.clone(), self.applied_term)
        })
    }

    pub fn snapshot_written(&mut self, snapshot: Saved, compaction: Compaction) {
        // One from the leader may have overtaken it.
        if snapshot.at.index >= self.node.raft.raft_log.first_index() {
            tracing::debug!(index = snapshot.at.index, bytes = snapshot.bytes, "took a snapshot");
            self.snapshot = snapshot;
            self.batch.adopt(snapshot);
            // Unless a follower is known to need it, more log than snapshot would cost more to send than it saves.
            let lags = |server: &Arc<Server>| self.matched(server.member.id) < snapshot.at.index;
            let is_needed = self.leading().is_some() && self.state.servers.iter().any(lags);
            let spare_bytes = if is_needed { TRAILING_BYTES } else { TRAILING_BYTES.min(snapshot.bytes) };
            self.node.mut_store().compact(snapshot.at.index, compaction.trailing_logs, spare_bytes);
        }
    }
}
