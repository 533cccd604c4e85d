//! What only the leader does. The subtree lasts for one term, and takes all that it needs to know from the state.

mod heartbeats;
mod locks;

use actix::{Actor, Context};
use troupe_supervision::{Scope, Spec};

pub use self::heartbeats::{Heard, Heartbeats};
use crate::Server;

pub struct Leader {
    /// Its writes take effect in this term only.
    server: Server,
    scope: Scope,
}

impl Leader {
    pub fn new(server: Server, scope: Scope) -> Self {
        Self { server, scope }
    }

    /// Starts a duty that is a future. A write that fails ends it, and it begins again from the state.
    fn duty<F, E>(&self, spec: Spec, duty: fn(Server, Scope) -> F)
    where
        F: Future<Output = Result<(), E>> + 'static,
        E: std::fmt::Display,
    {
        let server = self.server.clone();
        self.scope.run(spec, move |scope| duty(server.clone(), scope));
    }
}

impl Actor for Leader {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        let server = self.server.clone();
        self.scope
            .start_at(self.server.heartbeats(), Spec::new("heartbeats"), move |_| Heartbeats::new(server.clone()));
        self.duty(Spec::new("locks").contained(), locks::expire);
    }
}
