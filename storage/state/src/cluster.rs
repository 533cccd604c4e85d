//! The cluster's identity, and its servers.

use troupe_model::{ClusterId, Member, ServerId, Stamps, named, stored};

use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal, State};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cluster {
    /// Keeps the servers of two clusters from taking each other for peers.
    pub id: ClusterId,
    pub stamps: Stamps,
}
stored!(Cluster { 1: id, 2: stamps });

impl Record for Cluster {
    type Key = ();
    stamped!();

    fn key(&self) {}
}

/// A member of raft's configuration.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Server {
    pub member: Member,
    pub suffrage: Suffrage,
    pub stamps: Stamps,
}
stored!(Server { 1: member, 2: suffrage, 3: stamps });

impl Record for Server {
    type Key = ServerId;
    stamped!();

    fn key(&self) -> ServerId {
        self.member.id
    }
}

named! {
    pub enum Suffrage { 1: Learner = "learner", 2: Voter = "voter" }
}

/// These change raft's configuration too, so only the raft actor proposes them.
#[derive(Debug, Clone, PartialEq)]
pub enum ClusterCommand {
    Found { founders: Vec<Member> },
    SetServer { member: Box<Member>, suffrage: Suffrage },
    RemoveServer(ServerId),
}
stored!(enum ClusterCommand { 1: Found { founders }, 2: SetServer { member, suffrage }, 3: RemoveServer(id) });

impl ClusterCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let server = |member, suffrage| Server { member, suffrage, ..Server::default() };
        match self {
            Self::Found { founders } => {
                let id = tx.new_id();
                tx.state.cluster.put(Cluster { id, ..Cluster::default() }, tx.at);
                founders.into_iter().for_each(|member| tx.state.servers.put(server(member, Suffrage::Voter), tx.at));
            }
            Self::SetServer { member, suffrage } => tx.state.servers.put(server(*member, suffrage), tx.at),
            Self::RemoveServer(id) => drop(tx.state.servers.remove(&id, tx.at)),
        }
        Ok(())
    }
}

impl State {
    /// `None` on a server that has not yet founded or joined a cluster.
    pub fn cluster_id(&self) -> Option<ClusterId> {
        self.cluster.get(&()).map(|cluster| cluster.id)
    }
}
