//! What users ask of their jobs.

use std::sync::Arc;

use troupe_model::job::Job;
use troupe_model::{Index, JobKey, Timestamp, Trigger, stored};

use super::{Dispatch, Scale, Submission, VersionTag};
use crate::command::Transaction;
use crate::{Refusal, Subject};

#[derive(Debug, Clone, PartialEq)]
pub enum JobCommand {
    Register(Box<Registration>),
    Deregister(Deregistration),
    Scale(Box<Scale>),
    Evaluate(JobKey),
    /// With `expected`, only if that is the current version.
    Revert {
        job: JobKey,
        version: u64,
        expected: Option<u64>,
    },
    SetStable {
        job: JobKey,
        version: u64,
        stable: bool,
    },
    Tag {
        job: JobKey,
        version: u64,
        name: String,
        description: String,
    },
    Untag {
        job: JobKey,
        name: String,
    },
    Dispatch(Box<Dispatch>),
    /// The launch of a periodic job that was due at this time by this version's schedule.
    Launch {
        job: JobKey,
        job_modify_index: Index,
        due: Timestamp,
    },
    /// A launch of a periodic job now, whatever its schedule and `prohibit_overlap` say.
    ForceLaunch(JobKey),
    /// Counts every job's allocations and children again.
    Recount,
}
stored!(enum JobCommand {
    1: Register(it), 2: Deregister(it), 3: Scale(it), 4: Evaluate(job), 5: Revert { job, version, expected },
    6: SetStable { job, version, stable }, 7: Tag { job, version, name, description }, 8: Untag { job, name },
    9: Dispatch(it), 10: Launch { job, job_modify_index, due }, 11: ForceLaunch(job), 12: Recount,
});

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Registration {
    pub job: Job,
    pub submission: Option<Submission>,
    /// Only if this is the job's `job_modify_index`; 0 stands for no such job.
    pub check_index: Option<Index>,
    pub preserve_counts: bool,
    pub preserve_resources: bool,
    pub eval_priority: Option<u32>,
    pub versions_kept: Option<u32>,
}
stored!(Registration {
    1: job,
    2: submission,
    3: check_index,
    4: preserve_counts,
    5: preserve_resources,
    6: eval_priority,
    7: versions_kept,
});

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Deregistration {
    pub job: JobKey,
    /// Whether the job and its versions are forgotten too.
    pub purge: bool,
    pub no_shutdown_delay: bool,
    pub eval_priority: Option<u32>,
}
stored!(Deregistration { 1: job, 2: purge, 3: no_shutdown_delay, 4: eval_priority });

impl JobCommand {
    pub fn register(job: Job) -> Self {
        Self::Register(Box::new(Registration { job, ..Registration::default() }))
    }

    pub fn stop(job: JobKey) -> Self {
        Self::Deregister(Deregistration { job, ..Deregistration::default() })
    }

    pub fn purge(job: JobKey) -> Self {
        Self::Deregister(Deregistration { job, purge: true, ..Deregistration::default() })
    }

    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        const NO_VERSION: Refusal = Refusal::NotFound("job version");
        match self {
            Self::Register(registration) => tx.register(*registration)?,
            Self::Deregister(deregistration) => tx.deregister(&deregistration),
            Self::Scale(scale) => tx.scale(*scale)?,
            Self::Evaluate(key) => match tx.existing_job(&key)? {
                job if job.is_template() => return Err(invalid("a periodic or parameterized job is not evaluated")),
                job => tx.evaluate(&job, Trigger::JobRegister),
            },
            Self::Revert { job, version, expected } => tx.revert(&job, version, expected)?,
            Self::SetStable { job, version, stable } => {
                tx.mark_version(&job, version, |version| version.stable = stable).ok_or(NO_VERSION)?;
            }
            Self::Tag { job, version, name, description } => {
                if let Some(other) = tx.state.tagged_version(&job, &name).filter(|it| it.job.version != version) {
                    return Err(invalid(format!("the tag {name:?} already exists on version {}", other.job.version)));
                }
                let tag = Box::new(VersionTag { name, description, tagged_time: tx.at.time });
                tx.mark_version(&job, version, |version| version.tag = Some(tag)).ok_or(NO_VERSION)?;
            }
            Self::Untag { job, name } => {
                let version = tx.state.tagged_version(&job, &name).ok_or(Refusal::NotFound("tag"))?.job.version;
                tx.mark_version(&job, version, |version| version.tag = None);
            }
            Self::Dispatch(dispatch) => tx.dispatch(*dispatch)?,
            Self::Launch { job, job_modify_index, due } => tx.launch_when_due(&job, job_modify_index, due)?,
            Self::ForceLaunch(job) => tx.force_launch(&job)?,
            Self::Recount => tx.recount_summaries(),
        }
        Ok(())
    }
}

pub(super) fn invalid(reason: impl Into<String>) -> Refusal {
    Refusal::Invalid(reason.into())
}

impl Transaction<'_> {
    fn register(&mut self, registration: Registration) -> Result<(), Refusal> {
        let Registration { mut job, submission, check_index, eval_priority, versions_kept, .. } = registration;
        let key = job.key();
        self.state.admits(&job)?;
        if let Some(current) = self.job_at(&key, check_index)? {
            check_update(&current, &job)?;
            job.parent_id.clone_from(&current.parent_id);
            preserve(&current, &mut job, registration.preserve_counts, registration.preserve_resources);
        }
        let job = self.put_job(job, submission.map(Arc::new));
        if self.state.jobs.get(&key).is_some_and(|head| head.versions_kept != versions_kept) {
            self.state.jobs.update(&key, self.at, |head| head.versions_kept = versions_kept);
        }
        self.evaluate_at(&job, Trigger::JobRegister, eval_priority);
        Ok(())
    }

    /// A job that is not there is as stopped as it can be.
    fn deregister(&mut self, order: &Deregistration) {
        let Ok(mut job) = self.existing_job(&order.job) else { return };
        if order.no_shutdown_delay {
            let allocs = self.state.allocs.about(Subject::Job(order.job.clone()));
            for id in allocs.filter(|it| !it.client_status.has_ended()).map(|it| it.id).collect::<Vec<_>>() {
                self.change_alloc(id, |alloc| alloc.no_shutdown_delay = true);
            }
        }
        if order.purge {
            self.forget_job(&order.job);
        } else {
            job = self.put_job(Job { stop: true, ..Job::clone(&job) }, self.submission_of(&job));
        }
        self.evaluate_at(&job, Trigger::JobDeregister, order.eval_priority);
    }

    fn evaluate_at(&mut self, job: &Job, trigger: Trigger, priority: Option<u32>) {
        match priority {
            Some(priority) => self.evaluate(&Job { priority, ..job.clone() }, trigger),
            None => self.evaluate(job, trigger),
        }
    }

    fn revert(&mut self, key: &JobKey, version: u64, expected: Option<u64>) -> Result<(), Refusal> {
        let current = self.existing_job(key)?.version;
        if let Some(expected) = expected.filter(|&expected| expected != current) {
            return Err(Refusal::Conflict(format!("the job is at version {current}, and {expected} was expected")));
        }
        if version == current {
            return Err(invalid("can't revert to the current version"));
        }
        let target = self.state.job_versions.get(&(key.clone(), version)).ok_or(Refusal::NotFound("job version"))?;
        let target = target.job.clone();
        self.state.admits(&target)?;
        self.restore_version(&target, Trigger::JobRegister);
        Ok(())
    }
}

fn check_update(current: &Job, new: &Job) -> Result<(), Refusal> {
    if current.kind != new.kind {
        return Err(invalid(format!("cannot update job from type \"{}\" to \"{}\"", current.kind, new.kind)));
    }
    let traits = |job: &Job| [("periodic", job.periodic.is_some()), ("parameterized", job.is_parameterized())];
    match traits(current).into_iter().zip(traits(new)).find(|(was, is)| was != is) {
        Some(((name, _), _)) => Err(invalid(format!("cannot change whether a job is {name}: purge it first"))),
        None => Ok(()),
    }
}

fn preserve(current: &Job, new: &mut Job, counts: bool, resources: bool) {
    for group in new.groups.iter_mut().filter(|_| counts || resources) {
        let Some(was) = current.group(&group.name) else { continue };
        if counts {
            group.count = was.count;
        }
        for task in group.tasks.iter_mut().filter(|_| resources) {
            if let Some(was) = was.task(&task.name) {
                task.resources = was.resources.clone();
            }
        }
    }
}
