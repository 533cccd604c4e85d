//! The cluster of servers.

use serde_json::json;
use troupe_state::cluster::{Server, Suffrage};

use crate::error::Reply;
use crate::request::Request;
use crate::router::{Route, get};

pub fn routes() -> Vec<Route> {
    vec![get("/v1/operator/raft/configuration", raft_configuration)]
}

async fn raft_configuration(request: Request) -> Reply {
    let seen = request.table::<Server>().await?;
    let (leader, region) = (request.server().status().leader, &request.server().settings().region);
    let servers = seen.servers.iter().map(|server| {
        json!({
            "ID": server.member.id,
            "Node": format!("{}.{region}", server.member.name),
            "Address": server.member.rpc_address,
            "Leader": leader == Some(server.member.id),
            "Voter": server.suffrage == Suffrage::Voter,
            "RaftProtocol": "3",
        })
    });
    seen.reply(&json!({"Index": seen.servers.index(), "Servers": servers.collect::<Vec<_>>()}))
}
