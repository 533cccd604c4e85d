//! The `alloc` actor: sees an allocation from its admission to its end.

mod health;
pub mod inherit;
pub mod lifecycle;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use troupe_model::{Allocation, DeploymentId, Health, ServiceEntry, TaskEventKind, Timestamp};
use troupe_supervision::{Child, Spec};

use self::health::{Criteria, Verdict};
use self::lifecycle::StopCause;
use crate::check::{self, Checks, Declared};
use crate::env::Env;
use crate::node::Crew;
use crate::progress::{Interrupt, Stage, Step, TaskProgress};
use crate::slot::State;
use crate::{network, services, task};

pub async fn run(crew: Crew) -> Result<(), Infallible> {
    let is_housed = tokio::select! {
        biased;
        () = crew.slot.until(|state| state.progress.stage >= Stage::Housed) => true,
        () = crew.slot.until(State::is_dismissed) => false,
        is_housed = Box::pin(move_in(&crew)) => is_housed,
    };
    let mut tender = Tender::new(crew.clone());
    if is_housed {
        tokio::select! {
            biased;
            () = tender.live() => {}
            never = dismiss_when_cut_off(&crew) => match never {},
        }
        tender.wind_down().await;
    }
    tender.end().await;
    Ok(())
}

/// Waits for admission, and makes the allocation's folder. If that fails, so do its tasks.
async fn move_in(crew: &Crew) -> bool {
    crew.slot.until(|state| state.progress.stage >= Stage::Admitted).await;
    let id = crew.slot.id;
    if let Err(why) = crew.in_folders(move |folders| folders.make(id)).await {
        let message = format!("Cannot make the allocation's folder: {why}");
        let fail = |task: &mut TaskProgress| task.fail(TaskEventKind::SetupFailure, crew.now(), &message);
        crew.slot.update(|state| state.progress.tasks.values_mut().for_each(fail));
        return false;
    }
    inherit::data(crew).await;
    crew.slot.advance(Stage::Housed);
    true
}

/// Carries out `disconnect.stop_on_client_after`.
async fn dismiss_when_cut_off(crew: &Crew) -> Infallible {
    let mut server = crew.node.server.subscribe();
    loop {
        let _ = server.wait_for(Option::is_none).await;
        let patience = crew.slot.read().group().disconnect.as_ref().and_then(|it| it.stop_on_client_after);
        let patience = patience.map_or(std::time::Duration::MAX, |patience| patience.to_std());
        if tokio::time::timeout(patience, server.wait_for(Option::is_some)).await.is_err() {
            tracing::warn!(alloc_id = %crew.slot.id, "stopping an allocation: no server for {patience:?}");
            crew.slot.update(|state| state.progress.dismissed = true);
        }
    }
}

/// What follows from one version of the assignment.
struct View {
    alloc: Arc<Allocation>,
    env: Env,
    services: Vec<ServiceEntry>,
    /// Those of the tasks too.
    checks: Vec<Declared>,
}

impl View {
    fn of(crew: &Crew) -> Self {
        let (alloc, node) = (crew.slot.alloc(), crew.node.description());
        let env = Env::of_group(&alloc, node.clone(), &crew.node.settings.borrow());
        let services = services::entries(&alloc, None, &alloc.task_group().services, &env, &node);
        Self { checks: check::declared(&alloc), alloc, env, services }
    }
}

struct Tender {
    crew: Crew,
    view: View,
    tasks: BTreeMap<String, Child>,
    /// The group's own.
    checks: Checks,
    /// The deployment that a verdict is being reached for, and since when.
    judging: Option<(Option<DeploymentId>, Timestamp)>,
}

impl Tender {
    fn new(crew: Crew) -> Self {
        Self { view: View::of(&crew), tasks: BTreeMap::new(), checks: Checks::default(), judging: None, crew }
    }

    /// Returns when the allocation is to stop, with nothing listed or checked any more.
    async fn live(&mut self) {
        let slot = self.crew.slot.clone();
        loop {
            self.serve().await;
            self.hush().await;
            if lifecycle::stop_cause(&slot.read()).is_some() {
                return;
            }
            slot.update(|state| {
                let restart = state.progress.restart.take().expect("only a stop or a restart hushes an allocation");
                let alloc = state.alloc.clone();
                for task in alloc.task_group().tasks.iter().filter(|task| !lifecycle::is_poststop(task)) {
                    state.progress.task(&task.name).order_restart(&restart, self.crew.now());
                }
            });
            let is_restarting = |state: &State| state.tasks().any(|(_, its)| its.interrupt.is_some());
            slot.until(|state| !is_restarting(state) || lifecycle::stop_cause(state).is_some()).await;
        }
    }

    /// Keeps actors, services and the verdict on health up to date, until a stop or a restart is due.
    async fn serve(&mut self) {
        let (mut changes, mut results) = (self.crew.slot.changes(), self.crew.slot.checks.changes());
        loop {
            let is_hushed = lifecycle::is_hushed(&changes.borrow_and_update());
            self.start_tasks();
            if is_hushed {
                return;
            }
            self.show();
            let next_look = self.judge();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                _ = results.changed(), if next_look.is_some() => {}
                () = self.crew.sleep_until(next_look.unwrap_or_default()), if next_look.is_some() => {}
            }
        }
    }

    fn start_tasks(&mut self) {
        let state = self.crew.slot.read();
        for (task, _) in state.tasks().filter(|(_, its)| its.step != Step::Dead) {
            self.tasks.entry(task.name.clone()).or_insert_with(|| {
                let (crew, name) = (self.crew.for_child(), task.name.clone());
                let spec = Spec::named("task", &name).contained().side_by_side();
                self.crew.scope.run(spec, move |scope| task::run(crew(scope), name.clone()))
            });
        }
    }

    /// Lists the group's services, and has its checks run from when a task does.
    fn show(&mut self) {
        let Crew { slot, .. } = &self.crew;
        let is_new = !Arc::ptr_eq(&self.view.alloc, &slot.read().alloc);
        if is_new {
            self.view = View::of(&self.crew);
        }
        if slot.read().progress.services != self.view.services {
            slot.update(|state| state.progress.services.clone_from(&self.view.services));
        }
        if is_new || !self.checks.is_listed() {
            self.checks.list(&self.crew, &self.view.alloc, None, &self.view.env);
        }
        let is_up = || slot.read().tasks().any(|(task, its)| lifecycle::hook(task).is_none() && its.is_up());
        let are_due = if self.checks.are_on() { is_new } else { is_up() };
        if are_due {
            let View { alloc, env, checks, .. } = &self.view;
            self.checks.set(&self.crew, alloc, checks.iter().filter(|check| check.owner.is_none()), env);
        }
    }

    /// Gives the verdict on health if it is due. Returns when to look again, while there is none.
    fn judge(&mut self) -> Option<Timestamp> {
        let (Crew { slot, .. }, now) = (&self.crew, self.crew.now());
        let deployment_id = self.view.alloc.deployment_id;
        let criteria = Criteria::of(&self.view.alloc)?;
        if slot.read().progress.health.is_some_and(|health| health.deployment_id == deployment_id) {
            return None;
        }
        self.judging.take_if(|(judged, _)| *judged != deployment_id);
        let (_, began) = *self.judging.get_or_insert((deployment_id, now));
        let checks = slot.checks.passing_since(&self.view.checks);
        let complaint = match health::judge(&slot.read(), criteria, began, checks, now) {
            Verdict::OpenUntil(moment) => return Some(moment),
            Verdict::Healthy => None,
            Verdict::Unhealthy(why) => Some(why),
        };
        slot.update(|state| {
            state.progress.health = Some(Health { deployment_id, healthy: complaint.is_none(), at: now });
            if let Some(why) = complaint.filter(|_| deployment_id.is_some()) {
                state.progress.tasks.values_mut().for_each(|task| task.note(TaskEventKind::AllocUnhealthy, now, &why));
            }
        });
        None
    }

    /// Comes before any task is signalled. Each task sees the same cause, and does the same for its own.
    async fn hush(&mut self) {
        let Crew { slot, .. } = &self.crew;
        if !slot.read().progress.services.is_empty() {
            slot.update(|state| state.progress.services.clear());
        }
        self.checks.stop().await;
        slot.checks.all_ended().await;
        let delay = slot.read().group().shutdown_delay;
        tokio::select! {
            biased;
            () = slot.until(|state| !state.progress.any_task(Step::Running)) => {}
            () = task::wait_out(&self.crew, delay) => {}
        }
    }

    async fn wind_down(&mut self) {
        let (slot, mut changes) = (&self.crew.slot, self.crew.slot.changes());
        loop {
            let (cause, names) = {
                let state = changes.borrow_and_update();
                if state.progress.are_all_dead() {
                    return;
                }
                (lifecycle::stop_cause(&state), lifecycle::next_to_stop(&state))
            };
            let event = match cause {
                Some(StopCause::Failed(name)) => {
                    Some((TaskEventKind::SiblingTaskFailed, format!("Task's sibling {name:?} failed")))
                }
                Some(StopCause::LeaderEnded) => {
                    Some((TaskEventKind::LeaderTaskDead, "Leader Task in Group dead".into()))
                }
                Some(StopCause::WorkDone) => {
                    Some((TaskEventKind::MainTasksDead, "Main tasks in the group died".into()))
                }
                Some(StopCause::Dismissed) | None => None,
            };
            for name in names {
                slot.update_task(&name, |task| {
                    event.iter().for_each(|(kind, message)| task.note(*kind, self.crew.now(), message));
                    task.order(Interrupt::Stop);
                });
            }
            let _ = changes.changed().await;
        }
    }

    async fn end(&mut self) {
        // Its ports are free only once they are no longer mapped.
        if let Err(why) = Box::pin(network::remove(&self.crew.node, &self.crew.scope, &self.crew.slot)).await {
            tracing::warn!(alloc_id = %self.crew.slot.id, "an allocation's network stays until it is collected: {why}");
        }
        let (slot, now) = (self.crew.slot.clone(), self.crew.now());
        if slot.read().progress.has_failed() {
            self.judge();
        }
        slot.update(|state| {
            let unstarted = state.progress.tasks.values_mut().filter(|task| task.step != Step::Dead);
            unstarted.for_each(|task| task.enter(Step::Dead, now));
            state.progress.stage = Stage::Ended;
        });
        for task in self.tasks.values() {
            task.ended().await;
        }
        self.crew.node.vault.revoke(std::mem::take(&mut *slot.vault_tokens.lock()).into_values());
        let id = slot.id;
        if let Err(why) = self.crew.in_folders(move |folders| folders.drop_secrets(id)).await {
            tracing::warn!(alloc_id = %id, "cannot drop an allocation's secrets: {why}");
        }
    }
}
