//! The order in which a group's tasks start and stop.

use troupe_model::job::{Hook, Task};

use crate::progress::{Interrupt, RestartKind, Step, TaskProgress};
use crate::slot::State;

#[derive(Debug, Clone, PartialEq)]
pub enum StopCause {
    Dismissed,
    Failed(String),
    LeaderEnded,
    /// Only sidecars are left, if anything.
    WorkDone,
}

pub fn hook(task: &Task) -> Option<Hook> {
    task.lifecycle.as_ref().map(|lifecycle| lifecycle.hook)
}

pub fn is_sidecar(task: &Task) -> bool {
    task.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.sidecar) && !is_poststop(task)
}

pub fn is_poststop(task: &Task) -> bool {
    hook(task) == Some(Hook::Poststop)
}

fn before_poststop(state: &State) -> impl Iterator<Item = (&Task, &TaskProgress)> + Clone {
    state.tasks().filter(|(task, _)| !is_poststop(task))
}

/// Why the allocation must stop, if it must. Once there is a cause, there always is.
pub fn stop_cause(state: &State) -> Option<StopCause> {
    let tasks = before_poststop(state);
    if state.progress.dismissed {
        Some(StopCause::Dismissed)
    } else if let Some((task, _)) = tasks.clone().find(|(_, its)| its.state.failed) {
        Some(StopCause::Failed(task.name.clone()))
    } else if tasks.clone().any(|(task, its)| task.leader && its.step == Step::Dead) {
        Some(StopCause::LeaderEnded)
    } else {
        tasks.into_iter().all(|(task, its)| is_sidecar(task) || its.step == Step::Dead).then_some(StopCause::WorkDone)
    }
}

/// Whether the allocation is about to signal its tasks, so that nothing may be listed or checked.
pub fn is_hushed(state: &State) -> bool {
    state.progress.restart.is_some() || stop_cause(state).is_some()
}

/// Whether it is the turn of a task that waits.
pub fn may_start(state: &State, task: &Task) -> bool {
    let all = |hook_of_those, have: fn(&Task, &TaskProgress) -> bool| {
        state.tasks().filter(|(task, _)| hook(task) == hook_of_those).all(|(task, its)| have(task, its))
    };
    let from_the_top = Some(Interrupt::Restart(RestartKind::FromTheTop));
    match hook(task) {
        Some(Hook::Poststop) => before_poststop(state).all(|(_, its)| its.step == Step::Dead),
        _ if is_hushed(state) || state.tasks().any(|(_, its)| its.interrupt == from_the_top) => false,
        Some(Hook::Prestart) => true,
        None => all(Some(Hook::Prestart), |task, its| its.step == Step::Dead || (is_sidecar(task) && its.is_up())),
        Some(Hook::Poststart) => all(None, |_, its| matches!(its.step, Step::Running | Step::Dead)),
    }
}

/// The tasks to tell to stop now: first the leader, then the others, then the sidecars that serve them.
pub fn next_to_stop(state: &State) -> Vec<String> {
    let wave = |task: &Task| (!task.leader, is_sidecar(task));
    let living = before_poststop(state).filter(|(_, its)| its.step != Step::Dead);
    let first = living.clone().map(|(task, _)| wave(task)).min();
    let due = living.filter(|(task, its)| Some(wave(task)) == first || its.step != Step::Running);
    due.filter(|(_, its)| its.interrupt != Some(Interrupt::Stop)).map(|(task, _)| task.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::state;

    #[test]
    fn tasks_start_in_the_order_of_their_hooks() {
        for (tasks, starting) in [
            ("prestart prestart+sidecar main poststart poststop", "prestart prestart+sidecar"),
            ("prestart:running prestart+sidecar:running main", ""),
            ("prestart:done prestart+sidecar:crashed main", ""),
            ("prestart:done prestart+sidecar:running main poststart poststop", "main"),
            ("prestart:failed main poststop", ""),
            ("prestart main:restarting", ""),
            ("main:running other poststart", "other"),
            ("main:running poststart poststop", "poststart"),
            ("main:done poststart poststop", "poststart"),
            ("main:failed poststart:done poststop", "poststop"),
        ] {
            let state = state(tasks);
            let due = state.tasks().filter(|(task, its)| its.step == Step::Waiting && may_start(&state, task));
            assert_eq!(due.map(|(task, _)| &task.name[..]).collect::<Vec<_>>().join(" "), starting, "{tasks}");
        }
    }

    #[test]
    fn a_group_stops_when_a_task_fails_or_its_work_is_done() {
        for (tasks, cause) in [
            ("prestart:done main:crashed", None),
            ("main:done other:running", None),
            ("main:done poststart:running", None),
            ("main:failed other:running", Some(StopCause::Failed("main".into()))),
            ("leader:done other:running", Some(StopCause::LeaderEnded)),
            ("prestart+sidecar:running main:done poststop", Some(StopCause::WorkDone)),
        ] {
            assert_eq!(stop_cause(&state(tasks)), cause, "{tasks}");
        }
    }

    #[test]
    fn the_leader_stops_first_and_sidecars_last() {
        for (tasks, stopping) in [
            ("prestart+sidecar:running leader:running main:running other:crashed poststop", "leader other"),
            ("prestart+sidecar:running leader:done main:running other:running", "main other"),
            ("prestart+sidecar:running main:done poststop", "prestart+sidecar"),
        ] {
            assert_eq!(next_to_stop(&state(tasks)).join(" "), stopping, "{tasks}");
        }
    }
}
