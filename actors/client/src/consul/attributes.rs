//! The attributes of a node that has a Consul agent.

use std::collections::BTreeMap;
use std::io;

use serde_json::Value;

/// From the reply to `/v1/agent/self`.
pub fn of(agent: &Value) -> io::Result<BTreeMap<String, String>> {
    let (config, details) = (&agent["Config"], &agent["DebugConfig"]);
    let version = config["Version"].as_str().ok_or_else(|| io::Error::other("what answers there is not Consul"))?;
    let is_enterprise = version.contains("+ent") || config["VersionMetadata"] == "ent";
    let dns = details["DNSAddrs"][0].as_str().and_then(|it| it.split_once("://")?.1.rsplit_once(':'));
    let dns = dns.map(|(host, _)| match host.trim_matches(['[', ']']) {
        "0.0.0.0" | "::" => agent["Member"]["Addr"].clone(),
        host => host.into(),
    });
    let facts = [
        ("consul.version", &config["Version"]),
        ("consul.revision", &config["Revision"]),
        ("consul.datacenter", &config["Datacenter"]),
        ("consul.server", &config["Server"]),
        ("consul.sku", &Value::from(if is_enterprise { "ent" } else { "oss" })),
        ("consul.connect", &details["ConnectEnabled"]),
        ("consul.grpc", &details["GRPCPort"]),
        ("consul.dns.port", &details["DNSPort"]),
        ("consul.dns.addr", &dns.unwrap_or_default()),
        ("unique.consul.name", &config["NodeName"]),
    ];
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(facts
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.to_string(), text(value)))
        .collect())
}
