//! Keeping other tasks off the cores that a task has reserved.

use std::collections::BTreeSet;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::run::Run;
use super::{Keeper, complain};

impl Keeper {
    /// Call it when a run has begun. While no cores are reserved it does nothing.
    pub(super) fn share_out_cores(&self, changed: &Run) {
        if changed.cores.is_empty() {
            if let Some(shared) = &*self.shared_cores.borrow()
                && changed.process().is_some()
            {
                self.pin(changed, shared);
            }
            return;
        }
        let runs = self.runs.borrow();
        let live = || runs.values().filter(|run| run.process().is_some());
        let reserved: BTreeSet<_> = live().flat_map(|run| run.cores.iter().copied()).collect();
        let shared = unreserved(machine_cores(), &reserved);
        live().filter(|run| run.cores.is_empty()).for_each(|run| self.pin(run, &shared));
        self.shared_cores.replace((!reserved.is_empty()).then_some(shared));
    }

    /// Call it when a run has ended.
    pub(super) fn release_cores(&self, ended: &Run) {
        if ended.is_pinned.get() {
            self.cgroups.find(ended.id).remove_if_empty();
        }
        self.share_out_cores(ended);
    }

    fn pin(&self, run: &Run, cores: &[u16]) {
        run.is_pinned.set(true);
        if let Err(cause) = self.cgroups.pin(run.id, cores) {
            complain(run.id, cause);
        }
    }
}

fn machine_cores() -> Vec<u16> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| core as u16).collect()
}

/// A task must run somewhere, so with every core reserved all are shared.
fn unreserved(all: Vec<u16>, reserved: &BTreeSet<u16>) -> Vec<u16> {
    let free: Vec<_> = all.iter().copied().filter(|core| !reserved.contains(core)).collect();
    if free.is_empty() { all } else { free }
}
