//! Whether a plan still holds. The state may have moved on while it went through the log.

use std::collections::{BTreeMap, BTreeSet};

use troupe_model::job::{Job, TaskGroup};
use troupe_model::{AllocId, Allocation, Capacity, ClientStatus, DeploymentStatus, Index, NodeId};

use super::{Placement, Plan};
use crate::State;
use crate::loads::{Claim, Load};

pub(super) fn holds(plan: &Plan, based_on: Index, state: &State) -> bool {
    let job = state.job(&plan.job);
    let is_unanswered = |id| state.evals.get(id).is_some_and(|eval| eval.stamps.modify_index <= based_on);
    // A deployment that was paused or failed meanwhile must not go a step further.
    let deployment = plan.deployment.and_then(|id| state.deployments.get(&id));
    let was_halted = deployment.is_some_and(|deployment| {
        matches!(deployment.status, DeploymentStatus::Paused | DeploymentStatus::Failed)
            && deployment.stamps.modify_index > based_on
    });
    job.map_or(0, |job| job.job_modify_index) == plan.job_modify_index
        && plan.evals.iter().all(is_unanswered)
        && !was_halted
        && job
            .is_none_or(|job| Trial { state, based_on, loads: BTreeMap::new(), freed: BTreeSet::new() }.fits(plan, job))
}

/// The nodes as the plan would leave them.
struct Trial<'a> {
    state: &'a State,
    based_on: Index,
    loads: BTreeMap<NodeId, Load>,
    freed: BTreeSet<AllocId>,
}

impl Trial<'_> {
    fn fits(&mut self, plan: &Plan, job: &Job) -> bool {
        if plan.placements().next().is_none() {
            return true;
        }
        plan.stops.iter().for_each(|&(id, _)| self.free(id));
        for placement in plan.placements() {
            let previous = placement.previous.and_then(|id| self.state.allocs.get(&id));
            // It may have come back in touch, or gone out of it, and then calls for something else.
            let has_changed = |alloc: &Allocation| {
                alloc.stamps.modify_index > self.based_on && alloc.task_group().disconnect.is_some()
            };
            if previous.is_some_and(|previous| previous.next.is_some() || has_changed(previous)) {
                return false;
            }
            let stopped = previous.filter(|previous| previous.client_status != ClientStatus::Unknown);
            stopped.map(|alloc| alloc.id).iter().chain(&placement.preempted).for_each(|&id| self.free(id));
        }
        let state = self.state;
        plan.groups.iter().all(|(name, planned)| {
            planned.placements.iter().all(|placement| {
                let job = placement.version_of.map_or(Some(job), |id| state.allocs.get(&id).map(|alloc| &*alloc.job));
                job.and_then(|job| job.group(name)).is_some_and(|group| self.place(placement, group))
            })
        })
    }

    fn load(&mut self, node: NodeId) -> &mut Load {
        let stored = || self.state.loads.get(&node).map(|row| row.load.clone()).unwrap_or_default();
        self.loads.entry(node).or_insert_with(stored)
    }

    fn free(&mut self, id: AllocId) {
        if let Some(alloc) = self.state.allocs.get(&id).filter(|alloc| alloc.is_live() && self.freed.insert(id)) {
            self.load(alloc.node_id).remove(Claim::of(alloc));
        }
    }

    fn place(&mut self, placement: &Placement, group: &TaskGroup) -> bool {
        let node = self.state.nodes.get(&placement.node);
        let Some(node) = node.filter(|node| node.takes_work() && node.stamps.modify_index <= self.based_on) else {
            return false;
        };
        let size = placement.grant.added_to(Capacity::of_group(group));
        let is_shared = |label: &str| group.ports().any(|port| port.label == label && port.ignore_collision);
        let load = self.load(placement.node);
        let fits = load.lacks(&node.info, size).is_none()
            && placement.ports.iter().all(|port| !load.has_port(port.host_ip, port.value) || is_shared(&port.label))
            && placement.grant.cores.iter().all(|&core| !load.has_core(core));
        load.add(Claim { size, ports: &placement.ports, cores: &placement.grant.cores });
        fits
    }
}
