//! Connections from this server to other agents.

use std::io;

use futures_util::future::select_ok;
use troupe_model::{Member, NodeId};
use troupe_transport::{Dialer, Listener, Stream};
use troupe_wire::{Caller, Purpose};

use super::Server;

impl Server {
    /// A connection to another server's HTTP API.
    pub async fn reach_server(&self, server: &Member) -> io::Result<Stream> {
        self.dial(&server.rpc_address, Purpose::Http).await
    }

    /// A connection to another server's keyring.
    pub async fn reach_keyring(&self, server: &Member) -> io::Result<Stream> {
        self.dial(&server.rpc_address, Purpose::Keys(self.caller())).await
    }

    /// The other end of [`reach_keyring`](Self::reach_keyring).
    pub fn keyring_callers(&self) -> &impl Listener {
        &self.shared.keyring_callers
    }

    /// A connection to a client's HTTP API, through whichever server it is linked to.
    pub async fn reach_node(&self, node: NodeId) -> io::Result<Stream> {
        let unlinked = match self.shared.switchboard.call(node).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        let others: Vec<_> = self.members().into_iter().filter(|other| other.id != self.member().id).collect();
        if others.is_empty() {
            return Err(unlinked);
        }
        let attempts = others.iter().map(|other| Box::pin(self.dial(&other.rpc_address, Purpose::Reach(node))));
        select_ok(attempts).await.map(|(stream, _)| stream).map_err(|_| unlinked)
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller {
            member: self.member().clone(),
            cluster: self.store().snapshot().cluster_id(),
            is_leaving: self.is_leaving(),
        }
    }

    pub(crate) async fn dial(&self, address: &str, purpose: Purpose) -> io::Result<Stream> {
        let dialer = Dialer { network: self.shared.seams.network.clone(), region: self.settings().region.clone() };
        dialer.dial(address, purpose).await
    }
}
