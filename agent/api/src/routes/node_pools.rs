//! Node pools, and their members.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use troupe_model::{ALL_NODE_POOLS, Node, NodePool, check_pool_name};
use troupe_state::acl::Capability::*;
use troupe_state::acl::{Object, Realm};
use troupe_state::jobs::JobHead;
use troupe_state::scheduling::SchedulingCommand;
use troupe_state::summaries::JobSummary;
use troupe_state::{Command, Topic};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, delete, get, put};
use crate::views::job::{JobStub, JobView};
use crate::views::node::{NodeStub, NodeView};

const MAX_DESCRIPTION: usize = 256;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/node/pools", Needs::Filtering, list),
        put("/v1/node/pools", Needs::SomePool(Write), write),
        get("/v1/node/pool/*", Needs::Pool(Read), read),
        put("/v1/node/pool/*", Needs::Pool(Write), write),
        delete("/v1/node/pool/*", Needs::Pool(Delete), remove),
        get("/v1/node/pool/*/nodes", Needs::Pool(Read), nodes),
        get("/v1/node/pool/*/jobs", Needs::Pool(Read), jobs),
    ]
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<NodePool>().await?;
    let pools = seen.all_node_pools().into_iter().filter(|pool| {
        pool.name.starts_with(request.prefix()) && request.may(Object::named(Realm::NodePool, &pool.name), &[Read])
    });
    seen.list(pools, |pool| pool.name.clone(), |pool| pool)
}

async fn read(request: Request) -> Reply {
    let seen = request.row::<NodePool>(&request.name).await?;
    seen.found("node pool", seen.all_node_pools().into_iter().find(|pool| pool.name == request.name))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Submitted {
    name: String,
    description: String,
    meta: BTreeMap<String, String>,
    scheduler_configuration: Option<Value>,
    #[serde(rename = "NodeIdentityTTL")]
    node_identity_ttl: Value,
}

async fn write(mut request: Request) -> Reply {
    let Submitted { name, description, meta, scheduler_configuration, node_identity_ttl } = request.body().await?;
    let name = if name.is_empty() { request.name.clone() } else { name };
    request.require(Object::named(Realm::NodePool, &name), &[Write])?;
    check_pool_name(&name).map_err(ApiError::bad_request)?;
    let problem = if !request.name.is_empty() && request.name != name {
        "the node pool's name does not match the path".to_owned()
    } else if description.len() > MAX_DESCRIPTION {
        format!("the description is longer than {MAX_DESCRIPTION} bytes")
    } else if scheduler_configuration.is_some() {
        "Troupe does not support scheduler_config in a node pool".to_owned()
    } else if ![Value::Null, 0.into(), "".into(), "0s".into()].contains(&node_identity_ttl) {
        "Troupe does not support node_identity_ttl".to_owned()
    } else {
        let pool = NodePool { name, description, meta, ..NodePool::default() };
        return change(&request, SchedulingCommand::PutPool(pool)).await;
    };
    Err(ApiError::bad_request(problem))
}

async fn remove(request: Request) -> Reply {
    change(&request, SchedulingCommand::DeletePool(request.name.clone())).await
}

async fn change(request: &Request, command: SchedulingCommand) -> Reply {
    request.written(request.write(Command::Scheduling(command)).await?.index, &())
}

async fn nodes(request: Request) -> Reply {
    let (with_resources, with_os) = (request.flag("resources")?, request.flag("os")?);
    let seen = request.table::<Node>().await?;
    request.require(Object::whole(Realm::Node), &[Read])?;
    if !seen.has_node_pool(&request.name) {
        return Err(ApiError::not_found("node pool"));
    }
    let members = seen.nodes.iter().filter(|node| [ALL_NODE_POOLS, &node.info.pool].contains(&request.name.as_str()));
    let view = |node| NodeStub::new(node).with_resources(with_resources).with_os(with_os);
    seen.list_stubs(members.map(|node| &**node), |node| node.id().to_string(), view, NodeView::new)
}

async fn jobs(request: Request) -> Reply {
    let (topics, with_meta) = ([Topic::table::<JobHead>(), Topic::table::<JobSummary>()], request.flag("meta")?);
    let seen = request.wait(&topics, |state| state.jobs.index().max(state.summaries.index())).await?;
    if !seen.has_node_pool(&request.name) {
        return Err(ApiError::not_found("node pool"));
    }
    let heads =
        seen.jobs.iter().filter(|head| head.job.node_pool == request.name && request.covers(&head.job.namespace));
    let rows = heads.filter_map(|head| Some((head, seen.summaries.get(&head.job.key())?)));
    seen.list_stubs(
        rows,
        |(head, _)| format!("{} {}", head.job.namespace, head.job.id),
        |(head, summary)| JobStub::new(head, summary, with_meta),
        |(head, _)| JobView::new(&seen, &head.job),
    )
}
