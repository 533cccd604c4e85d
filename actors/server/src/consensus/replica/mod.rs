//! One server's part in raft, with no I/O: messages and ticks go in, and messages and batches to write come out.

mod elections;
mod members;
mod snapshots;

use std::collections::BTreeMap;
use std::time::Duration;

use raft::eraftpb::{Entry, Message, MessageType};
use raft::{Config, INVALID_ID, RawNode, StateRole, Storage};
use rand::RngExt;
use rand::rngs::StdRng;
use troupe_model::{ServerId, Timestamp};
use troupe_state::{State, Store};

use super::Fault;
use super::entries;
use super::journal::{Batch, Loaded, Saved};
use super::log::{Log, Position, manifest};
use super::membership::{configuration, raft_id};
use super::patience::{self, Patience};
use super::proposals::{Forwarded, Proposal, Proposals};
use super::reads::Reads;

pub const TICK: Duration = Duration::from_millis(50);
/// A leader that hears from no quorum for this long steps down.
const QUORUM_TICKS: usize = 24;
const MESSAGE_BYTES: usize = 1 << 20;
/// Past this much that no quorum has yet, further proposals wait.
const UNCOMMITTED_BYTES: u64 = 64 << 20;

/// What must be written before some of raft's `Ready`s count, and what may be sent only then.
#[derive(Default)]
struct Unsaved {
    ready: u64,
    messages: Vec<Message>,
}

pub struct Replica {
    pub me: ServerId,
    pub proposals: Proposals,
    pub reads: Reads,
    /// All that has been applied.
    pub state: State,
    node: RawNode<Log>,
    store: Store,
    rng: StdRng,
    patience: Patience,
    forwarded: Forwarded,
    applied_term: u64,
    outbox: Vec<Message>,

    batch: Batch,
    gathering: Unsaved,
    /// `Some` while a batch is being written.
    saving: Option<Unsaved>,
    commit_saved: u64,

    snapshot: Saved,
    bytes_since_snapshot: usize,
    /// States that came with snapshot messages, until raft says whether it takes them.
    offered: BTreeMap<u64, State>,
}

impl Replica {
    pub fn new(me: ServerId, loaded: Loaded, store: Store, mut rng: StdRng) -> Result<Self, Fault> {
        let Loaded { snapshot, state, mut log } = loaded;
        // After a restart of the actor alone, readers have seen more than the snapshot holds.
        let published = store.snapshot();
        let state = if (state.log_index..=log.last()).contains(&published.log_index) {
            State::clone(&published)
        } else {
            state
        };
        log.hard_state.commit = log.hard_state.commit.max(state.log_index);
        log.members = configuration(&state);
        store.publish(state.clone());

        let config = Config {
            id: raft_id(me),
            applied: state.log_index,
            heartbeat_tick: patience::HEARTBEAT,
            election_tick: QUORUM_TICKS,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MESSAGE_BYTES as u64,
            max_committed_size_per_ready: 4 * MESSAGE_BYTES as u64,
            max_uncommitted_size: UNCOMMITTED_BYTES,
            ..Config::default()
        };
        let logger = slog::Logger::root(tracing_slog::TracingSlogDrain, slog::o!());
        Ok(Self {
            me,
            proposals: Proposals::default(),
            reads: Reads::new(rng.random()),
            applied_term: log.term(state.log_index)?,
            commit_saved: log.hard_state.commit,
            state,
            node: RawNode::new(&config, log, &logger)?,
            store,
            patience: Patience::new(&mut rng),
            forwarded: Forwarded::default(),
            rng,
            outbox: Vec::new(),
            batch: Batch::default(),
            gathering: Unsaved::default(),
            saving: None,
            snapshot,
            bytes_since_snapshot: 0,
            offered: BTreeMap::new(),
        })
    }

    /// Raft's id of the leader.
    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|&id| id != INVALID_ID)
    }

    /// The term, if this server leads it and has applied all that earlier leaders committed.
    pub fn leading(&self) -> Option<u64> {
        let raft = &self.node.raft;
        (raft.state == StateRole::Leader && self.applied_term == raft.term).then_some(raft.term)
    }

    /// Whether there is no one to hear from or send a heartbeat to.
    pub fn is_alone(&self) -> bool {
        self.state.servers.len() == 1 && self.state.servers.get(&self.me).is_some()
    }

    pub fn tick(&mut self) {
        self.proposals.forget_unwanted();
        self.reads.retry();
        self.patience.tick();
        if self.node.raft.state == StateRole::Leader {
            self.node.tick();
        } else {
            self.await_leader();
        }
        // The commit index rides with other writes. When there are none, a restart should still find it.
        if self.is_settled() && self.commit_saved < self.node.store().hard_state.commit {
            self.batch.set_hard_state(&self.node.store().hard_state);
        }
    }

    pub fn unreachable(&mut self, peer: u64) {
        self.node.report_unreachable(peer);
    }

    /// Does all that raft is ready for. After it, take the [messages](Self::messages) and the [batch](Self::batch).
    pub fn advance(&mut self, time: Timestamp) -> Result<(), Fault> {
        loop {
            self.ask_leader(time);
            if !self.node.has_ready() {
                self.offered.clear();
                return Ok(());
            }
            let mut ready = self.node.ready();
            self.outbox.extend(ready.take_messages());
            if !ready.snapshot().is_empty() {
                let metadata = ready.snapshot().get_metadata();
                let state = self.offered.remove(&metadata.index).ok_or("a snapshot came without its state")?;
                self.batch.replace_log(state, metadata.term);
                self.node.mut_store().reset(Position { index: metadata.index, term: metadata.term });
            }
            let log = self.node.mut_store();
            self.batch.append(ready.entries(), log.last());
            self.batch.must_sync |= ready.must_sync();
            log.append(ready.take_entries());
            if let Some(hard_state) = ready.hs() {
                log.hard_state = hard_state.clone();
            }
            for message in ready.take_persisted_messages() {
                let queue = if promises_nothing(&message) { &mut self.outbox } else { &mut self.gathering.messages };
                queue.push(message);
            }
            ready.read_states().iter().for_each(|read| self.reads.confirm(&read.request_ctx, read.index));

            let committed = ready.take_committed_entries();
            self.gathering.ready = ready.number();
            self.node.advance_append_async(ready);
            self.apply(committed)?;
            if self.saving.is_none() && self.batch.is_empty() {
                let nothing_to_write = std::mem::take(&mut self.gathering);
                self.release(nothing_to_write);
            }
        }
    }

    fn ask_leader(&mut self, time: Timestamp) {
        if self.leader().is_none() {
            return;
        }
        let raft = &mut self.node.raft;
        self.proposals.send((raft.term, time), &mut self.rng, MESSAGE_BYTES, |entries| {
            let (msg_type, from, entries) = (MessageType::MsgPropose, raft.id, entries.into());
            raft.step(Message { msg_type, from, entries, ..Message::default() }).is_ok()
        });
        if let Some(context) = self.reads.next_round() {
            self.node.read_index(context);
        }
    }

    fn apply(&mut self, committed: Vec<Entry>) -> Result<(), Fault> {
        if committed.is_empty() {
            return Ok(());
        }
        let mut answers = Vec::new();
        for entry in committed {
            if entry.term > self.applied_term {
                self.applied_term = entry.term;
                self.proposals.retry_before(entry.term);
                self.reads.retry();
            }
            self.bytes_since_snapshot += entry.data.len();
            let mut waiting = None;
            let (contents, change) = entries::read(&entry, |seed| {
                let Proposal { command, reply, .. } = self.proposals.settle(seed)?;
                waiting = Some(reply);
                command.map(|command| *command)
            })?;
            if let Some(change) = change {
                self.node.mut_store().members = self.node.apply_conf_change(&change)?;
                // An earlier leader may have proposed this one's removal, and raft would let it go on.
                if !self.node.raft.promotable() && self.node.raft.state != StateRole::Follower {
                    self.forget_leader();
                }
            }
            let outcome = self.state.apply(entry.index, contents);
            answers.extend(waiting.map(|reply| (reply, outcome)));
        }
        self.node.advance_apply_to(self.state.log_index);
        // Whoever is told of a write must find it in the next read.
        self.store.publish(self.state.clone());
        answers.into_iter().for_each(|(reply, outcome)| drop(reply.send(outcome)));
        Ok(())
    }

    /// What may be sent now. A snapshot message describes [`state`](Self::state), which must go with it.
    pub fn messages(&mut self) -> Vec<Message> {
        let mut messages = std::mem::take(&mut self.outbox);
        for message in messages.iter_mut().filter(|message| message.msg_type == MessageType::MsgSnapshot) {
            let at = Position { index: self.state.log_index, term: self.applied_term };
            message.set_snapshot(manifest(at, configuration(&self.state)));
        }
        messages
    }

    /// What to write next, unless a batch is being written. Answer with [`saved`](Self::saved).
    pub fn batch(&mut self) -> Option<Batch> {
        if self.saving.is_some() || self.batch.is_empty() {
            return None;
        }
        let hard_state = &self.node.store().hard_state;
        self.batch.set_hard_state(hard_state);
        self.commit_saved = hard_state.commit;
        self.saving = Some(std::mem::take(&mut self.gathering));
        Some(std::mem::take(&mut self.batch))
    }

    pub fn saved(&mut self, received: Option<(State, Saved)>) {
        let mut saved = self.saving.take().unwrap_or_default();
        if self.batch.is_empty() {
            // What gathered meanwhile waited only for this batch.
            saved.ready = saved.ready.max(self.gathering.ready);
            saved.messages.append(&mut self.gathering.messages);
        }
        self.release(saved);
        if let Some((state, snapshot)) = received {
            tracing::debug!(index = state.log_index, "installed a snapshot");
            (self.snapshot, self.bytes_since_snapshot, self.applied_term) = (snapshot, 0, snapshot.at.term);
            self.node.mut_store().members = configuration(&state);
            self.node.advance_apply_to(state.log_index);
            self.proposals.abandon_sent();
            self.store.publish(state.clone());
            self.state = state;
        }
    }

    fn release(&mut self, saved: Unsaved) {
        self.node.on_persist_ready(saved.ready);
        self.outbox.extend(saved.messages);
    }
}

/// Whether a follower's message says nothing about its disk, and so need not wait for it.
fn promises_nothing(message: &Message) -> bool {
    matches!(message.msg_type, MessageType::MsgHeartbeatResponse | MessageType::MsgPropose | MessageType::MsgReadIndex)
}
