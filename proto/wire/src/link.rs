//! A client's lasting connection to a server, which may be any server.
//!
//! The client sends [`ToServer::Register`] first. The server answers [`ToClient::Registered`], then sends all of the
//! node's allocations, and changes after that. A server that cannot do its part closes the link, and the client tries
//! another.

use std::sync::Arc;

use troupe_model::{AllocId, AllocReport, Allocation, Duration, Index, NodeInfo, NodeSecret, stored};

#[derive(Debug, Clone, PartialEq)]
pub enum ToServer {
    /// Sent again whenever the node's description changes.
    Register { node: Arc<NodeInfo>, secret: NodeSecret },
    /// Answered by [`ToClient::Heard`].
    Heartbeat,
    /// Answered by [`ToClient::Reported`], once it is durable. Send one at a time.
    Report(Vec<AllocReport>),
}
stored!(enum ToServer { 1: Register { node, secret }, 2: Heartbeat, 3: Report(reports) });

#[derive(Debug, Clone, PartialEq)]
pub enum ToClient {
    Registered {
        /// How often to send a heartbeat. One that is not answered before the next is due means a dead link.
        heartbeat_every: Duration,
        /// Where the cluster's servers are.
        servers: Vec<String>,
    },
    /// The link is about to close, for this reason.
    Refused(String),
    Heard,
    Reported,
    Assignments(Assignments),
    /// Asks for a new connection to this server, with [`Purpose::Answer`](crate::Purpose::Answer).
    Dial {
        ticket: u64,
    },
}
stored!(enum ToClient {
    1: Registered { heartbeat_every, servers }, 2: Refused(reason), 3: Heard, 4: Reported, 5: Assignments(assignments),
    6: Dial { ticket },
});

/// What should run on the node. A client ignores it if it has seen a later `index`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assignments {
    pub index: Index,
    /// Whether this lists all of the node's allocations, so that any other is gone. The first on a link does, and is
    /// at least as new as any write acknowledged before the link began.
    pub complete: bool,
    /// Those that are new, or whose `alloc_modify_index` has grown.
    pub allocs: Vec<Arc<Allocation>>,
    /// Those that the servers have forgotten.
    pub removed: Vec<AllocId>,
}
stored!(Assignments { 1: index, 2: complete, 3: allocs, 4: removed });
