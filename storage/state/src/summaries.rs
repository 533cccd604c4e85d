//! How many of a job's allocations are in each state, and the job's status, which follows from that.

use std::collections::BTreeMap;

use serde::Serialize;
use troupe_model::job::{Job, JobKind};
use troupe_model::{Allocation, ClientStatus, JobKey, Stamps, stored};

use crate::command::Transaction;
use crate::jobs::JobStatus;
use crate::table::stamped;
use crate::{Record, State, Subject};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobSummary {
    #[serde(flatten)]
    pub job: JobKey,
    #[serde(rename = "Summary")]
    pub groups: BTreeMap<String, GroupSummary>,
    pub children: ChildrenSummary,
    #[serde(flatten)]
    pub stamps: Stamps,
}
stored!(JobSummary { 1: job, 2: groups, 3: children, 4: stamps });

impl Record for JobSummary {
    type Key = JobKey;
    stamped!();

    fn key(&self) -> JobKey {
        self.job.clone()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GroupSummary {
    /// Wanted, but not placed.
    pub queued: u32,
    pub starting: u32,
    pub running: u32,
    pub complete: u32,
    pub failed: u32,
    pub lost: u32,
    pub unknown: u32,
}
stored!(GroupSummary { 1: queued, 2: starting, 3: running, 4: complete, 5: failed, 6: lost, 7: unknown });

impl GroupSummary {
    fn count_of(&mut self, status: ClientStatus) -> &mut u32 {
        match status {
            ClientStatus::Pending => &mut self.starting,
            ClientStatus::Running => &mut self.running,
            ClientStatus::Complete => &mut self.complete,
            ClientStatus::Failed => &mut self.failed,
            ClientStatus::Lost => &mut self.lost,
            ClientStatus::Unknown => &mut self.unknown,
        }
    }
}

/// The jobs that a periodic or parameterized job has launched, by status.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ChildrenSummary {
    pub pending: u32,
    pub running: u32,
    pub dead: u32,
}
stored!(ChildrenSummary { 1: pending, 2: running, 3: dead });

impl ChildrenSummary {
    fn count_of(&mut self, status: JobStatus) -> &mut u32 {
        match status {
            JobStatus::Pending => &mut self.pending,
            JobStatus::Running => &mut self.running,
            JobStatus::Dead => &mut self.dead,
        }
    }
}

impl Transaction<'_> {
    /// Gives each of the job's groups a line in its summary.
    pub fn summarize_groups(&mut self, job: &Job) {
        let known = self.state.summaries.get(&job.key());
        let mut summary =
            known.map_or_else(|| JobSummary { job: job.key(), ..JobSummary::default() }, |it| (**it).clone());
        job.groups.iter().for_each(|group| _ = summary.groups.entry(group.name.clone()).or_default());
        if known.is_none_or(|known| **known != summary) {
            self.state.summaries.put(summary, self.at);
        }
    }

    /// Counts an allocation that is new, or whose status has changed from `before`.
    pub fn count_alloc(&mut self, alloc: &Allocation, before: Option<ClientStatus>) {
        let key = alloc.job.key();
        // After a purge, a new job of the same name does not answer for the old one's allocations.
        if self.state.job(&key).is_none_or(|job| job.create_index != alloc.job.create_index) {
            return;
        }
        self.state.summaries.update(&key, self.at, |summary| {
            let Some(group) = summary.groups.get_mut(&alloc.group) else { return };
            if let Some(count) = before.map(|before| group.count_of(before)) {
                *count = count.saturating_sub(1);
            }
            *group.count_of(alloc.client_status) += 1;
        });
        self.touched.insert(key);
    }

    pub fn settle_job_statuses(&mut self) {
        for key in std::mem::take(&mut self.touched) {
            let Some(head) = self.state.jobs.get(&key) else { continue };
            let status = status_of(&head.job, self.state);
            if status != head.status {
                let (job, before) = (head.job.clone(), head.status);
                self.state.jobs.update(&key, self.at, |head| head.status = status);
                self.count_child(&job, Some(before), status);
            }
        }
    }

    /// Counts, in its parent's summary, a job that is new or whose status has changed from `before`.
    pub fn count_child(&mut self, child: &Job, before: Option<JobStatus>, status: JobStatus) {
        let is_own = |key: &JobKey| self.state.job(key).is_some_and(|parent| parent.create_index < child.create_index);
        let Some(parent) = child.parent_key().filter(is_own) else { return };
        self.state.summaries.update(&parent, self.at, |summary| {
            if let Some(count) = before.map(|before| summary.children.count_of(before)) {
                *count = count.saturating_sub(1);
            }
            *summary.children.count_of(status) += 1;
        });
    }

    /// Makes every summary count only the allocations and children that are still on record.
    pub fn recount_summaries(&mut self) {
        let heads: Vec<_> = self.state.jobs.iter().cloned().collect();
        for head in &heads {
            self.state.summaries.update(&head.key(), self.at, |summary| {
                summary.children = ChildrenSummary::default();
                summary
                    .groups
                    .values_mut()
                    .for_each(|it| *it = GroupSummary { queued: it.queued, ..Default::default() });
            });
        }
        heads.iter().for_each(|head| self.count_child(&head.job, None, head.status));
        let allocs: Vec<_> = self.state.allocs.iter().cloned().collect();
        allocs.iter().for_each(|alloc| self.count_alloc(alloc, None));
    }
}

fn status_of(job: &Job, state: &State) -> JobStatus {
    let key = job.key();
    let mut groups = state.summaries.get(&key).into_iter().flat_map(|summary| summary.groups.values());
    if job.stop {
        JobStatus::Dead
    } else if job.is_template()
        || job.kind == JobKind::System
        || groups.any(|group| group.starting + group.running + group.unknown > 0)
    {
        JobStatus::Running
    } else if state.evals.about(Subject::Job(key)).any(|eval| eval.status.is_open()) {
        JobStatus::Pending
    } else {
        JobStatus::Dead
    }
}
