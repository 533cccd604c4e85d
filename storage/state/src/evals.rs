//! Evaluations. They are made in the same step as the change that calls for them, so none is ever lost.

use troupe_model::job::Job;
use troupe_model::{EvalId, Evaluation, Trigger};

use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Subject};

impl Record for Evaluation {
    type Key = EvalId;
    stamped!();

    fn key(&self) -> EvalId {
        self.id
    }

    fn subjects(&self) -> Vec<Subject> {
        let open = self.status.is_open().then_some(Subject::Open);
        [Subject::Job(self.job.clone())].into_iter().chain(open).collect()
    }
}

impl Transaction<'_> {
    /// Asks the scheduler to look at a job, unless it is one that only launches others.
    pub fn evaluate(&mut self, job: &Job, trigger: Trigger) {
        if job.is_template() {
            return;
        }
        let eval = Evaluation {
            id: self.new_id(),
            job: job.key(),
            kind: job.kind,
            priority: job.priority,
            job_modify_index: job.job_modify_index,
            triggered_by: trigger,
            ..Evaluation::default()
        };
        self.new_evals.push(eval.id);
        self.put_eval(eval);
    }

    pub fn put_eval(&mut self, eval: Evaluation) {
        self.touched.insert(eval.job.clone());
        self.state.evals.put(eval, self.at);
    }
}
