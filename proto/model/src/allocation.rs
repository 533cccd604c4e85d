//! One instance of a task group on a node: what the servers want of it, and what its client has seen.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde::Serialize;

use crate::job::{Job, TaskGroup};
use crate::{
    AllocId, DeploymentId, Duration, EvalId, Index, NodeId, PlacementMetrics, ServiceEntry, Stamps, TaskState,
    Timestamp, named, stored,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allocation {
    pub id: AllocId,
    /// The version that it runs, shared with all that run the same.
    pub job: Arc<Job>,
    pub group: String,
    /// The number in its name.
    pub index: u32,
    pub node_id: NodeId,
    pub eval_id: EvalId,
    pub desired: DesiredStatus,
    pub desired_description: String,
    pub ports: Vec<AllocatedPort>,
    pub deployment_id: Option<DeploymentId>,
    pub canary: bool,
    pub previous: Option<AllocId>,
    pub next: Option<AllocId>,
    pub followup_eval: Option<EvalId>,
    pub reschedules: Vec<RescheduleEvent>,
    pub metrics: Arc<PlacementMetrics>,
    /// When the servers last changed something that the client must know. Its own reports do not count.
    pub alloc_modify_index: Index,

    pub client_status: ClientStatus,
    pub client_description: String,
    pub task_states: BTreeMap<String, TaskState>,
    /// The verdict for its deployment, once there is one.
    pub health: Option<Health>,
    pub stamps: Stamps,
}
stored!(Allocation {
    1: id,
    2: job,
    3: group,
    4: index,
    5: node_id,
    6: eval_id,
    7: desired,
    8: desired_description,
    9: ports,
    10: deployment_id,
    11: canary,
    12: previous,
    13: next,
    14: followup_eval,
    15: reschedules,
    16: metrics,
    17: alloc_modify_index,
    18: client_status,
    19: client_description,
    20: task_states,
    21: health,
    22: stamps,
});

impl Allocation {
    /// Such as `web.main[0]`.
    pub fn name(&self) -> String {
        format!("{}.{}[{}]", self.job.id, self.group, self.index)
    }

    pub fn task_group(&self) -> &TaskGroup {
        self.job.group(&self.group).expect("an allocation's group is in its own version of the job")
    }

    /// Whether it is wanted and has not ended. Only such an allocation holds resources.
    pub fn is_live(&self) -> bool {
        self.desired == DesiredStatus::Run && !self.client_status.has_ended()
    }

    pub fn port(&self, label: &str) -> Option<&AllocatedPort> {
        self.ports.iter().find(|port| port.label == label)
    }
}

named! {
    pub enum DesiredStatus { 1: Run = "run", 2: Stop = "stop", 3: Evict = "evict" }
}

named! {
    pub enum ClientStatus {
        1: Pending = "pending",
        2: Running = "running",
        3: Complete = "complete",
        4: Failed = "failed",
        5: Lost = "lost",
        /// Its node is out of reach, and may come back.
        6: Unknown = "unknown",
    }
}

impl ClientStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct AllocatedPort {
    pub label: String,
    pub value: u16,
    /// The port inside the task's network, or 0.
    pub to: i32,
    #[serde(rename = "HostIP")]
    pub host_ip: IpAddr,
}
stored!(AllocatedPort { 1: label, 2: value, 3: to, 4: host_ip });

impl Default for AllocatedPort {
    fn default() -> Self {
        Self { label: String::new(), value: 0, to: 0, host_ip: Ipv4Addr::UNSPECIFIED.into() }
    }
}

/// A failure in the line of allocations that led to this one.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct RescheduleEvent {
    pub reschedule_time: Timestamp,
    #[serde(rename = "PrevAllocID")]
    pub previous_alloc: AllocId,
    #[serde(rename = "PrevNodeID")]
    pub previous_node: NodeId,
    pub delay: Duration,
}
stored!(RescheduleEvent { 1: reschedule_time, 2: previous_alloc, 3: previous_node, 4: delay });

/// A client's verdict on an allocation.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Health {
    /// The deployment that it was judged for. An update in place asks for a new verdict.
    pub deployment_id: Option<DeploymentId>,
    pub healthy: bool,
    pub at: Timestamp,
}
stored!(Health { 1: deployment_id, 2: healthy, 3: at });

/// All that a client has to say about an allocation. Each report replaces the one before.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AllocReport {
    pub id: AllocId,
    pub status: ClientStatus,
    pub description: String,
    pub task_states: BTreeMap<String, TaskState>,
    pub health: Option<Health>,
    /// Exactly the entries that the catalog should hold for it now.
    pub services: Vec<ServiceEntry>,
}
stored!(AllocReport { 1: id, 2: status, 3: description, 4: task_states, 5: health, 6: services });
