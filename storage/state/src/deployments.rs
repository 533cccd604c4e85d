//! Deployments.

use std::sync::Arc;

use troupe_model::{Deployment, DeploymentId, JobKey};

use crate::table::stamped;
use crate::{Record, State, Subject};

impl Record for Deployment {
    type Key = DeploymentId;
    stamped!();

    fn key(&self) -> DeploymentId {
        self.id
    }

    fn subjects(&self) -> Vec<Subject> {
        let open = self.status.is_active().then_some(Subject::Open);
        [Subject::Job(self.job.clone())].into_iter().chain(open).collect()
    }
}

impl State {
    /// The latest deployment of a job, leaving out those from before a purge.
    pub fn latest_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        let created = self.job(key)?.create_index;
        let own = self.deployments.about(Subject::Job(key.clone())).filter(|each| each.job_create_index == created);
        own.max_by_key(|deployment| deployment.stamps.create_index)
    }
}
