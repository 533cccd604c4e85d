//! The catalog entries of an allocation's services.

use troupe_model::job::{AddressMode, Service};
use troupe_model::{AllocatedPort, Allocation, NodeInfo, ServiceEntry};

use crate::env::Env;

/// The entries for the services of a task, or with none for those of the group.
pub fn entries(
    alloc: &Allocation,
    task: Option<&str>,
    services: &[Service],
    env: &Env,
    node: &NodeInfo,
) -> Vec<ServiceEntry> {
    let owner = task.map_or_else(|| format!("group-{}", alloc.group), str::to_owned);
    let entry = |service: &Service| {
        let (name, label) = (env.fill(&service.name), env.fill(&service.port));
        let (address, port) = endpoint(alloc, node, env, service.address_mode, &env.fill(&service.address), &label)
            .or_else(|| {
                let (mode, is_wired) = (service.address_mode, alloc.network.is_some());
                is_wired.then(
                    || tracing::warn!(alloc_id = %alloc.id, name, "a service is not listed: it has no {mode} address"),
                );
                None
            })?;
        let tags = if alloc.canary && !service.canary_tags.is_empty() { &service.canary_tags } else { &service.tags };
        Some(ServiceEntry {
            id: format!("_nomad-task-{}-{owner}-{name}-{label}", alloc.id),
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
    };
    services.iter().filter_map(entry).collect()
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
