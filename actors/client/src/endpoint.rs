//! Where a neighbouring service, such as Consul or Vault, listens.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use troupe_transport::Stream;

use crate::http_client::Connection;

/// An address is `host:port`.
#[derive(Clone)]
pub enum Endpoint {
    Plain(String),
    /// Its certificate must be for `name`, or else for its host.
    Tls {
        address: String,
        name: Option<String>,
        config: Arc<ClientConfig>,
    },
    Unix(PathBuf),
}

impl Endpoint {
    pub(crate) async fn connect(&self) -> io::Result<Connection> {
        let dial = async |address: &String| {
            let failed = |why: io::Error| io::Error::new(why.kind(), format!("{address}: {why}"));
            let stream = TcpStream::connect(address).await.map_err(failed)?;
            stream.set_nodelay(true).map(|()| stream)
        };
        let stream: Stream = match self {
            Self::Plain(address) => Box::new(dial(address).await?),
            Self::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Self::Tls { address, name, config } => {
                let host = address.rsplit_once(':').map_or(&**address, |(host, _)| host).trim_matches(['[', ']']);
                let name =
                    ServerName::try_from(name.as_deref().unwrap_or(host).to_owned()).map_err(io::Error::other)?;
                Box::new(Box::pin(TlsConnector::from(config.clone()).connect(name, dial(address).await?)).await?)
            }
        };
        Connection::over(stream).await
    }

    /// For the `Host` header.
    pub(crate) fn host(&self) -> &str {
        match self {
            Self::Plain(address) | Self::Tls { address, .. } => address,
            Self::Unix(_) => "localhost",
        }
    }
}

/// Makes text safe in a path or a query. Slashes stay, since they part the folders of keys.
pub(crate) fn escape(text: &str) -> PercentEncode<'_> {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, UNSAFE)
}
