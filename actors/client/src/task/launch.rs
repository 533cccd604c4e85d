//! From a task's turn to its running process.

use troupe_drivers::{DriverError, RunSpec};
use troupe_model::{TaskEvent, TaskEventKind, Timestamp};

use super::Runner;
use super::policy::Outcome;
use crate::alloc::lifecycle;
use crate::progress::Step;
use crate::slot::State;

/// Why a run did not begin.
pub struct Setback {
    pub kind: TaskEventKind,
    pub message: String,
    pub outcome: Outcome,
}

impl From<DriverError> for Setback {
    fn from(why: DriverError) -> Self {
        Self { kind: TaskEventKind::DriverFailure, message: why.to_string(), outcome: Outcome::Hopeless }
    }
}

impl Runner {
    pub(super) async fn launch(&mut self) {
        let (slot, interrupted) = (self.crew.slot.clone(), self.interrupted());
        let ready = async {
            let is_due = |state: &State| {
                let is_wanted = state.is_confirmed || self.was_seen_alive;
                match lifecycle::is_poststop(state.task(&self.name).0) {
                    true => is_wanted || state.is_dismissed(),
                    // Its own order to stop may come a moment after the allocation's.
                    false => is_wanted && !state.is_dismissed(),
                }
            };
            slot.until(is_due).await;
            self.prepare().await?;
            let spec = self.equip().await?;
            slot.saved().await;
            Ok(spec)
        };
        let ready = tokio::select! {
            biased;
            () = interrupted => None,
            ready = ready => Some(ready),
        };
        let Some(ready) = ready else { return self.conclude(Outcome::Failed, None) };
        let started = match ready {
            Ok(spec) => self.start(&spec).await,
            Err(setback) => Err(setback),
        };
        match started {
            Ok(at) => self.note_start(at),
            Err(Setback { kind, message, outcome }) => {
                self.conclude(outcome, Some(TaskEvent::new(kind, self.crew.now(), message)));
            }
        }
    }

    /// Describes the run, and has the driver fetch what it needs.
    async fn equip(&self) -> Result<RunSpec, Setback> {
        // The run begins with the files as they are now.
        if self.read(|task| !task.untold.is_empty()) {
            self.update(|task, _| task.untold.clear());
        }
        if let Some(credentials) = &self.credentials {
            credentials.hand_over(&self.crew).await;
        }
        let (alloc, mut env) = self.environment();
        self.add_template_variables(&mut env).await?;
        let spec = self.with_ingredients(&alloc, &env, |it| {
            it.permit(&self.crew.node.settings.borrow()).map(|()| it.spec(self.run_id())).map_err(DriverError::Refused)
        })?;
        let (crew, name) = (&self.crew, &self.name);
        let tell = |news| crew.slot.update_task(name, |task| task.note(TaskEventKind::Driver, crew.now(), news));
        match self.driver.prepare(&spec, &tell).await {
            Ok(()) => Ok(spec),
            Err(why @ DriverError::Refused(_)) => Err(why.into()),
            Err(why @ DriverError::Unreachable(_)) => Err(Setback { outcome: Outcome::Failed, ..why.into() }),
        }
    }

    /// Once the driver has been asked, nothing interrupts the wait for its answer.
    async fn start(&mut self, spec: &RunSpec) -> Result<Timestamp, Setback> {
        let at = self.insist(|| self.driver.start(spec)).await?;
        self.was_seen_alive = true;
        Ok(at)
    }

    pub(super) fn note_start(&self, at: Timestamp) {
        self.update(|task, _| {
            task.note(TaskEventKind::Started, at, "Task started by client");
            task.enter(Step::Running, at);
        });
    }
}
