//! The task behind each node: it builds the actor, sees it end, and decides what follows.

use std::sync::Arc;

use actix::{Actor, Context};
use rand::RngExt;
use tokio::time::{Instant, sleep, timeout};

use crate::backoff::Backoff;
use crate::life::Life;
use crate::node::{Node, Order};
use crate::spec::OnCrash;
use crate::{ActorState, Address, Failure, Scope};

/// Runs incarnations until one stops, or until there is no other to try.
pub(crate) async fn supervise<A: Actor<Context = Context<A>>>(
    node: &Arc<Node>,
    mailbox: &Address<A>,
    mut factory: impl FnMut(Scope) -> A,
) -> Result<(), Failure> {
    let mut backoff = Backoff::default();
    node.status.lock().mailbox = Some(mailbox.gauge());
    if node.status.lock().order == Some(Order::Stop) {
        return Ok(());
    }
    loop {
        let began = Instant::now();
        let end = incarnate(node, mailbox, &mut factory).await;
        let lived = began.elapsed();
        let next = if end == Order::Stop { ActorState::Stopping } else { ActorState::Restarting };
        let failure = node.update(|status| {
            status.state = next;
            status.order.take_if(|order| matches!(order, Order::Fail(_)));
            let Order::Fail(reason) = &end else { return None };
            Some(status.last_failure.insert(Failure { reason: reason.clone(), at: (node.shared.host.clock)() }).clone())
        });
        node.stop_children().await;

        if let Some(failure) = failure {
            if node.parent.strong_count() == 0 {
                return Err(failure);
            }
            tracing::error!(actor = node.path(), "actor failed: {failure}");
            let pause = backoff.crashed(lived, node.shared.host.rng().random());
            match node.spec.on_crash {
                OnCrash::End => return Err(failure),
                OnCrash::RestartThenEscalate if backoff.is_exhausted() => {
                    let reason = format!("{} keeps failing: {failure}", node.spec.segment());
                    node.parent.upgrade().inspect(|parent| parent.order(Order::Fail(reason)));
                    return Err(failure);
                }
                _ => drop(timeout(pause, node.ordered()).await),
            }
        }
        if end == Order::Stop || node.spec.on_crash == OnCrash::End || !node.renew() {
            return Ok(());
        }
    }
}

/// Runs one incarnation until its actor is dropped, and says why it ended.
async fn incarnate<A: Actor<Context = Context<A>>>(
    node: &Arc<Node>,
    mailbox: &Address<A>,
    factory: &mut impl FnMut(Scope) -> A,
) -> Order {
    let outcome = |end: Result<(), String>| match (end, node.status.lock().order.clone()) {
        (Err(panic), _) => Order::Fail(panic),
        (Ok(()), order) => order.unwrap_or(Order::Stop),
    };
    let scope = Scope::of(node);
    let starting = scope.starting();
    let mut life = match Life::begin(node, mailbox, || factory(scope)) {
        Ok(life) => life,
        Err(panic) => return Order::Fail(panic),
    };

    // The first poll of `life` runs the actor's `started`. Only then does the other branch let it count as running.
    let order = tokio::select! {
        biased;
        end = &mut life => return outcome(end),
        order = async { drop(starting); node.ordered().await } => order,
    };
    if matches!(order, Order::Fail(_)) {
        return order;
    }

    node.update(|status| status.state = ActorState::Stopping);
    tokio::select! {
        biased;
        end = &mut life => return outcome(end),
        () = node.stop_children() => life.ask_to_stop(),
    }
    tokio::select! {
        biased;
        end = &mut life => outcome(end),
        () = Box::pin(sleep(node.spec.grace)) => {
            tracing::warn!(actor = node.path(), "actor did not stop within {:?}, and is dropped", node.spec.grace);
            order
        }
    }
}
