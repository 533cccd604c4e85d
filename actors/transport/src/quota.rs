//! A limit on the connections from one address.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{Accepted, Stream};

#[derive(Clone)]
pub struct Quota {
    most: Option<usize>,
    open: Arc<Mutex<HashMap<IpAddr, usize>>>,
}

impl Quota {
    pub fn new(most: Option<usize>) -> Self {
        Self { most, open: Arc::default() }
    }

    /// The connection, counted until it is dropped, or `None` if its address has its share already.
    pub fn admit(&self, Accepted { stream, peer }: Accepted) -> Option<Accepted> {
        let (Some(most), Some(address)) = (self.most, peer.map(|peer| peer.ip())) else {
            return Some(Accepted { stream, peer });
        };
        let mut open = self.open.lock();
        let count = open.entry(address).or_default();
        if *count >= most {
            tracing::warn!(%address, "closing a connection, because that address has {most} open already");
            return None;
        }
        *count += 1;
        Some(Accepted { stream: Box::new(Counted { stream, address, quota: self.clone() }), peer })
    }
}

struct Counted {
    stream: Stream,
    address: IpAddr,
    quota: Quota,
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut open = self.quota.open.lock();
        match open.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = open.remove(&self.address),
        }
    }
}

impl AsyncRead for Counted {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
