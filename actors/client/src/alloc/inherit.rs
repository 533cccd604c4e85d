//! Sticky disks: an allocation takes over the data of the one that it replaces.

use troupe_model::TaskEventKind;

use crate::node::Crew;

/// The allocation starts even if its predecessor's data cannot be had, and its tasks' events say so.
pub async fn data(crew: &Crew) {
    let alloc = crew.slot.alloc();
    let disk = &alloc.task_group().ephemeral_disk;
    let Some(previous) = alloc.previous.filter(|_| disk.sticky || disk.migrate) else { return };
    let (id, tasks) = (alloc.id, alloc.task_group().tasks.iter().map(|task| task.name.clone()).collect::<Vec<_>>());
    let outcome = match crew.node.slot(previous) {
        // A canary's predecessor goes on using its data.
        Some(slot) if !slot.read().progress.are_all_dead() => return,
        Some(_) => crew.in_folders(move |folders| folders.move_data(previous, id, &tasks)).await,
        None => return,
    };
    if let Err(why) = outcome {
        let message = format!("Starting without the data of allocation {previous}: {why}");
        crew.slot.update(|state| {
            state
                .progress
                .tasks
                .values_mut()
                .for_each(|task| task.note(TaskEventKind::TaskSetup, crew.now(), &message));
        });
    }
}
