//! Raft's configuration, which is the table of servers.

use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState};
use troupe_model::{Id, ServerId, Stored};
use troupe_state::cluster::{ClusterCommand, Suffrage};
use troupe_state::{Command, State};

/// Raft's name for a server, which must not be zero.
pub fn raft_id(server: ServerId) -> u64 {
    let bits = server.bits();
    ((bits >> 64) as u64 ^ bits as u64).max(1)
}

pub fn configuration(state: &State) -> ConfState {
    let with = |suffrage| {
        let servers = state.servers.iter().filter(move |server| server.suffrage == suffrage);
        servers.map(|server| raft_id(server.member.id))
    };
    ConfState::from((with(Suffrage::Voter), with(Suffrage::Learner)))
}

/// Raft's form of a change. It carries the command, so that both tables change in one entry.
pub fn as_raft_change(command: ClusterCommand) -> ConfChangeV2 {
    let (server, change_type) = match &command {
        ClusterCommand::SetServer { member, suffrage: Suffrage::Voter } => (member.id, ConfChangeType::AddNode),
        ClusterCommand::SetServer { member, suffrage: Suffrage::Learner } => {
            (member.id, ConfChangeType::AddLearnerNode)
        }
        ClusterCommand::RemoveServer(id) => (*id, ConfChangeType::RemoveNode),
        other => unreachable!("{other:?} is not a change of one server"),
    };
    let single = ConfChangeSingle { node_id: raft_id(server), change_type, ..Default::default() };
    let context = Command::Cluster(command).to_bytes().into();
    ConfChangeV2 { changes: vec![single].into(), context, ..Default::default() }
}
