use std::fmt::Display;

use actix::{Actor, ActorContext, Context};

use crate::{ContextExt, Scope};

/// An actor that is nothing but a future.
pub(crate) struct Routine<F> {
    scope: Scope,
    future: Option<Box<F>>,
}

impl<F> Routine<F> {
    pub fn new(scope: Scope, future: Option<F>) -> Self {
        Self { scope, future: future.map(Box::new) }
    }
}

impl<F: Future<Output = Result<(), E>> + 'static, E: Display> Actor for Routine<F> {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let Some(future) = self.future.take() else { return ctx.stop() };
        ctx.after(Box::into_pin(future), |routine, result, ctx| match result {
            Ok(()) => ctx.stop(),
            Err(error) => routine.scope.fail(error),
        });
    }
}
