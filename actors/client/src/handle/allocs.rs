//! What the API can ask about a node's allocations, and do to them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::timeout;
use troupe_drivers::{Usage, Visit, parse_signal};
use troupe_model::{AllocId, AllocReport, Allocation, Timestamp};

use super::Client;
use crate::alloc::{self, lifecycle};
use crate::folders::{AllocFiles, LogReader};
use crate::gc::Demand;
use crate::progress::{Restart, RestartKind, Stage, Step};
use crate::slot::Slot;
use crate::{CheckResult, ClientError, task};

/// How long a reader of logs waits for a new allocation to get its folder.
const FOLDER_PATIENCE: Duration = Duration::from_secs(5);

/// Which of an allocation's tasks to restart.
#[derive(Debug, Clone, PartialEq)]
pub enum RestartScope {
    Task(String),
    Running,
    /// Those that have finished too, in the order of their lifecycle.
    All,
}

/// An allocation on this node, and how it is doing.
pub struct Resident {
    pub alloc: Arc<Allocation>,
    pub report: AllocReport,
    /// It waits for others to give up what it needs.
    pub is_queued: bool,
    /// It waits for its predecessor's data.
    pub is_migrating: bool,
}

impl Client {
    pub fn has_alloc(&self, id: AllocId) -> bool {
        self.node.slot(id).is_some()
    }

    pub fn alloc_count(&self) -> usize {
        self.node.slots.lock().len()
    }

    pub fn allocs(&self) -> Vec<Resident> {
        let resident = |slot: Arc<Slot>| {
            let state = slot.read();
            let (alloc, stage) = (state.alloc.clone(), state.progress.stage);
            let is_migrating =
                stage == Stage::Admitted && alloc.previous.is_some() && state.group().ephemeral_disk.migrate;
            Resident { report: state.progress.report(&alloc), alloc, is_queued: stage == Stage::Queued, is_migrating }
        };
        self.node.all_slots().into_iter().map(resident).collect()
    }

    /// As it was assigned. Its status is the servers', and may be old.
    pub fn alloc(&self, id: AllocId) -> Result<Arc<Allocation>, ClientError> {
        Ok(self.slot(id, None)?.alloc())
    }

    fn slot(&self, id: AllocId, task: Option<&str>) -> Result<Arc<Slot>, ClientError> {
        let slot = self.node.slot(id).ok_or(ClientError::UnknownAlloc(id))?;
        let unknown = task.filter(|name| !slot.read().progress.tasks.contains_key(*name));
        unknown.map_or(Ok(slot), |name| Err(ClientError::UnknownTask(name.to_owned())))
    }

    /// The latest result of each check that has an actor.
    pub fn checks(&self, id: AllocId) -> Result<Vec<CheckResult>, ClientError> {
        Ok(self.slot(id, None)?.checks.all())
    }

    /// Returns once the order is on disk. It uses up none of the restart policy's attempts.
    pub async fn restart(&self, id: AllocId, scope: RestartScope, now: Timestamp) -> Result<(), ClientError> {
        let slot = self.slot(id, if let RestartScope::Task(name) = &scope { Some(name) } else { None })?;
        let order = |kind, what| Restart { kind, reason: format!("User requested {what} to restart") };
        slot.update(|state| {
            if lifecycle::stop_cause(state).is_some() {
                return Err(ClientError::Stopping);
            }
            match scope {
                RestartScope::Task(name) => match state.progress.tasks.get_mut(&name) {
                    Some(task) if task.step == Step::Running => {
                        task.order_restart(&order(RestartKind::Asked, "task"), now)
                    }
                    _ => return Err(ClientError::NotRunning(name)),
                },
                RestartScope::Running => state.progress.order_restart(order(RestartKind::Asked, "running tasks")),
                RestartScope::All => state.progress.order_restart(order(RestartKind::FromTheTop, "all tasks")),
            }
            Ok(())
        })?;
        slot.saved().await;
        Ok(())
    }

    /// Signals one task, or all that run.
    pub async fn signal(
        &self,
        id: AllocId,
        task: Option<&str>,
        signal: &str,
        now: Timestamp,
    ) -> Result<(), ClientError> {
        let (slot, signal) = (self.slot(id, task)?, parse_signal(signal)?);
        for name in running(&slot, task)? {
            task::signal(&self.node, &slot, &name, signal, None, now).await?;
        }
        Ok(())
    }

    /// Runs a command as the task would.
    pub async fn exec(
        &self,
        id: AllocId,
        task: &str,
        command: Vec<String>,
        terminal: bool,
    ) -> Result<Visit, ClientError> {
        if self.node.settings.borrow().disable_remote_exec {
            return Err(ClientError::ExecDisabled);
        }
        let (driver, spec) = task::current_run(&self.node, &*self.slot(id, Some(task))?, task)?;
        Ok(driver.visit(&spec, command, terminal).await?)
    }

    /// What one task uses, or each that runs.
    pub async fn usage(&self, id: AllocId, task: Option<&str>) -> Result<BTreeMap<String, Usage>, ClientError> {
        let slot = self.slot(id, task)?;
        let measure = async |name: String| {
            let (driver, spec) = task::current_run(&self.node, &slot, &name).ok()?;
            Some((name, driver.usage(spec.id).await.ok()?))
        };
        let measured = join_all(running(&slot, task).unwrap_or_default().into_iter().map(measure)).await;
        Ok(measured.into_iter().flatten().collect())
    }

    pub fn files(&self, id: AllocId) -> Result<AllocFiles, ClientError> {
        let tasks = self.slot(id, None)?.read().progress.tasks.keys().cloned().collect();
        Ok(self.node.seams.folders.files(id, tasks)?)
    }

    /// Reads `stdout` or `stderr` of a task from its oldest file on.
    pub async fn logs(&self, id: AllocId, task: &str, stream: &str) -> Result<LogReader, ClientError> {
        let slot = self.slot(id, Some(task))?;
        let housed = slot.until(|state| state.progress.stage >= Stage::Housed);
        timeout(FOLDER_PATIENCE, housed).await.map_err(|_| ClientError::NotRunning(task.to_owned()))?;
        Ok(self.files(id)?.logs(task, stream)?)
    }

    /// Ends when the allocation has, by which time all its output is in its files.
    pub fn ended(&self, id: AllocId) -> impl Future<Output = ()> + use<> {
        let slot = self.node.slot(id);
        async move {
            if let Some(slot) = slot {
                slot.ended().await;
            }
        }
    }

    /// The data that a successor on another node takes over, as a tar file. This waits for the allocation to end.
    pub async fn pack_data(&self, id: AllocId) -> Result<File, ClientError> {
        alloc::inherit::pack(&self.node, &*self.slot(id, None)?).await
    }

    /// Removes the folder of one ended allocation, or of all.
    pub async fn collect(&self, only: Option<AllocId>) -> Result<(), ClientError> {
        if let Some(id) = only
            && self.slot(id, None)?.read().progress.stage != Stage::Ended
        {
            return Err(ClientError::NotEnded);
        }
        let (done, outcome) = oneshot::channel();
        self.node.gc_demands.lock().push(Demand { only, done });
        self.node.gc_wanted.notify_one();
        Ok(outcome.await.map_err(|_| io::Error::other("the collector was restarted"))??)
    }
}

/// The named task if it runs, or with no name all that do.
fn running(slot: &Slot, task: Option<&str>) -> Result<Vec<String>, ClientError> {
    let runs = slot.runs.lock();
    let names: Vec<_> = runs.keys().filter(|name| task.is_none_or(|task| task == *name)).cloned().collect();
    match (names.is_empty(), task) {
        (true, Some(name)) => Err(ClientError::NotRunning(name.to_owned())),
        _ => Ok(names),
    }
}
