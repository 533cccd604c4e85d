//! System and sysbatch groups: one allocation on each node that suits them.

use std::collections::BTreeMap;

use troupe_model::job::JobKind;
use troupe_model::{Allocation, ClientStatus, DeploymentStatus, NodeId};
use troupe_state::plans::StopReason;

use super::Draft;
use super::group::{Age, Gate, Group, Intent, deployment_status};
use crate::cluster::Slot;
use crate::matching::{Requirements, Verdict};

pub(super) fn reconcile<'a>(
    group: &mut Group<'a>,
    allocs: Vec<&'a Allocation>,
    retry: bool,
    draft: &mut Draft<'a, '_>,
) {
    let mut holders = sort_out(group, allocs, draft);
    if group.spec.count == 0 {
        return;
    }
    let suitable = draft.site.inputs.cluster.suitable(&group.requirements);
    let mut targets: Vec<(Slot, Option<&Allocation>)> = Vec::new();
    for &slot in &suitable.slots {
        targets.push((slot, holders.remove(&draft.site.inputs.cluster[slot].node.id())));
    }
    // On a node that takes no work, an allocation cannot be replaced. If it need not be, it is part of the deployment.
    let mut total = targets.len() as u32;
    for alloc in holders.into_values().filter(|alloc| alloc.is_live()) {
        let age = Some(group.age(alloc, None)).filter(|_| alloc.client_status != ClientStatus::Unknown);
        total += u32::from(age.is_some_and(|age| age != Age::Outdated));
        match age {
            Some(Age::Compatible) => group.in_place.push(alloc.id),
            _ => draft.updates(&group.spec.name).ignore += 1,
        }
    }
    group.node_count = Some(total);

    let held = || targets.iter().filter_map(|&(_, holder)| holder);
    let outdated = held().filter(|alloc| alloc.is_live() && group.age(alloc, None) == Age::Outdated);
    // The oldest is the one that a failed deployment has left alone.
    let older = outdated.min_by_key(|alloc| alloc.job.version);
    let is_new = held().any(|alloc| !group.is_current(alloc)) || held().next().is_none();
    if !targets.is_empty() && is_new {
        let percent = group.spec.rollout().filter(|_| older.is_some()).map_or(0, |update| update.canary.min(100));
        group.begin_rollout(total, (total * percent).div_ceil(100));
    }
    let mut budget = group.budget(held());
    if let Gate::Canaries(wanted) = group.gate() {
        let placed = held().filter(|alloc| alloc.canary && group.is_on_trial(alloc)).count();
        budget = budget.min((wanted as usize).saturating_sub(placed));
    }
    let canary = matches!(group.gate(), Gate::Canaries(_));

    // What is down or unwell is updated first, because that takes nothing from the service.
    targets.sort_by_key(|(_, holder)| holder.map(|alloc| (alloc.is_live(), alloc.is_healthy())));
    for (slot, holder) in targets {
        let intent = Intent { node: Some(slot), previous: holder, ..Intent::default() };
        let age = holder.map(|alloc| group.age(alloc, None));
        let is_live = holder.is_some_and(Allocation::is_live);
        let is_settled = holder.is_some_and(|alloc| age == Some(Age::Current) && stays_ended(alloc, retry, draft));
        let node = draft.site.inputs.cluster[slot].node.clone();
        let updates = draft.updates(&group.spec.name);
        match age {
            Some(Age::Current) if is_live || is_settled => updates.ignore += 1,
            Some(Age::Compatible) if is_live => group.in_place.extend(holder.map(|alloc| alloc.id)),
            Some(Age::Outdated) if is_live && budget == 0 => updates.ignore += 1,
            Some(Age::Outdated) if is_live => {
                budget -= 1;
                updates.destructive_update += u32::from(!canary);
                updates.canary += u32::from(canary);
                group.intents.push(Intent { is_update: true, canary, ..intent });
            }
            Some(Age::Current) => {
                updates.place += 1;
                group.intents.push(Intent { canary: canary && holder.is_some_and(|alloc| alloc.canary), ..intent });
            }
            // While an older version runs anywhere, an empty node gets the new one only in its turn.
            _ if older.is_none() || budget > 0 => {
                budget = budget.saturating_sub(1);
                updates.place += 1;
                group.intents.push(Intent { canary, ..intent });
            }
            _ => {
                let suits = |alloc: &&Allocation| {
                    Requirements::of(&alloc.job, alloc.task_group()).judge(&node.info) == Verdict::Suits
                };
                let is_waiting = holder.is_some_and(|alloc| stays_ended(alloc, retry, draft));
                if let Some(older) = older.filter(suits).filter(|_| !is_waiting) {
                    draft.updates(&group.spec.name).place += 1;
                    group.intents.push(Intent { version_of: Some(older), ..intent });
                }
            }
        }
    }
}

/// Finds the latest allocation on each node that still suits the group, and stops the rest.
fn sort_out<'a>(
    group: &Group<'a>,
    mut allocs: Vec<&'a Allocation>,
    draft: &mut Draft<'a, '_>,
) -> BTreeMap<NodeId, &'a Allocation> {
    allocs.sort_by_key(|alloc| (alloc.is_live(), alloc.stamps.create_index));
    let mut holders = BTreeMap::new();
    for alloc in allocs {
        let node = draft.site.inputs.state.nodes.get(&alloc.node_id);
        if group.spec.count == 0 {
            draft.stop(alloc, StopReason::NotNeeded);
        } else if !node.is_some_and(|node| group.requirements.tolerate(&node.info)) {
            draft.stop(alloc, StopReason::Unsuited);
        } else if !draft.expire(alloc)
            && let Some(earlier) = holders.insert(alloc.node_id, alloc)
        {
            draft.stop(earlier, StopReason::NotNeeded);
        }
    }
    holders
}

/// Whether an allocation that has ended is left at that. A sysbatch job runs once on each node. A system job's
/// failure is tried again on request, but never to rescue the deployment that it has failed.
fn stays_ended(alloc: &Allocation, retry: bool, draft: &Draft) -> bool {
    if alloc.displaced || alloc.force_reschedule || alloc.client_status == ClientStatus::Lost {
        return false;
    }
    let status = deployment_status(alloc, draft.site.inputs.state);
    let has_proven = alloc.health.is_some_and(|health| health.healthy);
    let has_failed_trial = !has_proven && status.is_some_and(|it| it.is_active() || it == DeploymentStatus::Failed);
    alloc.job.kind == JobKind::SysBatch || !retry || has_failed_trial
}
