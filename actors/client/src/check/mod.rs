//! The `check` actor: probes one thing, for exactly as long as its owner wants it to.

mod declared;
mod grpc;
mod http;
mod probe;
mod results;
mod strikes;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, timeout};
use troupe_drivers::End;
use troupe_model::{Allocation, Timestamp};
use troupe_supervision::{Child, Spec};

pub use self::declared::{CheckId, Declared, declared};
pub use self::probe::{HttpTarget, NetworkProber, Probe, Prober, Target, Tls, Verdict};
pub use self::results::{CheckResult, CheckStatus, Results};
use self::strikes::Strikes;
use crate::alloc::lifecycle;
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

/// The check actors of one owner.
#[derive(Default)]
pub struct Checks(Option<BTreeMap<CheckId, (Arc<Plan>, Child)>>);

impl Checks {
    pub fn are_on(&self) -> bool {
        self.0.is_some()
    }

    /// Has exactly the `wanted` checks run. One that has not changed is left alone.
    pub fn set<'a>(&mut self, crew: &Crew, alloc: &Allocation, wanted: impl Iterator<Item = &'a Declared>, env: &Env) {
        let (mut old, node) = (self.0.take().unwrap_or_default(), crew.node.description());
        let running = wanted.map(|declared| {
            let (service, name) = (env.fill(&declared.service[0]), env.fill(&declared.check.name));
            let target = declared.target(alloc, &node, env);
            let plan = Arc::new(Plan { declared: Arc::new(declared.clone()), service, name, target });
            let kept = old.remove(&declared.id).filter(|(old_plan, _)| *old_plan == plan);
            (declared.id, kept.unwrap_or_else(|| (plan.clone(), start(crew, plan))))
        });
        self.0 = Some(running.collect());
        old.into_values().for_each(|(_, child)| drop(child.stop()));
    }

    pub async fn stop(&mut self) {
        join_all(self.0.iter().flatten().map(|(_, (_, child))| child.stop())).await;
        self.0 = None;
    }
}

/// The tree stops an earlier actor with the same id, and waits for it.
fn start(owner: &Crew, plan: Arc<Plan>) -> Child {
    let (spec, crew) = (Spec::named("check", plan.declared.id).contained().side_by_side(), owner.for_child());
    owner.scope.run(spec, move |scope| run(crew(scope), plan.clone()))
}

async fn run(crew: Crew, plan: Arc<Plan>) -> Result<(), Infallible> {
    let check = &plan.declared.check;
    let pending = CheckResult::pending(plan.declared.clone(), plan.service.clone(), plan.name.clone(), crew.now());
    let entry = crew.slot.checks.enter(pending);
    let mut probe = plan.target.as_ref().map(|target| crew.node.seams.prober.aim(target));
    let (mut ticks, mut strikes) = (tokio::time::interval(check.interval.to_std()), Strikes::default());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let probing = match &mut probe {
            Some(probe) => probe.probe(),
            None => Box::pin(run_script(&crew, &plan.declared)),
        };
        let timed_out = |_| Verdict::failure(format!("no answer within {}", check.timeout));
        let (verdict, now) = (timeout(check.timeout.to_std(), probing).await.unwrap_or_else(timed_out), crew.now());
        let status = verdict.status;
        entry.record(verdict, now);
        if let Some(rule) = &check.check_restart
            && { strikes.is_out(rule, status, run_began(&crew.slot.read(), &check.task), now) }
        {
            let reason = format!("healthcheck: check {:?} unhealthy", plan.name);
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
