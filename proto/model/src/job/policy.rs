//! What is done when tasks fail, change, move or lose touch. The defaults are those of a service job.

use serde::{Deserialize, Serialize};

use crate::{Duration, named, stored};

/// How a failed task is started again on the same node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct RestartPolicy {
    pub attempts: u32,
    pub interval: Duration,
    pub delay: Duration,
    pub mode: RestartMode,
    pub render_templates: bool,
}

stored!(RestartPolicy { 1: attempts, 2: interval, 3: delay, 4: mode, 5: render_templates });

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            attempts: 2,
            interval: Duration::minutes(30),
            delay: Duration::seconds(15),
            mode: RestartMode::default(),
            render_templates: false,
        }
    }
}

named! {
    /// What happens once an interval's attempts are used up.
    pub enum RestartMode {
        1: Fail = "fail",
        2: Delay = "delay",
    }
}

/// How a failed allocation is replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ReschedulePolicy {
    pub attempts: u32,
    pub interval: Duration,
    pub delay: Duration,
    pub delay_function: DelayFunction,
    pub max_delay: Duration,
    pub unlimited: bool,
}

stored!(ReschedulePolicy { 1: attempts, 2: interval, 3: delay, 4: delay_function, 5: max_delay, 6: unlimited });

impl Default for ReschedulePolicy {
    fn default() -> Self {
        Self {
            attempts: 0,
            interval: Duration::ZERO,
            delay: Duration::seconds(30),
            delay_function: DelayFunction::default(),
            max_delay: Duration::hours(1),
            unlimited: true,
        }
    }
}

impl ReschedulePolicy {
    /// Whether a failed allocation is ever replaced.
    pub fn is_enabled(&self) -> bool {
        self.unlimited || self.attempts > 0
    }
}

named! {
    pub enum DelayFunction {
        1: Exponential = "exponential",
        2: Constant = "constant",
        3: Fibonacci = "fibonacci",
    }
}

/// How a new version replaces the old.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct UpdateStrategy {
    /// Zero turns deployments off.
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Duration,
    pub healthy_deadline: Duration,
    /// Zero fails the deployment at the first unhealthy allocation.
    pub progress_deadline: Duration,
    pub auto_revert: bool,
    pub auto_promote: bool,
    /// A count in a service job, a percentage of the nodes in a system job.
    pub canary: u32,
    /// Paces nothing, and validation says so.
    pub stagger: Duration,
}

stored!(UpdateStrategy {
    1: max_parallel,
    2: health_check,
    3: min_healthy_time,
    4: healthy_deadline,
    5: progress_deadline,
    6: auto_revert,
    7: auto_promote,
    8: canary,
    9: stagger,
});

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            health_check: HealthCheck::default(),
            min_healthy_time: Duration::seconds(10),
            healthy_deadline: Duration::minutes(5),
            progress_deadline: Duration::minutes(10),
            auto_revert: false,
            auto_promote: false,
            canary: 0,
            stagger: Duration::seconds(30),
        }
    }
}

named! {
    /// What makes an allocation healthy.
    pub enum HealthCheck {
        1: Checks = "checks",
        2: TaskStates = "task_states",
        3: Manual = "manual",
    }
}

/// How allocations leave a draining node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Migrate {
    pub max_parallel: u32,
    pub health_check: HealthCheck,
    pub min_healthy_time: Duration,
    pub healthy_deadline: Duration,
}

stored!(Migrate { 1: max_parallel, 2: health_check, 3: min_healthy_time, 4: healthy_deadline });

impl Default for Migrate {
    fn default() -> Self {
        Self {
            max_parallel: 1,
            health_check: HealthCheck::default(),
            min_healthy_time: Duration::seconds(10),
            healthy_deadline: Duration::minutes(5),
        }
    }
}

/// What happens to allocations whose node stops answering.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Disconnect {
    /// How long they count as unknown before they are lost.
    pub lost_after: Duration,
    pub replace: bool,
    pub reconcile: Reconcile,
    /// How long a client that is cut off keeps them running.
    pub stop_on_client_after: Option<Duration>,
}

stored!(Disconnect { 1: lost_after, 2: replace, 3: reconcile, 4: stop_on_client_after });

impl Default for Disconnect {
    fn default() -> Self {
        Self { lost_after: Duration::ZERO, replace: true, reconcile: Reconcile::default(), stop_on_client_after: None }
    }
}

named! {
    /// Which stays when an allocation's node returns and it has been replaced.
    pub enum Reconcile {
        1: BestScore = "best_score",
        2: KeepOriginal = "keep_original",
        3: KeepReplacement = "keep_replacement",
        4: LongestRunning = "longest_running",
    }
}
