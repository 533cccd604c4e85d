//! How the agent reaches Consul and Vault, from its config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use troupe_client::consul::Consul;
use troupe_client::{Endpoint, Vault};
use troupe_config::{Config, ConsulAddress, VaultConfig};
use troupe_transport::tls::{Trust, client_config};

/// `None` if the agent must not call Consul.
pub fn consul(config: &Config) -> Result<Option<Consul>> {
    if !config.client.options.fingerprints.allows("consul") {
        return Ok(None);
    }
    let consul = &config.consul;
    let tls = Tls {
        authorities: consul.ca_file.clone().map(|file| vec![file]),
        own_certificate: &consul.own_certificate,
        server_name: None,
        skips_verify: !consul.verify_ssl,
    };
    let endpoint = match &consul.address {
        ConsulAddress::Unix(path) => Endpoint::Unix(path.clone()),
        ConsulAddress::Tcp(address) if consul.ssl => tls.to(address).context("cannot set up TLS to Consul")?,
        ConsulAddress::Tcp(address) => Endpoint::Plain(address.clone()),
    };
    Ok(Some(Consul {
        endpoint,
        token: consul.token.clone(),
        lends_token: config.client.template.use_client_consul_token,
        auth: consul.auth.clone(),
        timeout: consul.timeout.to_std(),
    }))
}

/// `None` if the agent must not call Vault.
pub fn vault(config: &Config) -> Result<Option<Vault>> {
    let vault = &config.vault;
    if !vault.enabled || !config.client.options.fingerprints.allows("vault") {
        return Ok(None);
    }
    let secured = || {
        let authorities = match &vault.ca_file {
            Some(file) => Some(vec![file.clone()]),
            None => vault.ca_path.as_deref().map(files_in).transpose()?,
        };
        let (server_name, skips_verify) = (vault.tls_server_name.clone(), vault.tls_skip_verify);
        Tls { authorities, own_certificate: &vault.own_certificate, server_name, skips_verify }.to(&vault.address)
    };
    let endpoint = match vault.tls {
        true => secured().context("cannot set up TLS to Vault")?,
        false => Endpoint::Plain(vault.address.clone()),
    };
    let VaultConfig { namespace, role, auth_path, .. } = vault.clone();
    Ok(Some(Vault { endpoint, namespace, role, auth_path }))
}

struct Tls<'a> {
    /// `None` asks for the machine's.
    authorities: Option<Vec<PathBuf>>,
    own_certificate: &'a Option<(PathBuf, PathBuf)>,
    server_name: Option<String>,
    skips_verify: bool,
}

impl Tls<'_> {
    fn to(self, address: &str) -> Result<Endpoint> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let authorities = self.authorities.iter().flatten().map(read).collect::<Result<Vec<_>>>()?.join(&b'\n');
        let own =
            self.own_certificate.as_ref().map(|(chain, key)| anyhow::Ok((read(chain)?, read(key)?))).transpose()?;
        let trust = match self.authorities {
            _ if self.skips_verify => Trust::Anyone,
            None => Trust::Machine,
            Some(_) => Trust::Authorities(&authorities),
        };
        let config = Arc::new(client_config(trust, own.as_ref().map(|(chain, key)| (&chain[..], &key[..])))?);
        Ok(Endpoint::Tls { address: address.to_owned(), name: self.server_name, config })
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect())
}
