//! HTTP connections to other agents. Each worker keeps those that it has just used, so that a run of requests needs
//! neither a handshake nor a port for each.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, Fuse, LocalBoxFuture, select};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use troupe_transport::Stream;

use super::Way;

/// So short that the other agent is as likely to be gone as it would be in the middle of a request.
const LONGEST_REST: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 64;

pub struct Line {
    sender: SendRequest<Full<Bytes>>,
    /// Nothing moves unless this is polled beside whatever is awaited. Its errors show up there.
    pub connection: Fuse<LocalBoxFuture<'static, ()>>,
}

thread_local! {
    /// With the time that each was last used, the latest last.
    static KEPT: RefCell<Vec<(Way, Line, Instant)>> = RefCell::default();
    static STOCKED: Rc<Notify> = Rc::default();
}

impl Line {
    pub async fn over(stream: Stream) -> hyper::Result<Self> {
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, connection: connection.with_upgrades().map(drop).boxed_local().fuse() })
    }

    /// One that was kept for this way, and is still open.
    pub fn kept_for(way: &Way) -> Option<Self> {
        KEPT.with_borrow_mut(|kept| {
            loop {
                let (_, mut line, used) = kept.remove(kept.iter().rposition(|(its, ..)| its == way)?);
                let has_ended = (&mut line.connection).now_or_never().is_some();
                if !has_ended && line.sender.is_ready() && used.elapsed() < LONGEST_REST {
                    return Some(line);
                }
            }
        })
    }

    /// Call it once a reply has been read to its end.
    pub fn keep(self, way: Way) {
        KEPT.with_borrow_mut(|kept| {
            kept.push((way, self, Instant::now()));
            kept.drain(..kept.len().saturating_sub(MOST_KEPT));
        });
        STOCKED.with(|stocked| stocked.notify_one());
    }

    pub async fn send(&mut self, request: http::Request<Full<Bytes>>) -> hyper::Result<http::Response<Incoming>> {
        let reply = self.sender.send_request(request);
        self.beside(reply).await
    }

    pub async fn beside<T>(&mut self, wanted: impl Future<Output = T>) -> T {
        match select(pin!(wanted), &mut self.connection).await {
            Either::Left((output, _)) => output,
            Either::Right(((), wanted)) => wanted.await,
        }
    }
}

/// Closes this worker's lines once they have rested too long. It sleeps while there are none.
pub async fn close_unused<Never>() -> Never {
    let stocked = STOCKED.with(Rc::clone);
    loop {
        stocked.notified().await;
        sleep(LONGEST_REST).await;
        KEPT.with_borrow_mut(|kept| kept.retain(|(.., used)| used.elapsed() < LONGEST_REST));
    }
}
