//! Which agent a request goes to next.

use actix_web::http::StatusCode;
use troupe_model::{AllocId, Member, NodeId};
use troupe_server::Server;
use troupe_transport::Stream;

use crate::Door;
use crate::error::ApiError;
use crate::request::Request;
use crate::router::Place;

#[derive(Clone, PartialEq)]
pub enum Way {
    /// From a client, to the address of the server that it uses.
    OwnServer(String),
    Server(Box<Member>),
    Node(NodeId),
}

impl Way {
    /// `None` if this agent answers.
    pub async fn of(request: &mut Request) -> Result<Option<Self>, ApiError> {
        // A server has chosen this client, and a request with no token could go nowhere else.
        if request.door == Door::Server {
            return Ok(None);
        }
        if request.route.place == Place::Node && !request.http.method().is_safe() {
            request.take_node_from_body().await?;
        }
        match &request.api.server {
            _ if is_surely_here(request)? => Ok(None),
            Some(server) => from_server(server, request).await,
            None => Ok(Some(Self::OwnServer(request.client()?.server_in_use().await.map_err(no_servers)?))),
        }
    }

    pub async fn dial(&self, request: &Request) -> Result<Stream, ApiError> {
        let unreachable = |error| ApiError::new(StatusCode::BAD_GATEWAY, error);
        match self {
            Self::OwnServer(_) => request.client()?.reach_server().await.map_err(no_servers),
            Self::Server(member) => request.server().reach_server(member).await.map_err(unreachable),
            Self::Node(node) => request.server().reach_node(*node).await.map_err(unreachable),
        }
    }
}

fn no_servers(cause: std::io::Error) -> ApiError {
    ApiError::internal(format!("No servers: {cause}"))
}

fn is_surely_here(request: &Request) -> Result<bool, ApiError> {
    let (server, client) = (request.api.server.as_ref(), request.api.client.as_ref());
    let is_this_node = |id: &str| client.is_some_and(|client| id.parse() == Ok(client.node_id()));
    Ok(match request.route.place {
        Place::Here => true,
        Place::Server => server.is_some(),
        Place::Leader => server.is_some_and(|server| server.status().leading.is_some()),
        Place::AllocNode => client.is_some_and(|client| request.alloc_id().is_ok_and(|id| client.has_alloc(id))),
        Place::Node => request.param("node_id").is_none_or(is_this_node),
        Place::NamedAgent => match (request.param("node_id"), request.param("server_id")) {
            (Some(_), Some(_)) => return Err(ApiError::bad_request("give node_id or server_id, not both")),
            (node, server) => node.is_none_or(is_this_node) && server.is_none(),
        },
    })
}

/// A server can look names up, and may find that they are its own agent's.
async fn from_server(server: &Server, request: &Request) -> Result<Option<Way>, ApiError> {
    let to_server = |name| {
        let member = named_server(server, name)?;
        Ok((member.id != server.member().id).then(|| Way::Server(member.into())))
    };
    let node = match (request.route.place, request.param("server_id"), request.param("node_id")) {
        (Place::Leader, ..) => {
            server.await_leader().await?;
            return to_server("leader");
        }
        (Place::NamedAgent, Some(name), _) => return to_server(name),
        (Place::NamedAgent | Place::Node, _, Some(prefix)) => named_node(request, prefix).await?,
        _ => node_of(request, request.alloc_id()?).await?,
    };
    Ok(request.api.client.as_ref().is_none_or(|client| client.node_id() != node).then_some(Way::Node(node)))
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
