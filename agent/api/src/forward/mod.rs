//! Passing a request to the agent that can answer it: from a client to a server, and from a server to any agent.

mod line;
mod way;

use std::io;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Payload};
use futures_util::{FutureExt, Stream as Chunks, StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use troupe_transport::Stream;

use self::line::Line;
pub use self::line::close_unused;
pub use self::way::Way;
use crate::access::TOKEN_HEADER;
use crate::error::{ApiError, Reply};
use crate::request::Request;

/// They describe one connection, and not the request or the reply.
const PER_HOP: [&str; 6] = ["connection", "content-length", "expect", "keep-alive", "transfer-encoding", "upgrade"];

/// A node is not shown the caller's token, which may be good for far more than the node is.
const CREDENTIALS: [&str; 2] = ["authorization", TOKEN_HEADER];

/// A reply of up to this many bytes is read whole, which frees its line for the next request.
const SHORT_REPLY: u64 = 256 << 10;

/// Sends the request on its way, and streams the reply back. A WebSocket becomes bytes copied both ways.
pub async fn pass_on(mut request: Request, way: Way) -> Reply {
    let failed = |error| ApiError::new(StatusCode::BAD_GATEWAY, format!("the other agent did not answer: {error}"));
    let outgoing = copy_of(&mut request, &way).await?;
    let mut line = match Line::kept_for(&way) {
        Some(line) => line,
        None => Line::over(Box::pin(way.dial(&request)).await?).await.map_err(failed)?,
    };
    let incoming = line.send(outgoing).await.map_err(failed)?;

    let mut response =
        HttpResponse::build(StatusCode::from_u16(incoming.status().as_u16()).map_err(ApiError::internal)?);
    for (name, value) in incoming.headers().iter().filter(|(name, _)| !PER_HOP.contains(&name.as_str())) {
        response.append_header((name.as_str(), value.as_bytes()));
    }
    if incoming.status() == http::StatusCode::SWITCHING_PROTOCOLS {
        let upgraded = line.beside(hyper::upgrade::on(incoming)).await.map_err(failed)?;
        let (from_there, to_there) = tokio::io::split(TokioIo::new(upgraded));
        let upstream = copy(request.payload.take(), to_there);
        return Ok(response.upgrade("websocket").streaming(along_with(upstream, ReaderStream::new(from_there))));
    }
    let body = incoming.into_body();
    match hyper::body::Body::size_hint(&body).exact() {
        Some(..=SHORT_REPLY) => {
            let whole = line.beside(body.collect()).await.map_err(failed)?.to_bytes();
            if !request.http.head().upgrade() {
                line.keep(way);
            }
            return Ok(response.body(whole));
        }
        Some(length) => _ = response.no_chunking(length),
        None => {}
    }
    Ok(response.streaming(along_with(line.connection, body.into_data_stream().map_err(io::Error::other))))
}

async fn copy_of(request: &mut Request, way: &Way) -> Result<http::Request<Full<Bytes>>, ApiError> {
    let (is_upgrade, is_for_node) = (request.http.head().upgrade(), matches!(way, Way::Node(_)));
    let is_passed = |name| !(is_for_node && CREDENTIALS.contains(&name)) && (is_upgrade || !PER_HOP.contains(&name));
    let mut head = http::Request::builder().method(request.http.method().as_str()).uri(request.address());
    for (name, value) in request.http.headers().iter().filter(|(name, _)| is_passed(name.as_str())) {
        head = head.header(name.as_str(), value.as_bytes());
    }
    let body = if is_upgrade { Bytes::new() } else { request.bytes().await? };
    head.body(Full::new(body)).map_err(ApiError::bad_request)
}

/// Asks the agent at the other end of `stream` a question of this agent's own, and gives the body of a success.
pub async fn fetch(stream: Stream, target: &str) -> Option<Bytes> {
    const LONGEST: usize = 16 << 20;
    let request = http::Request::get(target).header("host", "localhost").body(Full::new(Bytes::new())).ok()?;
    let mut line = Line::over(stream).await.ok()?;
    let reply = line.send(request).await.ok().filter(|reply| reply.status().is_success())?;
    Some(line.beside(Limited::new(reply.into_body(), LONGEST).collect()).await.ok()?.to_bytes())
}

/// The items of `wanted`, with `background` kept going until they end.
fn along_with<T>(background: impl Future<Output = ()>, wanted: impl Chunks<Item = T>) -> impl Chunks<Item = T> {
    let (mut background, mut wanted) = (Box::pin(background.fuse()), Box::pin(wanted));
    stream::poll_fn(move |task| {
        _ = background.poll_unpin(task);
        wanted.poll_next_unpin(task)
    })
}

async fn copy(from: Option<Payload>, mut to: impl AsyncWrite + Unpin) {
    let mut chunks = stream::iter(from).flatten();
    while let Some(Ok(chunk)) = chunks.next().await
        && to.write_all(&chunk).await.is_ok()
    {}
    _ = to.shutdown().await;
}
