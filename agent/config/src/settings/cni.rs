//! The `client` block's settings for allocations' own networks.

use std::path::PathBuf;

use ipnet::{Ipv4Net, Ipv6Net};
use serde::Serialize;

use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CniConfig {
    /// Folders, separated by colons.
    #[serde(rename = "CNIPath")]
    pub path: String,
    #[serde(rename = "CNIConfigDir")]
    pub config_dir: PathBuf,
    #[serde(rename = "BridgeNetworkName")]
    pub bridge_name: String,
    #[serde(rename = "BridgeNetworkSubnet")]
    pub subnet: String,
    #[serde(rename = "BridgeNetworkSubnetIPv6")]
    pub subnet_ipv6: Option<String>,
    #[serde(rename = "BridgeNetworkHairpinMode")]
    pub hairpin: bool,
    #[serde(rename = "BindWildcardDefaultHostNetwork")]
    pub bind_wildcard: bool,
}

impl CniConfig {
    pub(super) fn read(client: &mut Section) -> Self {
        let config = Self {
            path: client.or("cni_path", "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni".into()),
            config_dir: client.or("cni_config_dir", "/opt/cni/config".into()),
            bridge_name: client.or("bridge_network_name", "nomad".into()),
            subnet: client.or("bridge_network_subnet", "172.26.64.0/20".into()),
            subnet_ipv6: client.get("bridge_network_subnet_ipv6"),
            hairpin: client.or("bridge_network_hairpin_mode", false),
            bind_wildcard: client.or("bind_wildcard_default_host_network", true),
        };
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
        if config.bridge_name.len() > 15 || !config.bridge_name.chars().all(is_allowed) {
            client.error("bridge_network_name", "must be at most 15 letters, digits, dots, dashes and underscores");
        }
        if config.subnet.parse::<Ipv4Net>().is_err() {
            client.error("bridge_network_subnet", "must be like \"172.26.64.0/20\"");
        }
        if config.subnet_ipv6.as_ref().is_some_and(|subnet| subnet.parse::<Ipv6Net>().is_err()) {
            client.error("bridge_network_subnet_ipv6", "must be like \"fd00:1::/64\"");
        }
        config
    }
}
