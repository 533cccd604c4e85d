//! Nodes, as they come, go and are drained.

use std::collections::BTreeMap;
use std::sync::Arc;

use troupe_model::job::Job;
use troupe_model::{
    AllocId, Allocation, ClientStatus, Drain, DrainRecord, DrainStatus, Eligibility, Evaluation, Node, NodeEvent,
    NodeId, NodeInfo, NodeSecret, NodeStatus, Trigger, stored,
};

use crate::allocs::displace;
use crate::command::{Moment, Transaction};
use crate::jobs::JobStatus;
use crate::table::stamped;
use crate::{Record, Refusal, State, Subject};

const EVENTS_KEPT: usize = 10;

/// A job, and the node whose change concerns it.
type Affected = (Arc<Job>, NodeId);

impl Record for Node {
    type Key = NodeId;
    stamped!();

    fn key(&self) -> NodeId {
        self.id()
    }

    fn subjects(&self) -> Vec<Subject> {
        self.drain.map(|_| Subject::Open).into_iter().collect()
    }
}

impl State {
    pub fn draining_nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.about(Subject::Open)
    }

    /// The allocations on a node whose end has not been reported.
    pub fn unfinished_on(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        self.allocs.about(Subject::Node(node)).filter(|alloc| !alloc.client_status.has_ended())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum NodeCommand {
    /// Adds or updates a node, which is then ready.
    Register {
        info: Arc<NodeInfo>,
        secret: NodeSecret,
    },
    /// These nodes have missed their heartbeats.
    Silent(Vec<NodeId>),
    SetEligibility {
        node: NodeId,
        eligibility: Eligibility,
    },
    /// Starts a drain, or replaces the one under way. Its time runs from now.
    Drain {
        node: NodeId,
        drain: Drain,
        meta: BTreeMap<String, String>,
    },
    CancelDrain {
        node: NodeId,
        mark_eligible: bool,
        meta: BTreeMap<String, String>,
    },
    /// Stops these allocations of a node that is still draining.
    Clear {
        node: NodeId,
        allocs: Vec<AllocId>,
    },
    /// Nothing that had to leave this node is left.
    Drained(NodeId),
    Evaluate(NodeId),
    /// Forgets a node. Its allocations are lost.
    Purge(NodeId),
}
stored!(enum NodeCommand {
    1: Register { info, secret }, 2: Silent(nodes), 3: SetEligibility { node, eligibility },
    4: Drain { node, drain, meta }, 5: CancelDrain { node, mark_eligible, meta }, 6: Clear { node, allocs },
    7: Drained(node), 8: Evaluate(node), 9: Purge(node),
});

impl NodeCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let at = tx.at;
        match self {
            Self::Register { info, secret } => tx.register_node(info, secret)?,
            Self::Silent(ids) => tx.lose_touch(ids),
            Self::SetEligibility { node: id, eligibility } => {
                let mut node = tx.existing_node(id)?;
                if node.drain.is_some() && eligibility == Eligibility::Eligible {
                    return Err(Refusal::Invalid("a node cannot be made eligible while it is draining".to_owned()));
                }
                if node.eligibility != eligibility {
                    node.eligibility = eligibility;
                    note(&mut node, "Cluster", &format!("Node marked as {eligibility} for scheduling"), at);
                    tx.put_node(node);
                }
            }
            Self::Drain { node: id, drain, meta } => {
                let mut node = tx.existing_node(id)?;
                let earlier = node.last_drain.take().filter(|_| node.drain.is_some());
                note(
                    &mut node,
                    "Drain",
                    if earlier.is_some() { "Node drain strategy updated" } else { "Node drain strategy set" },
                    at,
                );
                node.last_drain =
                    earlier.or(Some(DrainRecord { started_at: at.time.rfc3339(), ..DrainRecord::default() }));
                update_record(&mut node, DrainStatus::Draining, meta, at);
                (node.drain, node.eligibility) =
                    (Some(Drain { started_at: at.time, ..drain }), Eligibility::Ineligible);
                tx.state.nodes.put(node, at);
                tx.evaluate_for_nodes(tx.jobs_on(id).filter(outlives_drain).collect(), Trigger::NodeDrain);
            }
            Self::CancelDrain { node: id, mark_eligible, meta } => {
                let mut node = tx.existing_node(id)?;
                if node.drain.take().is_some() {
                    update_record(&mut node, DrainStatus::Canceled, meta, at);
                    note(&mut node, "Drain", "Node drain disabled", at);
                }
                if mark_eligible {
                    node.eligibility = Eligibility::Eligible;
                }
                tx.put_node(node);
            }
            Self::Clear { node, allocs } => {
                tx.draining_node(node)?;
                let live = allocs.iter().filter_map(|id| tx.state.allocs.get(id)).filter(|alloc| alloc.is_live());
                let (ids, jobs): (Vec<_>, Vec<_>) = live.map(|alloc| (alloc.id, (alloc.job.clone(), node))).unzip();
                ids.into_iter().for_each(|id| tx.change_alloc(id, |alloc| displace(alloc, "alloc is being migrated")));
                tx.evaluate_for_nodes(jobs.into_iter().filter(outlives_drain).collect(), Trigger::NodeDrain);
            }
            Self::Drained(id) => {
                let mut node = Node { drain: None, ..tx.draining_node(id)? };
                update_record(&mut node, DrainStatus::Complete, BTreeMap::new(), at);
                note(&mut node, "Drain", "Node drain complete", at);
                tx.state.nodes.put(node, at);
            }
            Self::Evaluate(id) => {
                tx.existing_node(id)?;
                tx.evaluate_for_node(id);
            }
            Self::Purge(id) => {
                tx.state.nodes.remove(&id, at).ok_or(Refusal::NotFound("node"))?;
                let jobs = tx.jobs_on(id).chain(tx.system_jobs(id)).collect();
                tx.change_unfinished(id, lose);
                tx.evaluate_for_nodes(jobs, Trigger::NodeUpdate);
            }
        }
        Ok(())
    }
}

fn note(node: &mut Node, subsystem: &str, message: &str, at: Moment) {
    if node.events.len() >= EVENTS_KEPT {
        node.events.pop_front();
    }
    node.events.push_back(NodeEvent {
        message: message.to_owned(),
        subsystem: subsystem.to_owned(),
        timestamp: at.time.rfc3339(),
        create_index: at.index,
        ..NodeEvent::default()
    });
}

fn set_status(node: &mut Node, status: NodeStatus, why: &str, at: Moment) {
    (node.status, node.status_updated_at) = (status, at.time);
    note(node, "Cluster", why, at);
}

fn update_record(node: &mut Node, status: DrainStatus, meta: BTreeMap<String, String>, at: Moment) {
    if let Some(record) = &mut node.last_drain {
        (record.status, record.updated_at) = (status, at.time.rfc3339());
        if !meta.is_empty() {
            record.meta = meta;
        }
    }
}

/// Gives up an allocation whose node is gone.
pub(crate) fn lose(alloc: &mut Allocation) {
    if alloc.is_live() {
        displace(alloc, "alloc is lost since its node is down");
    }
    alloc.client_status = ClientStatus::Lost;
}

/// Batch work that a drain cuts short is not begun again unasked, for it may not be safe to repeat.
fn outlives_drain((job, _): &Affected) -> bool {
    !job.kind.is_batch()
}

/// Whether its job would rather wait for its node to come back.
fn outlasts_silence(alloc: &Allocation) -> bool {
    let policy = alloc.task_group().disconnect.as_ref();
    alloc.is_live() && policy.is_some_and(|policy| !policy.lost_after.is_zero() || !policy.replace)
}

impl Transaction<'_> {
    fn existing_node(&self, id: NodeId) -> Result<Node, Refusal> {
        self.state.nodes.get(&id).map(|node| Node::clone(node)).ok_or(Refusal::NotFound("node"))
    }

    fn draining_node(&self, id: NodeId) -> Result<Node, Refusal> {
        let node = Some(self.existing_node(id)?).filter(|node| node.drain.is_some());
        node.ok_or_else(|| Refusal::Conflict("the node is not draining".to_owned()))
    }

    fn register_node(&mut self, info: Arc<NodeInfo>, secret: NodeSecret) -> Result<(), Refusal> {
        let known = self.state.nodes.get(&info.id);
        if known.is_some_and(|known| known.secret != secret) {
            return Err(Refusal::Conflict(format!("node {} was registered by another client", info.id)));
        }
        let mut node = Node { info, secret, ..known.map(|known| Node::clone(known)).unwrap_or_default() };
        if known.is_none() {
            set_status(&mut node, NodeStatus::Ready, "Node registered", self.at);
        } else if node.status != NodeStatus::Ready {
            set_status(&mut node, NodeStatus::Ready, "Node reregistered by heartbeat", self.at);
        }
        self.ensure_pool(&node.info.pool);
        self.put_node(node);
        Ok(())
    }

    fn put_node(&mut self, node: Node) {
        let id = node.id();
        self.state.nodes.put(node, self.at);
        self.evaluate_for_node(id);
    }

    fn lose_touch(&mut self, ids: Vec<NodeId>) {
        let mut jobs = Vec::new();
        for &id in &ids {
            let Some(mut node) = self.existing_node(id).ok().filter(|node| node.status == NodeStatus::Ready) else {
                continue;
            };
            jobs.extend(self.jobs_on(id));
            self.change_unfinished(id, |alloc| match outlasts_silence(alloc) {
                true => alloc.client_status = ClientStatus::Unknown,
                false => lose(alloc),
            });
            let is_awaited = self.state.unfinished_on(id).next().is_some();
            let status = if is_awaited { NodeStatus::Disconnected } else { NodeStatus::Down };
            set_status(&mut node, status, "Node heartbeat missed", self.at);
            self.state.nodes.put(node, self.at);
        }
        jobs.extend(ids.first().into_iter().flat_map(|&id| self.system_jobs(id)));
        self.evaluate_for_nodes(jobs, Trigger::NodeUpdate);
    }

    /// A disconnected node is down once no allocation waits for it.
    pub(crate) fn give_up_on(&mut self, id: NodeId) {
        let at = self.at;
        let is_disconnected = self.state.nodes.get(&id).is_some_and(|node| node.status == NodeStatus::Disconnected);
        if is_disconnected && self.state.unfinished_on(id).next().is_none() {
            self.state.nodes.update(&id, at, |node| set_status(node, NodeStatus::Down, "Node did not reconnect", at));
        }
    }

    fn change_unfinished(&mut self, node: NodeId, change: impl Fn(&mut Allocation)) {
        let ids: Vec<_> = self.state.unfinished_on(node).map(|alloc| alloc.id).collect();
        ids.into_iter().for_each(|id| self.change_alloc(id, &change));
    }

    fn jobs_on(&self, node: NodeId) -> impl Iterator<Item = Affected> {
        self.state.unfinished_on(node).map(move |alloc| (alloc.job.clone(), node))
    }

    fn system_jobs(&self, node: NodeId) -> impl Iterator<Item = Affected> {
        let open = self.state.jobs.iter().filter(|head| head.status != JobStatus::Dead && head.job.kind.is_system());
        open.map(move |head| (head.job.clone(), node))
    }

    /// Evaluates the jobs that run on this node, and those that run on every node.
    fn evaluate_for_node(&mut self, id: NodeId) {
        self.evaluate_for_nodes(self.jobs_on(id).chain(self.system_jobs(id)).collect(), Trigger::NodeUpdate);
    }

    fn evaluate_for_nodes(&mut self, affected: Vec<Affected>, trigger: Trigger) {
        let once_each: BTreeMap<_, _> = affected.into_iter().map(|(job, node)| (job.key(), node)).collect();
        for (key, node) in once_each {
            if let Some(job) = self.existing_job(&key).ok().filter(|job| !job.is_template()) {
                let eval = Evaluation { node_id: Some(node), ..self.new_eval(&job, trigger) };
                self.new_evals.push(eval.id);
                self.put_eval(eval);
            }
        }
    }
}
