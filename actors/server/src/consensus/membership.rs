//! Raft's configuration, which is the table of servers, and the leader's next change to it.

use protobuf::Message as _;
use raft::eraftpb::{ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState};
use troupe_model::{Id, Member, ServerId, Stored};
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
        ClusterCommand::Found { .. } => unreachable!("founding is a snapshot, not an entry"),
    };
    let single = ConfChangeSingle { node_id: raft_id(server), change_type, ..Default::default() };
    let context = Command::Cluster(command).to_bytes().into();
    ConfChangeV2 { changes: vec![single].into(), context, ..Default::default() }
}

pub fn read_raft_change(data: &[u8]) -> Result<(ConfChangeV2, Command), Box<dyn std::error::Error>> {
    let change = ConfChangeV2::parse_from_bytes(data)?;
    let command = Command::from_bytes(&change.context)?;
    Ok((change, command))
}

/// The one change to make now. A newcomer learns first and votes once it has caught up, so that it never stands
/// between the cluster and its quorum.
pub fn next_change<'a>(
    state: &State,
    leader: ServerId,
    applicants: impl IntoIterator<Item = &'a Member>,
    has_caught_up: impl Fn(ServerId) -> bool,
) -> Option<ClusterCommand> {
    let set = |member: &Member, suffrage| ClusterCommand::SetServer { member: Box::new(member.clone()), suffrage };
    let admit = |applicant: &Member| match state.servers.get(&applicant.id) {
        Some(known) => (known.member != *applicant).then(|| set(applicant, known.suffrage)),
        // A server that lost its disk comes back at its address under a new id, and the old one never will.
        None => match state.servers.iter().find(|old| old.member.rpc_address == applicant.rpc_address) {
            Some(old) => (old.member.id != leader).then_some(ClusterCommand::RemoveServer(old.member.id)),
            None => Some(set(applicant, Suffrage::Learner)),
        },
    };
    applicants.into_iter().find_map(admit).or_else(|| {
        let mut learners = state.servers.iter().filter(|server| server.suffrage == Suffrage::Learner);
        learners.find(|learner| has_caught_up(learner.member.id)).map(|learner| set(&learner.member, Suffrage::Voter))
    })
}

#[cfg(test)]
mod tests {
    use troupe_state::Entry;

    use super::*;

    fn member(id: u128, address: &str) -> Member {
        Member { id: ServerId::from_bits(id), rpc_address: address.to_owned(), ..Member::default() }
    }

    /// Carries out changes until none is left, and gives each server's id and suffrage after each.
    fn steps(applicant: &Member, has_caught_up: bool) -> Vec<String> {
        let mut state = State::default();
        let mut next = Some(ClusterCommand::Found { founders: vec![member(1, "a"), member(2, "b")] });
        let mut steps = Vec::new();
        while let Some(command) = next {
            state.apply(state.index + 1, Entry { command: Command::Cluster(command), ..Entry::default() }).unwrap();
            let servers = state.servers.iter().map(|server| format!("{}:{}", server.member.id.bits(), server.suffrage));
            steps.push(servers.collect::<Vec<_>>().join(" "));
            next = next_change(&state, ServerId::from_bits(1), [applicant], |_| has_caught_up);
        }
        steps.split_off(1)
    }

    #[test]
    fn a_newcomer_votes_only_once_it_has_caught_up() {
        assert_eq!(steps(&member(3, "c"), false), ["1:voter 2:voter 3:learner"]);
        assert_eq!(steps(&member(3, "c"), true), ["1:voter 2:voter 3:learner", "1:voter 2:voter 3:voter"]);
    }

    #[test]
    fn a_wiped_server_replaces_its_old_self_but_never_the_leader() {
        assert_eq!(steps(&member(3, "b"), false), ["1:voter", "1:voter 3:learner"]);
        assert!(steps(&member(3, "a"), true).is_empty());
    }

    #[test]
    fn a_server_that_moved_keeps_its_vote() {
        assert_eq!(steps(&member(2, "elsewhere"), false), ["1:voter 2:voter"]);
    }
}
