//! One simulated host: a disk that lasts, and an agent that can be killed at any instant.

use std::sync::Arc;
use std::time::SystemTime;

use actix::{Actor, Context};
use tokio::task::{JoinHandle, LocalSet};
use troupe_state::disk::MemoryDisk;
use troupe_supervision::{Address, Host, Scope, Tree};

pub struct Machine<H> {
    pub name: String,
    pub disk: Arc<MemoryDisk>,
    process: Option<Process<H>>,
}

struct Process<H> {
    handle: H,
    tree: Tree,
    task: JoinHandle<()>,
}

struct Root<F>(F, Scope);

impl<F: Fn(&Scope) + Unpin + 'static> Actor for Root<F> {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.0(&self.1);
    }
}

impl<H: Clone + Unpin + 'static> Machine<H> {
    pub fn new(name: String) -> Self {
        Self { name, disk: Arc::default(), process: None }
    }

    /// The agent's server or client, while it runs.
    pub fn handle(&self) -> Option<&H> {
        self.process.as_ref().map(|process| &process.handle)
    }

    pub fn tree(&self) -> Option<&Tree> {
        self.process.as_ref().map(|process| &process.tree)
    }

    #[expect(clippy::disallowed_methods, reason = "this task is the process, and the machine owns it")]
    pub fn boot(&mut self, seed: u64, now: SystemTime, handle: H, start: fn(&H, &Scope)) {
        let tree = Tree::new("agent", Host::simulated(seed, now));
        let (running, part) = (tree.clone(), handle.clone());
        let root = move |scope| {
            let part = part.clone();
            Root(move |scope: &Scope| start(&part, scope), scope)
        };
        // A set of its own, so that dropping it ends every actor at once, with no goodbye.
        let task = tokio::task::spawn_local(async move {
            LocalSet::new().run_until(running.run(&Address::default(), root)).await.expect("the agent gave up");
        });
        self.process = Some(Process { handle, tree, task });
    }

    /// Ends the agent as `kill -9` would, and loses all that it had not synced.
    pub async fn crash(&mut self) {
        if let Some(Process { task, .. }) = self.process.take() {
            task.abort();
            assert!(task.await.is_err_and(|end| end.is_cancelled()), "{} had stopped by itself", self.name);
        }
        self.disk.cut_power();
    }
}
