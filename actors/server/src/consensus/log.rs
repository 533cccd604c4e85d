//! The tail of the log, in memory. Raft reads only this; the disk is read once, at the start.

use std::collections::VecDeque;

use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};
use troupe_model::{Index, stored};

/// An entry's place in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub index: Index,
    pub term: u64,
}
stored!(Position { 1: index, 2: term });

#[derive(Default)]
pub struct Log {
    pub hard_state: HardState,
    pub members: ConfState,
    /// The entry before the first.
    base: Position,
    entries: VecDeque<Entry>,
}

impl Log {
    pub fn last(&self) -> Index {
        self.base.index + self.entries.len() as u64
    }

    /// Adds entries, dropping any tail that they overwrite.
    pub fn append(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            assert!(self.base.index < entry.index && entry.index <= self.last() + 1, "the log has no gaps");
            self.entries.truncate((entry.index - self.base.index - 1) as usize);
            self.entries.push_back(entry);
        }
    }

    /// Begins again after a snapshot.
    pub fn reset(&mut self, base: Position) {
        self.base = base;
        self.entries.clear();
    }

    /// Drops the entries up to `index`, but for the last few, which spare a slow follower a snapshot.
    pub fn compact(&mut self, index: Index, spare_entries: u64, spare_bytes: usize) {
        let covered = index.saturating_sub(self.base.index) as usize;
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            bytes += entry.data.len();
            bytes <= spare_bytes
        };
        let spared = self.entries.range(..covered).rev().take(spare_entries as usize).take_while(fits).count();
        if let Some(last) = self.entries.drain(..covered - spared).next_back() {
            self.base = Position { index: last.index, term: last.term };
        }
    }

    fn offset(&self, index: Index) -> raft::Result<usize> {
        Ok(index.checked_sub(self.base.index + 1).ok_or(StorageError::Compacted)? as usize)
    }
}

/// A snapshot's description. The state itself travels beside it.
pub fn manifest(at: Position, members: ConfState) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let metadata = snapshot.mut_metadata();
    (metadata.index, metadata.term) = (at.index, at.term);
    metadata.set_conf_state(members);
    snapshot
}

impl Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.members.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        most: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let mut room = most.into().unwrap_or(u64::MAX);
        let mut is_first = true;
        let fits = |entry: &&Entry| {
            let size = (entry.data.len() + entry.context.len()) as u64;
            let fits = std::mem::take(&mut is_first) || size <= room;
            room = room.saturating_sub(size);
            fits
        };
        Ok(self.entries.range(self.offset(low)?..self.offset(high)?).take_while(fits).cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index == self.base.index {
            return Ok(self.base.term);
        }
        Ok(self.entries.get(self.offset(index)?).ok_or(StorageError::Unavailable)?.term)
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    /// The replica puts the latest state's description in its place when it sends the snapshot.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        Ok(manifest(self.base, self.members.clone()))
    }
}
