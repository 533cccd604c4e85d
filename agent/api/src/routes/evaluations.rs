//! Evaluations.

use troupe_model::{EvalStatus, Evaluation};
use troupe_state::Subject;

use crate::error::Reply;
use crate::request::Request;
use crate::router::{Route, get};

pub fn routes() -> Vec<Route> {
    vec![get("/v1/evaluations", list), get("/v1/evaluation/*", read), get("/v1/job/*/evaluations", of_job)]
}

async fn list(request: Request) -> Reply {
    let (job, status) = (request.param("job"), request.parsed::<EvalStatus>("status")?);
    let seen = request.table::<Evaluation>().await?;
    let evals = seen.evals.with_prefix(request.prefix()).filter(|eval| {
        request.covers(&eval.job.namespace)
            && job.is_none_or(|job| *eval.job.id == *job)
            && status.is_none_or(|status| eval.status == status)
    });
    seen.list_by_age(evals, |eval| eval)
}

async fn read(request: Request) -> Reply {
    let id = request.id()?;
    let seen = request.row::<Evaluation>(&id).await?;
    seen.found("eval", seen.evals.get(&id))
}

async fn of_job(request: Request) -> Reply {
    let job = Subject::Job(request.job_key());
    let seen = request.about::<Evaluation>(&job).await?;
    seen.list_by_age(seen.evals.about(job), |eval| eval)
}
