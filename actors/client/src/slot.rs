//! What the actors of one allocation share. It outlives them all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use troupe_drivers::RunSpec;
use troupe_model::job::{Task, TaskGroup};
use troupe_model::{AllocId, Allocation, Timestamp};

use crate::backlog::Backlog;
use crate::check::Results;
use crate::progress::{Progress, Stage, TaskProgress};
use crate::vault::Caller;

/// How long a stop waits for the servers to take its services off their list.
const UNLISTING_PATIENCE: Duration = Duration::from_secs(5);

pub struct State {
    pub alloc: Arc<Allocation>,
    pub progress: Progress,
    /// Whether the servers have spoken of it since this agent started.
    pub is_confirmed: bool,
    /// The servers have forgotten it, so nobody will ask for its files.
    pub is_forgotten: bool,
    /// Its folder is gone, and its record is to follow.
    pub is_removed: bool,
}

impl State {
    pub fn is_dismissed(&self) -> bool {
        self.progress.dismissed
    }

    pub fn group(&self) -> &TaskGroup {
        self.alloc.task_group()
    }

    /// An update in place keeps the group's tasks, so a name that was good stays good.
    pub fn task(&self, name: &str) -> (&Task, &TaskProgress) {
        (self.group().task(name).expect("an allocation keeps its tasks"), &self.progress.tasks[name])
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&Task, &TaskProgress)> + Clone {
        self.group().tasks.iter().map(|task| (task, &self.progress.tasks[&task.name]))
    }
}

/// The latest versions of the state that are on disk, and that the servers have.
#[derive(Clone, Copy)]
pub struct Marks {
    pub saved: u64,
    pub reported: u64,
}

pub struct Slot {
    pub id: AllocId,
    state: watch::Sender<State>,
    pub marks: watch::Sender<Marks>,
    pub checks: Results,
    /// What each running task was started with.
    pub runs: Mutex<BTreeMap<String, Arc<RunSpec>>>,
    /// Each task's, to be revoked when the allocation ends. Until then a task that has finished may have leases in use.
    pub vault_tokens: Mutex<BTreeMap<String, Caller>>,
    /// Held while its network is set up or removed.
    pub wiring: Arc<tokio::sync::Mutex<()>>,
    unsaved: Arc<Backlog<()>>,
}

impl Slot {
    /// For an allocation that the servers have just assigned. It is saved at its first update.
    pub fn assigned(alloc: Arc<Allocation>, now: Timestamp, unsaved: Arc<Backlog<()>>) -> Arc<Self> {
        let progress = Progress { dismissed: !alloc.is_live(), ..Progress::new(&alloc, now) };
        let slot = Self::restored(alloc, progress, unsaved);
        slot.state.send_modify(|state| state.is_confirmed = true);
        slot
    }

    pub fn restored(alloc: Arc<Allocation>, progress: Progress, unsaved: Arc<Backlog<()>>) -> Arc<Self> {
        let (id, version) = (alloc.id, progress.version);
        let marks = watch::Sender::new(Marks { saved: version, reported: version });
        let state = State { alloc, progress, is_confirmed: false, is_forgotten: false, is_removed: false };
        let (checks, runs, vault_tokens) = Default::default();
        Arc::new(Self {
            id,
            state: watch::Sender::new(state),
            marks,
            checks,
            runs,
            vault_tokens,
            wiring: Arc::default(),
            unsaved,
        })
    }

    /// Never hold this across an `await` or an update.
    pub fn read(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub fn alloc(&self) -> Arc<Allocation> {
        self.read().alloc.clone()
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Changes the state, wakes the allocation's actors, and has it saved and then reported.
    pub fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| {
            state.progress.version += 1;
            result = Some((state.progress.version, change(state)));
        });
        let (version, result) = result.expect("the closure has run");
        self.unsaved.put(self, version, ());
        result
    }

    /// For a step on the way to a launch. It can be taken again, so it is saved with the launch and costs no write.
    pub fn advance(&self, stage: Stage) {
        self.state.send_modify(|state| state.progress.stage = stage);
    }

    pub fn update_task<T>(self: &Arc<Self>, name: &str, change: impl FnOnce(&mut TaskProgress) -> T) -> T {
        self.update(|state| change(state.progress.task(name)))
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ = self.changes().wait_for(holds).await;
    }

    pub async fn ended(&self) {
        self.until(|state| state.progress.stage == Stage::Ended).await;
    }

    /// Waits until the state as it is now is on disk.
    pub async fn saved(&self) {
        let version = self.read().progress.version;
        let _ = self.marks.subscribe().wait_for(|marks| marks.saved >= version).await;
    }

    /// Waits until the servers have the state as it is now, but not for long: they may be out of reach.
    pub async fn reported(&self) {
        let (version, mut marks) = (self.read().progress.version, self.marks.subscribe());
        let _ = tokio::time::timeout(UNLISTING_PATIENCE, marks.wait_for(|marks| marks.reported >= version)).await;
    }

    pub fn is_reported(&self) -> bool {
        self.marks.borrow().reported >= self.read().progress.version
    }
}
