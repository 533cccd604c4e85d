//! Jobs.

mod launches;
mod plan;
mod scaling;
mod statuses;
mod submit;
mod versions;
mod why;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_model::job::Job;
use troupe_model::{EvalId, Index, JobKey, or_empty};
use troupe_state::acl::Capability::*;
use troupe_state::acl::Object;
use troupe_state::allocs::AllocCommand;
use troupe_state::jobs::{Deregistration, JobCommand, JobHead};
use troupe_state::summaries::JobSummary;
use troupe_state::{Command, Topic};

use crate::access::Needs;
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, delete, get, put};
use crate::views::job::{JobStub, JobView};

pub fn routes() -> Vec<Route> {
    let own = vec![
        get("/v1/jobs", Needs::Listing(&[ListJobs]), list),
        get("/v1/job/*", Needs::Namespace(&[ReadJob]), read),
        delete("/v1/job/*", Needs::Namespace(&[SubmitJob, DeregisterJob, PurgeJob]), stop),
        get("/v1/job/*/summary", Needs::Namespace(&[ReadJob]), summary),
        put("/v1/job/*/evaluate", Needs::Namespace(&[SubmitJob, EvaluateJob]), evaluate),
    ];
    [
        own,
        launches::routes(),
        plan::routes(),
        scaling::routes(),
        submit::routes(),
        versions::routes(),
        statuses::routes(),
        why::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

async fn list(request: Request) -> Reply {
    let (topics, with_meta) = ([Topic::table::<JobHead>(), Topic::table::<JobSummary>()], request.flag("meta")?);
    let seen = request.wait(&topics, |state| state.jobs.index().max(state.summaries.index())).await?;
    let (first, is_everywhere) = (JobKey::new(request.namespace(), request.prefix()), request.namespace() == "*");
    let start = if is_everywhere { JobKey::default() } else { first };
    let is_wanted = |job: &Job| request.covers(&job.namespace) && job.id.starts_with(request.prefix());
    // Every job has a summary under the same key.
    let rows = seen.jobs.range(start.clone()..).zip(seen.summaries.range(start..));
    let rows =
        rows.take_while(|(head, _)| is_everywhere || is_wanted(&head.job)).filter(|(head, _)| is_wanted(&head.job));
    let place = |(head, _): &(&Arc<JobHead>, _)| format!("{} {}", head.job.namespace, head.job.id);
    seen.list_stubs(
        rows,
        place,
        |(head, summary)| JobStub::new(head, summary, with_meta),
        |(head, _)| JobView::new(&seen, &head.job),
    )
}

async fn read(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobHead>(&key).await?;
    seen.found_as("job", seen.job(&key), |job| JobView::new(&seen, job))
}

async fn summary(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobSummary>(&key).await?;
    seen.found("job", seen.summaries.get(&key))
}

async fn stop(request: Request) -> Reply {
    let order = Deregistration {
        job: request.job_key(),
        purge: request.flag("purge")?,
        no_shutdown_delay: request.flag("no_shutdown_delay")?,
        eval_priority: priority(request.parsed("eval_priority")?.unwrap_or(0))?,
    };
    if order.purge {
        request.require(Object::namespace(request.namespace()), &[SubmitJob, PurgeJob])?;
    }
    carry_out(&request, JobCommand::Deregister(order)).await
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Evaluate {
    eval_options: EvalOptions,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct EvalOptions {
    force_reschedule: bool,
}

async fn evaluate(mut request: Request) -> Reply {
    let Evaluate { eval_options } = request.body().await?;
    let key = request.job_key();
    let command = match eval_options.force_reschedule {
        true => Command::Alloc(AllocCommand::ForceReschedule(key.clone())),
        false => Command::Job(JobCommand::Evaluate(key.clone())),
    };
    let written = write(&request, &key, command).await?;
    request.written(written.index, &written)
}

/// Go clients send 0 for "the job's own".
fn priority(given: u32) -> Result<Option<u32>, ApiError> {
    match given {
        0 => Ok(None),
        1..=100 => Ok(Some(given)),
        _ => Err(ApiError::bad_request(format!("priority {given} is not from 1 to 100"))),
    }
}

/// What a write to a job is answered with.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Written {
    #[serde(rename = "EvalID", serialize_with = "or_empty")]
    eval_id: Option<EvalId>,
    eval_create_index: Index,
    job_modify_index: Index,
    index: Index,
    warnings: String,
}

async fn write(request: &Request, key: &JobKey, command: Command) -> Result<Written, ApiError> {
    let applied = request.write(command).await?;
    let (index, eval_id, state) = (applied.index, applied.evals.first().copied(), request.server().store().snapshot());
    // The write may have changed nothing, and another may have followed it already.
    let mut indexes = state.versions_of(key).map(|version| version.job.job_modify_index);
    let job_modify_index = indexes.find(|made| *made <= index).unwrap_or(index);
    Ok(Written {
        eval_id,
        eval_create_index: eval_id.map_or(0, |_| index),
        job_modify_index,
        index,
        warnings: String::new(),
    })
}

/// Writes a command about the job that the path names, and answers.
async fn carry_out(request: &Request, command: JobCommand) -> Reply {
    let written = write(request, &request.job_key(), Command::Job(command)).await?;
    request.written(written.index, &written)
}
