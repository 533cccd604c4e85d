//! TLS to others' servers, trusted as the machine trusts them.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use troupe_transport::tls::{Trust, client_config};

pub async fn connect(
    stream: TcpStream,
    name: &str,
    skip_verify: bool,
    protocol: &[u8],
) -> io::Result<TlsStream<TcpStream>> {
    let mut config = client_config(if skip_verify { Trust::Anyone } else { Trust::Machine }, None)?;
    config.alpn_protocols = vec![protocol.to_vec()];
    let name =
        ServerName::try_from(name.to_owned()).map_err(|_| io::Error::other(format!("{name:?} is no server name")))?;
    TlsConnector::from(Arc::new(config)).connect(name, stream).await
}
