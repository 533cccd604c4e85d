//! The `consul` block.

use std::path::PathBuf;

use serde::Serialize;
use troupe_model::Duration;
use troupe_transport::sockaddr;

use super::neighbour::{own_certificate, refuse_other_clusters, with_web_port};
use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConsulConfig {
    #[serde(rename = "Addr")]
    pub address: ConsulAddress,
    #[serde(rename = "EnableSSL")]
    pub ssl: bool,
    #[serde(rename = "VerifySSL")]
    pub verify_ssl: bool,
    #[serde(rename = "CAFile")]
    pub ca_file: Option<PathBuf>,
    /// The agent's certificate and its key.
    #[serde(skip)]
    pub own_certificate: Option<(PathBuf, PathBuf)>,
    #[serde(skip)]
    pub token: Option<String>,
    #[serde(skip)]
    pub auth: Option<String>,
    pub timeout: Duration,
    pub auto_advertise: bool,
    pub checks_use_advertise: bool,
    pub tags: Vec<String>,
    pub server: ConsulRole,
    pub client: ConsulRole,
    pub server_rpc_check_name: String,
    pub server_serf_check_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ConsulAddress {
    /// As `host:port`.
    Tcp(String),
    Unix(PathBuf),
}

/// How servers, or clients, appear in Consul.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConsulRole {
    pub service_name: String,
    pub http_check_name: String,
    pub failures_before_warning: u32,
    pub failures_before_critical: u32,
    /// Whether to look for servers in Consul.
    pub auto_join: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl ConsulConfig {
    /// As for Consul's own tools, the environment gives what the block does not.
    pub(super) fn read(block: &mut Section) -> Self {
        let mut text = |key, name| block.get::<String>(key).or_else(|| variable(name));
        let (address, token) = (text("address", "CONSUL_HTTP_ADDR"), text("token", "CONSUL_HTTP_TOKEN"));
        let (auth, ca_file) = (text("auth", "CONSUL_HTTP_AUTH"), text("ca_file", "CONSUL_CACERT"));
        let (cert_file, key_file) = (text("cert_file", "CONSUL_CLIENT_CERT"), text("key_file", "CONSUL_CLIENT_KEY"));
        refuse_other_clusters(block, "Consul");
        let address = address.unwrap_or_else(|| "127.0.0.1:8500".to_owned());
        let mut switch = |key, name, usual| {
            block.or(key, variable(name).map_or(usual, |it| ["1", "t", "true"].contains(&&*it.to_lowercase())))
        };
        let ssl = switch("ssl", "CONSUL_HTTP_SSL", false) || address.starts_with("https://");
        Self {
            verify_ssl: switch("verify_ssl", "CONSUL_HTTP_SSL_VERIFY", true),
            address: ConsulAddress::read(block, &address, ssl),
            ssl,
            ca_file: ca_file.map(PathBuf::from),
            own_certificate: own_certificate(block, cert_file, key_file),
            token: token.map(|token| token.trim().to_owned()),
            auth,
            timeout: block.nonzero("timeout", Duration::seconds(5)),
            auto_advertise: block.or("auto_advertise", true),
            checks_use_advertise: block.or("checks_use_advertise", false),
            tags: block.or_default("tags"),
            server: ConsulRole::read(block, "server", "nomad", "Nomad Server HTTP Check"),
            client: ConsulRole::read(block, "client", "nomad-client", "Nomad Client HTTP Check"),
            server_rpc_check_name: block.or("server_rpc_check_name", "Nomad Server RPC Check".into()),
            server_serf_check_name: block.or("server_serf_check_name", "Nomad Server Serf Check".into()),
        }
    }
}

impl ConsulAddress {
    fn read(block: &mut Section, given: &str, ssl: bool) -> Self {
        let filled = sockaddr::render(given).map_err(|why| block.refuse("address", why)).unwrap_or_default();
        let (scheme, rest) = filled.split_once("://").unwrap_or(("http", &filled));
        if scheme == "unix" {
            return Self::Unix(rest.into());
        }
        let host = rest.trim_end_matches('/');
        if !["http", "https"].contains(&scheme) || host.contains(['/', ' ']) {
            block.error("address", "must be host:port, alone or after http:// or https://, or unix:// and a path");
        }
        Self::Tcp(with_web_port(host, ssl))
    }
}

impl ConsulRole {
    fn read(block: &mut Section, role: &str, service_name: &str, http_check_name: &str) -> Self {
        let key = |name| format!("{role}_{name}");
        Self {
            service_name: block.or(&key("service_name"), service_name.into()),
            http_check_name: block.or(&key("http_check_name"), http_check_name.into()),
            failures_before_warning: block.or_default(&key("failures_before_warning")),
            failures_before_critical: block.or_default(&key("failures_before_critical")),
            auto_join: block.or(&key("auto_join"), true),
        }
    }
}
