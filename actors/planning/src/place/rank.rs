//! Keeps the most promising nodes for a group in order while its allocations are placed.
//!
//! Nodes with the same traits are of one kind. A placement changes what the spreads make of a whole kind, but the
//! score of only one node, so each kind has a heap and choosing costs a look at each top. A heap holds only a window
//! of its kind, which moves on as it is used. So the work follows the size of the job, and not that of the cluster.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rand::RngExt;
use troupe_model::job::{Job, TaskGroup};
use troupe_model::{Capacity, SchedulerAlgorithm};

use super::Site;
use super::presence::{Layout, Values};
use crate::cluster::{Slot, Suitable};
use crate::matching::affinities;

/// How many nodes with room are compared at first: in all, and at least of each kind.
const WINDOW: usize = 128;
const WINDOW_OF_KIND: usize = 8;
/// A large group is packed tightly, as long as that leaves it on this many nodes.
const ENOUGH_NODES: u32 = 50;

pub(super) struct Ranking<'a> {
    group: &'a TaskGroup,
    size: Capacity,
    algorithm: SchedulerAlgorithm,
    suitable: Arc<Suitable>,
    kinds: Vec<Kind>,
}

struct Kind {
    values: Values,
    /// From -1 to 1.
    affinity: f64,
    heap: BinaryHeap<Candidate>,
    /// Where among its nodes the window began, and how many it has passed.
    start: usize,
    passed: usize,
}

impl<'a> Ranking<'a> {
    pub fn new(job: &Job, group: &'a TaskGroup, suitable: Arc<Suitable>, layout: &mut Layout, site: &mut Site) -> Self {
        let algorithm = site.inputs.state.scheduler_config().algorithm;
        let weights = affinities(job, group).map(|it| f64::from(it.weight).abs()).sum::<f64>().max(1.0);
        let kinds = suitable.kinds.iter().map(|(traits, slots)| Kind {
            values: layout.values_of(traits),
            affinity: f64::from(traits.affinity) / weights,
            heap: BinaryHeap::new(),
            start: match algorithm {
                SchedulerAlgorithm::Binpack => 0,
                SchedulerAlgorithm::Spread => site.inputs.rng.random_range(0..slots.len()),
            },
            passed: 0,
        });
        Self { group, size: Capacity::of_group(group), algorithm, kinds: kinds.collect(), suitable }
    }

    pub fn values(&self, kind: usize) -> &Values {
        &self.kinds[kind].values
    }

    /// What a node is worth to the group, apart from the spreads.
    pub fn score(&self, kind: usize, slot: Slot, site: &Site) -> f64 {
        let entry = &site.inputs.cluster[slot];
        let used = entry.load.used + self.size;
        let emptiness = |used: u64, room: u64| 10_f64.powf(1.0 - used as f64 / room.max(1) as f64);
        let emptiness = emptiness(used.cpu_mhz, entry.room.cpu_mhz) + emptiness(used.memory_mb, entry.room.memory_mb);
        let fullness = ((20.0 - emptiness) / 18.0).clamp(0.0, 1.0);
        let (fit, tolerated) = match self.algorithm {
            SchedulerAlgorithm::Binpack => (fullness, (self.group.count / ENOUGH_NODES).max(1)),
            SchedulerAlgorithm::Spread => (1.0 - fullness, 1),
        };
        // One node's failure should not take much of a group, so a crowded node scores below zero.
        let together = site.presence.of_group(slot, &self.group.name) + 1;
        let crowded = (fit - f64::from(together)) / f64::from(self.group.count.max(1)) / 2.0;
        self.kinds[kind].affinity + if together <= tolerated { fit } else { crowded }
    }

    /// Enters a node, if it may have room.
    pub fn enter(&mut self, kind: usize, slot: Slot, site: &Site) -> bool {
        let entry = &site.inputs.cluster[slot];
        let has_room = (entry.load.used + self.size).exceeds(entry.room).is_none();
        if has_room {
            let score = self.score(kind, slot, site);
            self.kinds[kind].heap.push(Candidate { score, slot });
        }
        has_room
    }

    /// Moves a kind's window on, until so many more nodes are entered.
    fn widen(&mut self, kind: usize, mut wanted: usize, site: &Site) {
        let total = self.suitable.kinds[kind].1.len();
        while wanted > 0 && self.kinds[kind].passed < total {
            let Kind { start, passed, .. } = self.kinds[kind];
            self.kinds[kind].passed += 1;
            wanted -= usize::from(self.enter(kind, self.suitable.kinds[kind].1[(start + passed) % total], site));
        }
    }

    /// Takes out the best node that the layout allows, and gives its kind with it.
    pub fn take_best(&mut self, layout: &Layout, site: &Site) -> Option<(usize, Slot)> {
        let window = (WINDOW / self.kinds.len().max(1)).max(WINDOW_OF_KIND);
        loop {
            for kind in 0..self.kinds.len() {
                if self.kinds[kind].passed == 0 || self.kinds[kind].heap.is_empty() {
                    self.widen(kind, window, site);
                }
            }
            let allowed = self.kinds.iter().enumerate().filter(|(_, kind)| layout.forbids(&kind.values).is_none());
            let tops = allowed.filter_map(|(number, kind)| {
                let top = *kind.heap.peek()?;
                Some((Candidate { score: top.score + layout.pull(&kind.values), ..top }, number))
            });
            let (_, kind) = tops.max()?;
            let Candidate { score, slot } = self.kinds[kind].heap.pop()?;
            // A node that changes is entered again, so an entry with another score is out of date.
            if score == self.score(kind, slot, site) {
                self.widen(kind, 1, site);
                return Some((kind, slot));
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Candidate {
    score: f64,
    slot: Slot,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    /// Of two equals the earlier node is the better, which keeps the later ones empty.
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then(other.slot.cmp(&self.slot))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
