//! The `client` block.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::Serialize;
use troupe_model::Duration;

use super::cni::CniConfig;
use super::network::{RPC_PORT, peers, rendered};
use super::values::{Bytes, Ranges, Words};
use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ClientConfig {
    pub enabled: bool,
    /// As `host:port`, from `servers` and `server_join`, to be looked up at each try.
    pub servers: Vec<String>,
    pub node_class: String,
    pub node_pool: String,
    pub meta: BTreeMap<String, String>,
    /// `None` asks for the interface of the default route.
    pub network_interface: Option<String>,
    /// In MHz. This and the next three stand in for what fingerprinting finds.
    #[serde(rename = "CpuCompute")]
    pub cpu_total_compute: Option<u32>,
    #[serde(rename = "MemoryMB")]
    pub memory_total_mb: Option<u32>,
    #[serde(rename = "DiskTotalMB")]
    pub disk_total_mb: Option<u32>,
    pub reservable_cores: Option<Ranges>,
    pub reserved: Reserved,
    /// The most allocations that the node takes at once.
    pub node_max_allocs: Option<u32>,
    pub min_dynamic_port: u16,
    pub max_dynamic_port: u16,
    pub host_volumes: BTreeMap<String, HostVolume>,
    pub host_networks: BTreeMap<String, HostNetwork>,
    /// From a path on the host to one in the task. Empty asks for the driver's default.
    pub chroot_env: BTreeMap<String, String>,
    #[serde(flatten)]
    pub cni: CniConfig,
    pub max_kill_timeout: Duration,
    pub disable_remote_exec: bool,
    #[serde(flatten)]
    pub gc: ClientGc,
    pub artifact: ArtifactConfig,
    #[serde(rename = "TemplateConfig")]
    pub template: TemplateConfig,
    /// Skipped because Nomad's tools expect a map of text under this name.
    #[serde(skip)]
    pub options: Options,
}

/// What the node keeps for itself.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reserved {
    #[serde(rename = "CPU")]
    pub cpu: u32,
    #[serde(rename = "MemoryMB")]
    pub memory_mb: u32,
    #[serde(rename = "DiskMB")]
    pub disk_mb: u32,
    #[serde(rename = "ReservedPorts")]
    pub ports: Ranges,
    #[serde(rename = "Cores")]
    pub cores: Ranges,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostVolume {
    pub path: PathBuf,
    pub read_only: bool,
}

/// The node's addresses that match both `cidr` and `interface`, of which at least one is set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct HostNetwork {
    #[serde(rename = "CIDR", serialize_with = "cidr_as_text")]
    pub cidr: Option<IpNet>,
    pub interface: Option<String>,
    pub reserved_ports: Ranges,
}

/// When the folders of ended allocations are removed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClientGc {
    #[serde(rename = "GCInterval")]
    pub interval: Duration,
    /// In percent, as is the next.
    #[serde(rename = "GCDiskUsageThreshold")]
    pub disk_usage_threshold: f64,
    #[serde(rename = "GCInodeUsageThreshold")]
    pub inode_usage_threshold: f64,
    #[serde(rename = "GCMaxAllocs")]
    pub max_allocs: u32,
}

/// Limits on downloads. Sizes are in bytes, and zero is no limit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ArtifactConfig {
    pub http_read_timeout: Duration,
    pub http_max_size: u64,
    pub git_timeout: Duration,
    pub decompression_size_limit: u64,
    pub decompression_file_count_limit: u64,
    /// The agent's variables that downloads may see.
    pub set_environment_variables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TemplateConfig {
    pub function_denylist: Vec<String>,
    /// For templates that have no `wait` of their own.
    pub wait: Option<Wait>,
    /// Holds a template's own `wait` within these.
    pub wait_bounds: Option<Wait>,
    pub use_client_consul_token: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Wait {
    pub min: Duration,
    pub max: Duration,
}

/// The `options` block. `None` asks for the default list.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub drivers: NameFilter,
    pub fingerprints: NameFilter,
    pub env_denylist: Option<Vec<String>>,
    pub user_denylist: Option<Vec<String>>,
    pub user_checked_drivers: Option<Vec<String>>,
    pub(super) raw_exec_enabled: bool,
    pub(super) docker: troupe_model::docker::Plugin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NameFilter {
    /// Empty allows every name.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl NameFilter {
    pub fn allows(&self, name: &str) -> bool {
        let listed = |names: &[String]| names.iter().any(|listed| listed == name);
        (self.allow.is_empty() || listed(&self.allow)) && !listed(&self.deny)
    }
}

impl ClientConfig {
    pub(super) fn read(client: &mut Section) -> Self {
        let mut servers = peers(client, "servers", RPC_PORT);
        client.block("server_join", |join| {
            servers.extend(["start_join", "retry_join"].into_iter().flat_map(|key| peers(join, key, RPC_PORT)));
        });
        let config = Self {
            enabled: client.or("enabled", false),
            servers,
            node_class: client.or_default("node_class"),
            node_pool: client.or("node_pool", "default".into()),
            meta: client.or_default("meta"),
            network_interface: rendered(client, "network_interface"),
            cpu_total_compute: client.get("cpu_total_compute").filter(|&mhz| mhz > 0),
            memory_total_mb: client.get("memory_total_mb").filter(|&size| size > 0),
            disk_total_mb: client.get("disk_total_mb").filter(|&size| size > 0),
            reservable_cores: client.get("reservable_cores"),
            reserved: client.block("reserved", |reserved| Reserved {
                cpu: reserved.or("cpu", 0),
                memory_mb: reserved.or("memory", 0),
                disk_mb: reserved.or("disk", 0),
                ports: ports(reserved),
                cores: reserved.or_default("cores"),
            }),
            node_max_allocs: client.get("node_max_allocs").filter(|&most| most > 0),
            min_dynamic_port: client.nonzero("min_dynamic_port", 20000),
            max_dynamic_port: client.nonzero("max_dynamic_port", 32000),
            host_volumes: client.labelled("host_volume", HostVolume::read),
            host_networks: client.labelled("host_network", HostNetwork::read),
            chroot_env: client.or_default("chroot_env"),
            cni: CniConfig::read(client),
            max_kill_timeout: client.nonzero("max_kill_timeout", Duration::seconds(30)),
            disable_remote_exec: client.or("disable_remote_exec", false),
            gc: ClientGc {
                interval: client.nonzero("gc_interval", Duration::minutes(1)),
                disk_usage_threshold: client.nonzero("gc_disk_usage_threshold", 80.0),
                inode_usage_threshold: client.nonzero("gc_inode_usage_threshold", 70.0),
                max_allocs: client.nonzero("gc_max_allocs", 50),
            },
            artifact: client.block("artifact", ArtifactConfig::read),
            template: client.block("template", TemplateConfig::read),
            options: client.block("options", Options::read),
        };
        if config.min_dynamic_port > config.max_dynamic_port {
            client.error("min_dynamic_port", format!("is above max_dynamic_port, {}", config.max_dynamic_port));
        }
        if config.node_pool == troupe_model::ALL_NODE_POOLS {
            client.error("node_pool", "\"all\" stands for every pool, so no node can join it");
        } else if let Err(why) = troupe_model::check_pool_name(&config.node_pool) {
            client.error("node_pool", why);
        }
        config
    }
}

fn ports(block: &mut Section) -> Ranges {
    let ports: Ranges = block.or_default("reserved_ports");
    if ports.0.iter().any(|range| *range.end() > u16::MAX.into()) {
        block.error("reserved_ports", "ports end at 65535");
    }
    ports
}

impl HostVolume {
    fn read(volume: &mut Section) -> Self {
        let path: PathBuf = volume.or_default("path");
        if !path.is_absolute() {
            volume.error("path", "must be an absolute path");
        }
        Self { path, read_only: volume.or("read_only", false) }
    }
}

impl HostNetwork {
    fn read(network: &mut Section) -> Self {
        if !["cidr", "interface"].into_iter().any(|key| network.has(key)) {
            network.error("cidr", "a host network needs this, or an interface");
        }
        let cidr = rendered(network, "cidr").and_then(|text| {
            text.parse().map_err(|_| network.error("cidr", format!("{text:?} is not like \"10.0.0.0/8\""))).ok()
        });
        Self { cidr, interface: rendered(network, "interface"), reserved_ports: ports(network) }
    }
}

fn cidr_as_text<S: serde::Serializer>(cidr: &Option<IpNet>, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&cidr.map(|cidr| cidr.to_string()).unwrap_or_default())
}

impl ArtifactConfig {
    fn read(block: &mut Section) -> Self {
        const HUNDRED_GB: Bytes = Bytes(100_000_000_000);
        Self {
            http_read_timeout: block.or("http_read_timeout", Duration::minutes(30)),
            http_max_size: block.or("http_max_size", HUNDRED_GB).0,
            git_timeout: block.or("git_timeout", Duration::minutes(30)),
            decompression_size_limit: block.or("decompression_size_limit", HUNDRED_GB).0,
            decompression_file_count_limit: block.or("decompression_file_count_limit", 4096),
            set_environment_variables: block.or_default::<Words>("set_environment_variables").0,
        }
    }
}

impl TemplateConfig {
    fn read(block: &mut Section) -> Self {
        let denied = block.get("function_denylist").or(block.get("function_blacklist"));
        Self {
            function_denylist: denied
                .unwrap_or_else(|| ["plugin", "executeTemplate", "writeToFile"].map(Into::into).into()),
            wait: block.block("wait", Wait::read),
            wait_bounds: block.block("wait_bounds", Wait::read).filter(|bounds| !bounds.max.is_zero()),
            use_client_consul_token: block.or("use_client_consul_token", false),
        }
    }
}

impl Wait {
    fn read(block: &mut Section) -> Option<Self> {
        let is_given = block.has("min") || block.has("max");
        let min = block.or("min", Duration::ZERO);
        let max = block.or("max", min * 4);
        if min > max {
            block.error("min", "is above max");
        }
        is_given.then_some(Self { min, max })
    }
}

impl Options {
    fn read(block: &mut Section) -> Self {
        // Each list also has an older name.
        let mut list = |key: &str| {
            let older = key.replace("allowlist", "whitelist").replace("denylist", "blacklist");
            let older = if older == key { None } else { block.get(&older) };
            block.get(key).or(older).map(|Words(names)| names)
        };
        let mut filter = |kind: &str| NameFilter {
            allow: list(&format!("{kind}.allowlist")).unwrap_or_default(),
            deny: list(&format!("{kind}.denylist")).unwrap_or_default(),
        };
        let options = Self {
            drivers: filter("driver"),
            fingerprints: filter("fingerprint"),
            env_denylist: list("env.denylist"),
            user_denylist: list("user.denylist"),
            user_checked_drivers: list("user.checked_drivers"),
            raw_exec_enabled: block.or("driver.raw_exec.enable", false),
            docker: super::docker::from_options(block),
        };
        for name in ["bridge", "cni"].into_iter().filter(|name| !options.fingerprints.allows(name)) {
            let list =
                if options.fingerprints.allow.is_empty() { "fingerprint.denylist" } else { "fingerprint.allowlist" };
            block.notice(
                list,
                format!("has no effect on {name}: a node offers each network that it has the plugins for"),
            );
        }
        options
    }
}
