//! Groups' counts, and the policies that autoscalers read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use troupe_model::job::Job;
use troupe_model::{Allocation, ClientStatus, Index, ScalingPolicyId};
use troupe_state::acl::Capability::*;
use troupe_state::acl::Object;
use troupe_state::jobs::{JobCommand, JobHead, Scale, ScalingEvent, ScalingLog};
use troupe_state::{State, Subject, Topic};

use super::carry_out;
use crate::access::{AnyOf, Needs};
use crate::error::{ApiError, Reply};
use crate::request::Request;
use crate::router::{Route, get, put};
use crate::views::job::PolicyView;

/// An event's message and metadata, which stay in every server's memory.
const MAX_NOTE: usize = 16 << 10;

const READ_POLICY: AnyOf = &[ReadScalingPolicy, ReadJob];

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/job/*/scale", Needs::Namespace(&[ReadJobScaling, ReadJob]), status),
        put("/v1/job/*/scale", Needs::Namespace(&[ScaleJob, SubmitJob]), scale),
        get("/v1/scaling/policies", Needs::Listing(&[ListScalingPolicies, ReadJob]), policies),
        get("/v1/scaling/policy/*", Needs::SomeNamespace(READ_POLICY), policy),
    ]
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "PascalCase")]
struct Order {
    count: Option<u32>,
    target: BTreeMap<String, String>,
    message: String,
    error: bool,
    meta: BTreeMap<String, troupe_model::Value>,
    job_modify_index: Index,
}

async fn scale(mut request: Request) -> Reply {
    let Order { count, mut target, message, error, meta, job_modify_index } = request.body().await?;
    let group = target.remove("Group").ok_or_else(|| ApiError::bad_request("the Target names no Group"))?;
    if target.get("Job").is_some_and(|id| !id.is_empty() && *id != request.name) {
        return Err(ApiError::bad_request("the Target names another job than the path does"));
    }
    if error && count.is_some() {
        return Err(ApiError::bad_request("a request that reports an Error cannot have a Count"));
    }
    if json!([message, meta]).to_string().len() > MAX_NOTE {
        return Err(ApiError::bad_request(format!("Message and Meta may hold {} KiB in all", MAX_NOTE >> 10)));
    }
    let scale = Scale {
        job: request.job_key(),
        group,
        check_index: Some(job_modify_index).filter(|index| *index > 0),
        // The API's `PolicyOverride` is about Sentinel, and lifts no `scaling` block's bounds.
        override_policy: false,
        event: ScalingEvent { count, message, error, meta, ..ScalingEvent::default() },
    };
    carry_out(&request, JobCommand::Scale(Box::new(scale))).await
}

async fn status(request: Request) -> Reply {
    let key = request.job_key();
    let subject = Subject::Job(key.clone());
    let topics = [Topic::row::<JobHead>(&key), Topic::row::<ScalingLog>(&key), Topic::about::<Allocation>(&subject)];
    let index_of = |state: &State| {
        let own =
            state.jobs.index_of(state.jobs.get(&key)).max(state.scaling_logs.index_of(state.scaling_logs.get(&key)));
        own.max(state.allocs.index_of(state.allocs.about(subject.clone())))
    };
    let seen = request.wait(&topics, index_of).await?;
    seen.found_as("job", seen.job(&key), |job| status_view(&seen, job))
}

fn status_view(state: &State, job: &Job) -> Value {
    let log = state.scaling_logs.get(&job.key());
    let live: Vec<_> = state.allocs.about(Subject::Job(job.key())).filter(|alloc| alloc.is_live()).collect();
    let groups = job.groups.iter().map(|group| {
        let allocs = || live.iter().filter(|alloc| alloc.group == group.name);
        let judged = |verdict| allocs().filter(|it| it.health.is_some_and(|health| health.healthy == verdict)).count();
        let status = json!({
            "Desired": group.count,
            "Placed": allocs().count(),
            "Running": allocs().filter(|alloc| alloc.client_status == ClientStatus::Running).count(),
            "Healthy": judged(true),
            "Unhealthy": judged(false),
            "Events": log.and_then(|log| log.events.get(&group.name)),
        });
        (&group.name, status)
    });
    json!({
        "JobID": job.id, "Namespace": job.namespace, "JobCreateIndex": job.create_index,
        "JobModifyIndex": job.job_modify_index, "JobStopped": job.stop, "TaskGroups": groups.collect::<BTreeMap<_, _>>(),
    })
}

async fn policies(request: Request) -> Reply {
    let seen = request.table::<JobHead>().await?;
    let is_kind_wanted = "horizontal".starts_with(request.param("type").unwrap_or_default());
    let jobs = seen.jobs.iter().map(|head| &head.job).filter(|job| {
        is_kind_wanted && request.covers(&job.namespace) && request.param("job").is_none_or(|id| job.id == id)
    });
    let mut policies: Vec<_> = jobs.flat_map(|job| PolicyView::all_of(job)).collect();
    policies.retain(|policy| policy.id.to_string().starts_with(request.prefix()));
    policies.sort_by_key(|policy| policy.id);
    seen.list(policies, |policy| policy.id.to_string(), PolicyView::in_effect)
}

async fn policy(request: Request) -> Reply {
    let id: ScalingPolicyId = request.id()?;
    let state = request.state().await?;
    let key = state
        .jobs
        .iter()
        .map(|head| &head.job)
        .find(|job| PolicyView::all_of(job).any(|it| it.id == id))
        .map(|job| job.key());
    let key = key.ok_or_else(|| ApiError::not_found("policy"))?;
    drop(state);
    let seen = request.row::<JobHead>(&key).await?;
    request.require(Object::namespace(&key.namespace), READ_POLICY)?;
    let found = seen.job(&key).and_then(|job| PolicyView::all_of(job).find(|policy| policy.id == id));
    seen.found("policy", found.map(PolicyView::in_effect))
}
