//! What each node's live allocations hold. The scheduler plans against it, and a plan is checked against it again.

use std::net::IpAddr;

use troupe_model::{AllocatedPort, Allocation, Capacity, NodeId, NodeInfo, Stamps, stored};

use crate::Record;
use crate::command::Transaction;
use crate::table::stamped;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeLoad {
    pub node: NodeId,
    pub load: Load,
    pub stamps: Stamps,
}
stored!(NodeLoad { 1: node, 2: load, 3: stamps });

impl Record for NodeLoad {
    type Key = NodeId;
    stamped!();

    fn key(&self) -> NodeId {
        self.node
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Load {
    pub used: Capacity,
    pub allocs: u32,
    /// Sorted. A port that allocations share is listed once for each.
    ports: Vec<(u16, IpAddr)>,
    /// Sorted.
    cores: Vec<u16>,
}
stored!(Load { 1: used, 2: allocs, 3: ports, 4: cores });

/// What one allocation holds.
#[derive(Debug, Clone, Copy)]
pub struct Claim<'a> {
    pub size: Capacity,
    pub ports: &'a [AllocatedPort],
    pub cores: &'a [u16],
}

impl<'a> Claim<'a> {
    pub fn of(alloc: &'a Allocation) -> Self {
        Self { size: alloc.size(), ports: &alloc.ports, cores: &alloc.grant.cores }
    }
}

impl Load {
    pub fn add(&mut self, claim: Claim<'_>) {
        self.used = self.used + claim.size;
        self.allocs += 1;
        claim.ports.iter().for_each(|port| insert(&mut self.ports, (port.value, port.host_ip)));
        claim.cores.iter().for_each(|&core| insert(&mut self.cores, core));
    }

    pub fn remove(&mut self, claim: Claim<'_>) {
        self.used = self.used - claim.size;
        self.allocs = self.allocs.saturating_sub(1);
        claim.ports.iter().for_each(|port| remove(&mut self.ports, (port.value, port.host_ip)));
        claim.cores.iter().for_each(|&core| remove(&mut self.cores, core));
    }

    pub fn has_port(&self, address: IpAddr, port: u16) -> bool {
        self.ports.binary_search(&(port, address)).is_ok()
    }

    pub fn has_core(&self, core: u16) -> bool {
        self.cores.binary_search(&core).is_ok()
    }

    /// What the node has too little of to take one more allocation of this size.
    pub fn lacks(&self, node: &NodeInfo, size: Capacity) -> Option<&'static str> {
        let crowded = node.max_allocs.is_some_and(|most| self.allocs >= most);
        (self.used + size).exceeds(node.for_tasks()).or(crowded.then_some("max allocation exceeded"))
    }
}

fn insert<T: Ord>(sorted: &mut Vec<T>, item: T) {
    sorted.insert(sorted.partition_point(|earlier| *earlier < item), item);
}

fn remove<T: Ord>(sorted: &mut Vec<T>, item: T) {
    if let Ok(position) = sorted.binary_search(&item) {
        sorted.remove(position);
    }
}

impl Transaction<'_> {
    /// Follows an allocation that has begun or ceased to be live.
    pub(crate) fn shift_load(&mut self, alloc: &Allocation) {
        let (node, claim) = (alloc.node_id, Claim::of(alloc));
        let shift = |row: &mut NodeLoad| {
            if alloc.is_live() {
                row.load.add(claim)
            } else {
                row.load.remove(claim)
            }
            row.load.allocs
        };
        match self.state.loads.update(&node, self.at, shift) {
            Some(0) => drop(self.state.loads.remove(&node, self.at)),
            Some(_) => {}
            None => {
                let mut row = NodeLoad { node, ..NodeLoad::default() };
                shift(&mut row);
                self.state.loads.put(row, self.at);
            }
        }
    }
}
