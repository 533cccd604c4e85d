//! A machine that runs tasks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde::Serialize;

use crate::{Index, NodeId, NodeSecret, Rfc3339, Stamps, Timestamp, named, stored};

/// A node as the servers know it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub info: Arc<NodeInfo>,
    pub secret: NodeSecret,
    pub status: NodeStatus,
    pub status_updated_at: Timestamp,
    pub eligibility: Eligibility,
    pub events: VecDeque<NodeEvent>,
    pub stamps: Stamps,
}
stored!(Node { 1: info, 2: secret, 3: status, 4: status_updated_at, 5: eligibility, 6: events, 7: stamps });

impl Node {
    pub fn id(&self) -> NodeId {
        self.info.id
    }

    pub fn takes_work(&self) -> bool {
        self.status == NodeStatus::Ready && self.eligibility == Eligibility::Eligible
    }
}

named! {
    pub enum NodeStatus { 1: Ready = "ready", 2: Down = "down", 3: Disconnected = "disconnected" }
}

named! {
    pub enum Eligibility { 1: Eligible = "eligible", 2: Ineligible = "ineligible" }
}

/// What a client says of its machine. It holds no time and no measurement that drifts, so that a client that comes
/// back unchanged costs no write.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeInfo {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub pool: String,
    pub class: String,
    /// Where its HTTP API is advertised.
    pub http_address: String,
    pub attributes: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub drivers: BTreeMap<String, DriverInfo>,
    pub total: Capacity,
    /// The part of `total` that is not for tasks.
    pub reserved: Capacity,
    pub cores: u16,
    pub networks: Vec<NodeNetwork>,
    /// The first and the last.
    pub dynamic_ports: (u16, u16),
    pub host_volumes: BTreeMap<String, HostVolume>,
}
stored!(NodeInfo {
    1: id,
    2: name,
    3: datacenter,
    4: pool,
    5: class,
    6: http_address,
    7: attributes,
    8: meta,
    9: drivers,
    10: total,
    11: reserved,
    12: cores,
    13: networks,
    14: dynamic_ports,
    15: host_volumes,
});

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Capacity {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}
stored!(Capacity { 1: cpu_mhz, 2: memory_mb, 3: disk_mb });

/// An address that ports are given out on.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeNetwork {
    /// What a port's `host_network` calls it. Every node has one named `default`.
    pub name: String,
    pub device: String,
    pub address: IpAddr,
    pub reserved_ports: BTreeSet<u16>,
}
stored!(NodeNetwork { 1: name, 2: device, 3: address, 4: reserved_ports });

impl Default for NodeNetwork {
    fn default() -> Self {
        let address = Ipv4Addr::LOCALHOST.into();
        Self { name: "default".to_owned(), device: "lo".to_owned(), address, reserved_ports: BTreeSet::new() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct DriverInfo {
    pub detected: bool,
    pub healthy: bool,
    pub health_description: String,
    pub attributes: BTreeMap<String, String>,
}
stored!(DriverInfo { 1: detected, 2: healthy, 3: health_description, 4: attributes });

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostVolume {
    pub name: String,
    pub path: String,
    pub read_only: bool,
}
stored!(HostVolume { 1: name, 2: path, 3: read_only });

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeEvent {
    pub message: String,
    pub subsystem: String,
    pub details: BTreeMap<String, String>,
    pub timestamp: Rfc3339,
    pub create_index: Index,
}
stored!(NodeEvent { 1: message, 2: subsystem, 3: details, 4: timestamp, 5: create_index });
