//! Chooses nodes for the allocations of one group.

mod fit;
mod preempt;
mod presence;
mod rank;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use fit::{Ask, Offer};
use presence::Layout;
pub(crate) use presence::Presence;
use rand::RngExt;
use rank::{Candidate, Ranking, Scorer};
use troupe_model::job::{Job, TaskGroup};
use troupe_model::{AllocId, Allocation, Id, NodeId, PlacementMetrics, SchedulerAlgorithm};
use troupe_state::loads::Claim;
use troupe_state::plans::Placement;

use crate::cluster::{Slot, Suitable, count_exhausted, count_filtered};
use crate::matching::{NO_VOLUME, Requirements, has_own_volumes};
use crate::reconcile::Inputs;

/// Unless a group cares which node it gets, only this many with room are scored, plus `WINDOW_EACH` for each of its
/// allocations. So the work follows the size of the job and not that of the cluster.
const WINDOW: usize = 64;
const WINDOW_EACH: usize = 4;

/// What one new allocation asks, beyond what its group does.
#[derive(Default)]
pub(crate) struct Wish {
    pub index: u32,
    pub only: Option<Slot>,
    /// Taken if it has room.
    pub prefer: Option<Slot>,
    /// Taken only if no other has room.
    pub avoid: Vec<NodeId>,
}

/// The nodes and the job's part of them, which all the job's placers share.
pub(crate) struct Site<'a, 'b> {
    pub inputs: Inputs<'a, 'b>,
    pub presence: Presence<'a>,
}

pub(crate) struct Placer<'a> {
    job: &'a Job,
    ask: Ask<'a>,
    suitable: Arc<Suitable>,
    scorer: Scorer<'a>,
    layout: Layout<'a>,
    ranking: Ranking,
    /// Where in `suitable` the scoring began, and how many nodes it has passed.
    start: usize,
    passed: usize,
    may_preempt: bool,
    /// The nodes where eviction would make room, cheapest first. Worked out when first needed.
    evictions: Option<BinaryHeap<Reverse<(preempt::Cost, Slot)>>>,
}

impl<'a> Placer<'a> {
    pub fn new(job: &'a Job, group: &'a TaskGroup, site: &mut Site<'a, '_>) -> Self {
        let Inputs { state, cluster, rng, .. } = &mut site.inputs;
        let config = state.scheduler_config();
        let suitable = cluster.suitable(&Requirements::of(job, group));
        Self {
            job,
            ask: Ask::of(group, config.memory_oversubscription),
            scorer: Scorer::new(job, group, config.algorithm),
            layout: Layout::new(job, group, &site.presence, cluster),
            ranking: Ranking::default(),
            start: match config.algorithm {
                SchedulerAlgorithm::Binpack => 0,
                SchedulerAlgorithm::Spread => rng.random_range(0..=suitable.slots.len()),
            },
            passed: 0,
            suitable,
            may_preempt: config.preemption.allows(job.kind),
            evictions: None,
        }
    }

    pub fn suitable(&self) -> &Arc<Suitable> {
        &self.suitable
    }

    /// Places one allocation. `leaving` makes way for it, and stays if there is no place even so.
    pub fn place(
        &mut self,
        wish: &Wish,
        leaving: Option<&'a Allocation>,
        site: &mut Site<'a, '_>,
    ) -> Option<Placement> {
        let freed = leaving.and_then(|alloc| Some((alloc, site.inputs.cluster.release(alloc)?)));
        if let Some((_, slot)) = freed {
            self.shift(slot, -1, site);
        }
        let placement = self.find(wish, site).or_else(|| self.find_by_eviction(wish, site));
        if let Some((alloc, slot)) = freed.filter(|_| placement.is_none()) {
            site.inputs.cluster.restore(alloc, slot);
            self.shift(slot, 1, site);
        }
        placement
    }

    /// Notes that an allocation of the group came to a node or left it.
    fn shift(&mut self, slot: Slot, by: i32, site: &mut Site<'a, '_>) {
        site.presence.shift(slot, &self.ask.group.name, by);
        self.layout.count(slot, true, by, site.inputs.cluster);
        if self.suitable.slots.binary_search(&slot).is_ok() {
            self.rank(slot, site);
        }
    }

    fn score(&self, slot: Slot, site: &Site) -> f64 {
        self.scorer.score(&site.inputs.cluster[slot], self.ask.size, site.presence.of_group(slot, &self.ask.group.name))
    }

    /// Enters a node in the ranking, if it may have room.
    fn rank(&mut self, slot: Slot, site: &Site) -> bool {
        let entry = &site.inputs.cluster[slot];
        let has_room = (entry.load.used + self.ask.size).exceeds(entry.room).is_none();
        if has_room {
            let candidate = Candidate { score: self.score(slot, site), slot };
            self.ranking.push(self.layout.traits(slot, site.inputs.cluster), candidate);
        }
        has_room
    }

    /// Ranks another window of nodes. False if all have been passed.
    fn rank_more(&mut self, site: &Site) -> bool {
        let (total, before) = (self.suitable.slots.len(), self.passed);
        let is_choosy = self.scorer.has_affinities() || self.layout.has_properties();
        let mut wanted = if is_choosy { total } else { WINDOW + WINDOW_EACH * self.ask.group.count as usize };
        while wanted > 0 && self.passed < total {
            wanted -= usize::from(self.rank(self.suitable.slots[(self.start + self.passed) % total], site));
            self.passed += 1;
        }
        self.passed > before
    }

    /// The rule that keeps the allocation off a suitable node, whatever room it has.
    fn objection(&mut self, slot: Slot, wish: &Wish, site: &Site) -> Option<String> {
        let cluster = &*site.inputs.cluster;
        if self.layout.is_host_taken(slot, &site.presence) {
            return Some("distinct_hosts".to_owned());
        }
        if !has_own_volumes(&cluster[slot].node.info, self.ask.group, wish.index) {
            return Some(NO_VOLUME.to_owned());
        }
        let traits = self.layout.traits(slot, cluster);
        self.layout.forbids(&traits).map(|attribute| format!("distinct_property: {attribute}"))
    }

    fn offer(&self, slot: Slot, site: &mut Site) -> Result<Offer, fit::Exhausted> {
        let entry = &site.inputs.cluster[slot];
        self.ask.fit(&entry.node.info, &entry.load, site.inputs.rng)
    }

    fn find(&mut self, wish: &Wish, site: &mut Site<'a, '_>) -> Option<Placement> {
        if let Some(slot) = wish.only.or(wish.prefer) {
            let is_allowed =
                self.suitable.slots.binary_search(&slot).is_ok() && self.objection(slot, wish, site).is_none();
            match self.offer(slot, site) {
                Ok(offer) if is_allowed => return Some(self.take(slot, offer, wish, site)),
                _ if wish.only.is_some() => return None,
                _ => {}
            }
        }
        if self.passed == 0 {
            self.rank_more(site);
        }
        // These are wrong for this allocation only, so they go back into the ranking afterwards.
        let (mut set_aside, mut avoided, mut found) = (Vec::new(), None, None);
        while found.is_none() {
            let Some(Candidate { score, slot }) = self.ranking.pop(&self.layout) else {
                if self.rank_more(site) {
                    continue;
                }
                break;
            };
            if score != self.score(slot, site) {
                self.rank(slot, site);
            } else if self.layout.is_host_taken(slot, &site.presence) {
                continue;
            } else if self.objection(slot, wish, site).is_some() {
                set_aside.push(slot);
            } else if let Ok(offer) = self.offer(slot, site) {
                if wish.avoid.contains(&site.inputs.cluster[slot].node.id()) {
                    set_aside.push(slot);
                    avoided.get_or_insert((slot, offer));
                } else {
                    found = Some((slot, offer));
                }
            }
        }
        set_aside.into_iter().for_each(|slot| _ = self.rank(slot, site));
        found.or(avoided).map(|(slot, offer)| self.take(slot, offer, wish, site))
    }

    fn victims(&self, slot: Slot, site: &mut Site<'a, '_>) -> Option<Vec<&'a Arc<Allocation>>> {
        preempt::victims(self.job, &self.ask, slot, site.inputs.state, site.inputs.cluster, site.inputs.rng)
    }

    fn find_by_eviction(&mut self, wish: &Wish, site: &mut Site<'a, '_>) -> Option<Placement> {
        if !self.may_preempt {
            return None;
        }
        if let Some(slot) = wish.only {
            let is_allowed =
                self.suitable.slots.binary_search(&slot).is_ok() && self.objection(slot, wish, site).is_none();
            let victims = self.victims(slot, site).filter(|_| is_allowed)?;
            return self.evict_and_take(slot, victims, wish, site);
        }
        let mut evictions = self.evictions.take().unwrap_or_else(|| {
            let priced = |&slot: &Slot| Some(Reverse((preempt::cost(&self.victims(slot, site)?), slot)));
            self.suitable.slots.iter().filter_map(priced).collect()
        });
        let (mut placement, mut set_aside) = (None, Vec::new());
        while let Some(Reverse((cost, slot))) = placement.is_none().then(|| evictions.pop()).flatten() {
            if self.objection(slot, wish, site).is_some() {
                set_aside.push(Reverse((cost, slot)));
            } else if let Some(victims) = self.victims(slot, site) {
                evictions.push(Reverse((preempt::cost(&victims), slot)));
                if preempt::cost(&victims) <= cost {
                    placement = self.evict_and_take(slot, victims, wish, site);
                }
            }
        }
        evictions.extend(set_aside);
        self.evictions = Some(evictions);
        placement
    }

    fn evict_and_take(
        &mut self,
        slot: Slot,
        victims: Vec<&Arc<Allocation>>,
        wish: &Wish,
        site: &mut Site<'a, '_>,
    ) -> Option<Placement> {
        victims.iter().for_each(|victim| _ = site.inputs.cluster.release(victim));
        let offer = self.offer(slot, site).ok()?;
        Some(Placement { preempted: victims.iter().map(|it| it.id).collect(), ..self.take(slot, offer, wish, site) })
    }

    fn take(&mut self, slot: Slot, Offer { ports, grant }: Offer, wish: &Wish, site: &mut Site<'a, '_>) -> Placement {
        let score = self.score(slot, site);
        site.inputs
            .cluster
            .claim(slot, Claim { size: grant.added_to(self.ask.size), ports: &ports, cores: &grant.cores });
        self.shift(slot, 1, site);
        let (id, node) = (AllocId::random(site.inputs.rng), site.inputs.cluster[slot].node.id());
        Placement { id, index: wish.index, node, ports, grant, score, ..Placement::default() }
    }

    /// Adds to `metrics` why the nodes that were tried could not take an allocation.
    pub fn explain(&mut self, wish: &Wish, metrics: &mut PlacementMetrics, site: &mut Site) {
        let suitable = self.suitable.clone();
        for &slot in if wish.only.is_some() { wish.only.as_slice() } else { &suitable.slots } {
            if let Some(why) = self.objection(slot, wish, site) {
                count_filtered(metrics, &site.inputs.cluster[slot].node, &why);
            } else if let Err(dimension) = self.offer(slot, site) {
                count_exhausted(metrics, &site.inputs.cluster[slot].node, &dimension);
            }
        }
    }
}
