//! The `credentials` actor: keeps a task's identities, its Vault token and its Vault secrets valid, and tells the task
//! when a token is replaced. A task that has no `vault` block and shows no identity has no such actor.

mod lease;
mod purse;
mod secrets;
mod tokens;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join, join_all};
use rand::RngExt;
use tokio::time::sleep;
use troupe_drivers::parse_signal;
use troupe_model::TaskEventKind;
use troupe_model::job::{ChangeMode, Task};
use troupe_supervision::{Child, Ended, Spec};
use troupe_transport::Backoff;

use self::purse::Credential;
pub use self::purse::{Purse, Variables};
use crate::folders::Layout;
use crate::node::Crew;
use crate::progress::{Restart, RestartKind};
use crate::{ClientError, task};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(15));

/// A task's hold on its `credentials` actor.
pub struct Credentials {
    child: Child,
    pub purse: Arc<Purse>,
}

impl Credentials {
    pub async fn start(owner: &Crew, task: Task, layout: Layout) -> Self {
        let purse = Arc::new(Purse::open(owner, task, layout).await);
        let (crew, shared) = (owner.for_child(), purse.clone());
        let routine = move |scope| Renewer { crew: crew(scope), purse: shared.clone() }.run();
        Self { child: owner.scope.run(Spec::new("credentials").contained(), routine), purse }
    }

    /// Waits until the task has all its tokens, or Vault has refused it.
    pub async fn ready(&self, crew: &Crew) -> Result<(), String> {
        let (mut contents, mut refusal) = (self.purse.contents.subscribe(), self.purse.refusal.subscribe());
        tokio::select! {
            biased;
            _ = contents.wait_for(|has| self.purse.needed().all(|it| has.valid(&it, crew.now()).is_some())) => Ok(()),
            Ok(why) = refusal.wait_for(Option::is_some) => Err(why.clone().unwrap_or_default()),
        }
    }

    /// The next run begins with the tokens as they are now, and so needs no word of them.
    pub async fn hand_over(&self, crew: &Crew) {
        self.purse.is_newer_than_run.store(false, Ordering::Relaxed);
        self.purse.change(|contents| contents.untold.clear());
        self.purse.save(crew).await;
    }

    pub fn stop(self) -> Ended {
        self.child.stop()
    }
}

struct Renewer {
    crew: Crew,
    purse: Arc<Purse>,
}

/// Paces the tries at one thing, and tells the task's events why they fail.
struct Setbacks {
    backoff: Backoff,
    said: String,
}

impl Default for Setbacks {
    fn default() -> Self {
        Self { backoff: BACKOFF, said: String::new() }
    }
}

impl Renewer {
    async fn run(self) -> Result<(), Infallible> {
        let tokens = join_all(self.purse.kept().into_iter().map(|credential| self.keep_token(credential)));
        match join(join(self.deliver(), self.keep_secrets()), tokens).await.0.0 {}
    }

    fn jitter(&self) -> f64 {
        self.crew.scope.rng().random()
    }

    fn note(&self, kind: TaskEventKind, message: String) {
        self.crew.slot.update_task(&self.purse.task.name, |task| task.note(kind, self.crew.now(), message));
    }

    /// A failure that the next try mends is not worth an event.
    async fn bear(&self, setbacks: &mut Setbacks, why: Option<String>) {
        if let Some(why) = why.filter(|why| *why != setbacks.said && !setbacks.backoff.is_fresh()) {
            setbacks.said.clone_from(&why);
            self.note(TaskEventKind::HookFailed, why);
        }
        sleep(setbacks.backoff.next_pause()).await;
    }

    /// Carries out `change_mode`.
    async fn deliver(&self) -> Infallible {
        let (purse, name) = (&self.purse, &self.purse.task.name);
        loop {
            let _ = purse.contents.subscribe().wait_for(|contents| !contents.untold.is_empty()).await;
            self.crew.slot.until(|state| state.task(name).1.is_up()).await;
            let Some(credential) = purse.contents.borrow().untold.first().cloned() else { continue };
            if self.tell(&credential).await.is_ok() {
                self.crew.slot.saved().await;
                purse.change(|contents| _ = contents.untold.remove(&credential));
                purse.save(&self.crew).await;
            } else {
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn tell(&self, credential: &Credential) -> Result<(), ClientError> {
        let (Crew { node, slot, .. }, task) = (&self.crew, &self.purse.task);
        let (heeded, reason) = match credential {
            Credential::VaultToken => (
                task.vault.as_ref().map(|it| (it.change_mode, &it.change_signal)),
                "Vault: new Vault token acquired".to_owned(),
            ),
            Credential::Identity(name) => {
                let identity = task.declared_identities().find(|identity| identity.name == *name);
                (
                    identity.map(|it| (it.change_mode(), &it.change_signal)),
                    format!("Identity[{name}]: new token acquired"),
                )
            }
        };
        match heeded {
            Some((ChangeMode::Restart, _)) => {
                let restart = Restart { kind: RestartKind::Asked, reason };
                slot.update_task(&task.name, |task| task.order_restart(&restart, self.crew.now()));
            }
            Some((ChangeMode::Signal, signal)) => {
                task::signal(node, slot, &task.name, parse_signal(signal)?, Some(&reason), self.crew.now()).await?;
            }
            _ => {}
        }
        Ok(())
    }
}
