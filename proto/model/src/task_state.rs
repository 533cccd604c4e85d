//! What has happened to a task.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use crate::{Rfc3339, Timestamp, named, stored};

/// Older events are dropped, so that a task that restarts for ever does not grow.
const EVENTS_KEPT: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskState {
    pub state: TaskPhase,
    pub failed: bool,
    pub restarts: u64,
    pub last_restart: Option<Rfc3339>,
    pub started_at: Option<Rfc3339>,
    pub finished_at: Option<Rfc3339>,
    pub events: VecDeque<TaskEvent>,
}
stored!(TaskState { 1: state, 2: failed, 3: restarts, 4: last_restart, 5: started_at, 6: finished_at, 7: events });

impl TaskEvent {
    pub fn new(kind: TaskEventKind, time: Timestamp, message: impl Into<String>) -> Self {
        Self { kind, time, display_message: message.into(), ..Self::default() }
    }
}

impl TaskState {
    pub fn record(&mut self, event: TaskEvent) {
        if self.events.len() >= EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }
}

named! {
    pub enum TaskPhase { 1: Pending = "pending", 2: Running = "running", 3: Dead = "dead" }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TaskEvent {
    #[serde(rename = "Type")]
    pub kind: TaskEventKind,
    pub time: Timestamp,
    pub display_message: String,
    pub details: BTreeMap<String, String>,
    pub exit_code: i32,
    pub signal: i32,
    pub fails_task: bool,
}
stored!(TaskEvent { 1: kind, 2: time, 3: display_message, 4: details, 5: exit_code, 6: signal, 7: fails_task });

named! {
    pub enum TaskEventKind {
        1: Received = "Received",
        2: TaskSetup = "Task Setup",
        3: SetupFailure = "Setup Failure",
        4: DriverFailure = "Driver Failure",
        5: Started = "Started",
        6: Terminated = "Terminated",
        7: Killing = "Killing",
        8: Killed = "Killed",
        9: RestartSignaled = "Restart Signaled",
        10: Restarting = "Restarting",
        11: NotRestarting = "Not Restarting",
        12: SiblingTaskFailed = "Sibling Task Failed",
        13: AllocUnhealthy = "Alloc Unhealthy",
        14: LeaderTaskDead = "Leader Task Dead",
        15: MainTasksDead = "Main Tasks Dead",
        16: Signaling = "Signaling",
        17: DownloadingArtifacts = "Downloading Artifacts",
        18: FailedArtifactDownload = "Failed Artifact Download",
        19: Template = "Template",
        20: HookMessage = "Task hook message",
        21: HookFailed = "Task hook failed",
        22: ShutdownDelay = "Waiting for shutdown delay",
        23: Driver = "Driver",
    }
}
