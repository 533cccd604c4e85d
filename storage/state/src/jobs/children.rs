//! The jobs that periodic and parameterized jobs launch.

use std::collections::BTreeMap;

use troupe_model::job::{Job, Parameterized, PayloadRule};
use troupe_model::{Index, JobKey, Timestamp, Trigger, stored};

use super::commands::invalid;
use crate::Refusal;
use crate::command::Transaction;

/// The most bytes that a job can be dispatched with.
pub const MAX_PAYLOAD: usize = 16 << 10;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dispatch {
    pub parent: JobKey,
    pub child_id: String,
    pub payload: Vec<u8>,
    pub meta: BTreeMap<String, String>,
    /// While a child with this token is on record, nothing is launched. Empty for none.
    pub idempotency_token: String,
    pub priority: Option<u32>,
}
stored!(Dispatch { 1: parent, 2: child_id, 3: payload, 4: meta, 5: idempotency_token, 6: priority });

impl Dispatch {
    fn check(&self, rules: &Parameterized) -> Result<(), String> {
        let size = self.payload.len();
        let is_allowed = |key: &&String| rules.meta_required.contains(key) || rules.meta_optional.contains(key);
        let unknown: Vec<_> = self.meta.keys().filter(|key| !is_allowed(key)).collect();
        let missing: Vec<_> = rules.meta_required.iter().filter(|key| !self.meta.contains_key(*key)).collect();
        match rules.payload {
            PayloadRule::Required if size == 0 => Err("the job requires a payload".into()),
            PayloadRule::Forbidden if size > 0 => Err("the job forbids a payload".into()),
            _ if size > MAX_PAYLOAD => Err(format!("the payload's size, {size} bytes, is over {MAX_PAYLOAD}")),
            _ if !unknown.is_empty() => Err(format!("the job does not allow the meta keys {unknown:?}")),
            _ if !missing.is_empty() => Err(format!("the job requires the meta keys {missing:?}")),
            _ => Ok(()),
        }
    }
}

impl Transaction<'_> {
    pub(super) fn dispatch(&mut self, order: Dispatch) -> Result<(), Refusal> {
        let parent = self.existing_job(&order.parent)?;
        let rules = parent.parameterized.as_ref().filter(|_| parent.is_parameterized());
        order.check(rules.ok_or_else(|| invalid("the job is not parameterized"))?).map_err(invalid)?;
        if parent.stop {
            return Err(invalid("the job is stopped"));
        }
        self.state.admits(&parent)?;
        if self.state.dispatched_with(&order.parent, &order.idempotency_token).is_some() {
            return Ok(());
        }
        let mut child = Job {
            dispatched: true,
            dispatch_idempotency_token: order.idempotency_token,
            payload: order.payload,
            priority: order.priority.unwrap_or(parent.priority),
            ..child_of(&parent, order.child_id)
        };
        if self.state.job(&child.key()).is_some() {
            return Err(Refusal::Conflict(format!("the job {:?} already exists", child.id)));
        }
        child.meta.extend(order.meta);
        let child = self.put_job(child, None);
        self.evaluate(&child, Trigger::JobRegister);
        Ok(())
    }

    /// The launch and the note that it is done are one step, so that no change of leader can lose or double it.
    pub(super) fn launch_when_due(
        &mut self,
        key: &JobKey,
        version_index: Index,
        due: Timestamp,
    ) -> Result<(), Refusal> {
        let head = self.state.jobs.get(key).ok_or(Refusal::NotFound("job"))?.clone();
        if head.job.job_modify_index != version_index || !head.job.launches_on_schedule() || due <= head.launched_until
        {
            return Err(Refusal::Conflict("that launch is no longer due".into()));
        }
        self.state.jobs.update(key, self.at, |head| head.launched_until = due);
        let is_busy = self.state.summaries.get(key).is_some_and(|it| it.children.pending + it.children.running > 0);
        if !is_busy || head.job.periodic.as_ref().is_some_and(|periodic| !periodic.prohibit_overlap) {
            self.launch(&head.job, due);
        }
        Ok(())
    }

    pub(super) fn force_launch(&mut self, key: &JobKey) -> Result<(), Refusal> {
        let job = self.existing_job(key)?;
        if job.periodic.is_none() || job.is_parameterized() || job.stop {
            return Err(invalid("only a periodic job that is neither stopped nor parameterized can be forced"));
        }
        self.state.admits(&job)?;
        self.launch(&job, self.at.time);
        Ok(())
    }

    /// The child is named for the second of its launch or, if another has that name, for the next that is free.
    fn launch(&mut self, parent: &Job, time: Timestamp) {
        let mut ids = (time.seconds()..).map(|second| format!("{}/periodic-{second}", parent.id));
        let is_free = |id: &String| self.state.job(&JobKey::new(parent.namespace.as_str(), id.as_str())).is_none();
        let id = ids.find(is_free).expect("the seconds do not run out");
        let child = Job { periodic: None, dispatch_idempotency_token: String::new(), ..child_of(parent, id) };
        let child = self.put_job(child, None);
        self.evaluate(&child, Trigger::PeriodicJob);
    }
}

fn child_of(parent: &Job, id: String) -> Job {
    Job { name: id.clone(), id, parent_id: parent.id.clone(), ..parent.clone() }
}
