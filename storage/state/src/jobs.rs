//! Jobs and their versions.

use std::sync::Arc;

use troupe_model::job::Job;
use troupe_model::{Index, JobKey, Stamps, Trigger, named, stored};

use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal, State};

/// How many versions of a job are kept.
const VERSIONS_KEPT: usize = 6;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobHead {
    pub job: Arc<Job>,
    pub status: JobStatus,
    pub stamps: Stamps,
}
stored!(JobHead { 1: job, 2: status, 3: stamps });

impl Record for JobHead {
    type Key = JobKey;
    stamped!();

    fn key(&self) -> JobKey {
        self.job.key()
    }
}

named! {
    pub enum JobStatus { 1: Pending = "pending", 2: Running = "running", 3: Dead = "dead" }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobVersion {
    pub job: Arc<Job>,
    /// Whether a deployment of it succeeded.
    pub stable: bool,
    pub stamps: Stamps,
}
stored!(JobVersion { 1: job, 2: stable, 3: stamps });

impl Record for JobVersion {
    type Key = (JobKey, u64);
    stamped!();

    fn key(&self) -> (JobKey, u64) {
        (self.job.key(), self.job.version)
    }
}

impl State {
    /// The current version of a job.
    pub fn job(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.jobs.get(key).map(|head| &head.job)
    }

    /// Newest first.
    pub fn versions_of(&self, key: &JobKey) -> impl Iterator<Item = &Arc<JobVersion>> + use<'_> {
        self.job_versions.range((key.clone(), 0)..=(key.clone(), u64::MAX)).rev()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum JobCommand {
    /// With `check_index`, only if that is the job's `job_modify_index`; 0 stands for no such job.
    Register {
        job: Box<Job>,
        check_index: Option<Index>,
    },
    Stop(JobKey),
    /// Stops the job, and forgets it and its versions.
    Purge(JobKey),
    Scale {
        job: JobKey,
        group: String,
        count: u32,
    },
    Evaluate(JobKey),
}
stored!(enum JobCommand {
    1: Register { job, check_index }, 2: Stop(job), 3: Purge(job), 4: Scale { job, group, count }, 5: Evaluate(job),
});

impl JobCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        match self {
            Self::Register { job, check_index } => {
                let current = tx.state.job(&job.key());
                let index = current.map_or(0, |current| current.job_modify_index);
                if let Some(expected) = check_index.filter(|&expected| expected != index) {
                    let reason = format!("Enforcing job modify index {expected}: the job's index is {index}");
                    return Err(Refusal::Conflict(reason));
                }
                if let Some(current) = current.filter(|current| current.kind != job.kind) {
                    let reason = format!("cannot update job from type \"{}\" to \"{}\"", current.kind, job.kind);
                    return Err(Refusal::Invalid(reason));
                }
                tx.submit_job(*job, Trigger::JobRegister);
            }
            Self::Stop(key) => {
                let job = Job { stop: true, ..Job::clone(&*tx.existing_job(&key)?) };
                tx.submit_job(job, Trigger::JobDeregister);
            }
            Self::Purge(key) => {
                let job = tx.existing_job(&key)?;
                tx.evaluate(&job, Trigger::JobDeregister);
                tx.forget_job(&key);
            }
            Self::Scale { job, group, count } => {
                let mut job = Job::clone(&*tx.existing_job(&job)?);
                let found = job.groups.iter_mut().find(|each| each.name == group);
                found.ok_or_else(|| Refusal::Invalid(format!("the job has no task group {group:?}")))?.count = count;
                tx.submit_job(job, Trigger::JobScaling);
            }
            Self::Evaluate(key) => {
                let job = tx.existing_job(&key)?;
                tx.evaluate(&job, Trigger::JobRegister);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub fn existing_job(&self, key: &JobKey) -> Result<Arc<Job>, Refusal> {
        self.state.job(key).cloned().ok_or(Refusal::NotFound("job"))
    }

    /// Makes `job` the current version, unless that says the same already, and has it evaluated.
    pub fn submit_job(&mut self, job: Job, trigger: Trigger) {
        let job = match self.state.job(&job.key()) {
            Some(current) if current.same_spec(&job) => current.clone(),
            _ => self.add_version(job),
        };
        self.evaluate(&job, trigger);
    }

    fn add_version(&mut self, mut job: Job) -> Arc<Job> {
        let (key, at) = (job.key(), self.at);
        let head = self.state.jobs.get(&key);
        let status = head.map(|head| head.status).unwrap_or_default();
        (job.version, job.create_index) =
            head.map_or((0, at.index), |head| (head.job.version + 1, head.job.create_index));
        (job.job_modify_index, job.submit_time) = (at.index, at.time);
        let job = Arc::new(job);

        self.state.jobs.put(JobHead { job: job.clone(), status, ..JobHead::default() }, at);
        self.state.job_versions.put(JobVersion { job: job.clone(), ..JobVersion::default() }, at);
        self.trim_versions(&key);
        self.summarize_groups(&job);
        self.touched.insert(key);
        job
    }

    /// The latest stable version stays however old it is, because a failed deployment reverts to it.
    fn trim_versions(&mut self, key: &JobKey) {
        let stable = self.state.versions_of(key).find(|version| version.stable).map(|version| version.key());
        let old: Vec<_> = self.state.versions_of(key).skip(VERSIONS_KEPT).map(|version| version.key()).collect();
        for version in old.iter().filter(|&version| Some(version) != stable.as_ref()) {
            self.state.job_versions.remove(version, self.at);
        }
    }

    pub fn forget_job(&mut self, key: &JobKey) {
        let versions: Vec<_> = self.state.versions_of(key).map(|version| version.key()).collect();
        versions.iter().for_each(|version| drop(self.state.job_versions.remove(version, self.at)));
        self.state.jobs.remove(key, self.at);
        self.state.summaries.remove(key, self.at);
    }
}
