//! Replies that many callers want at once, such as a list that dashboards poll or a change that wakes its watchers.
//!
//! Each worker keeps what it has written of the latest state for a moment, so a reply can never be older than one that
//! was written afresh.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use troupe_state::State;

use super::page::{Page, Reader};
use crate::error::Reply;
use crate::request::Request;

const SHELF_LIFE: Duration = Duration::from_secs(1);
/// Once this much is kept, no more is.
const MOST_BYTES: usize = 32 << 20;
/// For one address.
const MOST_CALLERS: usize = 16;

#[derive(Default)]
struct Shelf {
    state: Weak<State>,
    pages: HashMap<String, Vec<(Reader, Page)>>,
    bytes: usize,
}

thread_local! {
    static SHELF: RefCell<Shelf> = RefCell::default();
    static STOCKED: Rc<Notify> = Rc::default();
}

/// What this caller was just given for this address and state, or else what `write` gives.
pub fn reply(request: &Request, state: &Arc<State>, write: impl FnOnce() -> Reply) -> Reply {
    if !request.http.method().is_safe() {
        return write();
    }
    let (address, caller) = (request.address(), Reader::of(request));
    let kept = SHELF.with_borrow_mut(|shelf| {
        if shelf.state.as_ptr() != Arc::as_ptr(state) {
            *shelf = Shelf { state: Arc::downgrade(state), ..Shelf::default() };
        }
        shelf.pages.get(address)?.iter().find(|(owner, _)| *owner == caller).map(|(_, page)| page.to_response())
    });
    if let Some(response) = kept {
        return Ok(response);
    }
    let page = Page::new(&caller, write()?)?;
    SHELF.with_borrow_mut(|shelf| {
        if shelf.bytes < MOST_BYTES
            && let callers = shelf.pages.entry(address.to_owned()).or_default()
            && callers.len() < MOST_CALLERS
        {
            shelf.bytes += address.len() + page.size();
            callers.push((caller, page.clone()));
            STOCKED.with(|stocked| stocked.notify_one());
        }
    });
    Ok(page.to_response())
}

/// Gives this worker's memory back. It sleeps while the shelf is empty.
pub async fn keep_tidy<Never>() -> Never {
    let stocked = STOCKED.with(Rc::clone);
    loop {
        stocked.notified().await;
        tokio::time::sleep(SHELF_LIFE).await;
        SHELF.take();
    }
}
