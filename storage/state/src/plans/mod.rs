//! The scheduler's decisions, as they go into the log.

mod apply;
mod check;

use std::collections::BTreeMap;
use std::sync::Arc;

use troupe_model::{
    AllocId, AllocatedPort, Deployment, DeploymentId, EvalId, Grant, Index, JobKey, NodeId, PlacementMetrics,
    RescheduleEvent, Timestamp, Trigger, named, stored,
};

/// One batch. Each plan is checked again and applied whole or not at all. One that has gone stale leaves its
/// evaluations open, so it is made anew.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plans {
    /// The index of the state that they were made from.
    pub based_on: Index,
    pub plans: Vec<Plan>,
}
stored!(Plans { 1: based_on, 2: plans });

/// All that is to change for one job.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub job: JobKey,
    /// Of the version that it is for; 0 if the job is purged.
    pub job_modify_index: Index,
    /// The due and the blocked evaluations that it answers. New allocations name the first.
    pub evals: Vec<EvalId>,
    pub new_deployment: Option<Deployment>,
    /// The deployment that it was made under, which may be the new one.
    pub deployment: Option<DeploymentId>,
    pub stops: Vec<(AllocId, StopReason)>,
    /// Allocations that are back in touch and stay, in place of their replacements.
    pub reinstated: Vec<AllocId>,
    pub groups: BTreeMap<String, GroupPlan>,
    pub wakeups: Vec<Wakeup>,
    /// Waiting evaluations that nothing waits for any more.
    pub obsolete: Vec<EvalId>,
    /// There was more to place than one plan may hold, so its evaluations are due again.
    pub is_partial: bool,
}
stored!(Plan {
    1: job,
    2: job_modify_index,
    3: evals,
    4: new_deployment,
    5: deployment,
    6: stops,
    7: reinstated,
    8: groups,
    9: wakeups,
    10: obsolete,
    11: is_partial,
});

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupPlan {
    /// Allocations that move to the job's current version without being replaced.
    pub in_place: Vec<AllocId>,
    pub placements: Vec<Placement>,
    /// Shared by all the placements.
    pub metrics: Arc<PlacementMetrics>,
    /// How many allocations found no node.
    pub queued: u32,
    /// Why they did not.
    pub failure: Option<PlacementMetrics>,
    /// A new total for the deployment of a system job, whose nodes come and go.
    pub desired_total: Option<u32>,
}
stored!(GroupPlan { 1: in_place, 2: placements, 3: metrics, 4: queued, 5: failure, 6: desired_total });

/// A new allocation.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub id: AllocId,
    pub index: u32,
    pub node: NodeId,
    pub ports: Vec<AllocatedPort>,
    pub grant: Grant,
    pub score: f64,
    pub canary: bool,
    /// Runs the version of this allocation, and not the current one, which has yet to prove itself.
    pub version_of: Option<AllocId>,
    /// What it replaces, which is stopped unless it is out of reach.
    pub previous: Option<AllocId>,
    pub reschedules: Vec<RescheduleEvent>,
    pub preempted: Vec<AllocId>,
}
stored!(Placement {
    1: id,
    2: index,
    3: node,
    4: ports,
    5: grant,
    6: score,
    7: canary,
    8: version_of,
    9: previous,
    10: reschedules,
    11: preempted,
});

named! {
    pub enum StopReason {
        1: NotNeeded = "alloc not needed due to job update",
        2: Unsuited = "alloc not needed as its node no longer suits the job",
        3: Reconnected = "alloc not needed due to disconnected client reconnect",
        /// Unlike the others, this and the next leave the job owing a replacement.
        4: Migrating = "alloc is being migrated",
        5: Expired = "alloc is lost since its node did not reconnect in time",
    }
}

/// A time to look at the job again, and the allocations that wait for it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wakeup {
    pub at: Timestamp,
    pub trigger: Trigger,
    pub allocs: Vec<AllocId>,
}
stored!(Wakeup { 1: at, 2: trigger, 3: allocs });

impl Plan {
    /// Whether it would change nothing but its evaluations.
    pub fn is_idle(&self) -> bool {
        let is_idle = |group: &GroupPlan| {
            group.in_place.is_empty() && group.placements.is_empty() && group.desired_total.is_none()
        };
        self.new_deployment.is_none()
            && self.stops.is_empty()
            && self.reinstated.is_empty()
            && self.wakeups.is_empty()
            && self.obsolete.is_empty()
            && self.groups.values().all(is_idle)
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.groups.values().flat_map(|group| &group.placements)
    }

    pub fn is_blocked(&self) -> bool {
        self.groups.values().any(|group| group.queued > 0)
    }
}
