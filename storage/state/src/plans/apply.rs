//! Carries out plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use troupe_model::job::Job;
use troupe_model::{
    AllocId, Allocation, ClientStatus, DeploymentId, DesiredStatus, EvalId, EvalStatus, Evaluation, JobKey, Trigger,
};

use super::{GroupPlan, Plan, Plans, StopReason, Wakeup, check};
use crate::Refusal;
use crate::allocs::{displace, retire};
use crate::command::Transaction;

impl Plans {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        for plan in self.plans {
            if check::holds(&plan, self.based_on, tx.state) {
                tx.carry_out(plan);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    fn carry_out(&mut self, mut plan: Plan) {
        let job = self.state.job(&plan.job).cloned();
        self.cancel_deployments(&plan.job, job.as_deref());
        if let Some(deployment) = plan.new_deployment.take() {
            self.start_deployment(deployment);
        }
        for &(id, why) in &plan.stops {
            self.change_alloc(id, |alloc| match why {
                StopReason::Migrating | StopReason::Expired if alloc.is_live() => displace(alloc, why.as_str()),
                StopReason::Migrating | StopReason::Expired => {}
                _ => retire(alloc, why.as_str()),
            });
        }
        plan.reinstated.iter().for_each(|&id| self.change_alloc(id, |alloc| alloc.next = None));
        plan.obsolete.iter().for_each(|&id| self.cancel_eval(id, "nothing waits for it any more"));
        self.answer_evals(&mut plan, job.as_deref());

        let Some(job) = job else { return };
        let eval = plan.evals.first().copied().unwrap_or_default();
        let mut victims = Vec::new();
        for (name, group) in plan.groups {
            let deployment = plan.deployment.filter(|id| {
                self.state.deployments.get(id).is_some_and(|it| it.status.is_active() && it.groups.contains_key(&name))
            });
            if let Some((id, total)) = deployment.zip(group.desired_total) {
                self.state.deployments.update(&id, self.at, |deployment| {
                    let rollout = deployment.groups.get_mut(&name).expect("the group was found above");
                    (rollout.desired_total, rollout.desired_canaries) = (total, rollout.desired_canaries.min(total));
                });
            }
            group.in_place.iter().for_each(|&id| self.update_in_place(id, &job, eval, deployment));
            self.place(&job, &name, group, eval, deployment, &mut victims);
        }
        self.evaluate_jobs(victims, Trigger::Preemption);
        plan.wakeups.into_iter().for_each(|wakeup| self.wake_later(&job, eval, wakeup));
    }

    fn update_in_place(&mut self, id: AllocId, job: &Arc<Job>, eval: EvalId, deployment: Option<DeploymentId>) {
        if self.state.allocs.get(&id).is_some_and(|alloc| alloc.is_live()) {
            self.change_alloc(id, |alloc| {
                (alloc.job, alloc.eval_id, alloc.canary) = (job.clone(), eval, false);
                if deployment.is_some() {
                    (alloc.deployment_id, alloc.health) = (deployment, None);
                }
            });
        }
    }

    fn place(
        &mut self,
        job: &Arc<Job>,
        group: &str,
        planned: GroupPlan,
        eval_id: EvalId,
        deployment: Option<DeploymentId>,
        victims: &mut Vec<JobKey>,
    ) {
        // Shared by the rows, so that building one costs no default job.
        let blank = Allocation { job: job.clone(), metrics: planned.metrics, ..Allocation::default() };
        for placement in planned.placements {
            let id = placement.id;
            if let Some(previous) = placement.previous {
                self.change_alloc(previous, |previous| succeed(previous, id));
            }
            for &victim in &placement.preempted {
                victims.extend(self.evict(victim, id));
            }
            let older = placement.version_of.and_then(|id| self.state.allocs.get(&id)).map(|alloc| alloc.job.clone());
            self.put_alloc(Allocation {
                id,
                deployment_id: deployment.filter(|_| older.is_none()),
                job: older.unwrap_or_else(|| job.clone()),
                group: group.to_owned(),
                index: placement.index,
                node_id: placement.node,
                eval_id,
                ports: placement.ports,
                grant: placement.grant,
                canary: placement.canary,
                previous: placement.previous,
                reschedules: placement.reschedules,
                preempted: placement.preempted,
                score: placement.score,
                alloc_modify_index: self.at.index,
                ..blank.clone()
            });
        }
    }

    /// Gives the victim's job, unless it has ended meanwhile.
    fn evict(&mut self, victim: AllocId, by: AllocId) -> Option<JobKey> {
        let job = self.state.allocs.get(&victim).filter(|alloc| alloc.is_live())?.job.key();
        self.change_alloc(victim, |alloc| {
            displace(alloc, &format!("Preempted by alloc ID {by}"));
            (alloc.desired, alloc.preempted_by) = (DesiredStatus::Evict, Some(by));
        });
        Some(job)
    }

    fn wake_later(&mut self, job: &Job, previous: EvalId, Wakeup { at, trigger, allocs }: Wakeup) {
        let eval = Evaluation {
            wait_until: Some(at.rfc3339()),
            previous_eval: Some(previous),
            status_description: "created for delayed rescheduling".to_owned(),
            ..self.new_eval(job, trigger)
        };
        allocs.into_iter().for_each(|id| self.change_alloc(id, |alloc| alloc.followup_eval = Some(eval.id)));
        self.put_eval(eval);
    }

    fn cancel_eval(&mut self, id: EvalId, why: &str) {
        if let Some(eval) = self.state.evals.get(&id).filter(|eval| eval.status.is_open()) {
            let status_description = why.to_owned();
            self.put_eval(Evaluation { status: EvalStatus::Canceled, status_description, ..Evaluation::clone(eval) });
        }
    }

    /// Completes the due evaluations. While anything is queued, the job has one blocked evaluation.
    fn answer_evals(&mut self, plan: &mut Plan, job: Option<&Job>) {
        let queued: BTreeMap<_, _> = plan.groups.iter().map(|(name, group)| (name.clone(), group.queued)).collect();
        let failed = plan.groups.iter_mut().filter_map(|(name, group)| Some((name.clone(), group.failure.take()?)));
        let failed: BTreeMap<_, _> = failed.collect();
        let evals = plan.evals.iter().filter_map(|id| self.state.evals.get(id)).map(|eval| Evaluation::clone(eval));
        if plan.is_partial {
            let evals: Vec<_> = evals.collect();
            return evals
                .into_iter()
                .for_each(|eval| self.put_eval(Evaluation { status: EvalStatus::Pending, ..eval }));
        }
        let (mut blocked, due): (Vec<_>, Vec<_>) = evals.partition(|eval| eval.status == EvalStatus::Blocked);

        let still_blocked = job.filter(|_| plan.is_blocked()).map(|job| Evaluation {
            priority: job.priority,
            job_modify_index: job.job_modify_index,
            failed_groups: failed.clone(),
            ..blocked.pop().unwrap_or_else(|| Evaluation {
                status: EvalStatus::Blocked,
                status_description: "created to place remaining allocations".to_owned(),
                previous_eval: plan.evals.first().copied(),
                ..self.new_eval(job, Trigger::QueuedAllocs)
            })
        });
        let blocked_eval = still_blocked.as_ref().map(|eval| eval.id);
        still_blocked.into_iter().for_each(|eval| self.put_eval(eval));
        for eval in due.into_iter().chain(blocked) {
            self.put_eval(Evaluation {
                status: EvalStatus::Complete,
                deployment_id: plan.deployment,
                blocked_eval,
                failed_groups: failed.clone(),
                queued_allocations: queued.clone(),
                ..eval
            });
        }
        self.set_queued(&plan.job, &queued);
    }

    fn set_queued(&mut self, job: &JobKey, queued: &BTreeMap<String, u32>) {
        let of = |group: &String| queued.get(group).copied().unwrap_or(0);
        if self.state.summaries.get(job).is_some_and(|it| it.groups.iter().any(|(name, it)| it.queued != of(name))) {
            self.state.summaries.update(job, self.at, |summary| {
                summary.groups.iter_mut().for_each(|(name, group)| group.queued = of(name));
            });
        }
    }
}

/// Hands an allocation's place to the next. One that is out of reach runs on, for the two may yet be reconciled.
fn succeed(previous: &mut Allocation, next: AllocId) {
    previous.next = Some(next);
    let why = match previous.client_status {
        ClientStatus::Unknown => return,
        ClientStatus::Failed => "alloc was rescheduled because it failed",
        _ => "alloc is being updated due to job update",
    };
    retire(previous, why);
}
