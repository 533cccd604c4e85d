//! The rollout of one version of a job.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{AllocId, DeploymentId, Duration, Index, JobKey, Rfc3339, Stamps, named, stored};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Deployment {
    #[serde(rename = "ID")]
    pub id: DeploymentId,
    #[serde(flatten)]
    pub job: JobKey,
    pub job_version: u64,
    pub job_create_index: Index,
    #[serde(flatten, serialize_with = "under_both_names")]
    pub job_modify_index: Index,
    pub status: DeploymentStatus,
    pub status_description: String,
    #[serde(rename = "TaskGroups")]
    pub groups: BTreeMap<String, GroupRollout>,
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(Deployment {
    1: id,
    2: job,
    3: job_version,
    4: job_create_index,
    5: job_modify_index,
    6: status,
    7: status_description,
    8: groups,
    9: stamps,
});

/// Nomad tells a change to a job's status from one to its text. A version here has only the second.
fn under_both_names<S: serde::Serializer>(index: &Index, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map([("JobModifyIndex", index), ("JobSpecModifyIndex", index)])
}

named! {
    pub enum DeploymentStatus {
        1: Running = "running",
        2: Paused = "paused",
        3: Successful = "successful",
        4: Failed = "failed",
        5: Cancelled = "cancelled",
    }
}

impl DeploymentStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GroupRollout {
    pub auto_revert: bool,
    pub auto_promote: bool,
    pub promoted: bool,
    pub desired_total: u32,
    pub desired_canaries: u32,
    pub placed_canaries: Vec<AllocId>,
    pub placed_allocs: u32,
    pub healthy_allocs: u32,
    pub unhealthy_allocs: u32,
    pub progress_deadline: Duration,
    pub require_progress_by: Option<Rfc3339>,
}
stored!(GroupRollout {
    1: auto_revert,
    2: auto_promote,
    3: promoted,
    4: desired_total,
    5: desired_canaries,
    6: placed_canaries,
    7: placed_allocs,
    8: healthy_allocs,
    9: unhealthy_allocs,
    10: progress_deadline,
    11: require_progress_by,
});

impl GroupRollout {
    /// Whether nothing but canaries may run the new version yet.
    pub fn awaits_promotion(&self) -> bool {
        self.desired_canaries > 0 && !self.promoted
    }
}
