//! Blocking queries that are alike wait as one, so that waking hundreds costs little more than sending their replies.
//!
//! Each runs its own handler as far as the wait, which checks its rights and makes the read consistent. There it gives
//! way to a like query that is waiting already, and whose reply will therefore be at least as new.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, WeakShared};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

use super::page::{Page, Reader};
use crate::error::{ApiError, Reply};
use crate::request::Request;

const LONGEST_GATHERING: Duration = Duration::from_secs(1);

/// While its request waits, this holds the time until which others may join it.
#[derive(Clone, Default)]
pub struct Gathering(Rc<Cell<Option<Instant>>>);

impl Gathering {
    /// The wait is longer by the time in which others may join, so that none is answered early. Nomad's callers allow
    /// for a sixteenth more.
    pub async fn wait<T>(&self, patience: Duration, news: impl Future<Output = T>) -> Result<T, Elapsed> {
        let gathering = LONGEST_GATHERING.min(patience / 16);
        self.0.set(Some(Instant::now() + gathering));
        timeout(patience + gathering, news).inspect(|_| self.0.set(None)).await
    }

    fn is_open(&self) -> bool {
        self.0.get().is_some_and(|until| Instant::now() < until)
    }
}

/// The address, and who asks.
type Query = (String, Reader);
type Answer = LocalBoxFuture<'static, Result<Page, ApiError>>;

thread_local! {
    /// The latest crowd for each query.
    static CROWDS: RefCell<HashMap<Query, (Gathering, WeakShared<Answer>)>> = RefCell::default();
}

/// Runs the request's handler.
pub async fn answer(mut request: Request) -> Reply {
    let handler = &request.route.handler;
    if !request.http.method().is_safe() || request.param("index").is_none() {
        return handler(request).await;
    }
    let query = (request.address().to_owned(), Reader::of(&request));
    let gathering = request.gathering.insert(Gathering::default()).clone();
    let mut reply = handler(request);
    let unless_waiting = poll_fn(|task| match reply.poll_unpin(task) {
        Poll::Pending if gathering.is_open() => Poll::Ready(None),
        polled => polled.map(Some),
    });
    match unless_waiting.await {
        Some(reply) => reply,
        None => Ok(join(query, gathering, reply).await?.to_response()),
    }
}

/// The crowd owns its handler, so it goes on until the last of its callers hangs up.
fn join(query: Query, gathering: Gathering, reply: LocalBoxFuture<'static, Reply>) -> Shared<Answer> {
    let open = CROWDS.with_borrow(|crowds| crowds.get(&query).filter(|crowd| crowd.0.is_open())?.1.upgrade());
    open.unwrap_or_else(|| {
        let listing = Listing(query.clone(), gathering.clone());
        let answer = async move { Page::new(listing.reader(), reply.await?) }.boxed_local().shared();
        CROWDS.with_borrow_mut(|crowds| crowds.extend(answer.downgrade().map(|weak| (query, (gathering, weak)))));
        answer
    })
}

/// Takes a crowd off the list when it ends, unless a later one has its place.
struct Listing(Query, Gathering);

impl Listing {
    fn reader(&self) -> &Reader {
        &self.0.1
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let Self(query, Gathering(own)) = self;
        CROWDS.with_borrow_mut(|crowds| {
            if crowds.get(query).is_some_and(|(Gathering(listed), _)| Rc::ptr_eq(listed, own)) {
                crowds.remove(query);
            }
        });
    }
}
