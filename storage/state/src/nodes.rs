//! Nodes, as they come and go.

use std::collections::BTreeSet;
use std::sync::Arc;

use troupe_model::job::JobKind;
use troupe_model::{Node, NodeEvent, NodeId, NodeInfo, NodeSecret, NodeStatus, Trigger, stored};

use crate::command::{Moment, Transaction};
use crate::table::stamped;
use crate::{Record, Refusal, Subject};

const EVENTS_KEPT: usize = 10;

impl Record for Node {
    type Key = NodeId;
    stamped!();

    fn key(&self) -> NodeId {
        self.id()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum NodeCommand {
    /// Adds or updates a node, which is then ready.
    Register { info: Arc<NodeInfo>, secret: NodeSecret },
    /// These nodes have missed their heartbeats.
    Silent(Vec<NodeId>),
}
stored!(enum NodeCommand { 1: Register { info, secret }, 2: Silent(nodes) });

impl NodeCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        match self {
            Self::Register { info, secret } => {
                let id = info.id;
                let node = match tx.state.nodes.get(&id) {
                    Some(known) if known.secret != secret => {
                        return Err(Refusal::Conflict(format!("node {id} was registered by another client")));
                    }
                    Some(known) if known.status == NodeStatus::Ready => Node { info, ..Node::clone(known) },
                    Some(known) => {
                        let node = Node { info, ..Node::clone(known) };
                        with_status(node, NodeStatus::Ready, "Node reregistered by heartbeat", tx.at)
                    }
                    None => {
                        let node = Node { info, secret, ..Node::default() };
                        with_status(node, NodeStatus::Ready, "Node registered", tx.at)
                    }
                };
                tx.state.nodes.put(node, tx.at);
                tx.evaluate_for_nodes(&[id]);
            }
            Self::Silent(mut ids) => {
                ids.retain(|id| tx.state.nodes.get(id).is_some_and(|node| node.status == NodeStatus::Ready));
                for id in &ids {
                    let at = tx.at;
                    let go_down = |node: &mut Node| {
                        *node = with_status(node.clone(), NodeStatus::Down, "Node heartbeat missed", at);
                    };
                    tx.state.nodes.update(id, at, go_down);
                }
                tx.evaluate_for_nodes(&ids);
            }
        }
        Ok(())
    }
}

fn with_status(mut node: Node, status: NodeStatus, why: &str, at: Moment) -> Node {
    if node.events.len() >= EVENTS_KEPT {
        node.events.pop_front();
    }
    node.events.push_back(NodeEvent {
        message: why.to_owned(),
        subsystem: "Cluster".to_owned(),
        timestamp: at.time.rfc3339(),
        create_index: at.index,
        ..NodeEvent::default()
    });
    Node { status, status_updated_at: at.time, ..node }
}

impl Transaction<'_> {
    /// Evaluates the jobs that run on these nodes, and those that run on every node.
    pub fn evaluate_for_nodes(&mut self, ids: &[NodeId]) {
        let allocs = ids.iter().flat_map(|&id| self.state.allocs.about(Subject::Node(id)));
        let present = allocs.filter(|alloc| !alloc.client_status.has_ended()).map(|alloc| alloc.job.key());
        let jobs = self.state.jobs.iter().map(|head| &head.job);
        let everywhere = jobs.filter(|job| job.kind == JobKind::System && !job.stop).map(|job| job.key());
        for key in present.chain(everywhere).collect::<BTreeSet<_>>() {
            if let Ok(job) = self.existing_job(&key) {
                self.evaluate(&job, Trigger::NodeUpdate);
            }
        }
    }
}
