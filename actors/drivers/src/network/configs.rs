//! The CNI networks that a node has: its bridge, and those in the operator's files.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::cni;

/// Operators put their own rules in it, under the name that they know.
const ADMIN_CHAIN: &str = "NOMAD-ADMIN";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CniSettings {
    /// The folders of the plugins, separated by colons.
    pub path: String,
    pub config_dir: PathBuf,
    pub bridge_name: String,
    pub subnet: String,
    pub subnet_ipv6: Option<String>,
    pub hairpin: bool,
    /// Whether a port is mapped on all the host's addresses, and not only on the one that it was given out on.
    pub maps_on_every_address: bool,
}

impl CniSettings {
    /// Each subnet, with its default route and the program for its firewall.
    fn families(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let v6 = self.subnet_ipv6.as_deref().map(|subnet| (subnet, "::/0", "ip6tables"));
        [(self.subnet.as_str(), "0.0.0.0/0", "iptables")].into_iter().chain(v6)
    }

    pub(super) fn bridge(&self) -> Value {
        let ranges: Value = self.families().map(|(subnet, ..)| json!([{"subnet": subnet}])).collect();
        let routes: Value = self.families().map(|(_, everywhere, _)| json!({"dst": everywhere})).collect();
        // Leases are kept under /run, so a reboot frees them with the addresses.
        let ipam = json!({"type": "host-local", "ranges": ranges, "routes": routes, "dataDir": "/run/cni"});
        json!({"cniVersion": "0.4.0", "name": self.bridge_name, "plugins": [
            {
                "type": "bridge", "bridge": self.bridge_name, "isGateway": true, "ipMasq": true, "forceAddress": true,
                "hairpinMode": self.hairpin, "ipam": ipam,
            },
            {"type": "firewall", "backend": "iptables", "iptablesAdminChainName": ADMIN_CHAIN},
            {"type": "portmap", "capabilities": {"portMappings": true}, "snat": true},
        ]})
    }

    /// The firewall plugin lets only replies in, and Docker has the host drop whatever else it would forward.
    pub(super) fn let_traffic_in(&self) -> io::Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        for (subnet, _, program) in self.families() {
            let rule = |verb| {
                let mut command = Command::new(cni::system_program(program)?);
                command.args(["-w", verb, ADMIN_CHAIN, "-o", &self.bridge_name, "-d", subnet, "-j", "ACCEPT"]);
                cni::output(command.stdin(Stdio::null()))
            };
            if rule("-C")?.is_err() {
                rule("-A")?.map_err(|said| io::Error::other(format!("{program}: {}", said.trim())))?;
            }
        }
        Ok(())
    }

    /// Configuration lists by their names. Of two with one name, the first file's counts.
    pub(super) fn custom(&self) -> BTreeMap<String, Value> {
        let files = fs::read_dir(&self.config_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_config =
            |path: &PathBuf| path.extension().is_some_and(|it| it == "conflist" || it == "conf" || it == "json");
        let mut files: Vec<_> = files.filter(is_config).collect();
        files.sort();
        let read = |path: &PathBuf| {
            let list = fs::read_to_string(path).map_err(|why| why.to_string()).and_then(|text| parse(&text));
            list.inspect_err(|why| tracing::warn!("{} is no CNI network: {why}", path.display())).ok()
        };
        files.iter().rev().filter_map(read).collect()
    }
}

/// A lone plugin's configuration becomes a list of one.
fn parse(text: &str) -> Result<(String, Value), String> {
    let config: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| why.to_string())?;
    let name = config["name"].as_str().ok_or("it has no name")?.to_owned();
    let plugins = config["plugins"].as_array().cloned().unwrap_or_else(|| vec![config.clone()]);
    if plugins.is_empty() || !plugins.iter().all(|plugin| plugin["type"].is_string()) {
        return Err("it needs plugins, each with a type".to_owned());
    }
    Ok((name.clone(), json!({"cniVersion": config["cniVersion"], "name": name, "plugins": plugins})))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_holds_a_list_of_plugins_or_one() {
        let types = |text| parse(text).map(|(name, list)| format!("{name} {}", list["plugins"][0]["type"]));
        assert_eq!(types("\u{feff}{\"name\": \"a\", \"type\": \"ptp\"}\r\n").unwrap(), "a \"ptp\"");
        assert_eq!(types(r#"{"name": "b", "plugins": [{"type": "vlan"}]}"#).unwrap(), "b \"vlan\"");
        assert!(
            ["[]", "{", r#"{"name": "c"}"#, r#"{"name": "d", "plugins": [1]}"#]
                .into_iter()
                .all(|it| types(it).is_err())
        );
    }
}
