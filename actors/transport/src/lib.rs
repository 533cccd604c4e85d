//! Connections between agents, and the frames on them.
//!
//! [`Network`] and [`Listener`] are the seam at which a simulation takes the place of TCP.

mod backoff;
mod budget;
mod frames;
mod handover;
mod handshake;
pub mod interfaces;
mod quota;
pub mod sockaddr;
mod tcp;
pub mod tls;

use std::io;
use std::net::SocketAddr;

pub use backoff::Backoff;
pub use budget::Budget;
pub use frames::{Incoming, MAX_FRAME, Outgoing, frames};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
pub use handover::Handover;
pub use handshake::{Dialer, answer, hear};
pub use quota::{Permit, Quota};
pub use tcp::{Tcp, TcpPort};
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

pub trait Network: Send + Sync {
    /// Connects to `host:port`.
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Stream>>;
}

pub struct Accepted {
    pub stream: Stream,
    /// `None` for a stream that was [handed over](Handover).
    pub peer: Option<SocketAddr>,
}

/// A place where connections arrive. It outlives the actors that take them, and several may take from it at once.
pub trait Listener: Send + Sync {
    fn incoming(&self) -> io::Result<BoxStream<'static, Accepted>>;
}
