//! Jobs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use troupe_model::job::Job;
use troupe_model::{DEFAULT_NAMESPACE, EvalId, Index, JobKey, json, or_empty};
use troupe_state::jobs::{JobCommand, JobHead};
use troupe_state::summaries::JobSummary;
use troupe_state::{Command, State, Subject, Topic};

use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Place, Route, delete, get, put};
use crate::views::job::{JobStub, JobView};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/jobs", list),
        put("/v1/jobs", register),
        put("/v1/jobs/parse", parse).at(Place::Here),
        put("/v1/validate/job", validate),
        get("/v1/job/*", read),
        put("/v1/job/*", register),
        delete("/v1/job/*", stop),
        get("/v1/job/*/summary", summary),
        get("/v1/job/*/versions", versions),
        put("/v1/job/*/evaluate", async |request| submit(&request, JobCommand::Evaluate(request.job_key()), &[]).await),
        get("/v1/job/*/scale", scale_status),
        put("/v1/job/*/scale", scale),
    ]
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
    let place = |(head, _): &(&std::sync::Arc<JobHead>, _)| format!("{} {}", head.job.namespace, head.job.id);
    seen.list(rows, place, |(head, summary)| JobStub::new(head, summary, with_meta))
}

async fn read(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobHead>(&key).await?;
    seen.found("job", seen.job(&key).map(|job| JobView::new(&seen, job)))
}

async fn summary(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobSummary>(&key).await?;
    seen.found("job", seen.summaries.get(&key))
}

async fn versions(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobHead>(&key).await?;
    let versions: Vec<_> = seen.versions_of(&key).map(|version| JobView::new(&seen, &version.job)).collect();
    seen.found("job", (!versions.is_empty()).then(|| json!({"Versions": versions, "Diffs": null})))
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Parse {
    #[serde(rename = "JobHCL")]
    source: String,
    variables: String,
    canonicalize: bool,
}

async fn parse(mut request: Request) -> Reply {
    let Parse { source, variables, canonicalize } = request.body().await?;
    let options = troupe_jobspec::Options { variables, ..Default::default() };
    let tree = troupe_jobspec::parse("input.hcl", &source, &options).map_err(ApiError::bad_request)?;
    if canonicalize {
        request.reply(&Job::from_json(tree).map_err(ApiError::bad_request)?)
    } else {
        request.reply(&tree)
    }
}

/// Takes the job out of a body, and puts it in the namespace and region of the request.
fn take_job(request: &Request, body: &mut Value) -> Result<Job, ApiError> {
    let tree = body.as_object_mut().and_then(|body| json::take(body, "Job"));
    let mut job = Job::from_json(tree.ok_or_else(|| ApiError::bad_request("the body has no Job"))?)
        .map_err(ApiError::bad_request)?;
    if request.namespace() != DEFAULT_NAMESPACE {
        request.namespace().clone_into(&mut job.namespace);
    }
    request.existing_namespace(&job.namespace)?;
    let region = &request.server().settings().region;
    if job.region != *region && job.region != "global" {
        return Err(ApiError::bad_request(format!("No path to region {:?}: this is {region:?}", job.region)));
    }
    region.clone_into(&mut job.region);
    Ok(job)
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Register {
    enforce_index: bool,
    job_modify_index: Index,
}

async fn register(mut request: Request) -> Reply {
    let mut body = request.json().await?;
    let job = take_job(&request, &mut body)?;
    let Register { enforce_index, job_modify_index } = json::from_value(body).map_err(ApiError::bad_request)?;
    if !request.name.is_empty() && request.name != job.id {
        return Err(ApiError::bad_request(format!(
            "the job's ID is {:?}, and the path names {:?}",
            job.id, request.name
        )));
    }
    let report = job.validate();
    if !report.errors.is_empty() {
        return Err(ApiError::bad_request(report.errors.join("\n")));
    }
    let command = JobCommand::Register { job: Box::new(job), check_index: enforce_index.then_some(job_modify_index) };
    submit(&request, command, &report.warnings).await
}

async fn validate(mut request: Request) -> Reply {
    let mut body = request.json().await?;
    let (errors, warnings) = match take_job(&request, &mut body).map(|job| job.validate()) {
        Ok(report) => (report.errors, report.warnings),
        Err(error) => (vec![error.message], Vec::new()),
    };
    let (error, warnings) = (errors.join("\n"), warnings.join("\n"));
    request.reply(
        &json!({"DriverConfigValidated": true, "ValidationErrors": errors, "Error": error, "Warnings": warnings}),
    )
}

async fn stop(request: Request) -> Reply {
    let command = if request.flag("purge")? { JobCommand::Purge } else { JobCommand::Stop };
    submit(&request, command(request.job_key()), &[]).await
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Scale {
    count: u32,
    target: BTreeMap<String, String>,
}

async fn scale(mut request: Request) -> Reply {
    let Scale { count, mut target } = request.body().await?;
    let group = target.remove("Group").ok_or_else(|| ApiError::bad_request("the Target names no Group"))?;
    submit(&request, JobCommand::Scale { job: request.job_key(), group, count }, &[]).await
}

async fn scale_status(request: Request) -> Reply {
    let key = request.job_key();
    let seen = request.row::<JobSummary>(&key).await?;
    seen.found("job", seen.job(&key).map(|job| scale_view(&seen, job)))
}

fn scale_view(state: &State, job: &Job) -> Value {
    let groups = job.groups.iter().map(|group| {
        let allocs = state.allocs.about(Subject::Job(job.key())).filter(|it| it.group == group.name && it.is_live());
        let allocs: Vec<_> = allocs.collect();
        let judged =
            |verdict| allocs.iter().filter(|it| it.health.is_some_and(|health| health.healthy == verdict)).count();
        let running = allocs.iter().filter(|alloc| alloc.client_status == troupe_model::ClientStatus::Running).count();
        let status = json!({
            "Desired": group.count, "Placed": allocs.len(), "Running": running,
            "Healthy": judged(true), "Unhealthy": judged(false), "Events": null,
        });
        (&group.name, status)
    });
    json!({
        "JobID": job.id, "Namespace": job.namespace, "JobCreateIndex": job.create_index,
        "JobModifyIndex": job.job_modify_index, "JobStopped": job.stop, "TaskGroups": groups.collect::<BTreeMap<_, _>>(),
    })
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Submitted {
    #[serde(rename = "EvalID", serialize_with = "or_empty")]
    eval_id: Option<EvalId>,
    eval_create_index: Index,
    job_modify_index: Index,
    index: Index,
    warnings: String,
}

async fn submit(request: &Request, command: JobCommand, warnings: &[String]) -> Reply {
    let applied = request.write(Command::Job(command)).await?;
    let (index, eval_id, state) = (applied.index, applied.evals.first().copied(), request.server().store().snapshot());
    let job_modify_index = eval_id.and_then(|id| state.evals.get(&id)).map_or(index, |eval| eval.job_modify_index);
    let eval_create_index = eval_id.map_or(0, |_| index);
    request.written(
        index,
        &Submitted { eval_id, eval_create_index, job_modify_index, index, warnings: warnings.join("\n") },
    )
}
