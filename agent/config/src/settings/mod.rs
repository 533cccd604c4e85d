//! The typed config. In JSON it is the `config` object of `/v1/agent/self`, and holds no secret.

mod acl;
mod client;
mod cni;
mod consul;
mod docker;
mod neighbour;
mod network;
mod plugins;
mod server;
mod telemetry;
mod tls;
mod ui;
mod values;
mod vault;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub use acl::*;
pub use client::*;
pub use cni::*;
pub use consul::*;
pub use network::*;
pub use plugins::*;
use serde::Serialize;
pub use server::*;
pub use telemetry::*;
pub use tls::*;
use troupe_model::AutopilotConfig;
pub use ui::*;
pub use values::*;
pub use vault::*;

use crate::section::Section;

/// The settings that a reload applies, and all beneath them.
const RELOADABLE: &[&str] = &[
    "log_level",
    "client.meta",
    "client.host_volume",
    "client.servers",
    "client.server_join",
    "tls.ca_file",
    "tls.cert_file",
    "tls.key_file",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    #[serde(rename = "NodeName")]
    pub name: String,
    pub region: String,
    pub datacenter: String,
    /// Absent only with `-dev`, which then uses a temporary folder.
    pub data_dir: Option<PathBuf>,
    #[serde(rename = "DevMode")]
    pub dev: bool,
    pub log_level: LogLevel,
    pub log_json: bool,
    pub log_include_location: bool,
    #[serde(rename = "LeaveOnInt")]
    pub leave_on_interrupt: bool,
    #[serde(rename = "LeaveOnTerm")]
    pub leave_on_terminate: bool,
    #[serde(flatten)]
    pub network: Network,
    #[serde(rename = "TLSConfig")]
    pub tls: Tls,
    pub limits: Limits,
    #[serde(skip)]
    pub autopilot: AutopilotConfig,
    pub server: ServerConfig,
    pub client: ClientConfig,
    pub plugins: Plugins,
    pub consul: ConsulConfig,
    pub telemetry: Telemetry,
    #[serde(rename = "UI")]
    pub ui: UiConfig,
    pub vault: VaultConfig,
    #[serde(rename = "ACL")]
    pub acl: Acl,
    #[serde(skip)]
    pub(crate) values: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Limits {
    /// Connections from one address. `None` is no limit.
    #[serde(rename = "HTTPMaxConnsPerClient")]
    pub http_max_conns_per_client: Option<u32>,
    #[serde(rename = "RPCMaxConnsPerClient")]
    pub rpc_max_conns_per_client: Option<u32>,
}

impl Config {
    pub(crate) fn read(root: &mut Section, dev: bool) -> Self {
        let server = root.block("server", ServerConfig::read);
        let client = root.block("client", ClientConfig::read);
        if !server.enabled && !client.enabled {
            root.refuse(
                "server.enabled",
                "an agent must be a server or a client: set this or client.enabled, or use -dev",
            );
        }
        let data_dir: Option<PathBuf> = root.get("data_dir");
        match &data_dir {
            None if !dev => root.error("data_dir", "must be set, except with -dev"),
            Some(folder) if folder.is_relative() => root.error("data_dir", "must be an absolute path"),
            _ => {}
        }
        // Troupe never looks for updates, whichever way these are set.
        root.get::<bool>("disable_update_check");
        root.get::<bool>("disable_anonymous_signature");
        let host_name = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let (tls, acl) = (root.block("tls", Tls::read), root.block("acl", Acl::read));
        Self {
            telemetry: root.block("telemetry", |block| Telemetry::read(block, &host_name)),
            name: root.or("name", host_name),
            region: root.or("region", "global".into()),
            datacenter: root.or("datacenter", "dc1".into()),
            data_dir,
            dev,
            log_level: root.or("log_level", LogLevel::Info),
            log_json: root.or("log_json", false),
            log_include_location: root.or("log_include_location", false),
            leave_on_interrupt: root.or("leave_on_interrupt", false),
            leave_on_terminate: root.or("leave_on_terminate", false),
            network: Network::read(root, server.enabled, &tls, &acl),
            tls,
            limits: root.block("limits", |limits| Limits {
                http_max_conns_per_client: Some(limits.or("http_max_conns_per_client", 100)).filter(|&most| most > 0),
                rpc_max_conns_per_client: Some(limits.or("rpc_max_conns_per_client", 100)).filter(|&most| most > 0),
            }),
            autopilot: root.block("autopilot", server::read_autopilot),
            plugins: root.block("plugin", |plugins| Plugins::read(plugins, &client.options)),
            server,
            client,
            consul: root.block("consul", ConsulConfig::read),
            vault: root.block("vault", VaultConfig::read),
            acl,
            ui: root.block("ui", UiConfig::read),
            values: BTreeMap::new(),
        }
    }

    /// The names of the settings that differ and that a reload cannot apply.
    pub fn needs_restart(old: &Self, new: &Self) -> Vec<String> {
        let reloadable =
            |name: &str| RELOADABLE.iter().any(|above| format!("{name}.").starts_with(&format!("{above}.")));
        let names: BTreeSet<_> = old.values.keys().chain(new.values.keys()).collect();
        names
            .into_iter()
            .filter(|&name| old.values.get(name) != new.values.get(name) && !reloadable(name))
            .cloned()
            .collect()
    }

    /// The config in force after a reload: this one, with what can be applied of `new`.
    pub fn reloaded(&self, new: &Self) -> Self {
        let mut config = self.clone();
        config.log_level = new.log_level;
        config.client.meta.clone_from(&new.client.meta);
        config.client.host_volumes.clone_from(&new.client.host_volumes);
        config.client.servers.clone_from(&new.client.servers);
        config.tls.files.clone_from(&new.tls.files);
        config
    }
}
