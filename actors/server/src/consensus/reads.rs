//! Linearizable reads: each waits for the leader to confirm, with a quorum, how far the log is committed.

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use troupe_model::{Index, Stored};

pub type Reader = oneshot::Sender<Index>;

pub struct Reads {
    /// Random, so that no other server's or incarnation's question looks like ours.
    asker: u64,
    rounds: u64,
    waiting: Vec<Reader>,
    /// By the round that was begun for them.
    asked: BTreeMap<u64, Vec<Reader>>,
    ask_again: bool,
}

impl Reads {
    pub fn new(asker: u64) -> Self {
        Self { asker, rounds: 0, waiting: Vec::new(), asked: BTreeMap::new(), ask_again: false }
    }

    pub fn add(&mut self, reader: Reader) {
        self.waiting.push(reader);
    }

    /// The context of a round to begin now, if one is due. Readers who come during a round share the next.
    pub fn next_round(&mut self) -> Option<Vec<u8>> {
        let is_due = if self.asked.is_empty() { !self.waiting.is_empty() } else { self.ask_again };
        self.ask_again = false;
        is_due.then(|| {
            self.rounds += 1;
            self.asked.insert(self.rounds, std::mem::take(&mut self.waiting));
            (self.asker, self.rounds).to_bytes()
        })
    }

    /// Raft drops a question in silence when it has no leader, so unanswered ones are repeated.
    pub fn retry(&mut self) {
        self.waiting.retain(|reader| !reader.is_closed());
        self.asked.retain(|_, readers| {
            readers.retain(|reader| !reader.is_closed());
            !readers.is_empty()
        });
        self.ask_again = true;
    }

    /// An answer serves its own round and all earlier ones, which began before it.
    pub fn confirm(&mut self, context: &[u8], index: Index) {
        if let Ok((asker, round)) = <(u64, u64)>::from_bytes(context)
            && asker == self.asker
        {
            let served = self.asked.extract_if(..=round, |_, _| true).flat_map(|(_, readers)| readers);
            served.for_each(|reader| _ = reader.send(index));
        }
    }
}
