//! A task while it runs: its services and checks, its stopping, and its end.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::time::sleep;
use troupe_drivers::{End, Exit, RunId, Signal, parse_signal};
use troupe_model::{Allocation, Duration, TaskEventKind};

use super::conclude::terminated;
use super::launch::Setback;
use super::policy::Outcome;
use super::{Runner, wait_out};
use crate::alloc::lifecycle;
use crate::check::{self, Checks};
use crate::progress::Interrupt;
use crate::services;

impl Runner {
    /// Stays with a run until it has ended, by itself or by order.
    pub(super) async fn attend(&mut self) {
        if self.socket.is_none() {
            Box::pin(self.restore_socket()).await;
        }
        Box::pin(self.keep_credentials()).await;
        self.watch_templates();
        let (run, mut checks) = (self.run_id(), Checks::default());
        let exit = tokio::select! {
            biased;
            never = async {
                self.serve(&mut checks).await;
                Box::pin(self.bring_down(run)).await
            } => match never {},
            exit = self.insist(|| self.driver.wait(run)) => exit,
            never = self.take_calls() => match never {},
        };
        let exit = exit.unwrap_or(Exit { at: self.crew.now(), ..Exit::default() });
        Box::pin(self.close(run, exit, checks)).await;
    }

    /// Keeps the task's services listed and its checks running, until the task is interrupted.
    async fn serve(&self, checks: &mut Checks) {
        let (slot, mut shown) = (&self.crew.slot, None::<Arc<Allocation>>);
        let mut changes = slot.changes();
        loop {
            let (is_interrupted, is_hushed, is_current) = {
                let state = changes.borrow_and_update();
                let (task, its) = state.task(&self.name);
                let is_current = shown.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, &state.alloc));
                (its.interrupt.is_some(), lifecycle::is_hushed(&state) && !lifecycle::is_poststop(task), is_current)
            };
            if is_interrupted || is_hushed {
                shown = None;
                if self.read(|task| !task.services.is_empty()) {
                    self.update(|task, _| task.services.clear());
                }
                checks.stop().await;
                if is_interrupted {
                    return;
                }
            } else if !is_current {
                shown = Some(Box::pin(self.show(checks)).await);
            }
            let _ = changes.changed().await;
        }
    }

    /// Returns the version of the assignment that it has shown.
    async fn show(&self, checks: &mut Checks) -> Arc<Allocation> {
        let (alloc, mut env) = self.environment();
        if let Err(Setback { message, .. }) = self.add_template_variables(&mut env).await {
            tracing::warn!(alloc_id = %alloc.id, task = self.name, "{message}");
        }
        if !self.crew.slot.read().task(&self.name).0.services.is_empty() {
            env.driver_address = self.insist(|| self.driver.address(self.run_id())).await.unwrap_or_default();
        }
        let (spec, entries) = self.with_ingredients(&alloc, &env, |it| {
            (it.spec(self.run_id()), services::entries(&alloc, Some(&self.name), &it.task.services, &env, it.node))
        });
        self.crew.slot.runs.lock().insert(self.name.clone(), Arc::new(spec));
        if self.read(|task| task.services != entries) {
            self.update(|task, _| task.services = entries);
        }
        checks.list(&self.crew, &alloc, Some(&self.name), &env);
        let declared = check::declared(&alloc);
        checks.set(&self.crew, &alloc, declared.iter().filter(|check| check.owner.as_ref() == Some(&self.name)), &env);
        alloc
    }

    /// Asks the process to end, and then makes it. The caller sees that it has.
    async fn bring_down(&self, run: RunId) -> Infallible {
        let (delay, signal, patience) = {
            let state = self.crew.slot.read();
            let (task, _) = state.task(&self.name);
            let signal = parse_signal(&task.kill_signal).ok();
            (task.shutdown_delay, signal, task.kill_timeout.min(self.crew.node.settings.borrow().max_kill_timeout))
        };
        if delay > Duration::ZERO {
            let message = format!("Waiting for shutdown_delay of {delay} before killing the task.");
            self.update(|task, now| task.note(TaskEventKind::ShutdownDelay, now, message));
        }
        wait_out(&self.crew, delay).await;
        if self.read(|task| task.interrupt == Some(Interrupt::Stop)) {
            let message = format!("Sent interrupt. Waiting {patience} before force killing");
            self.update(|task, now| task.note(TaskEventKind::Killing, now, message));
        }
        for signal in [signal, Some(Signal::SIGKILL)] {
            let send = || signal.map_or_else(|| self.driver.interrupt(run), |signal| self.driver.signal(run, signal));
            if let Err(why) = self.insist(send).await {
                tracing::warn!(alloc_id = %run.alloc, task = self.name, "cannot signal the task: {why}");
            }
            sleep(patience.to_std()).await;
        }
        std::future::pending().await
    }

    async fn close(&mut self, run: RunId, exit: Exit, mut checks: Checks) {
        self.crew.slot.runs.lock().remove(&self.name);
        checks.stop().await;
        self.was_seen_alive |= exit.end != End::Lost && Some(&exit.at) >= self.crew.node.started.get();
        let outcome = match exit.end {
            End::Exited(0) => Outcome::Succeeded,
            End::Lost => Outcome::Lost,
            End::Exited(_) | End::Signalled(_) => Outcome::Failed,
        };
        self.conclude(outcome, Some(terminated(exit, self.crew.now())));
        self.crew.slot.saved().await;
        // If this fails, a small record stays until the allocation is collected.
        let _ = self.driver.forget(run).await;
    }
}
