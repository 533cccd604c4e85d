//! Deployments.

use serde::Deserialize;
use serde_json::json;
use troupe_model::{AllocId, Deployment, DeploymentId};
use troupe_state::acl::Capability::*;
use troupe_state::deployments::{DeploymentAction, DeploymentCommand, Failure};
use troupe_state::{Command, Subject};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, get, put};
use crate::views::deployment::DeploymentView;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/deployments", Needs::Listing(&[ReadJob]), list),
        get("/v1/deployment/*", Needs::Deployment(&[ReadJob]), read),
        get("/v1/job/*/deployments", Needs::Namespace(&[ReadJob]), of_job),
        get("/v1/job/*/deployment", Needs::Namespace(&[ReadJob]), latest),
        put("/v1/deployment/pause/*", Needs::Deployment(&[SubmitJob, PauseDeployment]), pause),
        put("/v1/deployment/promote/*", Needs::Deployment(&[SubmitJob, PromoteDeployment]), promote),
        put("/v1/deployment/fail/*", Needs::Deployment(&[SubmitJob, FailDeployment]), fail),
        put("/v1/deployment/allocation-health/*", Needs::Deployment(&[SubmitJob, SetAllocHealth]), judge),
    ]
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<Deployment>().await?;
    let deployments = seen.deployments.with_prefix(request.prefix()).filter(|it| request.covers(&it.job.namespace));
    seen.list_by_age(deployments, |it| DeploymentView::new(&seen, it))
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Deployment>(&id).await?;
    seen.found_as("deployment", seen.deployments.get(&id), |it| DeploymentView::new(&seen, it))
}

async fn of_job(request: Request) -> Reply {
    let (key, all) = (request.job_key(), request.flag("all")?);
    let seen = request.about::<Deployment>(&Subject::Job(key.clone())).await?;
    let created = seen.job(&key).map(|job| job.create_index).filter(|_| !all);
    let deployments = seen.deployments.about(Subject::Job(key));
    let own = deployments.filter(|it| created.is_none_or(|created| it.job_create_index == created));
    seen.list_by_age(own, |it| DeploymentView::new(&seen, it))
}

async fn latest(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.about::<Deployment>(&Subject::Job(key.clone())).await?;
    seen.reply(&seen.latest_deployment(&key).map(|it| DeploymentView::new(&seen, it)))
}

/// The bodies of all the writes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Order {
    #[serde(rename = "DeploymentID")]
    deployment: Option<DeploymentId>,
    pause: bool,
    all: bool,
    groups: Vec<String>,
    #[serde(rename = "HealthyAllocationIDs")]
    healthy: Vec<AllocId>,
    #[serde(rename = "UnhealthyAllocationIDs")]
    unhealthy: Vec<AllocId>,
}

async fn order(request: &mut Request) -> Result<Order, ApiError> {
    let (id, order): (_, Order) = (request.id()?, request.body().await?);
    if order.deployment.is_some_and(|named| named != id) {
        return Err(ApiError::bad_request("DeploymentID does not match the path"));
    }
    Ok(order)
}

async fn pause(mut request: Request) -> Reply {
    let action = if order(&mut request).await?.pause { DeploymentAction::Pause } else { DeploymentAction::Resume };
    act(&request, action).await
}

async fn promote(mut request: Request) -> Reply {
    let Order { all, groups, .. } = order(&mut request).await?;
    if !all && groups.is_empty() {
        return Err(ApiError::bad_request("name the Groups to promote, or set All"));
    }
    act(&request, DeploymentAction::Promote(if all { Vec::new() } else { groups })).await
}

async fn fail(request: Request) -> Reply {
    let state = request.state().await?;
    let revert = state.deployments.get(&request.id()?).is_some_and(|it| it.groups.values().any(|it| it.auto_revert));
    act(&request, DeploymentAction::Fail { cause: Failure::Operator, revert }).await
}

async fn judge(mut request: Request) -> Reply {
    let Order { healthy, unhealthy, .. } = order(&mut request).await?;
    if healthy.is_empty() && unhealthy.is_empty() {
        return Err(ApiError::bad_request("name at least one healthy or unhealthy allocation"));
    }
    act(&request, DeploymentAction::Judge { healthy, unhealthy }).await
}

async fn act(request: &Request, action: DeploymentAction) -> Reply {
    let deployment = request.id()?;
    let applied = request.write(Command::Deployment(DeploymentCommand { deployment, action })).await?;
    let (state, eval) = (request.server().store().snapshot(), applied.evals.first());
    // A revert is a new version, made by this very write.
    let has_reverted = eval.and_then(|id| state.evals.get(id)).is_some_and(|it| it.job_modify_index == applied.index);
    let failed = state.deployments.get(&deployment).filter(|_| has_reverted);
    let reply = json!({
        "EvalID": eval.map(ToString::to_string).unwrap_or_default(),
        "EvalCreateIndex": applied.index,
        "DeploymentModifyIndex": applied.index,
        "RevertedJobVersion": failed.and_then(|it| state.last_stable_before(it)).map(|job| job.version),
    });
    request.written(applied.index, &reply)
}
