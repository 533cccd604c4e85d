//! The `check` actor: probes one thing, for exactly as long as its owner wants it to.

mod declared;
mod grpc;
mod http;
mod probe;
mod results;
mod roster;
mod strikes;

use std::convert::Infallible;
use std::sync::Arc;

use tokio::time::{Interval, MissedTickBehavior, timeout};
use troupe_drivers::End;
use troupe_model::Timestamp;
use troupe_model::job::Provider;

pub use self::declared::{CheckId, Declared, declared};
pub use self::probe::{HttpTarget, NetworkProber, Probe, Prober, Target, Tls, Verdict};
use self::results::Entry;
pub use self::results::{CheckResult, CheckStatus, Results};
pub use self::roster::Checks;
use self::strikes::Strikes;
use crate::alloc::lifecycle;
use crate::consul::Mirror;
use crate::env::Env;
use crate::node::Crew;
use crate::progress::{Restart, RestartKind, Step};
use crate::slot::State;
use crate::task;

/// All that a check's actor needs. When it changes, the actor is replaced.
#[derive(PartialEq)]
struct Plan {
    declared: Arc<Declared>,
    service: String,
    name: String,
    /// `None` for a script, whose command is filled in from the run that it visits.
    target: Option<Target>,
}

async fn run(crew: Crew, plan: Arc<Plan>) -> Result<(), Infallible> {
    let pending = CheckResult::pending(plan.declared.clone(), plan.service.clone(), plan.name.clone(), crew.now());
    let entry = crew.slot.checks.enter(pending);
    if plan.declared.provider == Provider::Consul {
        match Box::pin(follow_consul(&crew, &plan, &entry)).await {}
    }
    let mut probe = plan.target.as_ref().map(|target| crew.node.seams.prober.aim(target));
    let (mut ticks, mut strikes) = (plan.ticks(), Strikes::default());
    loop {
        ticks.tick().await;
        let probing = match &mut probe {
            Some(probe) => probe.probe(),
            None => Box::pin(run_script(&crew, &plan.declared)),
        };
        let verdict = plan.in_time(probing).await;
        let status = verdict.status;
        entry.record(verdict, crew.now());
        plan.restart_if_out(&crew, &mut strikes, status);
    }
}

/// Consul has the last word on its checks. It makes the probes, and is told how scripts end.
async fn follow_consul(crew: &Crew, plan: &Plan, entry: &Entry<'_>) -> Infallible {
    let mirror = Mirror::new(&crew.node.consul, plan.declared.id);
    let scripting = async {
        let mut ticks = plan.ticks();
        loop {
            ticks.tick().await;
            mirror.report(plan.in_time(run_script(crew, &plan.declared)).await);
        }
    };
    let following = async {
        let (mut ticks, mut strikes, mut changes) = (plan.ticks(), Strikes::default(), mirror.changes());
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => plan.restart_if_out(crew, &mut strikes, mirror.verdict().status),
                _ = changes.changed() => {}
            }
            entry.record(mirror.verdict(), crew.now());
        }
    };
    tokio::select! {
        biased;
        never = scripting, if plan.target.is_none() => never,
        never = following => never,
    }
}

impl Plan {
    fn ticks(&self) -> Interval {
        let mut ticks = tokio::time::interval(self.declared.check.interval.to_std());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks
    }

    async fn in_time(&self, probing: impl Future<Output = Verdict>) -> Verdict {
        let limit = self.declared.check.timeout;
        timeout(limit.to_std(), probing).await.unwrap_or_else(|_| Verdict::failure(format!("no answer within {limit}")))
    }

    /// Carries out `check_restart`. Call it once in each interval.
    fn restart_if_out(&self, crew: &Crew, strikes: &mut Strikes, status: CheckStatus) {
        let (check, now) = (&self.declared.check, crew.now());
        let Some(rule) = &check.check_restart else { return };
        let began = run_began(&crew.slot.read(), &check.task);
        if strikes.is_out(rule, status, began, now) {
            let reason = format!("healthcheck: check {:?} unhealthy", self.name);
            let restart = Restart { kind: RestartKind::Unhealthy, reason };
            crew.slot.update(|state| match check.task.as_str() {
                "" => state.progress.order_restart(restart),
                name => state.progress.task(name).order_restart(&restart, now),
            });
        }
    }
}

/// When `task` last started, or with no name the latest of the group's main tasks. `None` while one is down.
fn run_began(state: &State, task: &str) -> Option<Timestamp> {
    let checked = state.tasks().filter(|(its_task, its)| match task {
        "" => lifecycle::hook(its_task).is_none() && its.step != Step::Dead,
        name => its_task.name == name,
    });
    let starts = checked.map(|(_, its)| its.state.started_at.filter(|_| its.is_up()));
    starts.collect::<Option<Vec<_>>>()?.into_iter().max().map(|at| at.0)
}

async fn run_script(crew: &Crew, declared: &Declared) -> Verdict {
    let check = &declared.check;
    let outcome = async {
        let (driver, spec) = task::current_run(&crew.node, &crew.slot, &check.task)?;
        let env = Env::of_run(&spec, crew.node.description(), &crew.node.settings.borrow());
        task::run_script(&*driver, &spec, [vec![env.fill(&check.command)], env.fill_all(&check.args)].concat()).await
    };
    match outcome.await {
        Ok((End::Exited(0), output)) => Verdict::new(CheckStatus::Success, output),
        Ok((End::Exited(1), output)) => Verdict::new(CheckStatus::Warning, output),
        Ok((_, output)) => Verdict::new(CheckStatus::Failure, output),
        Err(why) => Verdict::failure(why),
    }
}
