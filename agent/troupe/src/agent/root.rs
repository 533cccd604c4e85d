//! The root of the tree.

use std::sync::Arc;

use actix::{Actor, Context, Handler, Message};
use futures_util::future::join_all;
use troupe_supervision::{Child, ContextExt, Scope, Spec};

use super::reload::ConfigActor;
use super::{Agent, certificates, presence, signals, systemd};

pub struct Root {
    agent: Arc<Agent>,
    scope: Scope,
    presence: Option<Child>,
    is_stopping: bool,
}

impl Root {
    pub fn new(agent: Arc<Agent>, scope: Scope) -> Self {
        Self { agent, scope, presence: None, is_stopping: false }
    }
}

impl Actor for Root {
    type Context = Context<Self>;

    /// They stop in the opposite order: no new requests, then the client while it still has its server.
    fn started(&mut self, ctx: &mut Context<Self>) {
        let (agent, scope) = (&self.agent, &self.scope);
        let (reloads, shutdowns, shared) = (agent.reloads.clone(), agent.shutdowns.clone(), agent.clone());
        scope.run(Spec::new("signals"), move |_| signals::deliver(reloads.clone(), shutdowns.clone()));
        scope.start_at(&agent.reloads, Spec::new("config"), move |scope| ConfigActor { agent: shared.clone(), scope });
        if agent.certificates.is_some() {
            let agent = agent.clone();
            scope.run(Spec::new("certificates"), move |scope| certificates::watch(agent.clone(), scope));
        }
        let server = agent.api.server.as_ref().map(|server| server.start(scope));
        agent.api.keyring.iter().for_each(|keyring| _ = keyring.start(scope));
        let client = agent.api.client.as_ref().map(|client| client.start(scope));
        self.presence = agent.consul.clone().map(|access| {
            let agent = agent.clone();
            scope.run(Spec::new("presence").contained(), move |_| presence::keep(agent.clone(), access.clone()))
        });

        // Until the server has read its disk, the API would show a cluster that has lost everything.
        let starting = scope.starting();
        let parts = async move { join_all(server.iter().chain(&client).map(|part| part.started())).await };
        ctx.after(parts, |root, _, _| {
            root.agent.api.start(&root.scope, root.agent.http.clone());
            drop(starting);
            if !root.is_stopping && !root.agent.is_up.send_replace(true) {
                systemd::ready();
                tracing::info!("the agent is ready");
            }
        });
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Shutdown {
    Interrupt,
    Terminate,
}

impl Message for Shutdown {
    type Result = ();
}

impl Handler<Shutdown> for Root {
    type Result = ();

    fn handle(&mut self, cause: Shutdown, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_stopping, true) {
            return tracing::info!("the agent is stopping already");
        }
        tracing::info!(?cause, "the agent is stopping");
        systemd::stopping();
        let (api, config) = (self.agent.api.clone(), self.agent.config.borrow().clone());
        let is_leaving = match cause {
            Shutdown::Interrupt => config.leave_on_interrupt,
            Shutdown::Terminate => config.leave_on_terminate,
        };
        let presence = self.presence.as_ref().map(Child::stop).zip(self.agent.consul.clone());
        let farewells = async move {
            if let Some((ended, access)) = presence {
                ended.await;
                presence::withdraw(access, &config).await;
            }
            // Any other agent leaves its tasks running, for its successor to take back.
            if let Some(client) = api.client.as_ref().filter(|_| config.dev) {
                client.destroy_all().await;
            }
            if let Some(server) = api.server.as_ref().filter(|_| is_leaving)
                && let Err(error) = server.leave().await
            {
                tracing::warn!("cannot confirm that this server has left the cluster: {error}");
            }
        };
        ctx.after(farewells, |root, (), _| _ = root.agent.api.tree.root().stop());
    }
}
