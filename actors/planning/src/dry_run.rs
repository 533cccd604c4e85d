//! What the scheduler would do for a job, without doing it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::rngs::StdRng;
use troupe_model::{Allocation, JobKey, PlacementMetrics, Timestamp};
use troupe_state::State;

use crate::GroupUpdates;
use crate::cluster::Cluster;
use crate::reconcile::{Inputs, plan_job};

#[derive(Debug)]
pub struct DryRun {
    /// By group. Of a rolling update, this is the first wave.
    pub updates: BTreeMap<String, GroupUpdates>,
    /// Why the groups that could not be placed in full could not.
    pub failed: BTreeMap<String, PlacementMetrics>,
    pub preempted: Vec<Arc<Allocation>>,
}

/// Plans a job as it stands in `state`.
pub fn dry_run(state: &State, job: &JobKey, now: Timestamp, rng: &mut StdRng) -> DryRun {
    let mut cluster = Cluster::default();
    cluster.follow(state, &State::default());
    let (plan, updates) = plan_job(Inputs { state, cluster: &mut cluster, now, rng, allowance: usize::MAX }, job, true);
    let victims = plan.placements().flat_map(|placement| &placement.preempted);
    DryRun {
        updates,
        preempted: victims.filter_map(|id| state.allocs.get(id)).cloned().collect(),
        failed: plan.groups.into_iter().filter_map(|(name, group)| Some((name, group.failure?))).collect(),
    }
}
