//! Who may move in, and whose folders must go.

use std::collections::BTreeSet;

use troupe_model::{AllocId, AllocatedPort, Allocation, Capacity, NodeInfo};

use crate::alloc::lifecycle;
use crate::progress::Stage;
use crate::slot::State;

/// Which of the queued allocations may move in.
///
/// The servers count an allocation's resources as free once they tell it to stop, while it may take a while to. So a
/// newcomer waits for its predecessor, and for any leaver whose ports, cores or room it needs. It waits for nobody who
/// stays.
pub fn admissible(all: &[&State], node: &NodeInfo) -> Vec<AllocId> {
    let (queued, residents): (Vec<&State>, Vec<&State>) =
        all.iter().partition(|state| state.progress.stage == Stage::Queued);
    if queued.is_empty() {
        return Vec::new();
    }
    let leavers: Vec<_> = residents.iter().filter(|state| lifecycle::stop_cause(state).is_some()).collect();
    let mut taken = residents.iter().fold(Capacity::default(), |sum, state| sum + state.alloc.size());
    let may_move_in = |newcomer: &&Allocation| {
        let has_room = leavers.is_empty() || (taken + newcomer.size()).exceeds(node.for_tasks()).is_none();
        let is_clear = has_room && !leavers.iter().any(|leaver| is_in_the_way(&leaver.alloc, newcomer));
        if is_clear {
            taken = taken + newcomer.size();
        }
        is_clear
    };
    let wanted = queued.iter().filter(|state| !state.is_dismissed()).map(|state| &*state.alloc);
    wanted.filter(may_move_in).map(|alloc| alloc.id).collect()
}

fn is_in_the_way(leaver: &Allocation, newcomer: &Allocation) -> bool {
    let is_needed = |held: &AllocatedPort| {
        newcomer.ports.iter().any(|port| (port.host_ip, port.value) == (held.host_ip, held.value))
    };
    Some(leaver.id) == newcomer.previous
        || leaver.ports.iter().any(is_needed)
        || leaver.grant.cores.iter().any(|core| newcomer.grant.cores.contains(core))
}

/// The ended allocations whose folders may go, in the order in which they should: oldest first, and last of all those
/// whose data a successor may yet ask for.
pub fn collectable(all: &[&State]) -> Vec<AllocId> {
    let heirs = all.iter().filter(|state| state.progress.stage < Stage::Housed);
    let awaited: BTreeSet<AllocId> = heirs.filter_map(|state| state.alloc.previous).collect();
    let is_free = |state: &&&State| state.progress.stage == Stage::Ended && !awaited.contains(&state.alloc.id);
    let mut ended: Vec<_> = all.iter().filter(is_free).collect();
    ended.sort_by_key(|state| {
        let disk = &state.group().ephemeral_disk;
        (disk.sticky || disk.migrate, state.progress.finished_at())
    });
    ended.into_iter().map(|state| state.alloc.id).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use troupe_model::{Id, Timestamp};

    use super::*;
    use crate::progress::Step;
    use crate::testing::state;

    /// An allocation of 300 MB.
    fn numbered(number: u128, port: u16, previous: u128) -> State {
        let mut state = state("main");
        let alloc = Arc::make_mut(&mut state.alloc);
        (alloc.id, alloc.previous) = (AllocId::from_bits(number), Some(AllocId::from_bits(previous)));
        alloc.ports = vec![AllocatedPort { value: port, ..AllocatedPort::default() }];
        state
    }

    #[test]
    fn a_newcomer_waits_only_for_leavers_that_are_in_its_way() {
        for (is_leaving, port, previous, memory_mb, admitted) in [
            (true, 81, 0, 600, true),
            (true, 80, 0, 600, false),
            (true, 81, 1, 600, false),
            (true, 81, 0, 599, false),
            (false, 80, 1, 599, true),
        ] {
            let mut resident = numbered(1, 80, 0);
            (resident.progress.stage, resident.progress.dismissed) = (Stage::Housed, is_leaving);
            let node = NodeInfo { total: Capacity { cpu_mhz: 1000, memory_mb, disk_mb: 1000 }, ..NodeInfo::default() };
            let verdict = admissible(&[&resident, &numbered(2, port, previous)], &node) == [AllocId::from_bits(2)];
            assert_eq!(verdict, admitted, "{is_leaving} {port} {previous} {memory_mb}");
        }
    }

    #[test]
    fn the_oldest_go_first_but_not_one_whose_heir_is_waiting() {
        let ended = |number, at| {
            let mut state = numbered(number, 0, 0);
            state.progress.stage = Stage::Ended;
            state.progress.tasks.values_mut().for_each(|task| task.enter(Step::Dead, Timestamp(at)));
            state
        };
        let all = [ended(1, 30), ended(2, 10), ended(3, 20), numbered(4, 0, 2)];
        assert_eq!(collectable(&all.each_ref()), [3, 1].map(AllocId::from_bits));
    }
}
