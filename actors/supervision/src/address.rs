//! Mailboxes that have a true bound and a depth that can be read, unlike actix's.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;

use actix::dev::{MessageResponse, OneshotSender};
use actix::{Actor, Context, Handler, Message};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

const DEFAULT_CAPACITY: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("the actor's mailbox is full")]
    Full,
    #[error("the actor has stopped")]
    Stopped,
    #[error("the actor ended before it answered")]
    Unanswered,
}

pub(crate) type Envelope<A> = Box<dyn FnOnce(&mut A, &mut Context<A>) + Send>;

/// An actor's mailbox. It can be made before the actor, and stays the same across restarts.
pub struct Address<A: Actor<Context = Context<A>>>(Arc<Mailbox<A>>);

struct Mailbox<A: Actor<Context = Context<A>>> {
    queue: Mutex<Queue<A>>,
    capacity: usize,
    room: Notify,
}

struct Queue<A: Actor<Context = Context<A>>> {
    envelopes: VecDeque<Envelope<A>>,
    reader: Option<Waker>,
    closed: bool,
}

impl<A: Actor<Context = Context<A>>> Address<A> {
    pub fn with_capacity(capacity: usize) -> Self {
        let queue = Mutex::new(Queue { envelopes: VecDeque::new(), reader: None, closed: false });
        Self(Arc::new(Mailbox { queue, capacity, room: Notify::new() }))
    }

    /// Queues a message, or refuses it at once when there is no room.
    pub fn tell<M: Message + Send + 'static>(&self, message: M) -> Result<(), SendError>
    where
        A: Handler<M>,
    {
        let envelope = move |actor: &mut A, ctx: &mut Context<A>| deliver(actor, ctx, message, None);
        self.offer(Box::new(envelope)).map_err(|(error, _)| error)
    }

    /// Queues a message, waiting for room.
    pub async fn send<M: Message + Send + 'static>(&self, message: M) -> Result<(), SendError>
    where
        A: Handler<M>,
    {
        self.enqueue(Box::new(move |actor, ctx| deliver(actor, ctx, message, None))).await
    }

    /// Queues a message, waiting for room, and then for the answer. Once queued, it is handled even if the caller
    /// stops waiting.
    pub async fn ask<M: Message<Result: Send> + Send + 'static>(&self, message: M) -> Result<M::Result, SendError>
    where
        A: Handler<M>,
    {
        let (reply, answer) = oneshot::channel();
        self.enqueue(Box::new(move |actor, ctx| deliver(actor, ctx, message, Some(reply)))).await?;
        answer.await.map_err(|_| SendError::Unanswered)
    }

    async fn enqueue(&self, mut envelope: Envelope<A>) -> Result<(), SendError> {
        loop {
            let room = pin!(self.0.room.notified());
            match self.offer(envelope) {
                Err((SendError::Full, refused)) => envelope = refused,
                settled => return settled.map_err(|(error, _)| error),
            }
            room.await;
        }
    }

    fn offer(&self, envelope: Envelope<A>) -> Result<(), (SendError, Envelope<A>)> {
        let mut queue = self.0.queue.lock();
        if queue.closed {
            return Err((SendError::Stopped, envelope));
        }
        if queue.envelopes.len() >= self.0.capacity {
            return Err((SendError::Full, envelope));
        }
        queue.envelopes.push_back(envelope);
        let reader = queue.reader.take();
        drop(queue);
        reader.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// The next message. If there is none, `reader` is woken when one comes.
    pub(crate) fn next(&self, reader: &Waker) -> Option<Envelope<A>> {
        let mut queue = self.0.queue.lock();
        let envelope = queue.envelopes.pop_front();
        match envelope {
            Some(_) => self.0.room.notify_one(),
            None => queue.reader = Some(reader.clone()),
        }
        envelope
    }

    /// Drops what is queued, and refuses all that follows.
    pub(crate) fn close(&self) {
        let mut queue = self.0.queue.lock();
        queue.closed = true;
        let unread = (std::mem::take(&mut queue.envelopes), queue.reader.take());
        drop(queue);
        drop(unread);
        self.0.room.notify_waiters();
    }

    pub(crate) fn gauge(&self) -> Arc<dyn Gauge> {
        self.0.clone()
    }
}

fn deliver<A, M>(actor: &mut A, ctx: &mut Context<A>, message: M, reply: Option<OneshotSender<M::Result>>)
where
    A: Actor<Context = Context<A>> + Handler<M>,
    M: Message,
{
    actor.handle(message, ctx).handle(ctx, reply);
}

impl<A: Actor<Context = Context<A>>> Default for Address<A> {
    fn default() -> Self {
        Self::with_capacity(DEFAULT_CAPACITY)
    }
}

impl<A: Actor<Context = Context<A>>> Clone for Address<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A mailbox's depth, whatever its actor's type.
pub(crate) trait Gauge: Send + Sync {
    fn depth(&self) -> usize;
}

impl<A: Actor<Context = Context<A>>> Gauge for Mailbox<A> {
    fn depth(&self) -> usize {
        self.queue.lock().envelopes.len()
    }
}
