//! A request that the scheduler look at a job, and what came of it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::job::JobKind;
use crate::{DeploymentId, Duration, EvalId, Index, JobKey, NodeId, Rfc3339, Stamps, named, or_empty, stored};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    #[serde(rename = "ID")]
    pub id: EvalId,
    #[serde(flatten)]
    pub job: JobKey,
    #[serde(rename = "Type")]
    pub kind: JobKind,
    pub priority: u32,
    pub job_modify_index: Index,
    pub triggered_by: Trigger,
    #[serde(rename = "NodeID", serialize_with = "or_empty")]
    pub node_id: Option<NodeId>,
    #[serde(rename = "DeploymentID", serialize_with = "or_empty")]
    pub deployment_id: Option<DeploymentId>,
    pub status: EvalStatus,
    pub status_description: String,
    /// A pending evaluation is not due before this.
    pub wait_until: Option<Rfc3339>,
    #[serde(serialize_with = "or_empty")]
    pub previous_eval: Option<EvalId>,
    /// The evaluation that waits for room for what this one could not place.
    #[serde(serialize_with = "or_empty")]
    pub blocked_eval: Option<EvalId>,
    #[serde(rename = "FailedTGAllocs")]
    pub failed_groups: BTreeMap<String, PlacementMetrics>,
    pub queued_allocations: BTreeMap<String, u32>,
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(Evaluation {
    1: id,
    2: job,
    3: kind,
    4: priority,
    5: job_modify_index,
    6: triggered_by,
    7: node_id,
    8: deployment_id,
    9: status,
    10: status_description,
    11: wait_until,
    12: previous_eval,
    13: blocked_eval,
    14: failed_groups,
    15: queued_allocations,
    16: stamps,
});

named! {
    pub enum EvalStatus {
        1: Pending = "pending",
        2: Blocked = "blocked",
        3: Complete = "complete",
        4: Failed = "failed",
        5: Canceled = "canceled",
    }
}

impl EvalStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Blocked)
    }
}

named! {
    pub enum Trigger {
        1: JobRegister = "job-register",
        2: JobDeregister = "job-deregister",
        3: JobScaling = "job-scaling",
        4: NodeUpdate = "node-update",
        5: AllocFailure = "alloc-failure",
        6: QueuedAllocs = "queued-allocs",
        7: DeploymentWatcher = "deployment-watcher",
        8: PeriodicJob = "periodic-job",
        20: NodeDrain = "node-drain",
        21: AllocStop = "alloc-stop",
        22: Preemption = "preemption",
        23: Reconnect = "reconnect",
        24: DisconnectTimeout = "max-disconnect-timeout",
    }
}

/// How the search for a node went.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct PlacementMetrics {
    pub node_pool: String,
    pub nodes_in_pool: u32,
    /// By datacenter.
    pub nodes_available: BTreeMap<String, u32>,
    pub nodes_evaluated: u32,
    pub nodes_filtered: u32,
    pub class_filtered: BTreeMap<String, u32>,
    pub constraint_filtered: BTreeMap<String, u32>,
    pub nodes_exhausted: u32,
    pub class_exhausted: BTreeMap<String, u32>,
    pub dimension_exhausted: BTreeMap<String, u32>,
    /// How many more allocations failed for the same reasons.
    pub coalesced_failures: u32,
    pub allocation_time: Duration,
}
stored!(shared PlacementMetrics {
    1: node_pool, 2: nodes_in_pool, 3: nodes_available, 4: nodes_evaluated, 5: nodes_filtered, 6: class_filtered,
    7: constraint_filtered, 8: nodes_exhausted, 9: class_exhausted, 10: dimension_exhausted, 11: coalesced_failures,
    12: allocation_time,
});
