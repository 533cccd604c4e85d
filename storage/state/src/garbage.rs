//! Forgetting what has finished, so that the state stays bounded.

use std::collections::BTreeSet;

use troupe_model::job::{Job, JobKind};
use troupe_model::{
    AllocId, Allocation, ClientStatus, DeploymentId, DesiredStatus, Duration, EvalId, JobKey, NodeId, NodeStatus,
    Timestamp, stored,
};

use crate::command::Transaction;
use crate::jobs::JobStatus;
use crate::{Refusal, State, Subject};

/// How long finished records are kept after their last change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub jobs: Duration,
    /// Evaluations and allocations.
    pub evals: Duration,
    pub batch_evals: Duration,
    pub deployments: Duration,
    pub nodes: Duration,
}
stored!(Retention { 1: jobs, 2: evals, 3: batch_evals, 4: deployments, 5: nodes });

impl Default for Retention {
    fn default() -> Self {
        let hours = Duration::hours;
        Self { jobs: hours(4), evals: hours(1), batch_evals: hours(24), deployments: hours(1), nodes: hours(24) }
    }
}

impl Retention {
    /// Keeps nothing for its age, not even what a clock that ran ahead has stamped.
    pub const NONE: Self = {
        let never = Duration(i64::MIN);
        Self { jobs: never, evals: never, batch_evals: never, deployments: never, nodes: never }
    };
}

/// Names where to look. What is garbage is decided again when this is applied, since things may have moved on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Collection {
    pub jobs: Vec<JobKey>,
    pub nodes: Vec<NodeId>,
    pub retention: Retention,
}
stored!(Collection { 1: jobs, 2: nodes, 3: retention });

/// What can go, of all that belongs to one job.
#[derive(Debug, Default, PartialEq)]
struct Garbage {
    job: bool,
    allocs: Vec<AllocId>,
    evals: Vec<EvalId>,
    deployments: Vec<DeploymentId>,
}

/// A look at one state, at one time.
pub struct Survey<'a> {
    pub state: &'a State,
    pub now: Timestamp,
    pub retention: Retention,
}

impl Survey<'_> {
    /// Every job that has records, purged ones too.
    pub fn jobs(&self) -> BTreeSet<JobKey> {
        let State { jobs, evals, allocs, deployments, .. } = self.state;
        let mut keys: BTreeSet<_> = jobs.iter().map(|head| head.job.key()).collect();
        keys.extend(evals.iter().map(|eval| eval.job.clone()));
        keys.extend(deployments.iter().map(|deployment| deployment.job.clone()));
        keys.extend(allocs.iter().filter(|alloc| alloc.client_status.has_ended()).map(|alloc| alloc.job.key()));
        keys
    }

    pub fn has_garbage(&self, key: &JobKey) -> bool {
        self.garbage_of(key) != Garbage::default()
    }

    pub fn is_node_garbage(&self, id: NodeId) -> bool {
        self.state.nodes.get(&id).is_some_and(|node| {
            node.status == NodeStatus::Down
                && self.is_older(node.status_updated_at, self.retention.nodes)
                && self.state.allocs.about(Subject::Node(id)).all(|alloc| alloc.client_status.has_ended())
        })
    }

    fn is_older(&self, time: Timestamp, age: Duration) -> bool {
        self.now - time >= age
    }

    fn has_outlived(&self, time: Timestamp, kind: JobKind) -> bool {
        self.is_older(time, if kind.is_batch() { self.retention.batch_evals } else { self.retention.evals })
    }

    fn garbage_of(&self, key: &JobKey) -> Garbage {
        let (state, subject) = (self.state, || Subject::Job(key.clone()));
        let (whole, job) = (self.is_job_garbage(key), state.job(key).map(|job| &**job));
        let (gone, kept): (Vec<_>, Vec<_>) =
            state.allocs.about(subject()).partition(|alloc| whole || self.is_alloc_garbage(alloc, job));
        let used_evals: BTreeSet<_> = kept.iter().map(|alloc| alloc.eval_id).collect();
        let current = job.and_then(|job| state.deployment_of(job)).map(|deployment| deployment.id);
        let used_deployments: BTreeSet<_> = kept.iter().filter_map(|it| it.deployment_id).chain(current).collect();

        let evals = state.evals.about(subject()).filter(|eval| {
            let is_spent = !eval.status.is_open() && !used_evals.contains(&eval.id);
            whole || (is_spent && self.has_outlived(eval.stamps.modify_time, eval.kind))
        });
        let deployments = state.deployments.about(subject()).filter(|it| {
            let is_spent = !it.status.is_active() && !used_deployments.contains(&it.id);
            whole || (is_spent && self.is_older(it.stamps.modify_time, self.retention.deployments))
        });
        Garbage {
            job: whole,
            allocs: gone.iter().map(|alloc| alloc.id).collect(),
            evals: evals.map(|eval| eval.id).collect(),
            deployments: deployments.map(|deployment| deployment.id).collect(),
        }
    }

    fn is_job_garbage(&self, key: &JobKey) -> bool {
        let (state, subject) = (self.state, || Subject::Job(key.clone()));
        let Some(head) = state.jobs.get(key).filter(|head| head.status == JobStatus::Dead) else { return false };
        // A sysbatch job of a user's own still owes a run to every node that joins.
        let is_over = head.job.stop || head.job.kind == JobKind::Batch || !head.job.parent_id.is_empty();
        is_over
            && self.is_older(head.stamps.modify_time, self.retention.jobs)
            && state.versions_of(key).all(|version| version.tag.is_none())
            && state.allocs.about(subject()).all(|alloc| alloc.client_status.has_ended())
            && state.evals.about(subject()).all(|eval| !eval.status.is_open())
            && state.deployments.about(subject()).all(|deployment| !deployment.status.is_active())
    }

    fn is_alloc_garbage(&self, alloc: &Allocation, job: Option<&Job>) -> bool {
        if !alloc.client_status.has_ended() || !self.has_outlived(alloc.stamps.modify_time, alloc.job.kind) {
            return false;
        }
        let state = self.state;
        let is_wanted = job.is_some_and(|job| {
            let has_a_place = !job.kind.is_system() || state.nodes.get(&alloc.node_id).is_some();
            !job.stop && job.create_index == alloc.job.create_index && job.group(&alloc.group).is_some() && has_a_place
        });
        // Without it, the scheduler would run finished work again, or forget how often it has failed.
        let holds_its_slot =
            is_wanted && alloc.next.is_none() && (alloc.desired == DesiredStatus::Run || alloc.displaced);
        let successor = alloc.next.and_then(|id| state.allocs.get(&id));
        let may_hand_over_its_disk = successor.is_some_and(|next| next.client_status == ClientStatus::Pending);
        let deployment = alloc.deployment_id.and_then(|id| state.deployments.get(&id));
        !holds_its_slot && !may_hand_over_its_disk && deployment.is_none_or(|it| !it.status.is_active())
    }
}

impl Collection {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let (at, retention) = (tx.at, self.retention);
        for id in self.nodes {
            if (Survey { state: tx.state, now: at.time, retention }).is_node_garbage(id) {
                tx.state.nodes.remove(&id, at);
            }
        }
        for key in &self.jobs {
            let garbage = Survey { state: tx.state, now: at.time, retention }.garbage_of(key);
            garbage.allocs.iter().for_each(|id| drop(tx.state.allocs.remove(id, at)));
            garbage.evals.iter().for_each(|id| drop(tx.state.evals.remove(id, at)));
            garbage.deployments.iter().for_each(|id| drop(tx.state.deployments.remove(id, at)));
            if garbage.job {
                tx.forget_job(key);
            }
        }
        Ok(())
    }
}
