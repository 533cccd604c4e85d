//! The checks that an allocation declares, and their ids.

use std::collections::BTreeMap;
use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use troupe_model::job::{AddressMode, Check, CheckKind, Protocol, Provider, Service};
use troupe_model::{Allocation, NodeInfo, Stored};

use super::probe::{HttpTarget, Target, Tls};
use crate::env::Env;
use crate::services::endpoint;

/// Comes from the allocation and the place of declaration, as it is written. Nothing that is filled in later, and no
/// edit to the check's settings, can change it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckId(u128);

impl fmt::Display for CheckId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Declared {
    pub id: CheckId,
    /// The task whose service it is in; `None` for the group.
    pub owner: Option<String>,
    pub service: CheckedService,
    pub provider: Provider,
    pub check: Check,
}

/// The parts of its service that a check depends on, as they are written.
#[derive(Debug, Clone, PartialEq)]
pub struct CheckedService {
    pub name: String,
    pub address: String,
    pub port: String,
}

/// The one place where ids are made.
pub fn declared(alloc: &Allocation) -> Vec<Declared> {
    let group = alloc.task_group();
    let of_tasks = group.tasks.iter().flat_map(|task| task.services.iter().map(|service| (Some(&task.name), service)));
    let mut namesakes: BTreeMap<Vec<u8>, u32> = BTreeMap::new();
    let mut all = Vec::new();
    for (owner, service) in group.services.iter().map(|service| (None, service)).chain(of_tasks) {
        let Service { name, address, port, provider, .. } = service;
        for check in &service.checks {
            let place = ((alloc.id, owner.cloned()), vec![name.clone(), port.clone(), check.name.clone()]).to_bytes();
            let earlier = namesakes.entry(place.clone()).or_default();
            let hash = digest(&SHA256, &(place, *earlier).to_bytes());
            *earlier += 1;
            let id = CheckId(hash.as_ref().iter().take(16).fold(0, |id, byte| id << 8 | u128::from(*byte)));
            let service = CheckedService { name: name.clone(), address: address.clone(), port: port.clone() };
            all.push(Declared { id, owner: owner.cloned(), service, provider: *provider, check: check.clone() });
        }
    }
    all
}

impl Declared {
    /// What to connect to; `None` for a script.
    pub fn target(&self, alloc: &Allocation, node: &NodeInfo, env: &Env) -> Option<Target> {
        let Self { service, check, .. } = self;
        let fill = |text: &String| env.fill(text);
        let port = if check.port.is_empty() { &service.port } else { &check.port };
        let mode = if check.address_mode == AddressMode::Auto { AddressMode::Host } else { check.address_mode };
        let found = endpoint(alloc, node, env, mode, &fill(&service.address), &fill(port));
        // That is no address at all, so the probe fails with these words.
        let (host, port) = found.unwrap_or_else(|| (format!("(no {mode} address)"), 0));
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let server_name = Some(fill(&check.tls_server_name)).filter(|name| !name.is_empty()).unwrap_or(host);
        let tls = Tls { server_name, skip_verify: check.tls_skip_verify };
        let headers =
            check.header.iter().flat_map(|(name, values)| values.iter().map(|value| (fill(name), fill(value))));
        Some(match check.kind {
            CheckKind::Script => return None,
            CheckKind::Tcp => Target::Tcp { address },
            CheckKind::Grpc => {
                Target::Grpc { address, tls: check.grpc_use_tls.then_some(tls), service: fill(&check.grpc_service) }
            }
            CheckKind::Http => Target::Http(HttpTarget {
                address,
                tls: (check.protocol == Protocol::Https).then_some(tls),
                method: if check.method.is_empty() { "GET".to_owned() } else { fill(&check.method).to_uppercase() },
                path: fill(&check.path),
                headers: headers.collect(),
                body: fill(&check.body),
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use troupe_model::{AllocId, Id};

    use super::*;
    use crate::testing::state;

    /// The ids of checks that are written as `service/check/path`.
    fn ids(alloc_number: u128, checks: &str) -> Vec<CheckId> {
        let mut alloc = Allocation { id: AllocId::from_bits(alloc_number), ..Allocation::clone(&state("main").alloc) };
        let service = |word: &str| {
            let [service, name, path] = word.split('/').map(String::from).collect::<Vec<_>>().try_into().unwrap();
            Service { name: service, checks: vec![Check { name, path, ..Check::default() }], ..Service::default() }
        };
        Arc::make_mut(&mut alloc.job).groups[0].services = checks.split(' ').map(service).collect();
        declared(&alloc).iter().map(|check| check.id).collect()
    }

    #[test]
    fn an_id_is_a_checks_own_and_survives_edits_around_it() {
        let first = ids(1, "web/up/a web/up/b db/up/a web/other/a");
        let all: std::collections::BTreeSet<_> = first.iter().copied().chain(ids(2, "web/up/a")).collect();
        assert_eq!(all.len(), 5);
        assert_eq!(ids(1, "new/new/a db/up/edited web/up/a")[1..], [first[2], first[0]]);
    }
}
