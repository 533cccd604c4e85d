//! Passing a request to the agent that can answer it: from a client to a server, and from a server to any agent.

use std::io;
use std::pin::pin;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Payload};
use futures_util::future::{Either, select};
use futures_util::{FutureExt, Stream as Chunks, StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use troupe_model::{AllocId, Member, NodeId};
use troupe_server::Server;
use troupe_transport::Stream;

use crate::Door;
use crate::access::TOKEN_HEADER;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::Place;

/// They describe one connection, and not the request or the reply.
const PER_HOP: [&str; 6] = ["connection", "content-length", "expect", "keep-alive", "transfer-encoding", "upgrade"];

const CREDENTIALS: [&str; 2] = ["authorization", TOKEN_HEADER];

pub enum Way {
    ToServer(Stream),
    /// A node is not shown the caller's token, which may be good for far more than the node is.
    ToNode(Stream),
}

/// A connection to the next agent on the request's way, or `None` if this one answers.
pub async fn way_to(place: Place, request: &mut Request) -> Result<Option<Way>, ApiError> {
    // A server has chosen this client, and a request with no token could go nowhere else.
    if request.door == Door::Server {
        return Ok(None);
    }
    if place == Place::Node && !request.http.method().is_safe() {
        request.take_node_from_body().await?;
    }
    let request = &*request;
    let client = request.api.client.as_ref();
    let (node_id, server_id) =
        (request.param("node_id"), if place == Place::Leader { Some("leader") } else { request.param("server_id") });
    let is_this_node = || node_id.is_none_or(|id| client.is_some_and(|client| id.parse() == Ok(client.node_id())));
    let is_surely_here = match place {
        Place::Here => true,
        Place::Server => request.api.server.is_some(),
        Place::Leader => request.api.server.as_ref().is_some_and(|server| server.status().leading.is_some()),
        Place::AllocNode => client.is_some_and(|client| request.alloc_id().is_ok_and(|id| client.has_alloc(id))),
        Place::Node => is_this_node(),
        Place::NamedAgent if node_id.is_some() && server_id.is_some() => {
            return Err(ApiError::bad_request("give node_id or server_id, not both"));
        }
        Place::NamedAgent => is_this_node() && server_id.is_none(),
    };
    if is_surely_here {
        return Ok(None);
    }
    let unreachable = |error| ApiError::new(StatusCode::BAD_GATEWAY, error);
    let Some(server) = &request.api.server else {
        let reached = request.client()?.reach_server().await;
        return reached
            .map(Way::ToServer)
            .map(Some)
            .map_err(|error| ApiError::internal(format!("No servers: {error}")));
    };
    if place == Place::Leader {
        server.await_leader().await?;
    }
    if let (Place::NamedAgent | Place::Leader, Some(name)) = (place, server_id) {
        let member = named_server(server, name)?;
        let is_other = member.id != server.member().id;
        return if is_other {
            server.reach_server(&member).await.map(Way::ToServer).map(Some).map_err(unreachable)
        } else {
            Ok(None)
        };
    }
    let node = match node_id {
        Some(prefix) if place != Place::AllocNode => named_node(request, prefix).await?,
        _ => node_of(request, request.alloc_id()?).await?,
    };
    let is_other = client.is_none_or(|client| client.node_id() != node);
    if is_other { server.reach_node(node).await.map(Way::ToNode).map(Some).map_err(unreachable) } else { Ok(None) }
}

fn named_server(server: &Server, name: &str) -> Result<Member, ApiError> {
    let is_named = |member: &Member| match name {
        "leader" => server.status().leader == Some(member.id),
        _ => {
            let in_region = format!("{}.{}", member.name, server.settings().region);
            name == member.name || name == in_region || name.parse() == Ok(member.id)
        }
    };
    server.members().into_iter().find(is_named).ok_or_else(|| ApiError::not_found(format!("server {name:?}")))
}

async fn named_node(request: &Request, prefix: &str) -> Result<NodeId, ApiError> {
    let state = request.state().await?;
    match state.nodes.with_prefix(prefix).take(2).collect::<Vec<_>>()[..] {
        [node] => Ok(node.id()),
        [] => Err(ApiError::not_found(format!("node {prefix:?}"))),
        _ => Err(ApiError::bad_request(format!("the ids of several nodes begin with {prefix:?}"))),
    }
}

/// An allocation never moves, so this works without a quorum for any that this server knows.
async fn node_of(request: &Request, alloc: AllocId) -> Result<NodeId, ApiError> {
    let known = request.server().store().snapshot();
    let state = if known.allocs.get(&alloc).is_some() { known } else { request.state().await? };
    state.allocs.get(&alloc).map(|alloc| alloc.node_id).ok_or_else(|| ApiError::not_found("alloc"))
}

/// Sends the request on its way, and streams the reply back. A WebSocket becomes bytes copied both ways.
pub async fn pass_on(mut request: Request, way: Way) -> Reply {
    let (stream, withheld) = match way {
        Way::ToServer(stream) => (stream, &[][..]),
        Way::ToNode(stream) => (stream, &CREDENTIALS[..]),
    };
    let failed = |error| ApiError::new(StatusCode::BAD_GATEWAY, format!("the other agent did not answer: {error}"));
    let is_upgrade = request.http.head().upgrade();
    let target = request.http.uri().path_and_query().map_or("/", |target| target.as_str());
    let mut head = http::Request::builder().method(request.http.method().as_str()).uri(target);
    let is_passed = |name: &str| !withheld.contains(&name) && (is_upgrade || !PER_HOP.contains(&name));
    for (name, value) in request.http.headers().iter().filter(|(name, _)| is_passed(name.as_str())) {
        head = head.header(name.as_str(), value.as_bytes());
    }
    let body = if is_upgrade { Bytes::new() } else { request.bytes().await? };
    let outgoing = head.body(Full::new(body)).map_err(ApiError::bad_request)?;

    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
    // Nothing moves unless the connection is polled beside whatever is awaited. Its errors show up there.
    let mut connection = Box::pin(connection.with_upgrades().map(drop).fuse());
    let incoming = beside(&mut connection, sender.send_request(outgoing)).await.map_err(failed)?;

    let mut response =
        HttpResponse::build(StatusCode::from_u16(incoming.status().as_u16()).map_err(ApiError::internal)?);
    for (name, value) in incoming.headers().iter().filter(|(name, _)| !PER_HOP.contains(&name.as_str())) {
        response.append_header((name.as_str(), value.as_bytes()));
    }
    if incoming.status() == http::StatusCode::SWITCHING_PROTOCOLS {
        let upgraded = beside(&mut connection, hyper::upgrade::on(incoming)).await.map_err(failed)?;
        let (from_there, to_there) = tokio::io::split(TokioIo::new(upgraded));
        let upstream = copy(request.payload.take(), to_there);
        return Ok(response.upgrade("websocket").streaming(along_with(upstream, ReaderStream::new(from_there))));
    }
    if let Some(length) = hyper::body::Body::size_hint(incoming.body()).exact() {
        response.no_chunking(length);
    }
    Ok(response.streaming(along_with(connection, incoming.into_body().into_data_stream().map_err(io::Error::other))))
}

/// Asks the agent at the other end of `stream` a question of this agent's own, and gives the body of a success.
pub async fn fetch(stream: Stream, target: &str) -> Option<Bytes> {
    const LONGEST: usize = 16 << 20;
    let request = http::Request::get(target).header("host", "localhost").body(Full::new(Bytes::new())).ok()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.ok()?;
    let body = async {
        let reply = sender.send_request(request).await.ok().filter(|reply| reply.status().is_success())?;
        Some(Limited::new(reply.into_body(), LONGEST).collect().await.ok()?.to_bytes())
    };
    beside(Box::pin(connection.map(drop)), body).await
}

async fn beside<T>(background: impl Future<Output = ()> + Unpin, wanted: impl Future<Output = T>) -> T {
    match select(pin!(wanted), background).await {
        Either::Left((output, _)) => output,
        Either::Right(((), wanted)) => wanted.await,
    }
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
