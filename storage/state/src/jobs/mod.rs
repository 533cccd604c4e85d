//! Jobs and their versions.

mod children;
mod commands;
mod scaling;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use troupe_model::job::Job;
use troupe_model::{Index, JobKey, Stamps, Timestamp, Trigger, named, stored};

pub use self::children::{Dispatch, MAX_PAYLOAD};
pub use self::commands::{Deregistration, JobCommand, Registration};
pub use self::scaling::{Scale, ScalingEvent, ScalingLog};
use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal, State, Subject};

/// How many versions of a job are kept, unless the server that registers it says otherwise.
const VERSIONS_KEPT: u32 = 6;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobHead {
    pub job: Arc<Job>,
    pub status: JobStatus,
    pub versions_kept: Option<u32>,
    /// Of a periodic job: every launch that was due up to this time has been dealt with.
    pub launched_until: Timestamp,
    pub stamps: Stamps,
}
stored!(JobHead { 1: job, 2: status, 3: stamps, 4: versions_kept, 5: launched_until });

impl Record for JobHead {
    type Key = JobKey;
    stamped!();

    fn key(&self) -> JobKey {
        self.job.key()
    }

    /// A job is open while it launches on a schedule.
    fn subjects(&self) -> Vec<Subject> {
        let token = Some(&self.job.dispatch_idempotency_token).filter(|token| !token.is_empty());
        let dispatch = token.and_then(|token| Some(Subject::dispatch(self.job.parent_key()?, token)));
        dispatch.into_iter().chain(self.job.launches_on_schedule().then_some(Subject::Open)).collect()
    }
}

named! {
    pub enum JobStatus { 1: Pending = "pending", 2: Running = "running", 3: Dead = "dead" }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobVersion {
    pub job: Arc<Job>,
    /// Whether a deployment of it succeeded, or an operator vouched for it.
    pub stable: bool,
    pub tag: Option<Box<VersionTag>>,
    pub submission: Option<Arc<Submission>>,
    pub stamps: Stamps,
}
stored!(JobVersion { 1: job, 2: stable, 3: stamps, 4: tag, 5: submission });

impl Record for JobVersion {
    type Key = (JobKey, u64);
    stamped!();

    fn key(&self) -> (JobKey, u64) {
        (self.job.key(), self.job.version)
    }
}

/// A name for a version, which keeps it from being forgotten.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct VersionTag {
    pub name: String,
    pub description: String,
    pub tagged_time: Timestamp,
}
stored!(VersionTag { 1: name, 2: description, 3: tagged_time });

/// A version as its author wrote it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Submission {
    pub source: String,
    pub format: String,
    pub variable_flags: std::collections::BTreeMap<String, String>,
    pub variables: String,
}
stored!(Submission { 1: source, 2: format, 3: variable_flags, 4: variables });

impl State {
    /// The current version of a job.
    pub fn job(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.jobs.get(key).map(|head| &head.job)
    }

    /// Newest first.
    pub fn versions_of(&self, key: &JobKey) -> impl Iterator<Item = &Arc<JobVersion>> + use<'_> {
        self.job_versions.range((key.clone(), 0)..=(key.clone(), u64::MAX)).rev()
    }

    pub fn tagged_version(&self, key: &JobKey, name: &str) -> Option<&Arc<JobVersion>> {
        self.versions_of(key).find(|version| version.tag.as_ref().is_some_and(|tag| tag.name == name))
    }

    /// The job that was dispatched from `parent` with this idempotency token.
    pub fn dispatched_with(&self, parent: &JobKey, token: &str) -> Option<&Arc<Job>> {
        self.jobs.about(Subject::dispatch(parent.clone(), token)).next().map(|head| &head.job)
    }
}

impl Transaction<'_> {
    pub fn existing_job(&self, key: &JobKey) -> Result<Arc<Job>, Refusal> {
        self.state.job(key).cloned().ok_or(Refusal::NotFound("job"))
    }

    /// The job, if `expected` is its modify index or is not given. An index of 0 stands for no such job.
    fn job_at(&self, key: &JobKey, expected: Option<Index>) -> Result<Option<Arc<Job>>, Refusal> {
        let job = self.state.job(key);
        let index = job.map_or(0, |job| job.job_modify_index);
        match expected.filter(|&expected| expected != index) {
            Some(expected) => {
                Err(Refusal::Conflict(format!("Enforcing job modify index {expected}: the job's index is {index}")))
            }
            None => Ok(job.cloned()),
        }
    }

    /// Runs an earlier version again, as a new one.
    pub fn restore_version(&mut self, version: &Job, trigger: Trigger) {
        let job = self.put_job(version.clone(), self.submission_of(version));
        self.evaluate(&job, trigger);
    }

    fn submission_of(&self, job: &Job) -> Option<Arc<Submission>> {
        self.state.job_versions.get(&(job.key(), job.version))?.submission.clone()
    }

    /// Makes `job` the current version, unless that says the same already. Gives the current version.
    fn put_job(&mut self, mut job: Job, submission: Option<Arc<Submission>>) -> Arc<Job> {
        let (key, at) = (job.key(), self.at);
        let old = self.state.jobs.get(&key).cloned();
        if let Some(old) = old.as_ref().filter(|old| old.job.same_spec(&job)) {
            return old.job.clone();
        }
        (job.version, job.create_index) =
            old.as_ref().map_or((0, at.index), |old| (old.job.version + 1, old.job.create_index));
        (job.job_modify_index, job.submit_time) = (at.index, at.time);
        let job = Arc::new(job);

        let mut head = JobHead { job: job.clone(), ..old.as_deref().cloned().unwrap_or_default() };
        // A schedule owes nothing for the time before it was in force.
        if old.as_ref().is_none_or(|old| !old.job.launches_on_schedule() || old.job.periodic != job.periodic) {
            head.launched_until = head.launched_until.max(at.time);
        }
        if old.is_none() {
            self.count_child(&job, None, head.status);
        }
        self.state.jobs.put(head, at);
        self.state.job_versions.put(JobVersion { job: job.clone(), submission, ..JobVersion::default() }, at);
        self.trim_versions(&key);
        self.summarize_groups(&job);
        self.touched.insert(key);
        job
    }

    /// Changes what is kept beside a version. Whoever waits for news of the job hears of it.
    pub fn mark_version(&mut self, key: &JobKey, version: u64, mark: impl FnOnce(&mut JobVersion)) -> Option<()> {
        self.state.job_versions.update(&(key.clone(), version), self.at, mark)?;
        self.state.jobs.update(key, self.at, |_| {})
    }

    /// Tagged versions do not count. The latest stable one stays too, because a failed deployment reverts to it.
    fn trim_versions(&mut self, key: &JobKey) {
        let kept = self.state.jobs.get(key).and_then(|head| head.versions_kept).unwrap_or(VERSIONS_KEPT);
        let stable = self.state.versions_of(key).find(|version| version.stable).map(|version| version.job.version);
        let old = self.state.versions_of(key).filter(|version| version.tag.is_none()).skip(kept.max(1) as usize);
        for version in old.filter(|it| Some(it.job.version) != stable).map(|it| it.key()).collect::<Vec<_>>() {
            self.state.job_versions.remove(&version, self.at);
        }
    }

    pub fn forget_job(&mut self, key: &JobKey) {
        let versions: Vec<_> = self.state.versions_of(key).map(|version| version.key()).collect();
        versions.iter().for_each(|version| drop(self.state.job_versions.remove(version, self.at)));
        if let Some(head) = self.state.jobs.remove(key, self.at).filter(|head| head.status != JobStatus::Dead) {
            self.count_child(&head.job, Some(head.status), JobStatus::Dead);
        }
        self.state.summaries.remove(key, self.at);
        self.state.scaling_logs.remove(key, self.at);
    }
}
