//! Where an agent listens, what it tells others, and whether that is safe.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use serde::Serialize;
use serde::ser::SerializeStruct;
use troupe_transport::sockaddr::{self, TemplateError};

use super::{Acl, Tls};
use crate::section::Section;

const HTTP_PORT: u16 = 4646;
pub(super) const RPC_PORT: u16 = 4647;
pub(super) const SERF_PORT: u16 = 4648;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub bind: Bind,
    pub advertise: PerPort<SocketAddr>,
}

/// The addresses to listen on. Only servers listen on `rpc` and `serf`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bind {
    /// One or more.
    pub http: Vec<SocketAddr>,
    pub rpc: SocketAddr,
    pub serf: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PerPort<T> {
    #[serde(rename = "HTTP")]
    pub http: T,
    #[serde(rename = "RPC")]
    pub rpc: T,
    #[serde(rename = "Serf")]
    pub serf: T,
}

impl Serialize for Network {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (http, Bind { rpc, serf, .. }) = (self.bind.http[0], &self.bind);
        let mut out = out.serialize_struct("Network", 4)?;
        out.serialize_field("BindAddr", &rpc.ip())?;
        out.serialize_field("Addresses", &PerPort { http: http.ip(), rpc: rpc.ip(), serf: serf.ip() })?;
        out.serialize_field("Ports", &PerPort { http: http.port(), rpc: rpc.port(), serf: serf.port() })?;
        out.serialize_field("AdvertiseAddrs", &self.advertise)?;
        out.end()
    }
}

impl Network {
    pub(super) fn read(root: &mut Section, is_server: bool, tls: &Tls, acl: &Acl) -> Self {
        let ports = root.block("ports", |ports| PerPort {
            http: ports.nonzero("http", HTTP_PORT),
            rpc: ports.nonzero("rpc", RPC_PORT),
            serf: ports.nonzero("serf", SERF_PORT),
        });
        let everything = one(root, "bind_addr", 0).map_or(LOOPBACK, |address| address.ip());
        let bind = root.block("addresses", |addresses| Bind {
            http: Some(resolved(addresses, "http", ports.http))
                .filter(|several| !several.is_empty())
                .unwrap_or(vec![(everything, ports.http).into()]),
            rpc: one(addresses, "rpc", ports.rpc).unwrap_or((everything, ports.rpc).into()),
            serf: one(addresses, "serf", ports.serf).unwrap_or((everything, ports.serf).into()),
        });
        let advertise = root.block("advertise", |advertise| PerPort {
            http: advertised(advertise, "http", bind.http[0]),
            rpc: advertised(advertise, "rpc", bind.rpc),
            serf: advertised(advertise, "serf", bind.serf),
        });
        if !root.or("allow_unauthenticated_network", false)
            && let Some(why) = bind.exposure(is_server, tls, acl)
        {
            root.refuse("bind_addr", why);
        }
        Self { bind, advertise }
    }
}

impl Bind {
    /// Says what strangers could do, if they could reach a listener.
    fn exposure(&self, is_server: bool, tls: &Tls, acl: &Acl) -> Option<String> {
        let exposed = |address: &&SocketAddr| !address.ip().to_canonical().is_loopback();
        let api = self.http.iter().find(exposed).filter(|_| !acl.enabled && !tls.guards_api());
        let api = api.map(|at| {
            format!(
                "run jobs through {at} (`acl.enabled` guards that, as does `tls.http` with `tls.verify_https_client`)"
            )
        });
        let peers = [&self.rpc, &self.serf].into_iter().find(exposed).filter(|_| is_server && !tls.rpc);
        let peers = peers.map(|at| format!("join the cluster at {at} (`tls.rpc` guards that)"));
        let dangers: Vec<_> = api.into_iter().chain(peers).collect();
        (!dangers.is_empty()).then(|| {
            format!(
                "anyone on the network could {}. Turn that on, or keep `bind_addr` and `addresses` on loopback, or \
                 set `allow_unauthenticated_network = true` if you trust the whole network",
                dangers.join(", or ")
            )
        })
    }
}

fn advertised(block: &mut Section, key: &str, bound: SocketAddr) -> SocketAddr {
    let address = one(block, key, bound.port());
    if address.is_some_and(|address| address.ip().is_unspecified()) {
        block.refuse(key, "must be an address that others can reach");
    }
    address.unwrap_or_else(|| match bound.ip().is_unspecified() {
        true => (sockaddr::own_address().unwrap_or(LOOPBACK), bound.port()).into(),
        false => bound,
    })
}

/// Reads text that may hold an address template.
pub(super) fn rendered(block: &mut Section, key: &str) -> Option<String> {
    let text: String = block.get(key)?;
    render(block, key, &text).filter(|text| !text.is_empty())
}

fn render(block: &mut Section, key: &str, text: &str) -> Option<String> {
    sockaddr::render(text)
        .map_err(|error| match error {
            TemplateError::Malformed(_) => block.error(key, error),
            TemplateError::NoMatch(_) => block.refuse(key, error),
        })
        .ok()
}

/// Reads addresses separated by spaces, and looks up names.
fn resolved(block: &mut Section, key: &str, port: u16) -> Vec<SocketAddr> {
    let mut addresses = Vec::new();
    for host in rendered(block, key).unwrap_or_default().split_whitespace() {
        let address = with_port(host, port);
        if !block.uses_dns() && address.parse::<SocketAddr>().is_err() {
            block.notice(key, format!("{host:?} is not an IP address, so the agent will look it up as a name"));
            continue;
        }
        match address.to_socket_addrs().map(|found| found.min_by_key(SocketAddr::is_ipv6)) {
            Ok(found) => addresses.extend(found.filter(|address| !addresses.contains(address))),
            Err(why) => block.refuse(key, format!("cannot resolve {host:?}: {why}")),
        }
    }
    addresses
}

fn one(block: &mut Section, key: &str, port: u16) -> Option<SocketAddr> {
    let addresses = resolved(block, key, port);
    if addresses.len() > 1 {
        block.refuse(key, format!("must be one address, and is {}", addresses.len()));
    }
    addresses.first().copied()
}

/// Reads a list of other agents, as `host:port`.
pub(super) fn peers(block: &mut Section, key: &str, port: u16) -> Vec<String> {
    let mut peers = Vec::new();
    for entry in block.or_default::<Vec<String>>(key) {
        if entry.contains("provider=") || entry.starts_with("exec=") {
            block.refuse(key, "Troupe has no cloud auto-join: list addresses or DNS names");
        } else if let Some(hosts) = render(block, key, &entry) {
            peers.extend(hosts.split_whitespace().map(|host| with_port(host, port)));
        }
    }
    peers
}

fn with_port(host: &str, port: u16) -> String {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, port).to_string(),
        Err(_) if host.contains(':') => host.to_owned(),
        Err(_) => format!("{host}:{port}"),
    }
}
