//! The `tls` block.

use std::path::PathBuf;

use serde::Serialize;
use troupe_model::named;

use crate::section::{Section, settings_from_text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tls {
    #[serde(rename = "EnableHTTP")]
    pub http: bool,
    /// Between agents, where it is always mutual.
    #[serde(rename = "EnableRPC")]
    pub rpc: bool,
    #[serde(rename = "VerifyHTTPSClient")]
    pub verify_https_client: bool,
    #[serde(rename = "TLSMinVersion")]
    pub min_version: TlsVersion,
    #[serde(flatten)]
    pub files: TlsFiles,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TlsFiles {
    #[serde(rename = "CAFile")]
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

named! {
    pub enum TlsVersion { 1: Tls12 = "tls12", 2: Tls13 = "tls13" }
}
settings_from_text!(TlsVersion);

impl Tls {
    pub(super) fn read(block: &mut Section) -> Self {
        let (http, rpc) = (block.or("http", false), block.or("rpc", false));
        let mut file = |key| {
            let path = block.get(key);
            if path.is_none() && (http || rpc) {
                block.refuse(key, "must be set when TLS is on");
            }
            path.unwrap_or_default()
        };
        let files = TlsFiles { ca_file: file("ca_file"), cert_file: file("cert_file"), key_file: file("key_file") };
        if block.get("verify_server_hostname") == Some(false) && rpc {
            block.notice("verify_server_hostname", "has no effect: Troupe always checks the role in a certificate");
        }
        let verify_https_client = block.or("verify_https_client", false);
        if verify_https_client && !http {
            block.notice("verify_https_client", "has no effect while tls.http is off");
        }
        Self { http, rpc, verify_https_client, min_version: block.or_default("tls_min_version"), files }
    }

    /// Whether only holders of a certificate can use the API.
    pub fn guards_api(&self) -> bool {
        self.http && self.verify_https_client
    }
}
