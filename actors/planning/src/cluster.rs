//! The scheduler's index of the nodes: what each holds, counting the plans of the batch in hand, and which suit what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use troupe_model::{AllocId, Allocation, Capacity, Node, NodeId, PlacementMetrics};
use troupe_state::State;
use troupe_state::loads::{Claim, Load};

use crate::matching::{Requirements, Traits, Verdict};

/// Most jobs share one of a few sets of requirements. Past this many, the verdicts are worked out anew.
const REQUIREMENTS_KEPT: usize = 256;

/// A node's position in the index.
pub(crate) type Slot = usize;

pub(crate) struct Entry {
    pub node: Arc<Node>,
    pub load: Load,
    /// What all tasks together may reserve.
    pub room: Capacity,
    /// The cluster's revision when the node last changed.
    revision: u64,
}

#[derive(Default)]
pub(crate) struct Cluster {
    entries: Vec<Entry>,
    slots: BTreeMap<NodeId, Slot>,
    revision: u64,
    verdicts: BTreeMap<Vec<u8>, Verdicts>,
    /// The nodes whose load the batch in hand has changed. The state has the last word on those.
    tentative: BTreeSet<Slot>,
    /// Live in the state, but stopped by the batch in hand.
    released: BTreeSet<AllocId>,
    /// The nodes that may have gained room since this was last taken.
    opened: BTreeSet<NodeId>,
}

#[derive(Default)]
struct Verdicts {
    revision: u64,
    by_slot: Vec<Verdict>,
    suitable: Arc<Suitable>,
}

/// The nodes that take work and meet a group's requirements, with or without room.
#[derive(Default)]
pub(crate) struct Suitable {
    /// In ascending order.
    pub slots: Vec<Slot>,
    /// The same nodes, by their traits.
    pub kinds: Vec<(Traits, Vec<Slot>)>,
    /// For each of `slots`, its position in `kinds`.
    kind_numbers: Vec<usize>,
    /// Accounts for all the other nodes.
    pub metrics: Arc<PlacementMetrics>,
}

impl Suitable {
    /// `None` if the node is not one of them.
    pub fn kind_of(&self, slot: Slot) -> Option<usize> {
        self.slots.binary_search(&slot).ok().map(|position| self.kind_numbers[position])
    }
}

impl std::ops::Index<Slot> for Cluster {
    type Output = Entry;

    fn index(&self, slot: Slot) -> &Entry {
        &self.entries[slot]
    }
}

impl Cluster {
    /// Catches up with `state` from `earlier`, and forgets whatever was planned but not applied.
    pub fn follow(&mut self, state: &State, earlier: &State) {
        self.released.clear();
        let mut stale = std::mem::take(&mut self.tentative);
        let mut gone = BTreeSet::new();
        for change in state.nodes.diff(&earlier.nodes) {
            match change.new {
                Some(node) => _ = stale.insert(self.put(node)),
                None => gone.extend(change.old.map(|node| node.id())),
            }
        }
        stale.extend(state.loads.diff(&earlier.loads).filter_map(|change| self.slot_of(*change.key)));
        let idle = Load::default();
        for slot in stale {
            let entry = &mut self.entries[slot];
            let load = state.loads.get(&entry.node.id()).map_or(&idle, |row| &row.load);
            if entry.load != *load {
                entry.load.clone_from(load);
                self.opened.insert(entry.node.id());
            }
        }
        if !gone.is_empty() {
            self.entries.retain(|entry| !gone.contains(&entry.node.id()));
            self.slots = self.entries.iter().enumerate().map(|(slot, entry)| (entry.node.id(), slot)).collect();
            self.verdicts.clear();
        }
    }

    fn put(&mut self, node: &Arc<Node>) -> Slot {
        self.revision += 1;
        self.opened.insert(node.id());
        let entry =
            Entry { node: node.clone(), load: Load::default(), room: node.info.for_tasks(), revision: self.revision };
        let slot = *self.slots.entry(node.id()).or_insert(self.entries.len());
        match self.entries.get_mut(slot) {
            Some(known) => *known = entry,
            None => self.entries.push(entry),
        }
        slot
    }

    pub fn slot_of(&self, node: NodeId) -> Option<Slot> {
        self.slots.get(&node).copied()
    }

    /// Has blocked work try this node again.
    pub fn open(&mut self, slot: Slot) {
        self.opened.insert(self[slot].node.id());
    }

    /// The nodes that take work and may have gained room since the last call.
    pub fn take_opened(&mut self) -> Vec<Slot> {
        let opened = std::mem::take(&mut self.opened).into_iter().filter_map(|node| self.slot_of(node));
        opened.filter(|&slot| self[slot].node.takes_work()).collect()
    }

    pub fn suitable(&mut self, requirements: &Requirements) -> Arc<Suitable> {
        let key = requirements.key();
        if self.verdicts.len() >= REQUIREMENTS_KEPT && !self.verdicts.contains_key(&key) {
            self.verdicts.clear();
        }
        let known = self.verdicts.entry(key).or_default();
        if known.revision != self.revision {
            known.by_slot.resize(self.entries.len(), Verdict::Elsewhere);
            for (entry, verdict) in self.entries.iter().zip(&mut known.by_slot) {
                if entry.revision > known.revision {
                    *verdict = requirements.judge(&entry.node.info);
                }
            }
            known.revision = self.revision;
            known.suitable = Arc::new(tally(&self.entries, &known.by_slot, requirements));
        }
        known.suitable.clone()
    }

    pub fn claim(&mut self, slot: Slot, claim: Claim<'_>) {
        self.tentative.insert(slot);
        self.entries[slot].load.add(claim);
    }

    /// Whether an allocation holds room, as far as the batch in hand goes.
    pub fn holds(&self, alloc: &Allocation) -> bool {
        alloc.is_live() && !self.released.contains(&alloc.id)
    }

    /// Frees an allocation's room. Gives its node if it held any.
    pub fn release(&mut self, alloc: &Allocation) -> Option<Slot> {
        let slot = self.slot_of(alloc.node_id).filter(|_| self.holds(alloc))?;
        self.released.insert(alloc.id);
        self.tentative.insert(slot);
        self.open(slot);
        self.entries[slot].load.remove(Claim::of(alloc));
        Some(slot)
    }

    /// Undoes a [`release`](Self::release) that gave `slot`.
    pub fn restore(&mut self, alloc: &Allocation, slot: Slot) {
        self.released.remove(&alloc.id);
        self.claim(slot, Claim::of(alloc));
    }
}

fn tally(entries: &[Entry], verdicts: &[Verdict], requirements: &Requirements) -> Suitable {
    let mut metrics = PlacementMetrics { node_pool: requirements.pool().to_owned(), ..PlacementMetrics::default() };
    let mut slots = Vec::new();
    for (slot, (Entry { node, .. }, verdict)) in entries.iter().zip(verdicts).enumerate() {
        if !node.takes_work() || *verdict == Verdict::OtherPool {
            continue;
        }
        metrics.nodes_in_pool += 1;
        if *verdict == Verdict::Elsewhere {
            continue;
        }
        metrics.nodes_evaluated += 1;
        count(&mut metrics.nodes_available, &node.info.datacenter);
        match verdict {
            Verdict::Unmet(why) | Verdict::Lacks(why) => count_filtered(&mut metrics, node, why),
            _ => slots.push(slot),
        }
    }
    let (mut kinds, mut numbers) = (Vec::new(), BTreeMap::new());
    let sort_in = |&slot: &Slot| {
        let number = *numbers.entry(requirements.traits(&entries[slot].node.info)).or_insert_with_key(|traits| {
            kinds.push((Traits::clone(traits), Vec::new()));
            kinds.len() - 1
        });
        kinds[number].1.push(slot);
        number
    };
    let kind_numbers = slots.iter().map(sort_in).collect();
    Suitable { slots, kinds, kind_numbers, metrics: Arc::new(metrics) }
}

pub(crate) fn count_filtered(metrics: &mut PlacementMetrics, node: &Node, why: &str) {
    metrics.nodes_filtered += 1;
    count(&mut metrics.class_filtered, &node.info.class);
    count(&mut metrics.constraint_filtered, why);
}

pub(crate) fn count_exhausted(metrics: &mut PlacementMetrics, node: &Node, dimension: &str) {
    metrics.nodes_exhausted += 1;
    count(&mut metrics.class_exhausted, &node.info.class);
    count(&mut metrics.dimension_exhausted, dimension);
}

fn count(counts: &mut BTreeMap<String, u32>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None if name.is_empty() => {}
        None => _ = counts.insert(name.to_owned(), 1),
    }
}
