//! Reading the state: consistency and blocking, written once for every route.

pub mod crowd;
mod lists;
mod page;
pub mod shelf;

use std::ops::Deref;
use std::sync::Arc;

use actix_web::http::header::{HeaderName, HeaderValue};
use serde::Serialize;
use troupe_model::{Duration, Index};
use troupe_state::{InState, State, Subject, Topic};

use crate::error::{ApiError, Reply};
use crate::request::Request;

const USUAL_WAIT: Duration = Duration::minutes(5);
const LONGEST_WAIT: Duration = Duration::minutes(10);

impl Request {
    /// The state: with every acknowledged write or, under `?stale`, as this server has it.
    pub async fn state(&self) -> Result<Arc<State>, ApiError> {
        let is_local = self.flag("stale")? | self.has_just_caught_up();
        let state = if is_local { self.server().store().snapshot() } else { self.server().read().await? };
        self.readmit(&state).map(|()| state)
    }

    /// Reads the state. Under `?index=`, it first waits until what the route shows is newer, or `?wait=` is over.
    /// `index_of` says when that last changed, and `topics` are where to listen for it.
    pub async fn wait(&self, topics: &[Topic], index_of: impl Fn(&State) -> Index) -> Result<Seen<'_>, ApiError> {
        // Zero would mean "do not block" to a caller that sends it back.
        let seen = |state: Arc<State>| Seen { request: self, index: index_of(&state).max(1), state };
        let known = self.parsed::<Index>("index")?.unwrap_or(0);
        let patience = self.parsed::<Duration>("wait")?.filter(|wait| !wait.is_zero()).unwrap_or(USUAL_WAIT);
        let now = seen(self.state().await?);
        if now.index > known {
            return Ok(now);
        }
        drop(now);
        let news = self.server().store().until(topics, |state| Some(seen(state.clone())).filter(|it| it.index > known));
        match self.gathering.clone().unwrap_or_default().wait(patience.min(LONGEST_WAIT).to_std(), news).await {
            Ok(news) => self.readmit(&news).map(|()| news),
            Err(_) => Ok(seen(self.state().await?)),
        }
    }

    /// [`wait`](Self::wait) for a whole table.
    pub async fn table<R: InState>(&self) -> Result<Seen<'_>, ApiError> {
        self.wait(&[Topic::table::<R>()], |state| R::table(state).index()).await
    }

    /// [`wait`](Self::wait) for one row.
    pub async fn row<R: InState>(&self, key: &R::Key) -> Result<Seen<'_>, ApiError> {
        let index_of = |state: &State| match R::table(state).get(key) {
            Some(row) => row.stamps().modify_index,
            None => R::table(state).index(),
        };
        self.wait(&[Topic::row::<R>(key)], index_of).await
    }

    /// [`wait`](Self::wait) for the rows that have a subject.
    pub async fn about<R: InState>(&self, subject: &Subject) -> Result<Seen<'_>, ApiError> {
        let index_of = |state: &State| R::table(state).index_of(R::table(state).about(subject.clone()));
        self.wait(&[Topic::about::<R>(subject)], index_of).await
    }
}

/// A state, and the index of what the route shows of it.
pub struct Seen<'a> {
    request: &'a Request,
    state: Arc<State>,
    index: Index,
}

impl Deref for Seen<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Seen<'_> {
    pub fn reply(&self, value: &impl Serialize) -> Reply {
        self.with_headers(self.request.reply(value))
    }

    /// A record, which must follow from the state alone. A 404 has an index all the same, so that a caller can wait
    /// for the thing to appear.
    pub fn found(&self, what: &str, value: Option<impl Serialize>) -> Reply {
        self.found_as(what, value, |value| value)
    }

    /// The same, for a view that is worth making only if it is to be written.
    pub fn found_as<R, V: Serialize>(&self, what: &str, record: Option<R>, view: impl FnOnce(R) -> V) -> Reply {
        match record {
            Some(record) => self.share(|| self.request.reply(&view(record))),
            None => self.with_headers(Ok(ApiError::not_found(what).into_response())),
        }
    }

    /// What `write` gives, unless the same has just been written.
    fn share(&self, write: impl FnOnce() -> Reply) -> Reply {
        self.with_headers(shelf::reply(self.request, &self.state, write))
    }

    fn with_headers(&self, reply: Reply) -> Reply {
        const NAMES: [HeaderName; 3] = [
            HeaderName::from_static("x-nomad-index"),
            HeaderName::from_static("x-nomad-knownleader"),
            HeaderName::from_static("x-nomad-lastcontact"),
        ];
        let (mut response, server) = (reply?, self.request.server());
        let has_leader = HeaderValue::from_static(if server.has_leader() { "true" } else { "false" });
        let values = [self.index.into(), has_leader, (server.out_of_touch().as_millis() as u64).into()];
        NAMES.into_iter().zip(values).for_each(|(name, value)| _ = response.headers_mut().insert(name, value));
        Ok(response)
    }
}
