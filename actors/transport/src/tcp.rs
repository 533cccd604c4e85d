use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};

use crate::{Accepted, Listener, Network, Stream};

/// Enough for a large cluster's clients to come back all at once.
const BACKLOG: i32 = 4096;
/// Accepting fails when descriptors run out, and trying again at once would only spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// The machine's network.
pub struct Tcp;

impl Network for Tcp {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Stream)
        })
    }
}

/// A bound TCP port.
pub struct TcpPort(std::net::TcpListener);

impl TcpPort {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        // Accepted connections inherit these.
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(Self(socket.into()))
    }
}

impl Listener for TcpPort {
    fn incoming(&self) -> io::Result<BoxStream<'static, Accepted>> {
        let accept = |listener: TcpListener| async {
            loop {
                match listener.accept().await {
                    Ok((stream, peer)) => {
                        return Some((Accepted { stream: Box::new(stream), peer: Some(peer) }, listener));
                    }
                    Err(error) => tracing::warn!("cannot accept a connection: {error}"),
                }
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        };
        Ok(stream::unfold(TcpListener::from_std(self.0.try_clone()?)?, accept).boxed())
    }
}
