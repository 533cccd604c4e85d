//! What servers say to each other.

use troupe_model::{ClusterId, Member, NodeId, ServerId, stored};

/// A server's introduction.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Acquaintance {
    pub member: Member,
    /// `None` until it has joined one.
    pub cluster: Option<ClusterId>,
    /// The other servers that it knows.
    pub knows: Vec<Member>,
}
stored!(Acquaintance { 1: member, 2: cluster, 3: knows });

#[derive(Debug, Clone, PartialEq)]
pub enum PeerMessage {
    /// In raft's own encoding.
    Raft(Vec<u8>),
    /// For the leader: these nodes sent a heartbeat.
    Heard(Vec<NodeId>),
    /// For the leader: this server asks to be a member, or to have its description corrected.
    Admit(Box<Member>),
    /// For the leader: take this server out of the cluster.
    Dismiss(ServerId),
    /// For the leader: let this server lead.
    HandOver(ServerId),
}
stored!(enum PeerMessage { 1: Raft(message), 2: Heard(nodes), 3: Admit(member), 4: Dismiss(server), 5: HandOver(heir) });

#[derive(Debug, Clone, PartialEq)]
pub enum SnapshotPart {
    /// The next piece of the state.
    Chunk(Vec<u8>),
    /// The raft message that the state belongs to. It comes last.
    Raft(Vec<u8>),
}
stored!(enum SnapshotPart { 1: Chunk(chunk), 2: Raft(message) });
