//! A limit on the connections from one address.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub struct Quota {
    most: Option<usize>,
    taken: Arc<Mutex<HashMap<IpAddr, usize>>>,
}

/// One connection's share, until this is dropped.
pub struct Permit(Option<(Quota, IpAddr)>);

impl Quota {
    pub fn new(most: Option<usize>) -> Self {
        Self { most, taken: Arc::default() }
    }

    /// `None` if the address has its share already. What comes from inside the process is not counted.
    pub fn admit(&self, peer: Option<SocketAddr>) -> Option<Permit> {
        let (Some(most), Some(address)) = (self.most, peer.map(|peer| peer.ip())) else { return Some(Permit(None)) };
        let mut taken = self.taken.lock();
        let count = taken.entry(address).or_default();
        if *count >= most {
            tracing::warn!(%address, "refusing a connection, because that address has {most} already");
            return None;
        }
        *count += 1;
        Some(Permit(Some((self.clone(), address))))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some((quota, address)) = &self.0 else { return };
        let mut taken = quota.taken.lock();
        match taken.get_mut(address) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = taken.remove(address),
        }
    }
}
