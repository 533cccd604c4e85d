//! Allocations, and what their clients report.

use std::collections::BTreeSet;

use troupe_model::{AllocId, AllocReport, Allocation, ClientStatus, DesiredStatus, JobKey, NodeId, Trigger, stored};

use crate::command::Transaction;
use crate::table::stamped;
use crate::{Record, Refusal, Subject};

impl Record for Allocation {
    type Key = AllocId;
    stamped!();

    fn key(&self) -> AllocId {
        self.id
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Subject::Job(self.job.key()), Subject::Node(self.node_id)]
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum AllocCommand {
    /// Reports on allocations that are not this node's are ignored.
    Report { node: NodeId, reports: Vec<AllocReport> },
}
stored!(enum AllocCommand { 1: Report { node, reports } });

impl AllocCommand {
    pub(crate) fn apply(self, tx: &mut Transaction<'_>) -> Result<(), Refusal> {
        let Self::Report { node, reports } = self;
        let failed: BTreeSet<_> = reports.into_iter().filter_map(|report| tx.take_report(node, report)).collect();
        for key in failed {
            if let Ok(job) = tx.existing_job(&key) {
                tx.evaluate(&job, Trigger::AllocFailure);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Stores an allocation, and keeps all that is derived from it true. Every change to one goes through here.
    pub fn put_alloc(&mut self, alloc: Allocation) {
        let before = self.state.allocs.get(&alloc.id).map(|old| old.client_status);
        if before != Some(alloc.client_status) {
            self.count_alloc(&alloc, before);
        }
        if before.is_some() && !is_reachable(alloc.client_status) {
            self.state.services.remove_about(Subject::Alloc(alloc.id), self.at);
        }
        self.state.allocs.put(alloc, self.at);
    }

    /// Gives the allocation's job if the report is news of a failure that may call for a replacement.
    fn take_report(&mut self, node: NodeId, report: AllocReport) -> Option<JobKey> {
        let old = self.state.allocs.get(&report.id).filter(|alloc| alloc.node_id == node)?.clone();
        let mut alloc = Allocation { task_states: report.task_states, ..Allocation::clone(&old) };
        // An end is final: what the servers gave up as lost may already have been replaced.
        if !old.client_status.has_ended() {
            (alloc.client_status, alloc.client_description) = (report.status, report.description);
        }
        alloc.health = old.health.or(report.health.filter(|health| health.deployment_id == old.deployment_id));

        if is_reachable(alloc.client_status) {
            self.list_services(&alloc, report.services);
        }
        let has_failed = alloc.client_status == ClientStatus::Failed && old.client_status != ClientStatus::Failed;
        if alloc != *old {
            self.put_alloc(alloc);
        }
        (has_failed && old.desired == DesiredStatus::Run).then(|| old.job.key())
    }
}

/// Only such an allocation has entries in the catalog.
fn is_reachable(status: ClientStatus) -> bool {
    matches!(status, ClientStatus::Pending | ClientStatus::Running)
}
