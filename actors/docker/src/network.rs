//! Ports, names and addresses, and the container that holds an allocation's network.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bollard::models::{ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, NetworkingConfig};
use bollard::models::{PortBinding, PortMap};
use troupe_drivers::{Address, DriverError, Mount, RunSpec};
use troupe_model::AllocId;
use troupe_model::docker::Config;

use crate::container::listed;
use crate::daemon::failure;
use crate::runs::Container;
use crate::{Docker, label, refused};

pub const HOSTS: &str = "hosts";
pub const RESOLVER: &str = "resolv.conf";

fn holder_name(alloc: AllocId) -> String {
    format!("nomad_init_{alloc}")
}

fn mode(spec: &RunSpec, config: &Config) -> Option<String> {
    config
        .network_mode
        .clone()
        .or_else(|| spec.network.as_ref().map(|_| format!("container:{}", holder_name(spec.id.alloc))))
}

fn is_borrowed(mode: Option<&str>) -> bool {
    mode.is_some_and(|mode| mode.starts_with("container:"))
}

/// The ports that the task names, by label, with their numbers inside.
pub fn inner_ports(spec: &RunSpec, config: &Config) -> Result<BTreeMap<String, u16>, DriverError> {
    let mut inner = BTreeMap::new();
    for port in &spec.ports {
        let is_named = config.ports.contains(&port.label);
        let number = config.port_map.get(&port.label).copied().or(is_named.then(|| port.inside()));
        inner.extend(number.map(|number| (port.label.clone(), number)));
    }
    match config.ports.iter().find(|label| !inner.contains_key(*label)) {
        Some(label) => Err(refused(format!("config.ports names {label:?}, which the group's network does not have"))),
        None => Ok(inner),
    }
}

pub fn connect(
    spec: &RunSpec,
    config: &Config,
    body: &mut ContainerCreateBody,
    host: &mut HostConfig,
) -> Result<(), DriverError> {
    let mode = mode(spec, config);
    body.hostname = config.hostname.clone();
    host.network_mode = mode.clone();
    if !is_borrowed(mode.as_deref()) {
        host.dns = listed(&config.dns_servers);
        host.dns_search = listed(&config.dns_search_domains);
        host.dns_options = listed(&config.dns_options);
        host.extra_hosts = listed(&config.extra_hosts);
    }
    // An allocation's own network has mapped its ports already.
    if spec.network.is_none() && !is_borrowed(mode.as_deref()) && mode.as_deref() != Some("host") {
        let (inner, mut bindings) = (inner_ports(spec, config)?, PortMap::new());
        for (port, inside) in spec.ports.iter().filter_map(|port| Some((port, inner.get(&port.label)?))) {
            let outside =
                PortBinding { host_ip: Some(port.host_ip.to_string()), host_port: Some(port.value.to_string()) };
            for protocol in ["tcp", "udp"] {
                bindings
                    .entry(format!("{inside}/{protocol}"))
                    .or_default()
                    .get_or_insert_default()
                    .push(outside.clone());
            }
        }
        body.exposed_ports = Some(bindings.keys().cloned().collect());
        host.port_bindings = Some(bindings);
    }
    let is_fixed = config.ipv4_address.is_some() || config.ipv6_address.is_some();
    let endpoint = EndpointSettings {
        aliases: listed(&config.network_aliases),
        mac_address: config.mac_address.clone(),
        ipam_config: is_fixed.then(|| EndpointIpamConfig {
            ipv4_address: config.ipv4_address.map(|address| address.to_string()),
            ipv6_address: config.ipv6_address.map(|address| address.to_string()),
            link_local_ips: None,
        }),
        ..EndpointSettings::default()
    };
    if endpoint != EndpointSettings::default() {
        let network = host.network_mode.get_or_insert_with(|| "bridge".to_owned()).clone();
        body.networking_config = Some(NetworkingConfig { endpoints_config: Some([(network, endpoint)].into()) });
    }
    Ok(())
}

pub fn address(container: &Container) -> Option<Address> {
    let wants_ipv6 = container.label(label::IPV6) == Some("true");
    let networks = container.0.network_settings.as_ref()?.networks.as_ref()?;
    let addresses = networks.iter().filter_map(|(name, endpoint)| {
        let ipv6 = endpoint.global_ipv6_address.as_ref().filter(|_| wants_ipv6).and_then(|text| text.parse().ok());
        Some((name, ipv6.or_else(|| endpoint.ip_address.as_ref()?.parse().ok())?))
    });
    let (network, ip): (_, std::net::IpAddr) = addresses.min()?;
    let ports = serde_json::from_str(container.label(label::PORTS)?).ok()?;
    // Docker's default bridge cannot be reached from other machines.
    Some(Address { ip, ports, advertised: network != "bridge" || ip.is_ipv6() })
}

/// Paths, and the text to write there.
type Files = Vec<(PathBuf, String)>;

impl Docker {
    /// The client's mounts, with the task's own hosts and name servers where the daemon would not write them: in a
    /// network that is another container's, or over a file that is mounted.
    pub(crate) fn name_files(&self, spec: &RunSpec, config: &Config) -> Result<(Vec<Mount>, Files), DriverError> {
        let hosts = config.extra_hosts.iter().filter_map(|entry| entry.split_once(':'));
        let hosts: Vec<_> = hosts.map(|(name, address)| format!("{address} {name}")).collect();
        let mut resolver: Vec<_> = config.dns_servers.iter().map(|server| format!("nameserver {server}")).collect();
        for (word, values) in [("search", &config.dns_search_domains), ("options", &config.dns_options)] {
            resolver.extend(listed(values).map(|values| format!("{word} {}", values.join(" "))));
        }
        let (mut mounts, mut files) = (spec.volumes.clone(), Vec::new());
        for (name, lines) in [(HOSTS, hosts), (RESOLVER, resolver)] {
            let inside = Path::new("/etc").join(name);
            let given = mounts.iter().position(|mount| mount.inside == inside);
            if lines.is_empty() || (given.is_none() && !is_borrowed(mode(spec, config).as_deref())) {
                continue;
            }
            let base = match given.map(|place| mounts.remove(place).host) {
                None if name == HOSTS => "127.0.0.1 localhost\n::1 localhost".to_owned(),
                path => std::fs::read_to_string(path.as_ref().unwrap_or(&inside)).map_err(refused)?,
            };
            let is_replaced = |old: &&str| {
                let word = old.split_whitespace().next();
                name == RESOLVER && lines.iter().any(|new| new.split_whitespace().next() == word)
            };
            let kept = base.lines().filter(|old| !is_replaced(old));
            let text = kept.chain(lines.iter().map(String::as_str)).flat_map(|line| [line, "\n"]).collect();
            let host = self.file_of(spec.id, name);
            files.push((host.clone(), text));
            mounts.push(Mount { host, inside, read_only: true, follows_host: false });
        }
        Ok((mounts, files))
    }

    /// Docker joins no namespace but a container's, so an idle one holds the allocation's.
    pub(crate) async fn start_holder(&self, alloc: AllocId, hostname: Option<&str>) -> Result<PathBuf, DriverError> {
        let (api, name) = (self.daemon.api().await?, holder_name(alloc));
        if self.own_container(&name).await?.is_none() {
            self.fetch_infra_image().await?;
            let body = ContainerCreateBody {
                image: Some(self.plugin.infra_image.clone()),
                hostname: hostname.map(str::to_owned),
                labels: Some(self.marks(alloc)),
                host_config: Some(HostConfig { network_mode: Some("none".to_owned()), ..HostConfig::default() }),
                ..ContainerCreateBody::default()
            };
            self.create(&name, body).await?;
        }
        api.start_container(&name, None).await.map_err(failure)?;
        let pid = self.own_container(&name).await?.and_then(|holder| holder.0.state?.pid).filter(|pid| *pid > 0);
        let pid =
            pid.ok_or_else(|| refused(format!("the infra_image {} does not stay up", self.plugin.infra_image)))?;
        Ok(format!("/proc/{pid}/ns/net").into())
    }

    pub(crate) async fn remove_holder(&self, alloc: AllocId) -> Result<(), DriverError> {
        match self.own_container(&holder_name(alloc)).await? {
            Some(holder) => self.remove(holder.id()).await,
            None => Ok(()),
        }
    }
}
