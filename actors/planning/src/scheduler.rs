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

/// The order in which evaluations are taken: by priority, and then by how long they have waited.
type Turn = (Reverse<u32>, Index, EvalId);

fn turn(eval: &Evaluation) -> Turn {
    (Reverse(eval.priority), eval.stamps.create_index, eval.id)
}

#[derive(Default)]
pub struct Scheduler {
    state: Arc<State>,
    cluster: Cluster,
    /// Pending evaluations, by when they are due.
    pending: BTreeMap<(Timestamp, EvalId), Arc<Evaluation>>,
    blocked: BTreeMap<Turn, Blocked>,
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
        let Self { state, cluster, pending, blocked } = self;
        if state.scheduler_config().paused {
            return None;
        }
        let opened = cluster.take_opened();
        let due = pending.range(..=(now, EvalId::MAX)).map(|(_, eval)| (eval, None));
        let hopeful = blocked.values().take_while(|_| !opened.is_empty()).map(|it| (&it.eval, Some(it)));
        let mut queue: Vec<_> = hopeful.chain(due).collect();
        queue.sort_by_key(|(eval, _)| turn(eval));

        let (mut plans, mut changes, mut planned) = (Vec::new(), 0, BTreeSet::new());
        for (eval, blocked) in queue {
            if changes >= BATCH_CHANGES {
                opened.iter().for_each(|&slot| cluster.open(slot));
                break;
            }
            // Those ahead of it in the queue may have taken the room.
            if blocked.is_some_and(|blocked| !blocked.may_fit(&opened, cluster)) || !planned.insert(&eval.job) {
                continue;
            }
            if let Some(plan) = answer(Inputs { state, cluster, now, rng, allowance: BATCH_CHANGES }, &eval.job) {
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
                self.blocked.remove(&turn(old));
            }
            match change.new.map(|eval| (eval, eval.status)) {
                Some((eval, EvalStatus::Pending)) => _ = self.pending.insert(due(eval), eval.clone()),
                Some((eval, EvalStatus::Blocked)) => _ = self.blocked.insert(turn(eval), Blocked::new(eval, &state)),
                _ => {}
            }
        }
        // Preemption may be allowed now.
        if state.scheduler.index() != earlier.scheduler.index() {
            self.blocked.values_mut().for_each(|blocked| *blocked = Blocked::new(&blocked.eval, &state));
            (0..state.nodes.len()).for_each(|slot| self.cluster.open(slot));
        }
    }
}

/// One plan for all of a job's evaluations that are due or blocked. `None` if the job is as blocked as it was.
fn answer(inputs: Inputs, job: &JobKey) -> Option<Plan> {
    let open = inputs.state.evals.about(Subject::Job(job.clone())).filter(|eval| eval.status.is_open());
    let mut evals: Vec<_> = open.filter(|eval| eval.wait_until.is_none_or(|until| until.0 <= inputs.now)).collect();
    // Whoever submitted the job is watching their own evaluation for its allocations.
    let was_submitted = |eval: &Evaluation| matches!(eval.triggered_by, Trigger::JobRegister | Trigger::JobScaling);
    let is_blocked = |eval: &Evaluation| eval.status == EvalStatus::Blocked;
    evals.sort_by_key(|eval| (is_blocked(eval), !was_submitted(eval), Reverse(eval.stamps.create_index)));
    let retry = evals.iter().any(|eval| matches!(eval.triggered_by, Trigger::JobRegister | Trigger::NodeUpdate));

    let (plan, _) = plan_job(inputs, job, retry);
    let is_news = !(evals.iter().all(|eval| is_blocked(eval)) && plan.is_idle() && plan.is_blocked());
    is_news.then(|| Plan { evals: evals.iter().map(|eval| eval.id).collect(), ..plan })
}

impl Blocked {
    fn new(eval: &Arc<Evaluation>, state: &State) -> Self {
        let job = state.job(&eval.job);
        let groups = job.iter().flat_map(|job| &job.groups).filter(|it| eval.failed_groups.contains_key(&it.name));
        // A job that evicts, or that frees room by replacing its own allocations, may fit where there is no room.
        let makes_room = job.is_none_or(|job| job.version > 0 || state.scheduler_config().preemption.allows(job.kind));
        let sizes = if makes_room { vec![Capacity::default()] } else { groups.map(Capacity::of_group).collect() };
        Self { eval: eval.clone(), sizes }
    }

    fn may_fit(&self, opened: &[Slot], cluster: &Cluster) -> bool {
        let has_room = |slot: Slot, size| (cluster[slot].load.used + size).exceeds(cluster[slot].room).is_none();
        opened.iter().any(|&slot| self.sizes.iter().any(|&size| size == Capacity::default() || has_room(slot, size)))
    }
}
