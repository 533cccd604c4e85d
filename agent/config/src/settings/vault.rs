//! The `vault` block. Clients read where Vault is, and servers what to put in a task's identity for it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use troupe_model::Duration;
use troupe_model::job::Identity;

use super::neighbour::{own_certificate, refuse_other_clusters, with_web_port};
use crate::section::Section;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct VaultConfig {
    pub enabled: bool,
    /// As `host:port`.
    #[serde(rename = "Addr")]
    pub address: String,
    #[serde(rename = "EnableTLS")]
    pub tls: bool,
    pub namespace: String,
    /// For tasks that name none. If it is empty too, Vault's auth method chooses.
    pub role: String,
    #[serde(rename = "JWTAuthBackendPath")]
    pub auth_path: String,
    #[serde(rename = "TLSCaFile")]
    pub ca_file: Option<PathBuf>,
    #[serde(rename = "TLSCaPath")]
    pub ca_path: Option<PathBuf>,
    /// The agent's certificate and its key.
    #[serde(skip)]
    pub own_certificate: Option<(PathBuf, PathBuf)>,
    #[serde(rename = "TLSServerName")]
    pub tls_server_name: Option<String>,
    #[serde(rename = "TLSSkipVerify")]
    pub tls_skip_verify: bool,
    /// For tasks that have no identity named `vault_default`.
    pub default_identity: Identity,
    pub extra_claims: BTreeMap<String, String>,
}

impl VaultConfig {
    pub(super) fn read(block: &mut Section) -> Self {
        refuse_other_clusters(block, "Vault");
        let (cert_file, key_file) = (block.get("cert_file"), block.get("key_file"));
        let enabled = block.or("enabled", false);
        let given: String = block.or("address", "https://vault.service.consul:8200".into());
        let (scheme, host) = given.trim_end_matches('/').split_once("://").unwrap_or_default();
        if enabled && (!["http", "https"].contains(&scheme) || host.is_empty() || host.contains(['/', ' '])) {
            block.refuse("address", "must be http:// or https://, and then a host with or without a port");
        }
        let tls = scheme == "https";
        let (default_identity, extra_claims) = block.block("default_identity", |block| {
            let identity = Identity {
                name: Identity::FOR_VAULT.to_owned(),
                audience: block.or("aud", vec!["vault.io".to_owned()]),
                env: block.or("env", false),
                file: block.or("file", false),
                ttl: block.nonzero("ttl", Duration::hours(1)),
                ..Identity::default()
            };
            (identity, block.or_default("extra_claims"))
        });
        Self {
            enabled,
            address: with_web_port(host, tls),
            tls,
            namespace: block.or_default("namespace"),
            role: block.or_default("create_from_role"),
            auth_path: block.or("jwt_auth_backend_path", "jwt-nomad".into()),
            ca_file: block.get("ca_file"),
            ca_path: block.get("ca_path"),
            own_certificate: own_certificate(block, cert_file, key_file),
            tls_server_name: block.get("tls_server_name"),
            tls_skip_verify: block.or("tls_skip_verify", false),
            default_identity,
            extra_claims,
        }
    }
}
