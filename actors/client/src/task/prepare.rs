//! What must be in a task's folder before it starts.

use std::path::Path;

use troupe_model::TaskEventKind;

use super::policy::Outcome;
use super::{Runner, Setback};
use crate::folders::{self, Content};

impl Runner {
    /// Every part of this may be done again. After a reboot, `secrets/` must be.
    pub(super) async fn prepare(&mut self) -> Result<(), Setback> {
        let (alloc, layout) = (self.crew.slot.alloc(), self.layout.clone());
        let (secrets_mb, payload, is_stocked) = {
            let state = self.crew.slot.read();
            let (task, its) = state.task(&self.name);
            (task.resources.secrets_mb, task.dispatch_payload.clone(), its.is_stocked)
        };
        let made = self.crew.in_folders(move |folders| {
            folders.make_task(alloc.id, &layout.task, secrets_mb)?;
            let Some(payload) = payload.filter(|_| !is_stocked && alloc.job.dispatched) else { return Ok(()) };
            let path = layout.task.join(folders::LOCAL).join(Path::new(payload.file.trim_start_matches('/')));
            folders.write(
                alloc.id,
                &path,
                &Content { bytes: alloc.job.payload.clone(), mode: 0o666, uid: None, gid: None },
            )
        });
        made.await.map_err(|why| Setback {
            kind: TaskEventKind::SetupFailure,
            message: format!("Cannot prepare the task's folder: {why}"),
            outcome: Outcome::Failed,
        })
    }
}
