//! What must be in a task's folder before it starts, and its environment.

use std::io;
use std::sync::Arc;

use troupe_model::{Allocation, TaskEventKind};

use super::Runner;
use super::launch::Setback;
use super::policy::Outcome;
use crate::credentials::Credentials;
use crate::env::Env;
use crate::folders::{self, Content};
use crate::template::{self, Templates};
use crate::{artifact, network};

fn setback(kind: TaskEventKind, outcome: Outcome) -> impl Fn(String) -> Setback {
    move |message| Setback { kind, message, outcome }
}

impl Runner {
    /// Every part of this may be done again. After a reboot, `secrets/` must be.
    pub(super) async fn prepare(&mut self) -> Result<(), Setback> {
        let (alloc, is_stocked) = (self.crew.slot.alloc(), self.read(|task| task.is_stocked));
        let task = alloc.task_group().task(&self.name).expect("an allocation keeps its tasks");
        let payload = task.dispatch_payload.as_ref().filter(|_| !is_stocked && alloc.job.dispatched).map(|payload| {
            let path = self.layout.task.join(folders::LOCAL).join(payload.file.trim_start_matches('/'));
            (path, Content::new(alloc.job.payload.clone(), 0o666))
        });
        let needs_stock = payload.is_some() || (!is_stocked && !task.artifacts.is_empty());
        let (id, folder, secrets_mb) = (alloc.id, self.layout.task.clone(), task.resources.secrets_mb);
        let made = self.crew.in_folders(move |folders| {
            folders.make_task(id, &folder, secrets_mb)?;
            payload.iter().try_for_each(|(path, content)| folders.write(id, path, content))?;
            io::Result::Ok(folders.listen(id, &folder))
        });
        let made = made.await.map_err(|why| format!("Cannot prepare the task's folder: {why}"));
        self.adopt_socket(made.map_err(setback(TaskEventKind::SetupFailure, Outcome::Failed))?);
        let wired = network::prepare(&self.crew).await.map_err(|why| format!("Cannot set up the network: {why}"));
        wired.map_err(setback(TaskEventKind::SetupFailure, Outcome::Failed))?;
        let has_new_tokens =
            self.await_credentials().await.map_err(setback(TaskEventKind::SetupFailure, Outcome::Failed))?;

        if needs_stock {
            if !task.artifacts.is_empty() {
                self.update(|its, now| {
                    its.note(TaskEventKind::DownloadingArtifacts, now, "Client is downloading artifacts")
                });
                let fetched = artifact::fetch_all(&self.crew, task, &self.layout, &self.environment().1).await;
                fetched.map_err(setback(TaskEventKind::FailedArtifactDownload, Outcome::Failed))?;
            }
            self.update(|its, _| its.is_stocked = true);
        }
        if let Some(stale) = self.templates.take_if(|_| task.restart_policy.render_templates || has_new_tokens) {
            stale.stop().await;
        }
        self.await_templates().await;
        Ok(())
    }

    /// Starts the task's `credentials` actor, if it needs one and that is not running.
    pub(super) async fn keep_credentials(&mut self) {
        if self.credentials.is_none() && self.crew.slot.read().task(&self.name).0.has_credentials() {
            let task = self.crew.slot.read().task(&self.name).0.clone();
            self.credentials = Some(Credentials::start(&self.crew, task, self.layout.clone()).await);
        }
    }

    /// Says whether a token has been replaced since the last run began, so that what was rendered with it is stale.
    async fn await_credentials(&mut self) -> Result<bool, String> {
        self.keep_credentials().await;
        let Some(credentials) = &self.credentials else { return Ok(false) };
        let ready = credentials.ready(&self.crew).await.map(|()| credentials.purse.has_new_tokens());
        // The next try is the restart policy's to make.
        if ready.is_err() {
            self.stop_helpers().await;
        }
        ready
    }

    /// Starts the task's `template` actor, if it has templates and that is not running.
    pub(super) fn watch_templates(&mut self) {
        if self.templates.is_none() && !self.crew.slot.read().task(&self.name).0.templates.is_empty() {
            let purse = self.credentials.as_ref().map(|credentials| credentials.purse.clone());
            self.templates = Some(Templates::start(&self.crew, &self.name, &self.layout, self.environment().1, purse));
        }
    }

    /// If a template fails, the task is interrupted.
    async fn await_templates(&mut self) {
        self.watch_templates();
        let Some(templates) = &self.templates else { return };
        let mut server = self.crew.node.server.subscribe();
        tokio::select! {
            biased;
            () = templates.rendered() => {}
            // While the servers are away, a task that was running goes on with its last files.
            _ = server.wait_for(Option::is_none), if self.was_seen_alive => {}
        }
    }

    /// Without what templates add.
    pub(super) fn environment(&self) -> (Arc<Allocation>, Env) {
        let (node, state) = (&self.crew.node, self.crew.slot.read());
        let (task, _) = state.task(&self.name);
        let tokens = self.credentials.as_ref().map(|it| it.purse.variables.borrow().clone()).unwrap_or_default();
        (
            state.alloc.clone(),
            Env::of_task(&state.alloc, task, &self.layout, &tokens, node.description(), &node.settings.borrow()),
        )
    }

    pub(super) async fn add_template_variables(&self, env: &mut Env) -> Result<(), Setback> {
        let variables = template::variables(&self.crew, &self.name, &self.layout, env).await;
        env.variables.extend(variables.map_err(setback(TaskEventKind::SetupFailure, Outcome::Hopeless))?);
        Ok(())
    }
}
