//! The catalog entries of an allocation's services.

use troupe_model::job::Service;
use troupe_model::{Allocation, NodeInfo, ServiceEntry};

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
        let (address, port) = endpoint(alloc, node, &env.fill(&service.address), &label);
        let tags = if alloc.canary && !service.canary_tags.is_empty() { &service.canary_tags } else { &service.tags };
        ServiceEntry {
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
        }
    };
    services.iter().map(entry).collect()
}

/// Where a port is reached, given its label or number. An `address` that is not empty overrides the host's.
pub fn endpoint(alloc: &Allocation, node: &NodeInfo, address: &str, port: &str) -> (String, u16) {
    let (host, number) = match alloc.port(port) {
        Some(port) => (Some(port.host_ip), port.value),
        None => (node.networks.first().map(|network| network.address), port.parse().unwrap_or(0)),
    };
    (host.filter(|_| address.is_empty()).map_or_else(|| address.to_owned(), |host| host.to_string()), number)
}
