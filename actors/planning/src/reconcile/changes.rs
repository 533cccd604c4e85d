//! Which changes to a job can be made under running tasks.

use troupe_model::job::{Job, Task, TaskGroup};

/// Whether an allocation of the old version must be replaced to run the new one.
pub fn needs_replacement(old_job: &Job, old: &TaskGroup, new_job: &Job, new: &TaskGroup) -> bool {
    let same_task = |was: &Task| {
        new.task(&was.name).is_some_and(|is| {
            // Everything counts but what is named here, so that a new field is safe until it is thought about.
            let with_live_changes = Task {
                meta: is.meta.clone(),
                constraints: is.constraints.clone(),
                services: is.services.clone(),
                restart_policy: is.restart_policy.clone(),
                kill_signal: is.kill_signal.clone(),
                kill_timeout: is.kill_timeout,
                shutdown_delay: is.shutdown_delay,
                actions: is.actions.clone(),
                ..was.clone()
            };
            with_live_changes == *is && old_job.meta_for(old, was) == new_job.meta_for(new, is)
        })
    };
    // Cores are given out in the order of the tasks.
    let pinned = |group: &TaskGroup| -> Vec<_> {
        group.tasks.iter().filter(|task| task.resources.cores > 0).map(|task| task.name.clone()).collect()
    };
    old.tasks.len() != new.tasks.len()
        || !old.tasks.iter().all(same_task)
        || pinned(old) != pinned(new)
        || (&old.networks, &old.volumes, &old.ephemeral_disk) != (&new.networks, &new.volumes, &new.ephemeral_disk)
        || (&old.affinities, &old.spreads) != (&new.affinities, &new.spreads)
        || (&old_job.affinities, &old_job.spreads) != (&new_job.affinities, &new_job.spreads)
}
