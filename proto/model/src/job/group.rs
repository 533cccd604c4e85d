//! Task groups: the unit of placement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Affinity, Constraint, Disconnect, Migrate, Network, NetworkMode, Port, ReschedulePolicy, RestartPolicy, Service,
    Spread, Task, UpdateStrategy,
};
use crate::{Duration, Value, named, stored};

/// Tasks that run together on one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskGroup {
    pub name: String,
    pub count: u32,
    pub tasks: Vec<Task>,
    pub constraints: Vec<Constraint>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
    /// At most one. Ports that a task declares under `resources` are moved here.
    pub networks: Vec<Network>,
    pub services: Vec<Service>,
    pub volumes: BTreeMap<String, Volume>,
    pub ephemeral_disk: EphemeralDisk,
    /// What the tasks inherit. Each task holds the policy that applies to it.
    pub restart_policy: RestartPolicy,
    pub reschedule_policy: ReschedulePolicy,
    /// Present in service and system jobs, even when turned off: see [`TaskGroup::rollout`].
    pub update: Option<UpdateStrategy>,
    /// Present in service jobs.
    pub migrate: Option<Migrate>,
    pub disconnect: Option<Disconnect>,
    pub scaling: Option<Scaling>,
    pub shutdown_delay: Duration,
    pub meta: BTreeMap<String, String>,
}

stored!(TaskGroup {
    1: name,
    2: count,
    3: tasks,
    4: constraints,
    5: affinities,
    6: spreads,
    7: networks,
    8: services,
    9: volumes,
    10: ephemeral_disk,
    11: restart_policy,
    12: reschedule_policy,
    13: update,
    14: migrate,
    15: disconnect,
    16: scaling,
    17: shutdown_delay,
    18: meta,
});

impl Default for TaskGroup {
    fn default() -> Self {
        Self {
            name: String::new(),
            count: 1,
            tasks: Vec::new(),
            constraints: Vec::new(),
            affinities: Vec::new(),
            spreads: Vec::new(),
            networks: Vec::new(),
            services: Vec::new(),
            volumes: BTreeMap::new(),
            ephemeral_disk: EphemeralDisk::default(),
            restart_policy: RestartPolicy::default(),
            reschedule_policy: ReschedulePolicy::default(),
            update: None,
            migrate: None,
            disconnect: None,
            scaling: None,
            shutdown_delay: Duration::ZERO,
            meta: BTreeMap::new(),
        }
    }
}

impl TaskGroup {
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// The update strategy, if changes to this group go through a deployment. `max_parallel = 0` says they do not.
    pub fn rollout(&self) -> Option<&UpdateStrategy> {
        self.update.as_ref().filter(|update| update.max_parallel > 0)
    }

    pub fn network_mode(&self) -> &NetworkMode {
        self.networks.first().map_or(&NetworkMode::Host, |network| &network.mode)
    }

    /// Whether its tasks have a network namespace of their own.
    pub fn is_isolated(&self) -> bool {
        *self.network_mode() != NetworkMode::Host
    }

    /// Every port, static ones first.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.networks.iter().flat_map(|network| network.reserved_ports.iter().chain(&network.dynamic_ports))
    }

    /// Whether it can run only on a node that has a Consul agent.
    pub fn needs_consul(&self) -> bool {
        self.all_services().any(|service| service.provider == super::Provider::Consul)
    }

    /// The group's services, then those of its tasks.
    pub fn all_services(&self) -> impl Iterator<Item = &Service> {
        self.services.iter().chain(self.tasks.iter().flat_map(|task| &task.services))
    }
}

/// The allocation's own folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct EphemeralDisk {
    #[serde(rename = "SizeMB")]
    pub size_mb: u64,
    pub sticky: bool,
    pub migrate: bool,
}

stored!(EphemeralDisk { 1: size_mb, 2: sticky, 3: migrate });

impl Default for EphemeralDisk {
    fn default() -> Self {
        Self { size_mb: 300, sticky: false, migrate: false }
    }
}

/// A volume that the group needs its node to have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Volume {
    pub name: String,
    #[serde(rename = "Type")]
    pub kind: VolumeKind,
    pub source: String,
    pub read_only: bool,
    /// Appends `[index]` to the source, so that each allocation has a volume of its own.
    pub per_alloc: bool,
}

stored!(Volume { 1: name, 2: kind, 3: source, 4: read_only, 5: per_alloc });

named! {
    pub enum VolumeKind {
        1: Host = "host",
        2: Csi = "csi",
    }
}

/// The bounds on a group's count, and the instructions for an external autoscaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Scaling {
    pub min: u32,
    pub max: u32,
    pub enabled: bool,
    /// Opaque to Troupe.
    pub policy: BTreeMap<String, Value>,
}

stored!(Scaling { 1: min, 2: max, 3: enabled, 4: policy });

impl Default for Scaling {
    fn default() -> Self {
        Self { min: 0, max: 0, enabled: true, policy: BTreeMap::new() }
    }
}
