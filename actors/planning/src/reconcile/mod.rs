//! Compares a job with its allocations, and plans the difference. Planning the result again changes nothing.

pub(crate) mod changes;
mod group;
mod replicated;
mod reschedule;
mod system;

use std::collections::BTreeMap;

use group::Group;
use rand::rngs::StdRng;
use serde::Serialize;
use troupe_model::job::{Job, TaskGroup};
use troupe_model::{
    AllocId, Allocation, ClientStatus, Deployment, DeploymentId, DesiredStatus, GroupRollout, Id, JobKey, Timestamp,
    Trigger,
};
use troupe_state::plans::{Plan, StopReason, Wakeup};
use troupe_state::{State, Subject};

use crate::cluster::Cluster;
use crate::place::{Presence, Site};

pub(crate) struct Inputs<'a, 'b> {
    pub state: &'a State,
    pub cluster: &'b mut Cluster,
    pub now: Timestamp,
    pub rng: &'b mut StdRng,
    /// How many more allocations and ports the plan may hold.
    pub allowance: usize,
}

/// How many of a group's allocations each thing would happen to.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GroupUpdates {
    pub ignore: u32,
    pub place: u32,
    pub migrate: u32,
    pub stop: u32,
    pub in_place_update: u32,
    pub destructive_update: u32,
    pub canary: u32,
    pub preemptions: u32,
}

/// The plan for one job while it is being made.
struct Draft<'a, 'b> {
    site: Site<'a, 'b>,
    plan: Plan,
    updates: BTreeMap<String, GroupUpdates>,
    /// The allocations that want the job looked at again, by when and why.
    waiting: BTreeMap<(Timestamp, Trigger), Vec<AllocId>>,
}

/// Plans one job, and takes the room for it from the cluster. With `retry`, a system job's failed allocations get
/// another try.
pub(crate) fn plan_job(inputs: Inputs, key: &JobKey, retry: bool) -> (Plan, BTreeMap<String, GroupUpdates>) {
    let state = inputs.state;
    let stored = state.job(key);
    let plan =
        Plan { job: key.clone(), job_modify_index: stored.map_or(0, |job| job.job_modify_index), ..Plan::default() };
    let site = Site { inputs, presence: Presence::default() };
    let mut draft = Draft { site, plan, updates: BTreeMap::new(), waiting: BTreeMap::new() };
    let job = stored.filter(|job| !job.stop && !job.is_template());

    let mut by_group: BTreeMap<&str, Vec<&Allocation>> = BTreeMap::new();
    for alloc in state.allocs.about(Subject::Job(key.clone())).filter(|alloc| still_counts(alloc)) {
        draft.shift_presence(alloc, 1);
        // After a purge, a new job of the same name does not take over the old one's allocations.
        match job.filter(|job| job.create_index == alloc.job.create_index && job.group(&alloc.group).is_some()) {
            Some(_) => by_group.entry(&alloc.group).or_default().push(alloc),
            None => draft.stop(alloc, StopReason::NotNeeded),
        }
    }
    if let Some(job) = job {
        draft.plan_groups(job, by_group, retry);
    }
    draft.settle_wakeups();
    (draft.plan, draft.updates)
}

/// Whether it is live, or has ended and nothing has been done about that.
fn still_counts(alloc: &Allocation) -> bool {
    alloc.is_live() || (alloc.next.is_none() && (alloc.desired == DesiredStatus::Run || alloc.displaced))
}

impl<'a> Draft<'a, '_> {
    fn plan_groups(&mut self, job: &'a Job, mut allocs: BTreeMap<&str, Vec<&'a Allocation>>, retry: bool) {
        let deployment = self.site.inputs.state.deployment_of(job).map(|deployment| &**deployment);
        let mut rollouts = BTreeMap::new();
        // All that stops does so first, so that one group can have the room of another.
        let mut decide = |spec: &'a TaskGroup| {
            let mut group = Group::new(job, spec, deployment);
            let allocs = allocs.remove(spec.name.as_str()).unwrap_or_default();
            match job.kind.is_system() {
                true => system::reconcile(&mut group, allocs, retry, self),
                false => replicated::reconcile(&mut group, allocs, self),
            }
            group
        };
        let groups: Vec<Group> = job.groups.iter().map(&mut decide).collect();
        for group in groups {
            let name = &group.spec.name;
            let (planned, rollout) = group.place(self);
            rollouts.extend(rollout.map(|rollout: GroupRollout| (name.clone(), rollout)));
            self.plan.groups.insert(name.clone(), planned);
        }
        self.plan.new_deployment = (!rollouts.is_empty()).then(|| Deployment {
            id: DeploymentId::random(self.site.inputs.rng),
            job: job.key(),
            job_version: job.version,
            job_create_index: job.create_index,
            job_modify_index: job.job_modify_index,
            groups: rollouts,
            ..Deployment::default()
        });
        let active = deployment.filter(|deployment| deployment.status.is_active());
        self.plan.deployment = self.plan.new_deployment.as_ref().or(active).map(|deployment| deployment.id);
    }

    fn updates(&mut self, group: &str) -> &mut GroupUpdates {
        if !self.updates.contains_key(group) {
            self.updates.insert(group.to_owned(), GroupUpdates::default());
        }
        self.updates.get_mut(group).expect("it was just made")
    }

    /// An allocation that is out of reach does not keep its replacement away from its rack.
    fn shift_presence(&mut self, alloc: &'a Allocation, by: i32) {
        let cluster = &self.site.inputs.cluster;
        let is_present = cluster.holds(alloc) && alloc.client_status != ClientStatus::Unknown;
        if let Some(slot) = cluster.slot_of(alloc.node_id).filter(|_| is_present) {
            self.site.presence.shift(slot, &alloc.group, by);
        }
    }

    fn stop(&mut self, alloc: &'a Allocation, why: StopReason) {
        self.shift_presence(alloc, -1);
        self.site.inputs.cluster.release(alloc);
        self.plan.stops.push((alloc.id, why));
        let updates = self.updates(&alloc.group);
        match why {
            StopReason::Migrating => updates.migrate += 1,
            _ => updates.stop += u32::from(alloc.is_live()),
        }
    }

    /// Whether it is this late. If not, has the job looked at again when it is.
    fn has_come(&mut self, time: Timestamp, trigger: Trigger, waiting: &Allocation) -> bool {
        let has_come = time <= self.site.inputs.now;
        if !has_come {
            self.waiting.entry((time, trigger)).or_default().push(waiting.id);
        }
        has_come
    }

    /// Gives up an allocation that has been out of reach for too long, or arranges to. True if it is given up.
    fn expire(&mut self, alloc: &'a Allocation) -> bool {
        let policy = alloc.task_group().disconnect.as_ref().filter(|policy| policy.replace);
        let Some(policy) = policy.filter(|_| alloc.client_status == ClientStatus::Unknown) else { return false };
        let is_over = self.has_come(alloc.status_since + policy.lost_after, Trigger::DisconnectTimeout, alloc);
        if is_over {
            self.stop(alloc, StopReason::Expired);
        }
        is_over
    }

    /// Makes the job's waiting evaluations be exactly those that something waits for.
    fn settle_wakeups(&mut self) {
        let Inputs { state, now, .. } = self.site.inputs;
        for eval in state.evals.about(Subject::Job(self.plan.job.clone())).filter(|eval| eval.status.is_open()) {
            if let Some(until) = eval.wait_until.filter(|until| until.0 > now)
                && self.waiting.remove(&(until.0, eval.triggered_by)).is_none()
            {
                self.plan.obsolete.push(eval.id);
            }
        }
        let missing = std::mem::take(&mut self.waiting).into_iter();
        self.plan.wakeups = missing.map(|((at, trigger), allocs)| Wakeup { at, trigger, allocs }).collect();
    }
}
