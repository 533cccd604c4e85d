//! Service and batch groups: `count` numbered places, each held by one allocation.

use std::collections::BTreeMap;

use troupe_model::job::{JobKind, Reconcile};
use troupe_model::{Allocation, ClientStatus, DeploymentStatus, DesiredStatus, Timestamp, Trigger};
use troupe_state::plans::StopReason;

use super::group::{Age, Gate, Group, Intent, deployment_status, has_failed};
use super::{Draft, reschedule};

/// The allocation that holds a place, or last held it.
struct Holder<'a> {
    alloc: &'a Allocation,
    age: Age,
    condition: Condition,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    /// Live, or a batch allocation that has done its work.
    Holds,
    Failed,
    /// It is gone through no fault of its own, and is replaced at once.
    Displaced,
}

pub(super) fn reconcile<'a>(group: &mut Group<'a>, allocs: Vec<&'a Allocation>, draft: &mut Draft<'a, '_>) {
    let count = group.spec.count;
    let (mut holders, mut canaries) = sort_out(group, allocs, draft);
    let empty: Vec<u32> = (0..count).filter(|index| !has_index(&holders, *index)).collect();

    let any_of = |age| holders.iter().any(|holder| holder.age == age);
    let is_new = !any_of(Age::Current) || any_of(Age::Compatible) || any_of(Age::Outdated);
    if count > 0 && is_new {
        let replaces_live = holders.iter().any(|holder| holder.age == Age::Outdated && holder.alloc.is_live());
        group.begin_rollout(count, group.spec.rollout().filter(|_| replaces_live).map_or(0, |update| update.canary));
    }
    migrate(group, &mut holders, &mut canaries, draft);

    // With no older version left to protect, a service that failed its deployment is still better run than not.
    let is_abandoned = group.has_failed_deployment() && holders.iter().all(|holder| holder.age != Age::Outdated);
    let gate = if is_abandoned { Gate::Open } else { group.gate() };
    let mut budget = match gate {
        Gate::Canaries(_) => 0,
        _ => group.budget(holders.iter().map(|holder| holder.alloc)),
    };
    match gate {
        Gate::Canaries(wanted) => add_canaries(group, wanted, &holders, &canaries, draft),
        Gate::Closed => {}
        Gate::Open | Gate::Rolling => {
            budget = budget.saturating_sub(empty.len());
            draft.updates(&group.spec.name).place += empty.len() as u32;
            group.intents.extend(empty.into_iter().map(|index| Intent { index, ..Intent::default() }));
        }
    }

    // What is down or unwell is updated first, because that takes nothing from the service.
    holders.sort_by_key(|holder| (holder.condition == Condition::Holds, holder.alloc.is_healthy()));
    for Holder { alloc, age, condition } in holders.into_iter().chain(canaries) {
        let replacement =
            Intent { index: alloc.index, previous: Some(alloc), canary: alloc.canary, ..Intent::default() };
        let is_reachable = alloc.client_status != ClientStatus::Unknown;
        let may_update = age == Age::Outdated && budget > 0 && (is_reachable || condition != Condition::Holds);
        budget -= usize::from(may_update);
        let updates = draft.updates(&group.spec.name);
        match (condition, age) {
            (Condition::Holds, Age::Current) => updates.ignore += 1,
            (Condition::Holds, Age::Compatible) => group.in_place.push(alloc.id),
            (Condition::Holds, Age::Outdated) => {
                updates.destructive_update += u32::from(may_update);
                updates.ignore += u32::from(!may_update);
                group.intents.extend(may_update.then_some(Intent { is_update: true, ..replacement }));
            }
            _ => {
                // Until it is this place's turn, it goes on with the version that it had.
                let version_of = (age == Age::Outdated && !may_update).then_some(alloc);
                let is_retry = condition == Condition::Failed && (age == Age::Current || version_of.is_some());
                if (!is_retry || is_retry_due(alloc, is_abandoned, draft)) && has_surely_stopped(alloc, draft) {
                    let is_migration = alloc.is_live() && is_reachable;
                    draft.updates(&group.spec.name).place += u32::from(!is_migration);
                    group.intents.push(Intent { version_of, ..replacement });
                }
            }
        }
    }
}

/// Finds each place's holder and the canaries on trial, both by index, and stops the rest.
fn sort_out<'a>(
    group: &mut Group<'a>,
    allocs: Vec<&'a Allocation>,
    draft: &mut Draft<'a, '_>,
) -> (Vec<Holder<'a>>, Vec<Holder<'a>>) {
    let mut places: BTreeMap<(bool, u32), Vec<&Allocation>> = BTreeMap::new();
    for alloc in allocs {
        let is_old_work = group.job.kind == JobKind::Batch && is_done(alloc) && !group.is_current(alloc);
        let is_wanted = if alloc.canary { group.is_on_trial(alloc) } else { alloc.index < group.spec.count };
        if is_old_work || !is_wanted {
            draft.stop(alloc, StopReason::NotNeeded);
        } else if alloc.client_status == ClientStatus::Unknown && alloc.next.is_some() {
            draft.expire(alloc);
        } else {
            places.entry((alloc.canary, alloc.index)).or_default().push(alloc);
        }
    }
    let holders = places.into_values().map(|rivals| {
        let alloc = choose(rivals, draft);
        let node =
            draft.site.inputs.state.nodes.get(&alloc.node_id).filter(|_| alloc.is_live() && !group.is_current(alloc));
        let is_replaceable = || alloc.task_group().disconnect.as_ref().is_none_or(|policy| policy.replace);
        let condition = if alloc.client_status == ClientStatus::Unknown && is_replaceable() {
            draft.expire(alloc);
            Condition::Displaced
        } else if alloc.is_live() || (group.job.kind == JobKind::Batch && is_done(alloc)) {
            Condition::Holds
        } else if has_failed(alloc) {
            Condition::Failed
        } else {
            Condition::Displaced
        };
        Holder { alloc, age: group.age(alloc, node.map(|node| &*node.info)), condition }
    });
    holders.partition(|holder| !holder.alloc.canary)
}

fn is_done(alloc: &Allocation) -> bool {
    alloc.client_status == ClientStatus::Complete && alloc.desired == DesiredStatus::Run
}

/// Keeps one of the allocations that claim a place: a promoted canary and what it replaces, say, or one that is back
/// in touch and its replacement.
fn choose<'a>(rivals: Vec<&'a Allocation>, draft: &mut Draft<'a, '_>) -> &'a Allocation {
    let has_returned = |alloc: &Allocation| alloc.next.is_some();
    let merit = |alloc: &Allocation| {
        let policy = alloc.task_group().disconnect.as_ref().map(|policy| policy.reconcile).unwrap_or_default();
        let is_running = alloc.client_status == ClientStatus::Running;
        let by_policy = match policy {
            Reconcile::KeepOriginal => f64::from(has_returned(alloc)),
            Reconcile::KeepReplacement => f64::from(!has_returned(alloc)),
            Reconcile::BestScore => {
                if is_running {
                    alloc.score
                } else {
                    f64::MIN
                }
            }
            Reconcile::LongestRunning => {
                -(running_since(alloc).filter(|_| is_running).map_or(i64::MAX, |it| it.0) as f64)
            }
        };
        let is_up = alloc.is_live() && alloc.client_status != ClientStatus::Unknown;
        (is_up || is_done(alloc), alloc.job.version, by_policy, has_returned(alloc), alloc.stamps.create_index)
    };
    let better = |a: &'a Allocation, b: &'a Allocation| if merit(b) > merit(a) { b } else { a };
    let kept = rivals.iter().copied().reduce(better).expect("a place is listed for an allocation");
    let why = if rivals.iter().any(|it| has_returned(it)) { StopReason::Reconnected } else { StopReason::NotNeeded };
    rivals.into_iter().filter(|rival| rival.id != kept.id).for_each(|rival| draft.stop(rival, why));
    draft.plan.reinstated.extend(has_returned(kept).then_some(kept.id));
    kept
}

fn running_since(alloc: &Allocation) -> Option<Timestamp> {
    let tasks = alloc.task_group().tasks.iter().filter(|task| task.lifecycle.is_none());
    let states = tasks.filter_map(|task| alloc.task_states.get(&task.name));
    states.filter_map(|state| state.last_restart.max(state.started_at)).map(|time| time.0).min()
}

/// Moves a service off draining nodes. The limit holds across all of them, since all of the group is seen here.
fn migrate<'a>(group: &Group<'a>, holders: &mut [Holder<'a>], canaries: &mut [Holder<'a>], draft: &mut Draft<'a, '_>) {
    let state = draft.site.inputs.state;
    let Some(policy) = group.spec.migrate.as_ref().filter(|_| state.draining_nodes().next().is_some()) else { return };
    let is_draining = |holder: &Holder| {
        let node = state.nodes.get(&holder.alloc.node_id);
        holder.condition == Condition::Holds && node.is_some_and(|node| node.drain.is_some())
    };
    // A bad verdict counts too: `healthy_deadline` bounds the wait, so that an unwell service cannot hold a node.
    let serves = |holder: &&Holder| {
        holder.condition == Condition::Holds && (holder.alloc.health.is_some() || is_draining(holder))
    };
    let down = (group.spec.count as usize).saturating_sub(holders.iter().filter(serves).count());
    let allowed = (policy.max_parallel as usize).saturating_sub(down);

    let mut leaving: Vec<_> = holders.iter_mut().filter(|holder| is_draining(holder)).collect();
    leaving.sort_by_key(|holder| holder.alloc.is_healthy());
    for holder in leaving.into_iter().take(allowed).chain(canaries.iter_mut().filter(|canary| is_draining(canary))) {
        draft.stop(holder.alloc, StopReason::Migrating);
        holder.condition = Condition::Displaced;
    }
}

/// Canaries take the numbers of what they are to replace.
fn add_canaries(group: &mut Group, wanted: u32, holders: &[Holder], canaries: &[Holder], draft: &mut Draft) {
    let outdated = || holders.iter().filter(|holder| holder.age == Age::Outdated).map(|holder| holder.alloc.index);
    let unused = (0..).filter(|&index| !has_index(holders, index));
    let free = outdated().chain(unused).filter(|&index| !has_index(canaries, index));
    for index in free.take((wanted as usize).saturating_sub(canaries.len())) {
        draft.updates(&group.spec.name).canary += 1;
        group.intents.push(Intent { index, canary: true, ..Intent::default() });
    }
}

fn has_index(sorted: &[Holder], index: u32) -> bool {
    sorted.binary_search_by_key(&index, |holder| holder.alloc.index).is_ok()
}

/// Whether a failed allocation is replaced now. If that is to be later, arranges for it.
fn is_retry_due(failed: &Allocation, is_only_version: bool, draft: &mut Draft) -> bool {
    if failed.force_reschedule {
        return true;
    }
    // While another version serves, one that failed its deployment gets no more tries where it never was healthy.
    let has_proven = failed.health.is_some_and(|health| health.healthy);
    if deployment_status(failed, draft.site.inputs.state) == Some(DeploymentStatus::Failed)
        && !has_proven
        && !is_only_version
    {
        return false;
    }
    reschedule::due(failed).is_some_and(|due| draft.has_come(due, Trigger::AllocFailure, failed))
}

/// With `stop_on_client_after`, a lost allocation's client must have had the time to stop it, so that two never run.
fn has_surely_stopped(alloc: &Allocation, draft: &mut Draft) -> bool {
    let group = alloc.task_group();
    let patience = group.disconnect.as_ref().and_then(|policy| policy.stop_on_client_after);
    let Some(patience) = patience.filter(|_| alloc.client_status == ClientStatus::Lost) else { return true };
    let slowest = group.tasks.iter().map(|task| task.shutdown_delay + task.kill_timeout).max().unwrap_or_default();
    draft.has_come(alloc.status_since + patience + group.shutdown_delay + slowest, Trigger::AllocFailure, alloc)
}
