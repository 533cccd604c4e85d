//! Notes how a run ended, and carries out what the restart policy says.

use rand::RngExt;
use troupe_drivers::{End, Exit};
use troupe_model::{TaskEvent, TaskEventKind, Timestamp};

use super::Runner;
use super::policy::{self, Case, Next, Outcome};
use crate::alloc::lifecycle;
use crate::progress::{Interrupt, Step};

impl Runner {
    /// Takes the next step. `event` says how the run ended, or why there was none.
    pub(super) fn conclude(&self, outcome: Outcome, event: Option<TaskEvent>) {
        let (now, jitter) = (self.crew.now(), self.crew.scope.rng().random());
        self.crew.slot.update(|state| {
            let (alloc, is_stopping) = (state.alloc.clone(), lifecycle::stop_cause(state).is_some());
            let task = alloc.task_group().task(&self.name).expect("an allocation keeps its tasks");
            let its = state.progress.task(&self.name);
            let has_hook = lifecycle::hook(task).is_some();
            let is_finite = if has_hook { !lifecycle::is_sidecar(task) } else { alloc.job.kind.is_batch() };
            // One that ends while it waits for its turn to be stopped has neither failed nor a future.
            let interrupt =
                its.interrupt.max((is_stopping && !lifecycle::is_poststop(task)).then_some(Interrupt::Stop));
            let case = Case { policy: &task.restart_policy, is_finite, outcome, interrupt };

            event.into_iter().for_each(|event| its.state.record(event));
            let step = match policy::decide(&case, &mut its.attempts, now, jitter) {
                Next::Finish => {
                    if its.interrupt.is_some() && its.step == Step::Running {
                        its.note(TaskEventKind::Killed, now, "Task successfully killed");
                    }
                    Step::Dead
                }
                Next::GiveUp(why) => {
                    its.fail(TaskEventKind::NotRestarting, now, why);
                    Step::Dead
                }
                Next::RestartIn(delay, why) => {
                    let details = [("restart_reason", why.to_owned()), ("start_delay", delay.0.to_string())];
                    let event = TaskEvent::new(TaskEventKind::Restarting, now, format!("Task restarting in {delay}"));
                    its.state.record(with_details(event, details));
                    its.count_restart(now);
                    Step::BackingOff(now + delay)
                }
                Next::AwaitTurn => {
                    its.count_restart(now);
                    Step::Waiting
                }
            };
            its.enter(step, now);
        });
    }
}

pub fn terminated(Exit { end, out_of_memory, .. }: Exit, at: Timestamp) -> TaskEvent {
    let signal = if let End::Signalled(signal) = end { signal } else { 0 };
    let cause = match end {
        _ if out_of_memory => "OOM Killed",
        End::Lost => "the task's process is gone, and how it ended is not known",
        _ => "",
    };
    let mut message = format!("Exit Code: {}", end.code());
    message.extend((signal != 0).then(|| format!(", Signal: {signal}")));
    message.extend((!cause.is_empty()).then(|| format!(", Exit Message: {cause:?}")));
    let details = [
        ("exit_code", end.code().to_string()),
        ("signal", signal.to_string()),
        ("oom_killed", out_of_memory.to_string()),
        ("exit_message", cause.to_owned()),
    ];
    with_details(
        TaskEvent { exit_code: end.code(), signal, ..TaskEvent::new(TaskEventKind::Terminated, at, message) },
        details,
    )
}

fn with_details<const N: usize>(event: TaskEvent, details: [(&str, String); N]) -> TaskEvent {
    TaskEvent { details: details.map(|(key, value)| (key.to_owned(), value)).into(), ..event }
}
