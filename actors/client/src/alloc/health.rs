//! Whether an allocation is healthy, as its deployment or a drain wants to know.

use troupe_model::job::HealthCheck;
use troupe_model::{Allocation, Duration, Timestamp};

use super::lifecycle::{hook, is_poststop, is_sidecar};
use crate::progress::Step;
use crate::slot::State;

#[derive(Debug, Clone, Copy)]
pub struct Criteria {
    pub by_checks: bool,
    pub min_healthy_time: Duration,
    pub deadline: Duration,
}

impl Criteria {
    /// `None` if nobody will ask, or if an operator is to say.
    pub fn of(alloc: &Allocation) -> Option<Self> {
        let group = alloc.task_group();
        let (mode, min_healthy_time, deadline) = match alloc.deployment_id {
            Some(_) => group.update.as_ref().map(|it| (it.health_check, it.min_healthy_time, it.healthy_deadline))?,
            None => group.migrate.as_ref().map(|it| (it.health_check, it.min_healthy_time, it.healthy_deadline))?,
        };
        (mode != HealthCheck::Manual).then_some(Self {
            by_checks: mode == HealthCheck::Checks,
            min_healthy_time,
            deadline,
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Healthy,
    Unhealthy(String),
    /// Ask again then, or when something changes.
    OpenUntil(Timestamp),
}

/// `began` is when this judgement did. `checks` is since when all checks that count have passed, if they do.
pub fn judge(
    state: &State,
    criteria: Criteria,
    began: Timestamp,
    checks: Option<Timestamp>,
    now: Timestamp,
) -> Verdict {
    if state.progress.has_failed() {
        return Verdict::Unhealthy("Unhealthy because of failed task".to_owned());
    }
    let Criteria { by_checks, min_healthy_time, deadline } = criteria;
    let tasks = tasks_up_since(state);
    let well_since = tasks.zip(if by_checks { checks } else { Some(began) }).map(|(a, b)| a.max(b).max(began));
    let (healthy_at, last_moment) = (well_since.map(|since| since + min_healthy_time), began + deadline);
    if healthy_at.is_some_and(|at| at <= now) {
        Verdict::Healthy
    } else if now < last_moment {
        Verdict::OpenUntil(healthy_at.map_or(last_moment, |at| at.min(last_moment)))
    } else {
        let what = if tasks.is_some() && well_since.is_none() { "Checks not passing" } else { "Task not running" };
        Verdict::Unhealthy(format!(
            "{what} for min_healthy_time of {min_healthy_time} by healthy_deadline of {deadline}"
        ))
    }
}

fn tasks_up_since(state: &State) -> Option<Timestamp> {
    state.tasks().filter(|(task, _)| !is_poststop(task)).try_fold(Timestamp(0), |latest, (task, its)| {
        let has_done_its_part = hook(task).is_some() && !is_sidecar(task) && its.step == Step::Dead;
        (its.is_up() || has_done_its_part).then(|| latest.max(its.state.started_at.unwrap_or_default().0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::state;

    #[test]
    fn health_needs_tasks_and_checks_to_hold_for_long_enough_before_the_deadline() {
        let at = |seconds| Timestamp(0) + Duration::seconds(seconds);
        let late = |what| Verdict::Unhealthy(format!("{what} for min_healthy_time of 10s by healthy_deadline of 1m0s"));
        for (tasks, by_checks, checks, now, verdict) in [
            ("main:running", true, Some(5), 14, Verdict::OpenUntil(at(15))),
            ("main:running", true, Some(5), 15, Verdict::Healthy),
            ("main:running", true, Some(55), 56, Verdict::OpenUntil(at(60))),
            ("main:running", true, None, 60, late("Checks not passing")),
            ("main:running", false, None, 10, Verdict::Healthy),
            ("prestart:done main:running poststop", false, None, 10, Verdict::Healthy),
            ("prestart+sidecar:crashed main:running", false, None, 10, Verdict::OpenUntil(at(60))),
            ("main:crashed", true, Some(0), 60, late("Task not running")),
            ("main:failed", true, None, 1, Verdict::Unhealthy("Unhealthy because of failed task".into())),
        ] {
            let criteria =
                Criteria { by_checks, min_healthy_time: Duration::seconds(10), deadline: Duration::minutes(1) };
            assert_eq!(judge(&state(tasks), criteria, at(0), checks.map(at), at(now)), verdict, "{tasks} at {now}");
        }
    }
}
