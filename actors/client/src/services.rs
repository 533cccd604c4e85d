//! The catalog entries of an allocation's services.

use troupe_model::job::{AddressMode, Provider, Service};
use troupe_model::{AllocatedPort, Allocation, NodeInfo, ServiceEntry};

use crate::env::Env;

/// The built-in catalog's entries for the services of a task, or with none for those of the group.
pub fn entries(
    alloc: &Allocation,
    task: Option<&str>,
    services: &[Service],
    env: &Env,
    node: &NodeInfo,
) -> Vec<ServiceEntry> {
    let built_in = services.iter().filter(|service| service.provider == Provider::Nomad);
    built_in.filter_map(|service| entry(alloc, task, service, env, node)).collect()
}

/// How the ids of the services of a task begin, or with none those of the group.
pub fn id_prefix(alloc: &Allocation, task: Option<&str>) -> String {
    format!("_nomad-task-{}-{}-", alloc.id, task.map_or_else(|| format!("group-{}", alloc.group), str::to_owned))
}

/// `None` if it has no address, or none yet.
pub fn entry(
    alloc: &Allocation,
    task: Option<&str>,
    service: &Service,
    env: &Env,
    node: &NodeInfo,
) -> Option<ServiceEntry> {
    let (name, label) = (env.fill(&service.name), env.fill(&service.port));
    let mode = service.address_mode;
    let Some((address, port)) = endpoint(alloc, node, env, mode, &env.fill(&service.address), &label) else {
        // Until the allocation has its network, that is no surprise.
        if alloc.network.is_some() {
            tracing::warn!(alloc_id = %alloc.id, name, "a service is not listed: it has no {mode} address");
        }
        return None;
    };
    let tags = if alloc.canary && !service.canary_tags.is_empty() { &service.canary_tags } else { &service.tags };
    Some(ServiceEntry {
        id: format!("{}{name}-{label}", id_prefix(alloc, task)),
        name,
        job: alloc.job.key(),
        alloc_id: alloc.id,
        node_id: node.id,
        datacenter: node.datacenter.clone(),
        address,
        port,
        tags: env.fill_all(tags),
        ..ServiceEntry::default()
    })
}

/// Where a port is reached, given its label or number. An `address` that is not empty stands for the host's.
/// `None` if there is no address of that mode, or none yet.
pub fn endpoint(
    alloc: &Allocation,
    node: &NodeInfo,
    env: &Env,
    mode: AddressMode,
    address: &str,
    port: &str,
) -> Option<(String, u16)> {
    let (given, number) = (alloc.port(port), port.parse().unwrap_or(0));
    let inside = given.map_or(number, AllocatedPort::inside);
    let of_driver = env.driver_address.as_ref();
    let of_driver = of_driver.filter(|it| mode == AddressMode::Driver || (it.advertised && address.is_empty()));
    let (ip, number) = match (mode, of_driver) {
        (AddressMode::Auto | AddressMode::Driver, Some(it)) => (it.ip, it.ports.get(port).copied().unwrap_or(inside)),
        (AddressMode::AllocIpv6, _) => (alloc.network.as_ref()?.address_ipv6?, inside),
        (AddressMode::Alloc, _) => (alloc.network.as_ref()?.address?, inside),
        (AddressMode::Driver, None) if alloc.task_group().is_isolated() => (alloc.network.as_ref()?.address?, inside),
        // A container in the host's network has the host's address.
        (AddressMode::Auto | AddressMode::Host | AddressMode::Driver, _) => {
            let number = given.map_or(number, |port| port.value);
            if !address.is_empty() {
                return Some((address.to_owned(), number));
            }
            (given.map(|port| port.host_ip).or(node.networks.first().map(|network| network.address))?, number)
        }
    };
    Some((ip.to_string(), number))
}
