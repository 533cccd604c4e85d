//! Nodes, as the servers know them.

use troupe_model::Node;

use crate::error::Reply;
use crate::request::Request;
use crate::router::{Route, get};
use crate::views::node::{NodeStub, NodeView};

pub fn routes() -> Vec<Route> {
    vec![get("/v1/nodes", list), get("/v1/node/*", read)]
}

async fn list(request: Request) -> Reply {
    let (with_resources, with_os) = (request.flag("resources")?, request.flag("os")?);
    let seen = request.table::<Node>().await?;
    let view = |node| NodeStub::new(node).with_resources(with_resources).with_os(with_os);
    seen.list(seen.nodes.with_prefix(request.prefix()).map(|node| &**node), |node| node.id().to_string(), view)
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Node>(&id).await?;
    seen.found("node", seen.nodes.get(&id).map(|node| NodeView::new(node)))
}
