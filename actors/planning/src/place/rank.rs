//! Scores the nodes for a group once, and keeps them in order while its allocations are placed.

use std::collections::{BTreeMap, BinaryHeap};

use troupe_model::job::{Job, TaskGroup};
use troupe_model::{Capacity, SchedulerAlgorithm};

use super::presence::{Layout, Traits};
use crate::cluster::{Entry, Slot};
use crate::matching::Condition;

/// What a node is worth to a group, apart from the spreads.
pub(super) struct Scorer<'a> {
    algorithm: SchedulerAlgorithm,
    count: u32,
    /// Each with its share of the whole weight, which may be negative.
    affinities: Vec<(Condition<'a>, f64)>,
}

impl<'a> Scorer<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup, algorithm: SchedulerAlgorithm) -> Self {
        let all =
            || job.affinities.iter().chain(&group.affinities).chain(group.tasks.iter().flat_map(|it| &it.affinities));
        let total: f64 = all().map(|it| f64::from(it.weight).abs()).sum();
        let affinities =
            all().map(|it| (Condition::new(&it.attribute, it.operator, &it.value), f64::from(it.weight) / total));
        Self { algorithm, count: group.count.max(1), affinities: affinities.collect() }
    }

    pub fn has_affinities(&self) -> bool {
        !self.affinities.is_empty()
    }

    /// `siblings` are the group's allocations that the node has already. One failure should not take them all.
    pub fn score(&self, entry: &Entry, size: Capacity, siblings: u32) -> f64 {
        let used = entry.load.used + size;
        let emptiness = |used: u64, room: u64| 10_f64.powf(1.0 - used as f64 / room.max(1) as f64);
        let emptiness = emptiness(used.cpu_mhz, entry.room.cpu_mhz) + emptiness(used.memory_mb, entry.room.memory_mb);
        let fullness = ((20.0 - emptiness) / 18.0).clamp(0.0, 1.0);
        let fit = match self.algorithm {
            SchedulerAlgorithm::Binpack => fullness,
            SchedulerAlgorithm::Spread => 1.0 - fullness,
        };
        let fit = if siblings == 0 { fit } else { (fit - f64::from(siblings + 1) / f64::from(self.count)) / 2.0 };
        let liked = self.affinities.iter().filter(|(condition, _)| condition.holds(&entry.node.info));
        fit + liked.map(|(_, share)| share).sum::<f64>()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Candidate {
    pub score: f64,
    pub slot: Slot,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    /// Of two equals the earlier node is the better, which keeps the later ones empty.
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.score.total_cmp(&other.score).then(other.slot.cmp(&self.slot))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// A heap for each kind of node that the layout tells apart. A placement changes the pull of a whole kind, but the
/// score of only one node, so choosing the next costs a look at each heap's top.
#[derive(Default)]
pub(super) struct Ranking(BTreeMap<Traits, BinaryHeap<Candidate>>);

impl Ranking {
    pub fn push(&mut self, traits: Traits, candidate: Candidate) {
        self.0.entry(traits).or_default().push(candidate);
    }

    /// Takes out the best candidate that the layout allows. Its score may be out of date.
    pub fn pop(&mut self, layout: &Layout) -> Option<Candidate> {
        let allowed = self.0.iter_mut().filter(|(traits, _)| layout.forbids(traits).is_none());
        let tops = allowed.filter_map(|(traits, heap)| {
            let top = *heap.peek()?;
            Some((Candidate { score: top.score + layout.pull(traits), ..top }, heap))
        });
        tops.max_by_key(|&(top, _)| top)?.1.pop()
    }
}
