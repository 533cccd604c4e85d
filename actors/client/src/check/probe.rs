//! The seam through which checks reach the network.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;

use futures_util::future::LocalBoxFuture;
use tokio::net::TcpStream;
use troupe_transport::Stream;

use super::CheckStatus;
use super::grpc;
use super::http::HttpProbe;
use crate::tls;

/// Addresses are `host:port`.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Tcp { address: String },
    Http(HttpTarget),
    Grpc { address: String, tls: Option<Tls>, service: String },
}

#[derive(Debug, Clone, PartialEq)]
pub struct HttpTarget {
    pub address: String,
    pub tls: Option<Tls>,
    pub method: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tls {
    pub server_name: String,
    pub skip_verify: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub status: CheckStatus,
    pub output: Cow<'static, str>,
    pub status_code: Option<u16>,
}

impl Verdict {
    pub fn new(status: CheckStatus, output: impl Into<Cow<'static, str>>) -> Self {
        Self { status, output: output.into(), status_code: None }
    }

    /// For a probe that got no answer.
    pub fn failure(why: impl Display) -> Self {
        Self::new(CheckStatus::Failure, format!("nomad: {why}"))
    }
}

pub trait Prober: Send + Sync {
    /// Called once for each check actor.
    fn aim(&self, target: &Target) -> Box<dyn Probe>;
}

pub trait Probe {
    /// The caller drops this when its time is up.
    fn probe(&mut self) -> LocalBoxFuture<'_, Verdict>;
}

pub struct NetworkProber;

impl Prober for NetworkProber {
    fn aim(&self, target: &Target) -> Box<dyn Probe> {
        match target.clone() {
            Target::Tcp { address } => Box::new(TcpProbe(address)),
            Target::Http(target) => Box::new(HttpProbe::new(target)),
            Target::Grpc { address, tls, service } => Box::new(grpc::GrpcProbe { address, tls, service }),
        }
    }
}

struct TcpProbe(String);

impl Probe for TcpProbe {
    fn probe(&mut self) -> LocalBoxFuture<'_, Verdict> {
        let passed = |_| Verdict::new(CheckStatus::Success, "nomad: tcp ok");
        Box::pin(async move { connect(&self.0, None, b"").await.map_or_else(Verdict::failure, passed) })
    }
}

/// `protocol` is what to ask for during a TLS handshake.
pub async fn connect(address: &str, tls: Option<&Tls>, protocol: &[u8]) -> io::Result<Stream> {
    let failed = |why: io::Error| io::Error::new(why.kind(), format!("dial tcp {address}: {why}"));
    let stream = TcpStream::connect(address).await.map_err(failed)?;
    stream.set_nodelay(true)?;
    Ok(match tls {
        Some(Tls { server_name, skip_verify }) => {
            Box::new(Box::pin(tls::connect(stream, server_name, *skip_verify, protocol)).await?)
        }
        None => Box::new(stream),
    })
}
