use std::collections::BTreeMap;

use serde::Serialize;
use troupe_model::job::{Job, JobKind};
use troupe_model::{Index, Timestamp};
use troupe_state::State;
use troupe_state::jobs::{JobHead, JobStatus};
use troupe_state::summaries::JobSummary;

/// A version of a job, with what is kept beside it.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobView<'a> {
    #[serde(flatten)]
    job: &'a Job,
    status: JobStatus,
    status_description: &'static str,
    stable: bool,
    modify_index: Index,
}

impl<'a> JobView<'a> {
    pub fn new(state: &State, job: &'a Job) -> Self {
        let key = job.key();
        let head = state.jobs.get(&key).filter(|head| head.job.create_index == job.create_index);
        let current = head.filter(|head| head.job.version == job.version);
        Self {
            job,
            status: head.map_or(JobStatus::Dead, |head| head.status),
            status_description: "",
            stable: head.and(state.job_versions.get(&(key, job.version))).is_some_and(|version| version.stable),
            modify_index: current.map_or(job.job_modify_index, |head| head.stamps.modify_index),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobStub<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    #[serde(rename = "ParentID")]
    parent_id: &'a str,
    name: &'a str,
    namespace: &'a str,
    node_pool: &'a str,
    datacenters: &'a [String],
    #[serde(rename = "Type")]
    kind: JobKind,
    priority: u32,
    periodic: bool,
    parameterized_job: bool,
    stop: bool,
    status: JobStatus,
    status_description: &'static str,
    job_summary: &'a JobSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<&'a BTreeMap<String, String>>,
    create_index: Index,
    modify_index: Index,
    job_modify_index: Index,
    submit_time: Timestamp,
}

impl<'a> JobStub<'a> {
    pub fn new(head: &'a JobHead, job_summary: &'a JobSummary, with_meta: bool) -> Self {
        let job = &*head.job;
        Self {
            id: &job.id,
            parent_id: &job.parent_id,
            name: &job.name,
            namespace: &job.namespace,
            node_pool: &job.node_pool,
            datacenters: &job.datacenters,
            kind: job.kind,
            priority: job.priority,
            periodic: job.periodic.is_some(),
            parameterized_job: job.is_parameterized(),
            stop: job.stop,
            status: head.status,
            status_description: "",
            job_summary,
            meta: with_meta.then_some(&job.meta),
            create_index: job.create_index,
            modify_index: head.stamps.modify_index,
            job_modify_index: job.job_modify_index,
            submit_time: job.submit_time,
        }
    }
}
