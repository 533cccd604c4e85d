//! What the `consul` and `vault` blocks have in common.

use std::path::PathBuf;

use crate::section::Section;

pub(super) fn refuse_other_clusters(block: &mut Section, product: &str) {
    if block.get::<String>("name").is_some_and(|name| name != "default") {
        block.refuse("name", format!("Troupe talks to one {product} cluster, named \"default\""));
    }
}

/// The agent's certificate and its key.
pub(super) fn own_certificate(
    block: &mut Section,
    chain: Option<String>,
    key: Option<String>,
) -> Option<(PathBuf, PathBuf)> {
    if chain.is_some() != key.is_some() {
        block.refuse("cert_file", "goes together with key_file");
    }
    chain.map(Into::into).zip(key.map(Into::into))
}

/// As `host:port`, with the scheme's own port if it has none.
pub(super) fn with_web_port(host: &str, is_https: bool) -> String {
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { host.to_owned() } else { format!("{host}:{}", if is_https { 443 } else { 80 }) }
}
