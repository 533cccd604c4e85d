use actix::{Actor, ActorFutureExt, AsyncContext, Context, SpawnHandle, fut};
use tokio::sync::watch;

/// Ways for an actor to wait while it goes on answering. What it waits for is dropped when the actor ends.
pub trait ContextExt<A: Actor<Context = Context<A>>> {
    /// Runs `future`, then `then` with its output.
    fn after<F: Future + 'static>(
        &mut self,
        future: F,
        then: impl FnOnce(&mut A, F::Output, &mut Context<A>) + 'static,
    ) -> SpawnHandle;

    /// Calls `changed` with the value that `source` has now, and with the latest after each change.
    fn follow<T: Clone + 'static>(
        &mut self,
        source: watch::Receiver<T>,
        changed: impl FnMut(&mut A, T, &mut Context<A>) + 'static,
    );
}

impl<A: Actor<Context = Context<A>>> ContextExt<A> for Context<A> {
    fn after<F: Future + 'static>(
        &mut self,
        future: F,
        then: impl FnOnce(&mut A, F::Output, &mut Context<A>) + 'static,
    ) -> SpawnHandle {
        self.spawn(fut::wrap_future(future).map(move |output, actor, ctx| then(actor, output, ctx)))
    }

    fn follow<T: Clone + 'static>(
        &mut self,
        mut source: watch::Receiver<T>,
        changed: impl FnMut(&mut A, T, &mut Context<A>) + 'static,
    ) {
        source.mark_changed();
        await_change(self, source, changed);
    }
}

fn await_change<A: Actor<Context = Context<A>>, T: Clone + 'static>(
    ctx: &mut Context<A>,
    mut source: watch::Receiver<T>,
    mut changed: impl FnMut(&mut A, T, &mut Context<A>) + 'static,
) {
    ctx.after(async move { source.changed().await.map(|()| source) }, move |actor, source, ctx| {
        if let Ok(mut source) = source {
            let value = source.borrow_and_update().clone();
            changed(actor, value, ctx);
            await_change(ctx, source, changed);
        }
    });
}
