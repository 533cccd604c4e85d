//! What the operator says about a client.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use troupe_model::{Duration, NodeInfo};

/// A change to `servers` or `node` takes effect at once; the rest is read when it is next needed.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub region: String,
    /// As `host:port`. The client learns the cluster's other servers from any of these.
    pub servers: Vec<String>,
    /// The operator's part of the node's description. Its id, drivers, attributes and networks are filled in, and so
    /// is any part of `total` that is zero.
    pub node: NodeInfo,
    /// The first is the default.
    pub networks: Vec<NetworkChoice>,
    /// Attributes that begin with one of these are left out of the node's description.
    pub hidden_attributes: Vec<String>,
    /// What tasks inherit from the agent's environment.
    pub host_env: BTreeMap<String, String>,
    /// Users that tasks may not name, by driver.
    pub denied_users: BTreeMap<String, Vec<String>>,
    pub max_kill_timeout: Duration,
    pub disable_remote_exec: bool,
    pub gc: GcSettings,
    pub artifacts: ArtifactSettings,
    pub templates: TemplateSettings,
}

impl Default for Settings {
    fn default() -> Self {
        let (datacenter, pool) = ("dc1".to_owned(), "default".to_owned());
        Self {
            region: "global".to_owned(),
            servers: Vec::new(),
            node: NodeInfo { datacenter, pool, dynamic_ports: (20000, 32000), ..NodeInfo::default() },
            networks: vec![NetworkChoice { name: "default".to_owned(), ..NetworkChoice::default() }],
            hidden_attributes: Vec::new(),
            host_env: BTreeMap::new(),
            denied_users: BTreeMap::new(),
            max_kill_timeout: Duration::seconds(30),
            disable_remote_exec: false,
            gc: GcSettings { interval: Duration::minutes(1), max_allocs: 50, disk_percent: 80.0, inode_percent: 70.0 },
            artifacts: ArtifactSettings::default(),
            templates: TemplateSettings::default(),
        }
    }
}

/// Metadata that was set through the API. It overrides the config's, and `None` hides a key of that.
pub type DynamicMeta = BTreeMap<String, Option<String>>;

/// Picks the address that a network's ports are given out on. With no condition, that of the default route.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NetworkChoice {
    pub name: String,
    pub interface: Option<String>,
    pub cidr: Option<IpNet>,
    pub reserved_ports: BTreeSet<u16>,
}

/// When the folders of ended allocations are removed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GcSettings {
    pub interval: Duration,
    /// Live ones count too.
    pub max_allocs: usize,
    pub disk_percent: f64,
    pub inode_percent: f64,
}

/// Limits on downloads. Zero is no limit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ArtifactSettings {
    pub http_timeout: Duration,
    pub git_timeout: Duration,
    pub max_download_bytes: u64,
    pub max_unpacked_bytes: u64,
    pub max_unpacked_files: u64,
    /// All that `git` sees of the agent's environment.
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TemplateSettings {
    pub denied_functions: Vec<String>,
    /// The least and the most, for templates that have no `wait` of their own.
    pub wait: Option<(Duration, Duration)>,
    /// Holds a template's own `wait` within these.
    pub wait_bounds: Option<(Duration, Duration)>,
}
