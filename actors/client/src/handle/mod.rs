//! The rest of the agent's hold on its client.

mod allocs;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use troupe_model::{NodeId, NodeInfo};
use troupe_supervision::{Address, Child, Scope, Spec};
use troupe_transport::{Handover, Stream};

pub use self::allocs::{Resident, RestartScope};
use crate::client::{ClientActor, Close};
use crate::journal::{Records, remember_meta};
use crate::node::Node;
use crate::{DynamicMeta, HostUsage, Seams, Settings};

/// Works from any thread, and stays the same when the `client` actor is restarted.
#[derive(Clone)]
pub struct Client {
    node: Arc<Node>,
    address: Address<ClientActor>,
}

impl Client {
    /// Reads what an earlier agent left on the disk, which blocks. `rng` names a node that is new.
    pub fn open(settings: watch::Receiver<Settings>, seams: Seams, rng: &mut impl rand::Rng) -> io::Result<Self> {
        let records = Records::open(&*seams.disk, rng)?;
        Ok(Self { node: Arc::new(Node::new(settings, seams, records)), address: Address::default() })
    }

    /// Starts the `client` subtree. When that is stopped, its tasks run on.
    pub fn start(&self, parent: &Scope) -> Child {
        let Self { node, address } = self.clone();
        parent.start_at(&self.address, Spec::new("client"), move |scope| {
            ClientActor::new(node.clone(), address.clone(), scope)
        })
    }

    /// Stops every task and removes every allocation. The subtree must be running.
    pub async fn destroy_all(&self) {
        let _ = self.address.ask(Close).await;
        for slot in self.node.all_slots() {
            slot.ended().await;
        }
        if let Err(why) = self.collect(None).await {
            tracing::warn!("{why}");
        }
    }

    pub fn node_id(&self) -> NodeId {
        self.node.identity.id
    }

    /// What the node says of itself, once it has looked.
    pub fn description(&self) -> Option<Arc<NodeInfo>> {
        self.node.info.borrow().clone()
    }

    /// The address of the server that the node is registered with now.
    pub fn server(&self) -> Option<String> {
        self.node.server.borrow().clone()
    }

    /// Its address. While there is none, this waits a few seconds for one.
    pub async fn server_in_use(&self) -> io::Result<String> {
        self.node.server_in_use().await
    }

    /// A connection for HTTP to [that server](Self::server_in_use).
    pub async fn reach_server(&self) -> io::Result<Stream> {
        self.node.reach_server().await
    }

    /// One `GET` of a server's API.
    pub async fn ask_server(&self, target: &str, token: &str) -> io::Result<(http::StatusCode, Vec<u8>)> {
        self.node.ask_server(target, token).await
    }

    /// Where the connections that tasks make to their sockets arrive.
    pub fn task_callers(&self) -> Handover {
        self.node.task_callers.clone()
    }

    pub fn is_connected(&self) -> bool {
        self.node.server.borrow().is_some()
    }

    /// The cluster's servers, as one of them last listed them.
    pub fn known_servers(&self) -> Vec<String> {
        self.node.known_servers.lock().clone()
    }

    /// These are tried, besides those of the config, until a server gives its own list.
    pub fn set_known_servers(&self, servers: Vec<String>) {
        *self.node.known_servers.lock() = servers;
    }

    /// The metadata from the config, and what has been set over it.
    pub fn meta(&self) -> (BTreeMap<String, String>, DynamicMeta) {
        (self.node.settings.borrow().node.meta.clone(), self.node.meta.borrow().clone())
    }

    /// Writes to the disk, which blocks.
    pub fn set_meta(&self, changes: DynamicMeta) -> io::Result<()> {
        let (configured, mut outcome) = (self.node.settings.borrow().node.meta.clone(), Ok(()));
        self.node.meta.send_modify(|meta| {
            let mut changed: DynamicMeta = meta.clone().into_iter().chain(changes).collect();
            changed.retain(|key, value| value.is_some() || configured.contains_key(key));
            outcome = remember_meta(&*self.node.seams.disk, &changed).map(|()| *meta = changed);
        });
        outcome
    }

    /// This blocks, briefly.
    pub fn host_usage(&self) -> io::Result<HostUsage> {
        self.node.seams.machine.usage()
    }
}
