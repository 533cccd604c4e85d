//! Evaluations.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use troupe_model::{EvalId, EvalStatus, Evaluation};
use troupe_state::acl::Capability::*;
use troupe_state::scheduling::SchedulingCommand;
use troupe_state::{Command, Subject};

use super::matching;
use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, delete, get};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/evaluations", Needs::Listing(&[ReadJob]), list),
        delete("/v1/evaluations", Needs::Management, remove),
        get("/v1/evaluations/count", Needs::Listing(&[ReadJob]), count),
        get("/v1/evaluation/*", Needs::Eval(&[ReadJob]), read),
        get("/v1/job/*/evaluations", Needs::Namespace(&[ReadJob]), of_job),
    ]
}

fn selection(request: &Request) -> Result<impl Fn(&Evaluation) -> bool, ApiError> {
    let (job, status) = (request.param("job"), request.parsed::<EvalStatus>("status")?);
    Ok(move |eval: &Evaluation| {
        request.covers(&eval.job.namespace)
            && job.is_none_or(|job| *eval.job.id == *job)
            && status.is_none_or(|status| eval.status == status)
    })
}

async fn list(request: Request) -> Reply {
    let seen = request.table::<Evaluation>().await?;
    seen.list_table(selection(&request)?, |eval| eval, |eval| eval)
}

async fn count(request: Request) -> Reply {
    let seen = request.table::<Evaluation>().await?;
    let is_selected = selection(&request)?;
    let selected = seen.evals.with_prefix(request.prefix()).filter(|eval| is_selected(eval));
    let evals = matching(selected.collect(), request.param("filter").unwrap_or_default())?;
    seen.reply(&json!({"Count": evals.len()}))
}

#[derive(Serialize)]
struct EvalView<'a> {
    #[serde(flatten)]
    eval: &'a Evaluation,
    #[serde(rename = "RelatedEvals")]
    related: Vec<&'a Arc<Evaluation>>,
}

async fn read(request: Request) -> Reply {
    let (id, with_related) = (request.id()?, request.flag("related")?);
    let seen = request.row::<Evaluation>(&id).await?;
    let view = seen.evals.get(&id).map(|eval| {
        let links = |from: &Evaluation, to: &Evaluation| [from.previous_eval, from.blocked_eval].contains(&Some(to.id));
        let siblings = with_related.then(|| seen.evals.about(Subject::Job(eval.job.clone()))).into_iter().flatten();
        EvalView { eval, related: siblings.filter(|other| links(eval, other) || links(other, eval)).collect() }
    });
    seen.found("eval", view)
}

async fn of_job(request: Request) -> Reply {
    let job = Subject::Job(request.job_key());
    let seen = request.about::<Evaluation>(&job).await?;
    seen.list_by_age(seen.evals.about(job), |eval| eval)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Removal {
    #[serde(rename = "EvalIDs")]
    ids: Vec<EvalId>,
    #[serde(rename = "Filter")]
    filter: String,
}

async fn remove(mut request: Request) -> Reply {
    let Removal { mut ids, filter } = request.body().await?;
    if ids.is_empty() == filter.trim().is_empty() {
        return Err(ApiError::bad_request("name the evaluations to delete with one of EvalIDs and Filter"));
    }
    if ids.is_empty() {
        let state = request.state().await?;
        ids = matching(state.evals.iter().collect(), &filter)?.into_iter().map(|eval| eval.id).collect();
    }
    let count = ids.len();
    let applied = request.write(Command::Scheduling(SchedulingCommand::DeleteEvals(ids))).await?;
    request.written(applied.index, &json!({"Count": count}))
}
