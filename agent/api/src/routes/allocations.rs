//! Allocations, as the servers know them.

use serde_json::json;
use troupe_model::{Allocation, JobKey};
use troupe_state::acl::Capability::*;
use troupe_state::allocs::AllocCommand;
use troupe_state::{Command, State, Subject};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, get, put};
use crate::views::allocation::{AllocStub, AllocView};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/allocations", Needs::Listing(&[ReadJob]), list),
        get("/v1/allocation/*", Needs::Alloc(&[ReadJob]), read),
        put("/v1/allocation/*/stop", Needs::Alloc(&[AllocLifecycle]), stop),
        get("/v1/job/*/allocations", Needs::Namespace(&[ReadJob]), of_job),
        get("/v1/node/*/allocations", Needs::Node(Read), of_node),
        get("/v1/evaluation/*/allocations", Needs::Eval(&[ReadJob]), of_evaluation),
        get("/v1/deployment/allocations/*", Needs::Deployment(&[ReadJob]), of_deployment),
    ]
}

async fn list(request: Request) -> Reply {
    let with_resources = request.flag("resources")?;
    let with_tasks = request.param("task_states").is_none() || request.flag("task_states")?;
    let seen = request.table::<Allocation>().await?;
    let stub = |alloc| AllocStub::new(&seen, alloc).with_resources(with_resources).with_tasks(with_tasks);
    seen.list_table(
        |alloc: &Allocation| request.covers(&alloc.job.namespace),
        stub,
        |alloc| AllocView::new(&seen, alloc),
    )
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Allocation>(&id).await?;
    seen.found_as("alloc", seen.allocs.get(&id), |alloc| AllocView::new(&seen, alloc))
}

async fn stop(request: Request) -> Reply {
    let command = AllocCommand::Stop { alloc: request.id()?, no_shutdown_delay: request.flag("no_shutdown_delay")? };
    let applied = request.write(Command::Alloc(command)).await?;
    request.written(applied.index, &json!({"EvalID": applied.evals.first(), "Index": applied.index}))
}

async fn of_job(request: Request) -> Reply {
    let (key, all) = (request.job_key(), request.flag("all")?);
    // Those of a purged job of the same name are left out.
    let is_own = |state: &State, alloc: &Allocation| {
        all || state.job(&key).is_none_or(|job| job.create_index == alloc.job.create_index)
    };
    some_of_job(&request, key.clone(), is_own).await
}

async fn of_node(request: Request) -> Reply {
    let node = Subject::Node(request.id()?);
    let seen = request.about::<Allocation>(&node).await?;
    let allocs = seen.allocs.about(node).filter(|alloc| request.may_list(&alloc.job.namespace));
    seen.list_by_age(allocs, |alloc| AllocView::new(&seen, alloc))
}

async fn of_evaluation(request: Request) -> Reply {
    let id = request.id()?;
    let job = request.state().await?.evals.get(&id).ok_or_else(|| ApiError::not_found("eval"))?.job.clone();
    some_of_job(&request, job, |_, alloc| alloc.eval_id == id).await
}

async fn of_deployment(request: Request) -> Reply {
    let id = request.id()?;
    let job = request.state().await?.deployments.get(&id).ok_or_else(|| ApiError::not_found("deployment"))?.job.clone();
    some_of_job(&request, job, |_, alloc| alloc.deployment_id == Some(id)).await
}

async fn some_of_job(request: &Request, job: JobKey, is_wanted: impl Fn(&State, &Allocation) -> bool) -> Reply {
    let job = Subject::Job(job);
    let seen = request.about::<Allocation>(&job).await?;
    let allocs = seen.allocs.about(job).filter(|alloc| is_wanted(&seen, alloc));
    seen.list_by_age(allocs, |alloc| AllocStub::new(&seen, alloc))
}
