//! The `task` actor: takes one task from step to step. Stopping the actor lets the task's process run on.

mod attend;
mod conclude;
mod launch;
mod policy;
mod prepare;
mod running;
mod socket;
mod spec;

use std::convert::Infallible;
use std::sync::Arc;
use std::time;

use futures_util::FutureExt;
use tokio::net::UnixListener;
use tokio::time::sleep;
use troupe_drivers::{Answer, Driver, DriverError, RunId, Traits};
use troupe_model::{Allocation, Duration, TaskEventKind, Timestamp};
use troupe_transport::Backoff;

use self::policy::Outcome;
pub use self::running::{OUTPUT_LIMIT, current_run, run_script, signal};
use self::spec::Ingredients;
use crate::alloc::lifecycle;
use crate::credentials::Credentials;
use crate::env::Env;
use crate::folders::Layout;
use crate::node::Crew;
use crate::progress::{Stage, Step, TaskProgress};
use crate::slot::State;
use crate::template::Templates;

/// For asking a driver that did not answer.
const BACKOFF: Backoff = Backoff::new(time::Duration::from_millis(10), time::Duration::from_secs(5));

pub async fn run(crew: Crew, name: String) -> Result<(), Infallible> {
    let driver = crew.node.driver(&crew.slot.read().task(&name).0.driver);
    match driver {
        Ok(driver) => Runner::new(crew, name, driver).run().await,
        Err(why) => crew.slot.update_task(&name, |task| {
            task.fail(TaskEventKind::DriverFailure, crew.now(), why.to_string());
            task.enter(Step::Dead, crew.now());
        }),
    }
    Ok(())
}

/// Waits out a `shutdown_delay`, which begins once the servers know that the services are gone.
pub async fn wait_out(crew: &Crew, delay: Duration) {
    if delay > Duration::ZERO {
        tokio::select! {
            biased;
            () = crew.slot.until(|state| state.alloc.no_shutdown_delay) => {}
            () = crew.slot.reported().then(|()| sleep(delay.to_std())) => {}
        }
    }
}

struct Runner {
    crew: Crew,
    name: String,
    driver: Arc<dyn Driver>,
    layout: Layout,
    /// Whether this agent has seen the task alive. If not, the allocation may have been replaced while it was away,
    /// and only the servers can say that it should still run.
    was_seen_alive: bool,
    credentials: Option<Credentials>,
    templates: Option<Templates>,
    socket: Option<UnixListener>,
}

impl Runner {
    fn new(crew: Crew, name: String, driver: Arc<dyn Driver>) -> Self {
        let root = crew.node.seams.folders.path(crew.slot.id);
        let Traits { own_root, own_env, .. } = driver.traits();
        let layout = Layout { root, task: name.clone().into(), own_root, own_env };
        Self { crew, name, driver, layout, was_seen_alive: false, credentials: None, templates: None, socket: None }
    }

    fn read<T>(&self, look: impl FnOnce(&TaskProgress) -> T) -> T {
        look(&self.crew.slot.read().progress.tasks[&self.name])
    }

    fn update<T>(&self, change: impl FnOnce(&mut TaskProgress, Timestamp) -> T) -> T {
        self.crew.slot.update_task(&self.name, |task| change(task, self.crew.now()))
    }

    fn run_id(&self) -> RunId {
        self.read(|task| task.latest_run(self.crew.slot.id))
    }

    fn interrupted(&self) -> impl Future<Output = ()> + use<> {
        let (slot, name) = (self.crew.slot.clone(), self.name.clone());
        async move { slot.until(|state| state.progress.tasks[&name].interrupt.is_some()).await }
    }

    /// The larger steps are boxed, so that a task that only runs holds no memory for them.
    async fn run(mut self) {
        if self.read(|task| task.step == Step::Launching)
            && let Ok(Some(at)) = self.insist(|| self.driver.find(self.run_id())).await
        {
            self.note_start(at);
        }
        loop {
            match self.read(|task| task.step) {
                Step::Waiting => Box::pin(self.await_turn(None)).await,
                Step::BackingOff(until) => Box::pin(self.await_turn(Some(until))).await,
                Step::Launching => Box::pin(self.launch()).await,
                Step::Running => self.attend().await,
                Step::Dead => {
                    self.stop_helpers().await;
                    self.socket = None;
                    let is_over = |state: &State| state.progress.stage == Stage::Ended;
                    // Until then, a restart from the top may bring it back.
                    self.crew.slot.until(|state| is_over(state) || state.task(&self.name).1.step != Step::Dead).await;
                    if is_over(&self.crew.slot.read()) {
                        return;
                    }
                }
            }
        }
    }

    /// Stops the task's `template` and `credentials` actors.
    async fn stop_helpers(&mut self) {
        if let Some(templates) = self.templates.take() {
            templates.stop().await;
        }
        if let Some(credentials) = self.credentials.take() {
            credentials.stop().await;
        }
    }

    /// Asks the driver until it answers. No answer says nothing about the task.
    async fn insist<'a, T>(&self, ask: impl Fn() -> Answer<'a, T>) -> Result<T, DriverError> {
        let mut backoff = BACKOFF;
        loop {
            let pause = backoff.next_pause();
            match ask().await {
                Err(DriverError::Unreachable(why)) => {
                    tracing::warn!(alloc_id = %self.crew.slot.id, task = self.name, "{why}; trying again in {pause:?}");
                }
                answer => return answer,
            }
            sleep(pause).await;
        }
    }

    async fn await_turn(&mut self, back_off: Option<Timestamp>) {
        let turn = async {
            self.crew.sleep_until(back_off.unwrap_or_default()).await;
            let is_due = |state: &State| {
                let (task, _) = state.task(&self.name);
                match back_off {
                    Some(_) => lifecycle::is_poststop(task) || lifecycle::stop_cause(state).is_none(),
                    None => lifecycle::may_start(state, task),
                }
            };
            self.crew.slot.until(is_due).await;
        };
        tokio::select! {
            biased;
            () = self.interrupted() => self.conclude(Outcome::Failed, None),
            () = turn => self.update(|task, now| {
                if task.runs == 0 {
                    task.note(TaskEventKind::TaskSetup, now, "Building Task Directory");
                }
                task.enter(Step::Launching, now);
            }),
        }
    }

    fn with_ingredients<T>(&self, alloc: &Allocation, env: &Env, cook: impl FnOnce(Ingredients) -> T) -> T {
        let task = alloc.task_group().task(&self.name).expect("an allocation keeps its tasks");
        cook(Ingredients { alloc, task, layout: &self.layout, env, node: &self.crew.node.description() })
    }
}
