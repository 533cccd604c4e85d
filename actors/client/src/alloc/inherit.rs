//! Sticky and migrating disks: an allocation takes over the data of the one that it replaces.

use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;
use troupe_model::{AllocId, TaskEventKind};

use crate::ClientError;
use crate::folders::archive::{self, Compression, Format, Owner, Unpacker};
use crate::folders::inherited;
use crate::http_client::{Connection, agent_request};
use crate::node::{Crew, Node};
use crate::slot::Slot;

/// The order to stop may reach the predecessor's node later than its successor's call does.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// For the predecessor to stop, and all its data to cross.
const MIGRATION_PATIENCE: Duration = Duration::from_secs(3600);

/// The allocation starts even if its predecessor's data cannot be had, and its tasks' events say so.
pub async fn data(crew: &Crew) {
    let alloc = crew.slot.alloc();
    let disk = &alloc.task_group().ephemeral_disk;
    let Some(previous) = alloc.previous.filter(|_| disk.sticky || disk.migrate) else { return };
    let (id, tasks) = (alloc.id, task_names(&crew.slot));
    let outcome = match crew.node.slot(previous) {
        // A canary's predecessor goes on using its data.
        Some(slot) if !slot.read().progress.are_all_dead() => return,
        Some(_) => crew.in_folders(move |folders| folders.move_data(previous, id, &tasks)).await,
        None if disk.migrate => {
            timeout(MIGRATION_PATIENCE, fetch(crew, previous)).await.unwrap_or_else(|late| Err(late.into()))
        }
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

fn task_names(slot: &Slot) -> Vec<String> {
    slot.read().progress.tasks.keys().cloned().collect()
}

/// Asks the predecessor's node, through a server. Nothing is unpacked until all of it has come.
async fn fetch(crew: &Crew, previous: AllocId) -> io::Result<()> {
    let alloc = crew.slot.alloc();
    let made = crew.in_folders(move |folders| {
        for task in &alloc.task_group().tasks {
            folders.make_task(alloc.id, task.name.as_ref(), task.resources.secrets_mb)?;
        }
        let root = folders.open(alloc.id)?;
        io::Result::Ok((root, tempfile::tempfile_in(folders.path(alloc.id))?))
    });
    let (root, mut file) = made.await?;
    let mut connection = Connection::over(crew.node.reach_server().await?).await?;
    let target = format!("/v1/client/allocation/{previous}/snapshot");
    let (head, body) = connection.send(agent_request(&target, &crew.node.pass(None))?).await?.into_parts();
    if !head.status.is_success() {
        return Err(io::Error::other(String::from_utf8_lossy(&connection.body(body, 1024).await?)));
    }
    connection.save(body, file.try_clone()?, u64::MAX).await?;
    file.rewind()?;
    let unpack =
        move || Unpacker::unlimited(root, Owner::Recorded).unpack(file, Format::Tar(Compression::None), Path::new(""));
    crew.node.compute(&crew.scope, unpack).await
}

/// The other end of [`fetch`].
pub async fn pack(node: &Node, slot: &Slot) -> Result<File, ClientError> {
    let stopping = slot.until(|state| super::lifecycle::stop_cause(state).is_some());
    timeout(STOP_PATIENCE, stopping).await.map_err(|_| ClientError::NotEnded)?;
    slot.ended().await;
    let (id, tasks, folders) = (slot.id, task_names(slot), node.seams.folders.clone());
    let pack = move || {
        let root = folders.open(id)?;
        let mut tar = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(folders.path(id))?));
        for path in inherited(&tasks).filter(|path| root.symlink_metadata(path).is_ok_and(|found| found.is_dir())) {
            archive::pack(&root.open_dir(&path)?, &path, &mut tar)?;
        }
        let mut file = tar.into_inner()?.into_inner()?;
        file.rewind().map(|()| file)
    };
    Ok(node.compute(node.scope.get().ok_or(ClientError::NotEnded)?, pack).await?)
}
