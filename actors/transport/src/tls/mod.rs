//! TLS for the API, and mutual TLS between agents.
//!
//! A certificate's role is in its names: `server.<region>.nomad` or `client.<region>.nomad`. Roles are always checked,
//! so a client's certificate cannot stand in for a server, and an operator's for neither.

mod outward;
mod pem;

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::ServerName;
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use self::outward::{Trust, client_config};
use self::pem::blame;
use crate::{Network, Stream};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

const PATIENCE: Duration = Duration::from_secs(5);

/// The contents of an agent's PEM files.
#[derive(Clone, PartialEq)]
pub struct Pems {
    pub authorities: Vec<u8>,
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Policy {
    pub region: String,
    /// Whether callers of the API must show a certificate.
    pub verify_api_callers: bool,
    pub allow_tls12: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Server,
    Client,
}

/// An agent's certificate and whom it trusts. They can be replaced at any time, and open connections carry on.
#[derive(Clone)]
pub struct Credentials {
    policy: Policy,
    current: Arc<ArcSwap<Configs>>,
}

struct Configs {
    api: TlsAcceptor,
    agents: TlsAcceptor,
    dialing: TlsConnector,
}

impl Credentials {
    pub fn new(policy: Policy, pems: &Pems) -> io::Result<Self> {
        Ok(Self { current: Arc::new(ArcSwap::from_pointee(Configs::new(&policy, pems)?)), policy })
    }

    /// If the new ones are no good, the old stay.
    pub fn replace(&self, pems: &Pems) -> io::Result<()> {
        Configs::new(&self.policy, pems).map(|configs| self.current.store(Arc::new(configs)))
    }

    pub async fn accept_api_caller(&self, stream: Stream) -> io::Result<Stream> {
        let handshake = self.current.load().api.accept(stream);
        Ok(Box::new(timeout(PATIENCE, handshake).await??))
    }

    /// The role is `None` for a certificate of our authority that is not an agent's in this region.
    pub async fn accept_agent(&self, stream: Stream) -> io::Result<(Stream, Option<Role>)> {
        let handshake = self.current.load().agents.accept(stream);
        let stream = timeout(PATIENCE, handshake).await??;
        let shown =
            stream.get_ref().1.peer_certificates().and_then(<[_]>::first).ok_or(io::ErrorKind::PermissionDenied)?;
        let shown = ParsedCertificate::try_from(shown).map_err(io::Error::other)?;
        let has_name = |&role: &Role| self.name_of(role).is_ok_and(|name| verify_server_name(&shown, &name).is_ok());
        let role = [Role::Server, Role::Client].into_iter().find(has_name);
        Ok((Box::new(stream), role))
    }

    /// A network on which only servers can be reached.
    pub fn over(&self, network: impl Network + 'static) -> Arc<dyn Network> {
        Arc::new(Secured(network, self.clone()))
    }

    fn name_of(&self, role: Role) -> io::Result<ServerName<'static>> {
        let role = if role == Role::Server { "server" } else { "client" };
        ServerName::try_from(format!("{role}.{}.nomad", self.policy.region)).map_err(io::Error::other)
    }
}

struct Secured<N>(N, Credentials);

impl<N: Network> Network for Secured<N> {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        let Self(network, credentials) = self;
        Box::pin(async move {
            let stream = network.connect(address).await?;
            let handshake = credentials.current.load().dialing.connect(credentials.name_of(Role::Server)?, stream);
            Ok(Box::new(handshake.await?) as Stream)
        })
    }
}

impl Configs {
    fn new(policy: &Policy, pems: &Pems) -> io::Result<Self> {
        let versions = if policy.allow_tls12 { rustls::ALL_VERSIONS } else { const { &[&rustls::version::TLS13] } };
        let roots = Arc::new(pem::authorities(&pems.authorities)?);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, PROVIDER.clone());
        let verifier = verifier.build().map_err(blame(pem::AUTHORITY))?;
        let acceptor = |must_verify: bool| {
            let verifier = if must_verify { verifier.clone() } else { WebPkiClientVerifier::no_client_auth() };
            let builder = ServerConfig::builder_with_provider(PROVIDER.clone()).with_protocol_versions(versions);
            let builder = builder.map_err(io::Error::other)?.with_client_cert_verifier(verifier);
            let config = builder.with_single_cert(pem::chain(&pems.chain)?, pem::key(&pems.key)?);
            config.map(|config| TlsAcceptor::from(Arc::new(config))).map_err(blame(pem::PAIR))
        };
        let dialing = client_config(Trust::Authorities(&pems.authorities), Some((&pems.chain, &pems.key)))?;
        Ok(Self {
            api: acceptor(policy.verify_api_callers)?,
            agents: acceptor(true)?,
            dialing: Arc::new(dialing).into(),
        })
    }
}
