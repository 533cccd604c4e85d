//! What a server keeps on disk: a snapshot, the log after it, and its term and vote.
//!
//! | Key | Value |
//! |---|---|
//! | `h` | term, vote and commit index |
//! | `l` index | an entry |
//! | `m` | which snapshot is current, and how many chunks it has |
//! | `s` index number | a chunk of the snapshot at that index |
//!
//! Numbers in keys are big-endian. A snapshot counts only once `m` names it, so a crash while one is written is harmless.

use std::io;
use std::sync::Arc;

use actix::{Actor, Context, Handler, Message};
use raft::eraftpb::{Entry, EntryType, HardState};
use troupe_model::{Index, Stored, stored};
use troupe_state::disk::{Disk, Durability, Write};
use troupe_state::{State, snapshot};

use super::log::{Log, Position};

const HARD_STATE: &[u8] = b"h";
const LOG: &[u8] = b"l";
const MANIFEST: &[u8] = b"m";
const CHUNKS: &[u8] = b"s";

fn key(prefix: &[u8], number: u64) -> Vec<u8> {
    [prefix, &number.to_be_bytes()].concat()
}

#[derive(Default)]
struct StoredHardState {
    term: u64,
    vote: u64,
    commit: Index,
}
stored!(StoredHardState { 1: term, 2: vote, 3: commit });

#[derive(Default)]
struct StoredEntry {
    at: Position,
    changes_members: bool,
    context: Vec<u8>,
    data: Vec<u8>,
}
stored!(StoredEntry { 1: at, 2: changes_members, 3: context, 4: data });

/// A snapshot whose chunks are on disk.
#[derive(Debug, Clone, Copy, Default)]
pub struct Saved {
    pub at: Position,
    chunks: u64,
    pub bytes: usize,
}
stored!(Saved { 1: at, 2: chunks, 3: bytes });

pub struct Loaded {
    pub snapshot: Saved,
    pub state: State,
    pub log: Log,
}

pub fn load(disk: &dyn Disk) -> io::Result<Loaded> {
    let snapshot: Saved = read_one(disk, MANIFEST)?;
    let (mut restore, mut chunks) = (snapshot::Restore::default(), 0);
    disk.scan(&key(CHUNKS, snapshot.at.index), &mut |_, chunk| {
        chunks += 1;
        restore.add(chunk).map_err(io::Error::other)
    })?;
    if chunks != snapshot.chunks {
        return Err(io::Error::other(format!("the snapshot has {chunks} of its {} chunks", snapshot.chunks)));
    }

    let mut log = Log::default();
    log.reset(snapshot.at);
    disk.scan(LOG, &mut |_, value| {
        let StoredEntry { at, changes_members, context, data } = Stored::from_bytes(value).map_err(io::Error::other)?;
        if at.index != log.last() + 1 {
            return Err(io::Error::other(format!("the log lacks entry {}", log.last() + 1)));
        }
        let entry_type = if changes_members { EntryType::EntryConfChangeV2 } else { EntryType::EntryNormal };
        let (context, data) = (context.into(), data.into());
        log.append([Entry { index: at.index, term: at.term, entry_type, context, data, ..Entry::default() }]);
        Ok(())
    })?;

    let StoredHardState { term, vote, commit } = read_one(disk, HARD_STATE)?;
    if commit > log.last() {
        return Err(io::Error::other(format!("the log ends at {}, but {commit} was committed", log.last())));
    }
    log.hard_state = HardState { term, vote, commit, ..HardState::default() };
    Ok(Loaded { snapshot, state: restore.finish(snapshot.at.index), log })
}

fn read_one<T: Stored + Default>(disk: &dyn Disk, key: &[u8]) -> io::Result<T> {
    let mut found = T::default();
    disk.scan(key, &mut |_, value| T::from_bytes(value).map(|value| found = value).map_err(io::Error::other))?;
    Ok(found)
}

/// Writes a state's chunks. They count for nothing until [`Batch::adopt`] follows.
pub fn write_chunks(disk: &dyn Disk, state: &State, term: u64) -> io::Result<Saved> {
    let mut saved = Saved { at: Position { index: state.log_index, term }, ..Saved::default() };
    for chunk in snapshot::chunks(state) {
        let name = key(&key(CHUNKS, state.log_index), saved.chunks);
        saved.chunks += 1;
        saved.bytes += chunk.len();
        disk.write(vec![Write::Put(name, chunk)], Durability::Buffered)?;
    }
    Ok(saved)
}

/// Changes that reach the disk together. They gather while the batch before is being written.
#[derive(Default)]
pub struct Batch {
    /// A snapshot from the leader, with its term. It replaces the whole log, and the writes follow it.
    received: Option<(State, u64)>,
    writes: Vec<Write>,
    pub must_sync: bool,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.received.is_none() && !self.must_sync
    }

    /// Adds entries to a log that ended at `last`.
    pub fn append(&mut self, entries: &[Entry], last: Index) {
        if let Some(first) = entries.first().filter(|first| first.index <= last) {
            self.writes.push(Write::DeleteRange(key(LOG, first.index), key(LOG, u64::MAX)));
        }
        self.writes.extend(entries.iter().map(|entry| {
            let stored = StoredEntry {
                at: Position { index: entry.index, term: entry.term },
                changes_members: entry.entry_type != EntryType::EntryNormal,
                context: entry.context.to_vec(),
                data: entry.data.to_vec(),
            };
            Write::Put(key(LOG, entry.index), stored.to_bytes())
        }));
    }

    pub fn set_hard_state(&mut self, &HardState { term, vote, commit, .. }: &HardState) {
        self.writes.push(Write::Put(HARD_STATE.into(), StoredHardState { term, vote, commit }.to_bytes()));
    }

    pub fn replace_log(&mut self, state: State, term: u64) {
        self.received = Some((state, term));
        self.writes = vec![Write::DeleteRange(key(LOG, 0), key(LOG, u64::MAX))];
    }

    /// Makes a snapshot the current one, and drops what it replaces.
    pub fn adopt(&mut self, snapshot: Saved) {
        self.writes.extend([
            Write::Put(MANIFEST.into(), snapshot.to_bytes()),
            Write::DeleteRange(key(CHUNKS, 0), key(CHUNKS, snapshot.at.index)),
            Write::DeleteRange(key(LOG, 0), key(LOG, snapshot.at.index + 1)),
        ]);
    }

    /// Gives the received snapshot, if the batch had one, now that it is safe to use.
    pub fn write(mut self, disk: &dyn Disk) -> io::Result<Option<(State, Saved)>> {
        let mut received = None;
        if let Some((state, term)) = self.received.take() {
            let saved = write_chunks(disk, &state, term)?;
            self.adopt(saved);
            received = Some((state, saved));
        }
        disk.write(self.writes, if self.must_sync { Durability::Synced } else { Durability::Buffered })?;
        Ok(received)
    }
}

impl Message for Batch {
    type Result = io::Result<Option<(State, Saved)>>;
}

/// Writes batches on its own thread, so that a slow disk delays no heartbeat.
pub struct Journal(pub Arc<dyn Disk>);

impl Actor for Journal {
    type Context = Context<Self>;
}

impl Handler<Batch> for Journal {
    type Result = <Batch as Message>::Result;

    fn handle(&mut self, batch: Batch, _: &mut Context<Self>) -> Self::Result {
        batch.write(&*self.0)
    }
}
