//! Deployments.

use troupe_model::Deployment;
use troupe_state::Subject;

use crate::error::Reply;
use crate::request::Request;
use crate::router::{Route, get};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/deployments", list),
        get("/v1/deployment/*", read),
        get("/v1/job/*/deployments", of_job),
        get("/v1/job/*/deployment", latest),
    ]
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<Deployment>().await?;
    let deployments = seen.deployments.with_prefix(request.prefix()).filter(|it| request.covers(&it.job.namespace));
    seen.list_by_age(deployments, |deployment| deployment)
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Deployment>(&id).await?;
    seen.found("deployment", seen.deployments.get(&id))
}

async fn of_job(request: Request) -> Reply {
    let (key, all) = (request.job_key(), request.flag("all")?);
    let seen = request.about::<Deployment>(&Subject::Job(key.clone())).await?;
    let created = seen.job(&key).map(|job| job.create_index).filter(|_| !all);
    let deployments = seen.deployments.about(Subject::Job(key));
    seen.list_by_age(deployments.filter(|it| created.is_none_or(|created| it.job_create_index == created)), |it| it)
}

async fn latest(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.about::<Deployment>(&Subject::Job(key.clone())).await?;
    seen.reply(&seen.latest_deployment(&key))
}
