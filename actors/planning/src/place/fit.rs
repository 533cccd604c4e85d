//! Whether a node has room for one more allocation of a group, and which ports and cores it would get.

use std::borrow::Cow;
use std::net::IpAddr;

use rand::RngExt;
use rand::rngs::StdRng;
use troupe_model::job::{Port, TaskGroup};
use troupe_model::{AllocatedPort, Capacity, Grant, NodeInfo, NodeNetwork};
use troupe_state::loads::Load;

use crate::matching::resolve;

/// After this many random draws of a taken port, the range is searched in order.
const PORT_DRAWS: usize = 20;

/// What a node has too little of.
pub(super) type Exhausted = Cow<'static, str>;

/// What one allocation of a group needs.
pub(super) struct Ask<'a> {
    pub group: &'a TaskGroup,
    pub size: Capacity,
    cores: usize,
    memory_max: bool,
}

pub(super) struct Offer {
    pub ports: Vec<AllocatedPort>,
    pub grant: Grant,
}

impl<'a> Ask<'a> {
    pub fn of(group: &'a TaskGroup, memory_max: bool) -> Self {
        let cores = group.tasks.iter().map(|task| task.resources.cores as usize).sum();
        Self { group, size: Capacity::of_group(group), cores, memory_max }
    }

    pub fn fit(&self, node: &NodeInfo, load: &Load, rng: &mut StdRng) -> Result<Offer, Exhausted> {
        let mut grant = Grant { memory_max: self.memory_max, ..Grant::default() };
        if self.cores > 0 {
            let free = (0..node.cores).filter(|&core| !node.reserved_cores.contains(&core) && !load.has_core(core));
            grant.cores = free.take(self.cores).collect();
            if grant.cores.len() < self.cores {
                return Err("cores".into());
            }
            grant.mhz_per_core = node.total.cpu_mhz / u64::from(node.cores);
        }
        if let Some(dimension) = load.lacks(node, grant.added_to(self.size)) {
            return Err(dimension.into());
        }
        let mut ports = Vec::new();
        for port in self.group.ports() {
            let name = resolve(&port.host_network, node).unwrap_or_default();
            let mut networks = node.networks.iter().filter(|network| network.name == name);
            let found =
                networks.find_map(|network| Some((network.address, number(port, node, network, load, &ports, rng)?)));
            let (host_ip, value) = found.ok_or_else(|| match port.value {
                0 => "network: dynamic port selection failed".to_owned(),
                number => format!("network: reserved port collision {}={number}", port.label),
            })?;
            ports.push(AllocatedPort { label: port.label.clone(), value, to: port.to, host_ip });
        }
        Ok(Offer { ports, grant })
    }
}

/// A free number for a port on one address. `given` are the allocation's own ports so far.
fn number(
    port: &Port,
    node: &NodeInfo,
    network: &NodeNetwork,
    load: &Load,
    given: &[AllocatedPort],
    rng: &mut StdRng,
) -> Option<u16> {
    let address: IpAddr = network.address;
    // One address may be on several networks, and each may reserve ports on it.
    let is_reserved =
        |number| node.networks.iter().any(|it| it.address == address && it.reserved_ports.contains(&number));
    let is_free = |&number: &u16| {
        !is_reserved(number)
            && !load.has_port(address, number)
            && !given.iter().any(|port| (port.host_ip, port.value) == (address, number))
    };
    if port.value != 0 {
        return Some(port.value).filter(|number| port.ignore_collision || is_free(number));
    }
    let range = Some(node.dynamic_ports.0..=node.dynamic_ports.1).filter(|range| !range.is_empty())?;
    (0..PORT_DRAWS).map(|_| rng.random_range(range.clone())).chain(range.clone()).find(is_free)
}
