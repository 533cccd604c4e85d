//! Deployments: their counts, and the commands that move them on.

use std::sync::Arc;

use troupe_model::job::Job;
use troupe_model::{
    AllocId, Allocation, Deployment, DeploymentId, DeploymentStatus, GroupRollout, Health, JobKey, Timestamp, Trigger,
    named, stored,
};

use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal, State, Subject};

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

    /// The deployment of this very version of a job.
    pub fn deployment_of(&self, job: &Job) -> Option<&Arc<Deployment>> {
        self.deployments.about(Subject::Job(job.key())).find(|each| each.job_modify_index == job.job_modify_index)
    }

    pub fn allocs_of_deployment(&self, deployment: &Deployment) -> impl Iterator<Item = &Arc<Allocation>> + use<'_> {
        let id = Some(deployment.id);
        self.allocs.about(Subject::Job(deployment.job.clone())).filter(move |alloc| alloc.deployment_id == id)
    }

    /// How many of a group's allocations in a deployment are healthy now. Its own count includes those that once were.
    pub fn healthy_in(&self, deployment: &Deployment, group: &str, only_canaries: bool) -> u32 {
        let allocs = self.allocs_of_deployment(deployment).filter(|alloc| alloc.canary || !only_canaries);
        allocs.filter(|alloc| alloc.group == group && alloc.is_healthy()).count() as u32
    }

    /// The version that a failed deployment goes back to.
    pub fn last_stable_before(&self, deployment: &Deployment) -> Option<&Arc<Job>> {
        let mut versions = self.versions_of(&deployment.job);
        versions.find(|each| each.stable && each.job.version < deployment.job_version).map(|each| &each.job)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DeploymentCommand {
    pub deployment: DeploymentId,
    pub action: DeploymentAction,
}
stored!(DeploymentCommand { 1: deployment, 2: action });

#[derive(Debug, Clone, Default, PartialEq)]
pub enum DeploymentAction {
    #[default]
    Pause,
    Resume,
    /// Promotes the canaries of these groups, or of all if none is named.
    Promote(Vec<String>),
    /// An operator's verdicts.
    Judge {
        healthy: Vec<AllocId>,
        unhealthy: Vec<AllocId>,
    },
    Succeed,
    Fail {
        cause: Failure,
        revert: bool,
    },
}
stored!(enum DeploymentAction {
    1: Pause, 2: Resume, 3: Promote(groups), 4: Judge { healthy, unhealthy }, 5: Succeed, 6: Fail { cause, revert },
});

named! {
    pub enum Failure {
        1: Operator = "Deployment marked as failed",
        2: Unhealthy = "Failed due to unhealthy allocations",
        3: NoProgress = "Failed due to progress deadline",
    }
}

impl DeploymentCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let found = tx.state.deployments.get(&self.deployment).ok_or(Refusal::NotFound("deployment"))?;
        let mut deployment = Deployment::clone(found);
        // A newer version outranks a deployment at once, even before the scheduler has cancelled it.
        let job = tx.state.job(&deployment.job).filter(|job| job.job_modify_index == deployment.job_modify_index);
        let Some(job) = job.filter(|_| deployment.status.is_active()).cloned() else {
            return Err(Refusal::Conflict("can't change a terminal deployment".to_owned()));
        };
        let now = tx.at.time;
        match self.action {
            DeploymentAction::Pause => {
                set_status(&mut deployment, DeploymentStatus::Paused, "Deployment is paused");
                tx.state.deployments.put(deployment, tx.at);
                return Ok(());
            }
            DeploymentAction::Resume => {
                deployment.groups.values_mut().for_each(|group| extend_deadline(group, now));
                set_running(&mut deployment);
            }
            DeploymentAction::Promote(groups) => tx.promote(&mut deployment, groups)?,
            DeploymentAction::Judge { healthy, unhealthy } => {
                tx.judge(deployment.id, &healthy, &unhealthy)?;
                deployment = Deployment::clone(tx.state.deployments.get(&deployment.id).expect("it was found above"));
                let judged = unhealthy.iter().filter_map(|id| tx.state.allocs.get(id));
                let mut groups = judged.filter_map(|alloc| deployment.groups.get(&alloc.group));
                let revert = groups.any(|group| group.auto_revert);
                if !unhealthy.is_empty() {
                    tx.fail_deployment(deployment, &job, Failure::Unhealthy, revert);
                    return Ok(());
                }
            }
            DeploymentAction::Succeed => {
                set_status(&mut deployment, DeploymentStatus::Successful, "Deployment completed successfully");
                tx.state.deployments.put(deployment, tx.at);
                tx.mark_version(&job.key(), job.version, |version| version.stable = true);
                // Readers of the job see its stability.
                tx.state.jobs.update(&job.key(), tx.at, |_| ());
                return Ok(());
            }
            DeploymentAction::Fail { cause, revert } => {
                tx.fail_deployment(deployment, &job, cause, revert);
                return Ok(());
            }
        }
        tx.state.deployments.put(deployment, tx.at);
        tx.evaluate(&job, Trigger::DeploymentWatcher);
        Ok(())
    }
}

fn set_status(deployment: &mut Deployment, status: DeploymentStatus, why: impl Into<String>) {
    (deployment.status, deployment.status_description) = (status, why.into());
}

fn set_running(deployment: &mut Deployment) {
    let waiting: Vec<_> = deployment.groups.values().filter(|group| group.awaits_promotion()).collect();
    let why = match waiting[..] {
        [] => "Deployment is running",
        _ if waiting.iter().all(|group| group.auto_promote) => "Deployment is running pending automatic promotion",
        _ => "Deployment is running but requires manual promotion",
    };
    set_status(deployment, DeploymentStatus::Running, why);
}

fn extend_deadline(group: &mut GroupRollout, now: Timestamp) {
    group.require_progress_by = (!group.progress_deadline.is_zero()).then(|| (now + group.progress_deadline).rfc3339());
}

impl Transaction<'_> {
    pub(crate) fn start_deployment(&mut self, mut deployment: Deployment) {
        deployment.groups.values_mut().for_each(|group| extend_deadline(group, self.at.time));
        set_running(&mut deployment);
        self.state.deployments.put(deployment, self.at);
    }

    /// Cancels the job's active deployments of any version but `current`.
    pub(crate) fn cancel_deployments(&mut self, key: &JobKey, current: Option<&Job>) {
        let why = match current {
            Some(job) if !job.stop => "Cancelled due to newer version of job",
            _ => "Cancelled because job is stopped",
        };
        let active = self.state.deployments.about(Subject::Job(key.clone())).filter(|each| each.status.is_active());
        let outdated = active.filter(|each| current.is_none_or(|job| job.job_modify_index != each.job_modify_index));
        for id in outdated.map(|each| each.id).collect::<Vec<_>>() {
            self.state.deployments.update(&id, self.at, |each| set_status(each, DeploymentStatus::Cancelled, why));
        }
    }

    /// Counts an allocation that has joined a deployment, or whose verdict has changed.
    pub(crate) fn count_in_deployment(&mut self, alloc: &Allocation, old: Option<&Allocation>) {
        let Some(id) = alloc.deployment_id else { return };
        let old = old.filter(|old| old.deployment_id == Some(id));
        let verdict = |alloc: &Allocation| alloc.health.map(|health| health.healthy);
        // The wait for promotion may have outlasted the deadline, and a lost canary's successor needs time too.
        let canary_is_lost = alloc.canary && !alloc.is_live() && old.is_some_and(Allocation::is_healthy);
        if !canary_is_lost && old.is_some_and(|old| verdict(old) == verdict(alloc)) {
            return;
        }
        let now = self.at.time;
        self.state.deployments.update(&id, self.at, |deployment| {
            let Some(group) = deployment.groups.get_mut(&alloc.group) else { return };
            match old.map(verdict) {
                None => {
                    group.placed_allocs += 1;
                    group.placed_canaries.extend(alloc.canary.then_some(alloc.id));
                }
                Some(Some(true)) => group.healthy_allocs -= 1,
                Some(Some(false)) => group.unhealthy_allocs -= 1,
                Some(None) => {}
            }
            match verdict(alloc) {
                Some(true) => {
                    group.healthy_allocs += 1;
                    extend_deadline(group, now);
                }
                Some(false) => group.unhealthy_allocs += 1,
                None => {}
            }
        });
    }

    fn promote(&mut self, deployment: &mut Deployment, named: Vec<String>) -> Result<(), Refusal> {
        if let Some(unknown) = named.iter().find(|name| !deployment.groups.contains_key(*name)) {
            return Err(Refusal::Invalid(format!("the deployment has no task group {unknown:?}")));
        }
        let mut chosen = deployment.groups.clone();
        chosen.retain(|name, group| group.awaits_promotion() && (named.is_empty() || named.contains(name)));
        if chosen.is_empty() {
            return Err(Refusal::Invalid("no canaries to promote".to_owned()));
        }
        for (name, GroupRollout { desired_canaries, .. }) in &chosen {
            let healthy = self.state.healthy_in(deployment, name, true);
            if healthy < *desired_canaries {
                let why = format!("Task group {name:?} has {healthy}/{desired_canaries} healthy allocations");
                return Err(Refusal::Invalid(why));
            }
        }

        let allocs = self.state.allocs_of_deployment(deployment);
        let canaries = allocs.filter(|alloc| alloc.is_live() && chosen.contains_key(&alloc.group));
        for id in canaries.map(|alloc| alloc.id).collect::<Vec<_>>() {
            self.change_alloc(id, |alloc| alloc.canary = false);
        }
        for (name, group) in &mut deployment.groups {
            group.promoted |= chosen.contains_key(name);
            extend_deadline(group, self.at.time);
        }
        if deployment.status == DeploymentStatus::Running {
            set_running(deployment);
        }
        Ok(())
    }

    fn judge(&mut self, deployment: DeploymentId, healthy: &[AllocId], unhealthy: &[AllocId]) -> Result<(), Refusal> {
        let deployment_id = Some(deployment);
        let is_member = |id| self.state.allocs.get(id).is_some_and(|alloc| alloc.deployment_id == deployment_id);
        if let Some(stranger) = healthy.iter().chain(unhealthy).find(|id| !is_member(id)) {
            return Err(Refusal::Invalid(format!("alloc {stranger} is not part of deployment {deployment}")));
        }
        let at = self.at.time;
        for (ids, healthy) in [(healthy, true), (unhealthy, false)] {
            for &id in ids {
                self.change_alloc(id, |alloc| alloc.health = Some(Health { deployment_id, healthy, at }));
            }
        }
        Ok(())
    }

    fn fail_deployment(&mut self, mut deployment: Deployment, job: &Job, cause: Failure, revert: bool) {
        let stable = self.state.last_stable_before(&deployment).filter(|_| revert).cloned();
        let sequel = match stable {
            Some(stable) if !stable.same_spec(job) => {
                self.restore_version(&stable, Trigger::DeploymentWatcher);
                format!(" - rolling back to job version {}", stable.version)
            }
            other => {
                self.evaluate(job, Trigger::DeploymentWatcher);
                match other {
                    Some(same) => {
                        format!(" - not rolling back to stable job version {}, which is the same", same.version)
                    }
                    None if revert => " - no stable job version to auto revert to".to_owned(),
                    None => String::new(),
                }
            }
        };
        set_status(&mut deployment, DeploymentStatus::Failed, format!("{cause}{sequel}"));
        self.state.deployments.put(deployment, self.at);
    }
}
