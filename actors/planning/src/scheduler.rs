//! Follows the state, and makes batches of plans for the evaluations that are due.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::rngs::StdRng;
use troupe_model::{Capacity, EvalId, EvalStatus, Evaluation, Id, Index, JobKey, Timestamp, Trigger};
use troupe_state::plans::{Plan, Plans};
use troupe_state::{State, Subject};

use crate::cluster::{Cluster, Slot};
use crate::reconcile::{Inputs, plan_job};

/// A batch is closed once it makes this many changes, and a plan once it places as many allocations and ports, so
/// that no entry of the log is large or takes long to apply.
const BATCH_CHANGES: usize = 4096;

/// The order in which jobs are planned: by priority, and then by how long they have waited.
type Turn = (Reverse<u32>, Index, JobKey);

#[derive(Default)]
pub struct Scheduler {
    state: Arc<State>,
    cluster: Cluster,
    /// Pending evaluations, by when they are due.
    pending: BTreeMap<(Timestamp, EvalId), Arc<Evaluation>>,
    blocked: BTreeMap<EvalId, Blocked>,
    /// Blocked evaluations that may fare better now.
    hopeful: BTreeSet<EvalId>,
}

struct Blocked {
    eval: Arc<Evaluation>,
    /// What one allocation of each of its unplaced groups needs.
    sizes: Vec<Capacity>,
}

impl Scheduler {
    /// The next batch for this state, or `None` if there is nothing to do. Show it a state that has the batch applied,
    /// or that never will, before asking for another.
    pub fn plan(&mut self, state: Arc<State>, now: Timestamp, rng: &mut StdRng) -> Option<Plans> {
        self.follow(state);
        let state = self.state.clone();
        if state.scheduler_config().paused {
            return None;
        }
        let opened = self.cluster.take_opened();
        let hopeful = self.blocked.iter().filter(|(_, blocked)| blocked.may_fit(&opened, &self.cluster));
        self.hopeful.extend(hopeful.map(|(&id, _)| id));

        let due = self.pending.range(..=(now, EvalId::MAX)).map(|(_, eval)| eval);
        let evals = due.chain(self.hopeful.iter().map(|id| &self.blocked[id].eval));
        let turns: BTreeSet<Turn> =
            evals.map(|it| (Reverse(it.priority), it.stamps.create_index, it.job.clone())).collect();

        let (mut plans, mut changes, mut planned) = (Vec::new(), 0, BTreeSet::new());
        for (.., job) in &turns {
            if changes >= BATCH_CHANGES {
                break;
            }
            if let Some(plan) = planned.insert(job).then(|| self.plan_one(&state, job, now, rng)).flatten() {
                let updates: usize = plan.groups.values().map(|it| it.placements.len() + it.in_place.len()).sum();
                changes += plan.evals.len() + plan.stops.len() + updates;
                plans.push(plan);
            }
        }
        (!plans.is_empty()).then_some(Plans { based_on: state.index, plans })
    }

    /// When the next evaluation that waits is due.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.pending.keys().next().map(|&(due, _)| due).filter(|_| !self.state.scheduler_config().paused)
    }

    fn follow(&mut self, state: Arc<State>) {
        let earlier = std::mem::replace(&mut self.state, state.clone());
        self.cluster.follow(&state, &earlier);
        let due = |eval: &Evaluation| (eval.wait_until.unwrap_or_default().0, eval.id);
        for change in state.evals.diff(&earlier.evals) {
            if let Some(old) = change.old {
                self.pending.remove(&due(old));
                self.blocked.remove(&old.id);
                self.hopeful.remove(&old.id);
            }
            match change.new {
                Some(eval) if eval.status == EvalStatus::Pending => _ = self.pending.insert(due(eval), eval.clone()),
                Some(eval) if eval.status == EvalStatus::Blocked => {
                    _ = self.blocked.insert(eval.id, Blocked::new(eval, &state))
                }
                _ => {}
            }
        }
        if state.scheduler.index() != earlier.scheduler.index() {
            self.hopeful.extend(self.blocked.keys());
        }
    }

    /// `None` if the job is as blocked as it was.
    fn plan_one(&mut self, state: &State, job: &JobKey, now: Timestamp, rng: &mut StdRng) -> Option<Plan> {
        let open = state.evals.about(Subject::Job(job.clone())).filter(|eval| eval.status.is_open());
        let mut evals: Vec<_> = open.filter(|eval| eval.wait_until.is_none_or(|until| until.0 <= now)).collect();
        // Whoever submitted the job is watching their own evaluation for its allocations.
        let was_submitted = |eval: &Evaluation| matches!(eval.triggered_by, Trigger::JobRegister | Trigger::JobScaling);
        let is_blocked = |eval: &Evaluation| eval.status == EvalStatus::Blocked;
        evals.sort_by_key(|eval| (is_blocked(eval), !was_submitted(eval), Reverse(eval.stamps.create_index)));
        let retry = evals.iter().any(|eval| matches!(eval.triggered_by, Trigger::JobRegister | Trigger::NodeUpdate));

        let (plan, _) =
            plan_job(Inputs { state, cluster: &mut self.cluster, now, rng, allowance: BATCH_CHANGES }, job, retry);
        if evals.iter().all(|eval| is_blocked(eval)) && plan.is_idle() && plan.is_blocked() {
            evals.iter().for_each(|eval| _ = self.hopeful.remove(&eval.id));
            return None;
        }
        Some(Plan { evals: evals.iter().map(|eval| eval.id).collect(), ..plan })
    }
}

impl Blocked {
    fn new(eval: &Arc<Evaluation>, state: &State) -> Self {
        let job = state.job(&eval.job);
        let groups =
            job.iter().flat_map(|job| &job.groups).filter(|group| eval.failed_groups.contains_key(&group.name));
        // A job that evicts, or that frees room by replacing its own allocations, may fit where there is no room.
        let makes_room = job.is_none_or(|job| job.version > 0 || state.scheduler_config().preemption.allows(job.kind));
        let sizes = if makes_room { vec![Capacity::default()] } else { groups.map(Capacity::of_group).collect() };
        Self { eval: eval.clone(), sizes }
    }

    fn may_fit(&self, opened: &[Slot], cluster: &Cluster) -> bool {
        let has_room = |slot: Slot, size| cluster[slot].load.lacks(&cluster[slot].node.info, size).is_none();
        opened.iter().any(|&slot| self.sizes.iter().any(|&size| has_room(slot, size)))
    }
}
