//! What operators tell the scheduler: its settings, and the pools that nodes are divided into.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::job::JobKind;
use crate::{Stamps, named, stored};

/// The pool of nodes and jobs that name none.
pub const DEFAULT_NODE_POOL: &str = "default";
/// A job in this pool may use every node. No node is a member.
pub const ALL_NODE_POOLS: &str = "all";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SchedulerConfig {
    #[serde(rename = "SchedulerAlgorithm")]
    pub algorithm: SchedulerAlgorithm,
    #[serde(rename = "PreemptionConfig")]
    pub preemption: Preemption,
    /// Whether a task may use up to its `memory_max`, though only its `memory` is reserved.
    #[serde(rename = "MemoryOversubscriptionEnabled")]
    pub memory_oversubscription: bool,
    #[serde(rename = "RejectJobRegistration")]
    pub reject_job_registration: bool,
    /// Evaluations wait until this is lifted.
    #[serde(rename = "PauseEvalBroker")]
    pub paused: bool,
    #[serde(flatten, skip_deserializing)]
    pub stamps: Stamps,
}
stored!(SchedulerConfig {
    1: algorithm,
    2: preemption,
    3: memory_oversubscription,
    4: reject_job_registration,
    5: paused,
    6: stamps,
});

named! {
    /// Whether the fuller or the emptier of two nodes is preferred.
    pub enum SchedulerAlgorithm { 1: Binpack = "binpack", 2: Spread = "spread" }
}

/// Which kinds of job may evict work of a lower priority.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preemption {
    #[serde(rename = "ServiceSchedulerEnabled")]
    pub service: bool,
    #[serde(rename = "BatchSchedulerEnabled")]
    pub batch: bool,
    #[serde(rename = "SystemSchedulerEnabled")]
    pub system: bool,
    #[serde(rename = "SysBatchSchedulerEnabled")]
    pub sysbatch: bool,
}
stored!(Preemption { 1: service, 2: batch, 3: system, 4: sysbatch });

impl Default for Preemption {
    fn default() -> Self {
        Self { service: false, batch: false, system: true, sysbatch: false }
    }
}

impl Preemption {
    pub fn allows(self, kind: JobKind) -> bool {
        match kind {
            JobKind::Service => self.service,
            JobKind::Batch => self.batch,
            JobKind::System => self.system,
            JobKind::SysBatch => self.sysbatch,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodePool {
    pub name: String,
    pub description: String,
    pub meta: BTreeMap<String, String>,
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(NodePool { 1: name, 2: description, 3: meta, 4: stamps });

pub fn check_pool_name(name: &str) -> Result<(), String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    if (1..=128).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(format!("invalid node pool name {name:?}: use 1 to 128 letters, digits, dashes and underscores"))
}
