//! Noticing the nodes that have gone silent.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message};
use tokio::time::Instant;
use troupe_model::{NodeId, NodeStatus};
use troupe_state::Command;
use troupe_state::nodes::NodeCommand;
use troupe_supervision::ContextExt;

use crate::Server;

/// These nodes sent a heartbeat, to this server or another.
pub struct Heard(pub Vec<NodeId>);

impl Message for Heard {
    type Result = ();
}

pub struct Heartbeats {
    server: Server,
    /// For each node that is ready.
    deadlines: BTreeMap<NodeId, Instant>,
}

impl Heartbeats {
    pub fn new(server: Server) -> Self {
        Self { server, deadlines: BTreeMap::new() }
    }

    fn allowance(&self) -> Duration {
        let times = self.server.settings().heartbeats;
        times.ttl + times.grace
    }

    /// Gives each ready node that has no deadline this long, and drops the deadlines of the others.
    fn enrol(&mut self, allowance: Duration) {
        let (state, fresh) = (self.server.store().snapshot(), Instant::now() + allowance);
        let ready = state.nodes.iter().filter(|node| node.status == NodeStatus::Ready).map(|node| node.id());
        self.deadlines = ready.map(|id| (id, self.deadlines.get(&id).copied().unwrap_or(fresh))).collect();
    }

    fn sweep_later(&self, ctx: &mut Context<Self>) {
        let pause = (self.allowance() / 10).max(Duration::from_millis(10));
        let due = Instant::now() + pause;
        ctx.run_later(pause, move |this, ctx| this.sweep(due.elapsed(), ctx));
    }

    fn sweep(&mut self, lateness: Duration, ctx: &mut Context<Self>) {
        self.enrol(self.allowance());
        // While this server stood still it could hear no one, which is not the nodes' fault.
        self.deadlines.values_mut().for_each(|deadline| *deadline += lateness);
        let now = Instant::now();
        let silent: Vec<_> =
            self.deadlines.iter().filter(|&(_, &deadline)| deadline < now).map(|(&id, _)| id).collect();
        if silent.is_empty() {
            return self.sweep_later(ctx);
        }
        silent.iter().for_each(|node| tracing::warn!(%node, "a node missed its heartbeats"));
        let server = self.server.clone();
        // If the write fails, the next sweep finds the same nodes.
        let write = async move { server.write(Command::Node(NodeCommand::Silent(silent))).await };
        ctx.after(write, |this, _, ctx| this.sweep_later(ctx));
    }
}

impl Actor for Heartbeats {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.enrol(self.server.settings().heartbeats.after_failover.max(self.allowance()));
        self.sweep_later(ctx);
    }
}

impl Handler<Heard> for Heartbeats {
    type Result = ();

    fn handle(&mut self, Heard(nodes): Heard, _: &mut Context<Self>) {
        let deadline = Instant::now() + self.allowance();
        self.deadlines.extend(nodes.into_iter().map(|node| (node, deadline)));
    }
}
