//! Which allocations of a lower priority would have to leave a node to make room.

use std::sync::Arc;

use rand::rngs::StdRng;
use troupe_model::Allocation;
use troupe_model::job::Job;
use troupe_state::loads::Claim;
use troupe_state::{State, Subject};

use super::fit::Ask;
use crate::cluster::{Cluster, Slot};

/// Only work whose priority is at least this much lower is evicted.
const PRIORITY_GAP: u32 = 10;

/// The highest priority among the victims, and their number. Less is better.
pub(super) type Cost = (u32, usize);

pub(super) fn cost(victims: &[&Arc<Allocation>]) -> Cost {
    (victims.iter().map(|alloc| alloc.job.priority).max().unwrap_or(0), victims.len())
}

/// Starts from evicting all that may be, then spares whatever leaves enough room: the highest priorities and the
/// largest first.
pub(super) fn victims<'a>(
    job: &Job,
    ask: &Ask,
    slot: Slot,
    state: &'a State,
    cluster: &Cluster,
    rng: &mut StdRng,
) -> Option<Vec<&'a Arc<Allocation>>> {
    let node = &cluster[slot].node.info;
    let is_lesser = |alloc: &Allocation| {
        alloc.job.priority + PRIORITY_GAP <= job.priority
            && (&alloc.job.id, &alloc.job.namespace) != (&job.id, &job.namespace)
            && cluster.holds(alloc)
    };
    let mut lesser: Vec<_> = state.allocs.about(Subject::Node(node.id)).filter(|alloc| is_lesser(alloc)).collect();
    lesser.sort_by_cached_key(|alloc| (alloc.job.priority, alloc.size().memory_mb + alloc.size().cpu_mhz));

    let mut load = cluster[slot].load.clone();
    lesser.iter().for_each(|alloc| load.remove(Claim::of(alloc)));
    ask.fit(node, &load, rng).ok()?;
    let mut victims = Vec::new();
    for alloc in lesser.into_iter().rev() {
        load.add(Claim::of(alloc));
        if ask.fit(node, &load, rng).is_err() {
            load.remove(Claim::of(alloc));
            victims.push(alloc);
        }
    }
    Some(victims)
}
