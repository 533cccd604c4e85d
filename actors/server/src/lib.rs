//! Raft, membership, links to clients, and the duties of the leader.
