//! Keeping the agent's credentials in step with their files.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use troupe_config::{Config, TlsFiles, TlsVersion};
use troupe_supervision::Scope;
use troupe_transport::tls::{Credentials, Pems, Policy};

use super::Agent;

/// Three small files are read this often. Unlike a watch on them, that sees through renames and changed symlinks.
const EVERY: Duration = Duration::from_secs(2);

pub struct Certificates {
    pub credentials: Credentials,
    /// What the files held when they were last read, or why they could not be. Each change is tried, and logged, once.
    seen: Mutex<Result<Pems, String>>,
}

impl Certificates {
    /// `None` if TLS is off.
    pub fn load(config: &Config) -> io::Result<Option<Self>> {
        let tls = &config.tls;
        if !tls.http && !tls.rpc {
            return Ok(None);
        }
        let policy = Policy {
            region: config.region.clone(),
            verify_api_callers: tls.verify_https_client,
            allow_tls12: tls.min_version == TlsVersion::Tls12,
        };
        let pems = read(&tls.files).map_err(io::Error::other)?;
        Ok(Some(Self { credentials: Credentials::new(policy, &pems)?, seen: Mutex::new(Ok(pems)) }))
    }

    /// This blocks.
    pub fn refresh(&self, files: &TlsFiles) {
        let mut seen = self.seen.lock();
        let now = read(files);
        if now == *seen {
            return;
        }
        match now.clone().and_then(|pems| self.credentials.replace(&pems).map_err(|error| error.to_string())) {
            Ok(()) => tracing::info!("loaded new TLS certificates"),
            Err(why) => tracing::error!("the old TLS certificates stay in use: {why}"),
        }
        *seen = now;
    }
}

pub async fn watch(agent: Arc<Agent>, scope: Scope) -> Result<(), Infallible> {
    loop {
        tokio::time::sleep(EVERY).await;
        let agent = agent.clone();
        scope.blocking(move || agent.refresh_certificates()).await;
    }
}

fn read(files: &TlsFiles) -> Result<Pems, String> {
    let read = |path: &Path| std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
    Ok(Pems { authorities: read(&files.ca_file)?, chain: read(&files.cert_file)?, key: read(&files.key_file)? })
}
