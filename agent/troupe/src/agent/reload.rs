//! The `config` actor, which reads the config again on request and publishes what can be applied.

use std::sync::Arc;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use troupe_config::{Config, ConfigError, Loaded};
use troupe_supervision::Scope;

use super::{Agent, systemd};

pub struct ConfigActor {
    pub agent: Arc<Agent>,
    pub scope: Scope,
}

impl Actor for ConfigActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        // Requests stay in the mailbox until the whole agent is up.
        let mut is_up = self.agent.is_up.subscribe();
        ctx.wait(async move { _ = is_up.wait_for(|&is_up| is_up).await }.into_actor(self));
    }
}

pub struct Reload;

impl Message for Reload {
    type Result = ();
}

impl Handler<Reload> for ConfigActor {
    type Result = ();

    fn handle(&mut self, _: Reload, ctx: &mut Context<Self>) {
        systemd::reloading();
        let agent = self.agent.clone();
        let load = self.scope.blocking(move || troupe_config::load(&agent.flags));
        // One at a time, so that the last request reads the files last.
        ctx.wait(load.into_actor(self).map(|loaded, this, _| {
            this.apply(loaded);
            systemd::ready();
        }));
    }
}

impl ConfigActor {
    fn apply(&self, loaded: Result<Loaded, ConfigError>) {
        let Loaded { config: new, notices } = match loaded {
            Ok(loaded) => loaded,
            Err(error) => return tracing::error!("the config was not reloaded, and the old one stays:\n{error}"),
        };
        notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        let old = self.agent.config.borrow().clone();
        for setting in Config::needs_restart(&old, &new) {
            tracing::warn!("{setting} has changed, and takes effect only when the agent is restarted");
        }
        tracing::info!("reloaded the config");
        self.agent.adopt(old.reloaded(&new));
    }
}
