//! This server's commands, from when they are asked for until they are applied.
//!
//! Any server proposes: raft passes a follower's entries to the leader, and the follower learns the outcome by applying
//! them like everyone else. An entry counts only if it reached the log in the term that it was proposed in. So once a
//! later term has been applied, an entry that has not shown up never will, and can be proposed again without the risk
//! of running twice. That is how a write rides out a change of leader.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use raft::eraftpb::Entry;
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::sync::oneshot;
use troupe_model::stored::Writer;
use troupe_model::{Stored, Timestamp};
use troupe_state::{Command, Outcome};

use super::entries::{Label, Seed};

pub struct Proposal {
    /// Kept to spare this server the decoding.
    pub command: Option<Box<Command>>,
    pub encoded: Bytes,
    /// A leader's own decision must not be carried into another's term.
    pub only_in_term: Option<u64>,
    /// Dropped when the outcome cannot be known.
    pub reply: oneshot::Sender<Outcome>,
}

impl Proposal {
    pub fn new(command: Command, only_in_term: Option<u64>, reply: oneshot::Sender<Outcome>) -> Self {
        let mut out = Writer::default();
        command.write(&mut out);
        // Such a value may be shared with the state too, and this server's snapshots would then differ from the others'.
        let command = (!out.has_shared_values()).then(|| command.into());
        Self { command, encoded: out.take().into(), only_in_term, reply }
    }
}

#[derive(Default)]
pub struct Proposals {
    queued: VecDeque<Proposal>,
    /// With the term that each was sent in.
    sent: BTreeMap<Seed, (u64, Proposal)>,
}

impl Proposals {
    pub fn add(&mut self, proposal: Proposal) {
        self.queued.push_back(proposal);
    }

    /// Offers the queued proposals to `propose`, in batches of about `most_bytes`. Those that it refuses stay queued.
    pub fn send(
        &mut self,
        (term, time): (u64, Timestamp),
        rng: &mut StdRng,
        most_bytes: usize,
        mut propose: impl FnMut(Vec<Entry>) -> bool,
    ) {
        self.queued.retain(|proposal| proposal.only_in_term.is_none_or(|only| only == term));
        while !self.queued.is_empty() {
            let (mut seeds, mut entries, mut bytes) = (Vec::new(), Vec::new(), 0);
            for proposal in &self.queued {
                let label = Label { term, time, seed: rng.random() };
                seeds.push(label.seed);
                entries.push(Entry {
                    context: label.to_bytes().into(),
                    data: proposal.encoded.clone(),
                    ..Entry::default()
                });
                bytes += proposal.encoded.len();
                if bytes >= most_bytes {
                    break;
                }
            }
            if !propose(entries) {
                return;
            }
            let batch = self.queued.drain(..seeds.len());
            self.sent.extend(seeds.into_iter().zip(batch).map(|(seed, proposal)| (seed, (term, proposal))));
        }
    }

    /// The proposal behind the entry with this seed, if it was made here.
    pub fn settle(&mut self, seed: &Seed) -> Option<Proposal> {
        self.sent.remove(seed).map(|(_, proposal)| proposal)
    }

    /// An entry of `term` is being applied, so what was sent in an earlier one has been lost.
    pub fn retry_before(&mut self, term: u64) {
        for (_, (_, lost)) in self.sent.extract_if(.., |_, (sent_in, _)| *sent_in < term) {
            self.queued.push_front(lost);
        }
    }

    /// A snapshot has replaced entries that may or may not have been ours.
    pub fn abandon_sent(&mut self) {
        self.sent.clear();
    }

    pub fn forget_unwanted(&mut self) {
        self.queued.retain(|proposal| !proposal.reply.is_closed());
        self.sent.retain(|_, (_, proposal)| !proposal.reply.is_closed());
    }
}

/// The latest batches that other servers passed on. Raft takes any other message twice without harm, but would append
/// one of these again.
#[derive(Default)]
pub struct Forwarded(VecDeque<Seed>);

impl Forwarded {
    const REMEMBERED: usize = 256;

    pub fn is_new(&mut self, batch: &[Entry]) -> bool {
        let label = batch.first().and_then(|entry| Label::from_bytes(&entry.context).ok());
        let Some(Label { seed, .. }) = label.filter(|label| !self.0.contains(&label.seed)) else { return false };
        self.0.truncate(Self::REMEMBERED - 1);
        self.0.push_front(seed);
        true
    }
}
