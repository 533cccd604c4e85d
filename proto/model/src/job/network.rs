//! A group's network and ports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stored;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Network {
    pub mode: NetworkMode,
    /// Ports with a fixed number.
    pub reserved_ports: Vec<Port>,
    pub dynamic_ports: Vec<Port>,
    /// Bandwidth, which older job files declare. It reserves nothing, and validation says so.
    #[serde(rename = "MBits")]
    pub mbits: u32,
    /// Empty for the host's own.
    pub hostname: String,
    #[serde(rename = "DNS")]
    pub dns: Option<Dns>,
    #[serde(rename = "CNI")]
    pub cni: Option<Cni>,
}

stored!(Network { 1: mode, 2: reserved_ports, 3: dynamic_ports, 4: mbits, 5: hostname, 6: dns, 7: cni });

/// What goes into the tasks' `resolv.conf`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Dns {
    pub servers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<String>,
}
stored!(Dns { 1: servers, 2: searches, 3: options });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Cni {
    /// For the plugins.
    pub args: BTreeMap<String, String>,
}
stored!(Cni { 1: args });

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum NetworkMode {
    #[default]
    Host,
    Bridge,
    None,
    Cni(String),
}

stored!(enum NetworkMode { 1: Host, 2: Bridge, 3: None, 4: Cni(name) });

impl TryFrom<String> for NetworkMode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.as_str(), text.strip_prefix("cni/")) {
            ("host", _) => Ok(Self::Host),
            ("bridge", _) => Ok(Self::Bridge),
            ("none", _) => Ok(Self::None),
            (_, Some(name)) => Ok(Self::Cni(name.into())),
            _ => Err(format!("unknown network mode {text:?}: expected host, bridge, none or cni/NAME")),
        }
    }
}

impl From<NetworkMode> for String {
    fn from(mode: NetworkMode) -> Self {
        match mode {
            NetworkMode::Host => "host".into(),
            NetworkMode::Bridge => "bridge".into(),
            NetworkMode::None => "none".into(),
            NetworkMode::Cni(name) => format!("cni/{name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Port {
    pub label: String,
    /// The number on the host; 0 for a dynamic port.
    pub value: u16,
    /// The number that the task listens on; 0 or -1 for the same as on the host.
    pub to: i32,
    pub host_network: String,
    /// Lets several allocations share a static port.
    pub ignore_collision: bool,
}

stored!(Port { 1: label, 2: value, 3: to, 4: host_network, 5: ignore_collision });

impl Default for Port {
    fn default() -> Self {
        Self { label: String::new(), value: 0, to: 0, host_network: "default".into(), ignore_collision: false }
    }
}
