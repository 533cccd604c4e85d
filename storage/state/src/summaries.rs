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
                self.state.jobs.update(&key, self.at, |head| head.status = status);
            }
        }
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
