//! Changes to a group's count, and the log of them.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use troupe_model::job::{Job, MAX_JOB_COUNT, TaskGroup};
use troupe_model::{EvalId, Index, JobKey, Stamps, Timestamp, Trigger, Value, stored};

use super::commands::invalid;
use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal};

const EVENTS_KEPT: usize = 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Scale {
    pub job: JobKey,
    pub group: String,
    pub check_index: Option<Index>,
    /// Whether the count may leave the bounds of the group's scaling block.
    pub override_policy: bool,
    /// Its count, message, error and metadata. With no count, it is only noted.
    pub event: ScalingEvent,
}
stored!(Scale { 1: job, 2: group, 3: check_index, 4: override_policy, 5: event });

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ScalingEvent {
    pub count: Option<u32>,
    pub previous_count: u32,
    pub message: String,
    pub error: bool,
    pub meta: BTreeMap<String, Value>,
    #[serde(rename = "EvalID")]
    pub eval_id: Option<EvalId>,
    pub time: Timestamp,
    pub create_index: Index,
}
stored!(ScalingEvent {
    1: count,
    2: previous_count,
    3: message,
    4: error,
    5: meta,
    6: eval_id,
    7: time,
    8: create_index
});

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScalingLog {
    pub job: JobKey,
    /// By group, newest first.
    pub events: BTreeMap<String, VecDeque<ScalingEvent>>,
    pub stamps: Stamps,
}
stored!(ScalingLog { 1: job, 2: events, 3: stamps });

impl Record for ScalingLog {
    type Key = JobKey;
    stamped!();

    fn key(&self) -> JobKey {
        self.job.clone()
    }
}

impl Transaction<'_> {
    /// Changes the version that is current when this is applied, so that it can undo no update.
    pub(super) fn scale(&mut self, scale: Scale) -> Result<(), Refusal> {
        let job = self.job_at(&scale.job, scale.check_index)?.ok_or(Refusal::NotFound("job"))?;
        let position = job.groups.iter().position(|group| group.name == scale.group);
        let position = position.ok_or_else(|| invalid(format!("the job has no task group {:?}", scale.group)))?;
        if let Some(count) = scale.event.count {
            self.state.admits(&job)?;
            check_count(&job, &job.groups[position], count, scale.override_policy).map_err(invalid)?;
            if self.state.deployment_of(&job).is_some_and(|deployment| deployment.status.is_active()) {
                return Err(invalid("job scaling blocked due to active deployment"));
            }
            let mut scaled = Job::clone(&job);
            scaled.groups[position].count = count;
            let scaled = self.put_job(scaled, None);
            self.evaluate(&scaled, Trigger::JobScaling);
        }

        let mut log = self.state.scaling_logs.get(&scale.job).map(|log| ScalingLog::clone(log)).unwrap_or_default();
        log.events.retain(|group, _| job.group(group).is_some());
        let events = log.events.entry(scale.group).or_default();
        events.push_front(ScalingEvent {
            previous_count: job.groups[position].count,
            eval_id: self.new_evals.last().copied(),
            time: self.at.time,
            create_index: self.at.index,
            ..scale.event
        });
        events.truncate(EVENTS_KEPT);
        self.state.scaling_logs.put(ScalingLog { job: scale.job, ..log }, self.at);
        Ok(())
    }
}

fn check_count(job: &Job, group: &TaskGroup, count: u32, override_policy: bool) -> Result<(), String> {
    let others: u64 = job.groups.iter().filter(|it| it.name != group.name).map(|it| u64::from(it.count)).sum();
    match group.scaling.as_ref().filter(|_| !override_policy) {
        Some(policy) if count < policy.min => {
            Err(format!("group count was less than scaling policy minimum: {count} < {}", policy.min))
        }
        Some(policy) if count > policy.max => {
            Err(format!("group count was greater than scaling policy maximum: {count} > {}", policy.max))
        }
        _ if job.kind.is_system() && count > 1 => Err(format!("a {} job can only be scaled to 0 or 1", job.kind)),
        _ if others + u64::from(count) > MAX_JOB_COUNT => {
            Err(format!("a job's total count is at most {MAX_JOB_COUNT}"))
        }
        _ => Ok(()),
    }
}
