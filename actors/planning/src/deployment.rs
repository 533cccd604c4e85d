//! The next step of a deployment, for service and system jobs alike.
//!
//! Its waves need no step here: a healthy verdict has the job evaluated, and the plan takes the next allocations.

use troupe_model::{Deployment, DeploymentStatus, GroupRollout, Timestamp};
use troupe_state::State;
use troupe_state::deployments::{DeploymentAction, Failure};

use crate::Step;

pub fn next_step(state: &State, deployment: &Deployment, now: Timestamp) -> Step<DeploymentAction> {
    let job = state.job(&deployment.job).filter(|job| job.job_modify_index == deployment.job_modify_index);
    let Some(job) = job.filter(|_| deployment.status == DeploymentStatus::Running) else { return Step::Wait(None) };
    let groups = || deployment.groups.iter();
    let fail = |cause, failed: Vec<&GroupRollout>| {
        let revert = failed.iter().any(|group| group.auto_revert);
        (!failed.is_empty()).then_some(Step::Act(DeploymentAction::Fail { cause, revert }))
    };

    // A system job's allocations are not rescheduled, so there is no second try to wait for.
    let has_one_try = |group: &GroupRollout| job.kind.is_system() || group.progress_deadline.is_zero();
    let unhealthy = deployment.groups.values().filter(|group| group.unhealthy_allocs > 0 && has_one_try(group));
    if let Some(step) = fail(Failure::Unhealthy, unhealthy.collect()) {
        return step;
    }

    // A group whose canaries are healthy has done what it can, and its deadline does not run.
    let is_behind = |(name, group): &(&String, &GroupRollout)| {
        let wanted = if group.awaits_promotion() { group.desired_canaries } else { group.desired_total };
        group.healthy_allocs < wanted || state.healthy_in(deployment, name, group.awaits_promotion()) < wanted
    };
    let behind: Vec<_> = groups().filter(is_behind).map(|(_, group)| group).collect();
    let deadline = |group: &GroupRollout| group.require_progress_by.map(|time| time.0);
    let late = behind.iter().copied().filter(|group| deadline(group).is_some_and(|time| time <= now));
    if let Some(step) = fail(Failure::NoProgress, late.collect()) {
        return step;
    }

    let mut on_trial = deployment.groups.values().filter(|group| group.awaits_promotion()).peekable();
    if on_trial.peek().is_none() && behind.is_empty() {
        Step::Act(DeploymentAction::Succeed)
    } else if on_trial.peek().is_some()
        && on_trial.all(|group| group.auto_promote)
        && !behind.iter().any(|group| group.awaits_promotion())
    {
        Step::Act(DeploymentAction::Promote(Vec::new()))
    } else {
        Step::Wait(behind.into_iter().filter_map(deadline).min())
    }
}
