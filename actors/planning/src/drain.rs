//! The next step of a drain.
//!
//! Services need no step here until the deadline: their plans move them, within each group's `migrate` limit.

use troupe_model::job::JobKind;
use troupe_model::{Allocation, Node, Timestamp};
use troupe_state::State;
use troupe_state::nodes::NodeCommand;

use crate::Step;

pub fn next_step(state: &State, node: &Node, now: Timestamp) -> Step<NodeCommand> {
    let Some(drain) = node.drain else { return Step::Wait(None) };
    let is_system = |alloc: &Allocation| alloc.job.kind == JobKind::System;
    let is_spared = |alloc: &Allocation| drain.ignore_system_jobs && alloc.job.kind.is_system();
    // An allocation that was told to stop is here until its client says that it has.
    let remaining: Vec<_> = state.unfinished_on(node.id()).filter(|alloc| !is_spared(alloc)).collect();
    if remaining.is_empty() {
        return Step::Act(NodeCommand::Drained(node.id()));
    }
    let deadline = drain.forced_at().filter(|&time| time > now);
    let is_forced = drain.forced_at().is_some() && deadline.is_none();
    // System jobs go last, because the others may need them to the end.
    let is_last = remaining.iter().all(|alloc| is_system(alloc));
    let allocs: Vec<_> = remaining.iter().filter(|alloc| alloc.is_live()).map(|alloc| alloc.id).collect();
    if (is_forced || is_last) && !allocs.is_empty() {
        return Step::Act(NodeCommand::Clear { node: node.id(), allocs });
    }
    Step::Wait(deadline)
}
