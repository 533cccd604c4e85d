//! When a failed allocation is replaced.

use troupe_model::job::{DelayFunction, ReschedulePolicy};
use troupe_model::{Allocation, Duration, RescheduleEvent, Timestamp};

/// An unlimited policy needs only the latest delays, and the nodes to keep away from.
const EVENTS_KEPT: usize = 5;

/// `None` if its attempts are used up.
pub(super) fn due(failed: &Allocation) -> Option<Timestamp> {
    let policy = &failed.task_group().reschedule_policy;
    let attempts = failed.reschedules.iter().filter(|event| counts(event, failed, policy)).count();
    (policy.unlimited || attempts < policy.attempts as usize).then(|| failed.status_since + delay(failed, policy))
}

/// The history that a failed allocation hands to its replacement.
pub(super) fn history(failed: &Allocation, now: Timestamp) -> Vec<RescheduleEvent> {
    let policy = &failed.task_group().reschedule_policy;
    let older = failed.reschedules.len().saturating_sub(EVENTS_KEPT);
    let events = failed.reschedules.iter().enumerate();
    let kept = events.filter(|&(at, event)| at >= older || (!policy.unlimited && counts(event, failed, policy)));
    let latest = RescheduleEvent {
        reschedule_time: now,
        previous_alloc: failed.id,
        previous_node: failed.node_id,
        delay: delay(failed, policy),
    };
    kept.map(|(_, event)| event.clone()).chain([latest]).collect()
}

fn counts(event: &RescheduleEvent, failed: &Allocation, policy: &ReschedulePolicy) -> bool {
    failed.status_since - event.reschedule_time < policy.interval
}

fn delay(failed: &Allocation, policy: &ReschedulePolicy) -> Duration {
    let (last, longer) = match (policy.delay_function, &failed.reschedules[..]) {
        (DelayFunction::Exponential, [.., last]) => (last, last.delay * 2),
        // A delay that is shorter than the one before began a new series.
        (DelayFunction::Fibonacci, [.., before, last]) if before.delay <= last.delay => {
            (last, before.delay + last.delay)
        }
        _ => return policy.delay,
    };
    if policy.max_delay.is_zero() {
        longer
    } else if failed.status_since - last.reschedule_time > policy.max_delay {
        // It ran well for a good while, so this is a new trouble.
        policy.delay
    } else {
        longer.min(policy.max_delay)
    }
}
