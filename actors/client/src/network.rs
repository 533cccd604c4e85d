//! An allocation's own network, and the name files of its tasks.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use troupe_drivers::network::Wiring;
use troupe_drivers::{Driver, Mount};
use troupe_model::job::{Dns, Network, NetworkMode};
use troupe_model::{Allocation, NetworkStatus};
use troupe_supervision::Scope;

use crate::env::Env;
use crate::folders::{Content, Layout};
use crate::node::{Crew, Node};
use crate::slot::Slot;

/// In the allocation's folder, and in a task's `/etc`.
const RESOLVER: &str = "resolv.conf";
const HOSTS: &str = "hosts";

fn declared(alloc: &Allocation) -> Option<&Network> {
    alloc.task_group().networks.first()
}

pub fn hostname(alloc: &Allocation, env: &Env) -> Option<String> {
    declared(alloc).map(|network| env.fill(&network.hostname)).filter(|name| !name.is_empty())
}

/// The files that [`prepare`] writes. The dot keeps them apart from the tasks' folders.
fn name_files(alloc: &Allocation) -> impl Iterator<Item = (&'static str, String)> {
    let network = declared(alloc);
    let has_resolver = alloc.task_group().is_isolated() || network.is_some_and(|network| network.dns.is_some());
    let has_hosts = network.is_some_and(|network| !network.hostname.is_empty());
    [has_resolver.then_some(RESOLVER), has_hosts.then_some(HOSTS)]
        .into_iter()
        .flatten()
        .map(|it| (it, format!(".{it}")))
}

/// Only a task with a root of its own can have an `/etc` of its own.
pub fn mounts(alloc: &Allocation, layout: &Layout) -> impl Iterator<Item = Mount> {
    name_files(alloc).filter(|_| layout.own_root).map(|(name, file)| Mount {
        host: layout.root.join(file),
        inside: Path::new("/etc").join(name),
        read_only: true,
        follows_host: false,
    })
}

fn drivers(node: &Node, alloc: &Allocation) -> Vec<Arc<dyn Driver>> {
    let is_used =
        |driver: &&Arc<dyn Driver>| alloc.task_group().tasks.iter().any(|it| it.driver == driver.traits().name);
    node.seams.drivers.iter().filter(is_used).cloned().collect()
}

/// Comes before each launch, since a reboot or a driver's daemon may have taken the network away.
pub async fn prepare(crew: &Crew) -> io::Result<()> {
    let Crew { node, slot, scope } = crew;
    let alloc = slot.alloc();
    let Some(network) = declared(&alloc).filter(|_| name_files(&alloc).next().is_some()) else { return Ok(()) };
    let networks = node.seams.networks.clone().ok_or(io::ErrorKind::Unsupported)?;
    let env = Env::of_group(&alloc, node.description(), &node.settings.borrow());
    let (hostname, is_isolated) = (hostname(&alloc, &env), network.mode != NetworkMode::Host);

    let mut status = NetworkStatus::default();
    if is_isolated {
        // Only an allocation that is on disk is sure to be cleared up after.
        slot.saved().await;
        let turn = slot.wiring.clone().lock_owned().await;
        let mut held = None;
        for driver in drivers(node, &alloc) {
            held = held.or(driver.hold_network(slot.id, hostname.as_deref()).await.map_err(io::Error::other)?);
        }
        let (mode, ports, networks) = (network.mode.clone(), alloc.ports.to_vec(), networks.clone());
        let wiring = Wiring { alloc: slot.id, mode, ports, args: cni_args(&alloc, network, &env)?, held };
        let connect = move || {
            let _turn = turn;
            networks.connect(&wiring)
        };
        status = node.compute(scope, connect).await?;
        if slot.read().alloc.network.as_deref() != Some(&status) {
            slot.update(|state| Arc::make_mut(&mut state.alloc).network = Some(Arc::new(status.clone())));
        }
    }

    let fill = |dns: &Dns| Dns {
        servers: env.fill_all(&dns.servers),
        searches: env.fill_all(&dns.searches),
        options: env.fill_all(&dns.options),
    };
    let dns = network.dns.as_ref().map(fill).or(status.dns.clone()).unwrap_or_default();
    let writing = crew.in_folders(move |folders| {
        name_files(&alloc).try_for_each(|(name, file)| {
            let text = match name {
                RESOLVER => resolver(&dns, &networks.resolver(is_isolated)),
                _ => hosts(hostname.as_deref().unwrap_or_default(), &status),
            };
            folders.write(alloc.id, file.as_ref(), &Content::new(text, 0o644))
        })
    });
    writing.await
}

/// It waits for a set-up that is still under way, even one that nobody else waits for any more.
pub async fn remove(node: &Node, scope: &Scope, slot: &Slot) -> io::Result<()> {
    let (alloc, id) = (slot.alloc(), slot.id);
    let Some(networks) = node.seams.networks.clone().filter(|_| alloc.task_group().is_isolated()) else {
        return Ok(());
    };
    let turn = slot.wiring.clone().lock_owned().await;
    let disconnect = move || {
        let _turn = turn;
        networks.disconnect(id)
    };
    node.compute(scope, disconnect).await?;
    for driver in drivers(node, &alloc) {
        driver.release_network(id).await.map_err(io::Error::other)?;
    }
    Ok(())
}

/// A plugin splits them at `;` and `=`, so a value that holds one would become another argument.
fn cni_args(alloc: &Allocation, network: &Network, env: &Env) -> io::Result<BTreeMap<String, String>> {
    let is_plain = |text: &str| !text.contains([';', '=']);
    let own = network.cni.iter().flat_map(|cni| &cni.args).map(|(name, value)| (name.clone(), env.fill(value)));
    let mut args: BTreeMap<_, _> = own.collect();
    if let Some((name, _)) = args.iter().find(|(name, value)| !is_plain(name) || !is_plain(value)) {
        return Err(io::Error::other(format!("the CNI argument {name:?} may hold neither ; nor =")));
    }
    let facts = [
        ("NOMAD_NAMESPACE", alloc.job.namespace.to_string()),
        ("NOMAD_JOB_ID", alloc.job.id.to_string()),
        ("NOMAD_GROUP_NAME", alloc.group.to_string()),
        ("NOMAD_ALLOC_ID", alloc.id.to_string()),
        ("NOMAD_REGION", env.get("node.region").unwrap_or_default()),
    ];
    args.extend(facts.into_iter().filter(|(_, value)| is_plain(value)).map(|(name, value)| (name.to_owned(), value)));
    Ok(args)
}

/// Each part that `dns` leaves empty is the host's.
fn resolver(dns: &Dns, of_host: &str) -> String {
    let servers = dns.servers.iter().map(|server| format!("nameserver {server}"));
    let line = |keyword, words: &[String]| (!words.is_empty()).then(|| format!("{keyword} {}", words.join(" ")));
    let own: Vec<_> = servers.chain(line("search", &dns.searches)).chain(line("options", &dns.options)).collect();
    let is_kept = |line: &&str| match line.split_whitespace().next() {
        Some("nameserver") => dns.servers.is_empty(),
        Some("search" | "domain") => dns.searches.is_empty(),
        Some("options") => dns.options.is_empty(),
        _ => false,
    };
    of_host.lines().filter(is_kept).chain(own.iter().map(String::as_str)).map(|line| format!("{line}\n")).collect()
}

fn hosts(hostname: &str, status: &NetworkStatus) -> String {
    let address = status.address.map_or_else(|| "127.0.0.1".to_owned(), |address| address.to_string());
    format!("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n{address} {hostname}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_supplies_what_the_dns_block_leaves_out() {
        let of_host = "# generated\nnameserver 10.0.0.1\ndomain corp\noptions edns0\n";
        let dns = Dns { searches: vec!["a.test".into(), "b.test".into()], ..Dns::default() };
        assert_eq!(resolver(&dns, of_host), "nameserver 10.0.0.1\noptions edns0\nsearch a.test b.test\n");
        let dns = Dns { servers: vec!["::1".into()], ..Dns::default() };
        assert_eq!(resolver(&dns, of_host), "domain corp\noptions edns0\nnameserver ::1\n");
    }
}
