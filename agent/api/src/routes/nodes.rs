//! Nodes, as the servers know them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use troupe_model::{Drain, Duration, Eligibility, Node};
use troupe_state::Command;
use troupe_state::acl::Capability::*;
use troupe_state::nodes::NodeCommand;

use crate::access::Needs;
use crate::error::Reply;
use crate::request::Request;
use crate::router::{Route, get, put};
use crate::views::node::{NodeStub, NodeView};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/nodes", Needs::Node(Read), list),
        get("/v1/node/*", Needs::Node(Read), read),
        put("/v1/node/*/drain", Needs::Node(Write), drain),
        put("/v1/node/*/eligibility", Needs::Node(Write), eligibility),
        put("/v1/node/*/evaluate", Needs::Node(Write), evaluate),
        put("/v1/node/*/purge", Needs::Node(Write), purge),
    ]
}

async fn list(request: Request) -> Reply {
    let (with_resources, with_os) = (request.flag("resources")?, request.flag("os")?);
    let seen = request.table::<Node>().await?;
    let view = |node| NodeStub::new(node).with_resources(with_resources).with_os(with_os);
    let nodes = seen.nodes.with_prefix(request.prefix()).map(|node| &**node);
    seen.list_stubs(nodes, |node| node.id().to_string(), view, NodeView::new)
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Node>(&id).await?;
    seen.found_as("node", seen.nodes.get(&id), |node| NodeView::new(node))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DrainOrder {
    /// Absent to end a drain.
    drain_spec: Option<DrainSpec>,
    mark_eligible: bool,
    meta: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DrainSpec {
    deadline: Duration,
    ignore_system_jobs: bool,
}

async fn drain(mut request: Request) -> Reply {
    let (node, DrainOrder { drain_spec, mark_eligible, meta }) = (request.id()?, request.body().await?);
    let command = match drain_spec {
        Some(DrainSpec { deadline, ignore_system_jobs }) => {
            NodeCommand::Drain { node, drain: Drain { deadline, ignore_system_jobs, ..Drain::default() }, meta }
        }
        None => NodeCommand::CancelDrain { node, mark_eligible, meta },
    };
    change(&request, command).await
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EligibilityOrder {
    eligibility: Eligibility,
}

async fn eligibility(mut request: Request) -> Reply {
    let (node, EligibilityOrder { eligibility }) = (request.id()?, request.body().await?);
    change(&request, NodeCommand::SetEligibility { node, eligibility }).await
}

async fn evaluate(request: Request) -> Reply {
    change(&request, NodeCommand::Evaluate(request.id()?)).await
}

async fn purge(request: Request) -> Reply {
    change(&request, NodeCommand::Purge(request.id()?)).await
}

async fn change(request: &Request, command: NodeCommand) -> Reply {
    let applied = request.write(Command::Node(command)).await?;
    let index = applied.index;
    request.written(index, &json!({"EvalIDs": applied.evals, "EvalCreateIndex": index, "NodeModifyIndex": index}))
}
