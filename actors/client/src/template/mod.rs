//! The `template` actor: renders a task's templates, and tells the task when one changes.

mod file;
mod redact;
mod view;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::try_join_all;
use rand::RngExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use troupe_drivers::{End, parse_signal};
use troupe_model::job::{ChangeMode, ChangeScript, Template as Block};
use troupe_model::{Duration, TaskEventKind};
use troupe_supervision::{Child, Ended, Spec};
use troupe_template::{MAX_OUTPUT, parse_env_file};

use self::file::File;
use self::view::Surroundings;
use crate::credentials::Purse;
use crate::env::Env;
use crate::folders::Layout;
use crate::node::Crew;
use crate::progress::{Restart, RestartKind, Step};
use crate::{ClientError, task};

/// The pause before a change is delivered again, when the driver could not take it.
const RETRY: Duration = Duration::seconds(1);

/// A task's hold on its `template` actor.
pub struct Templates {
    child: Child,
    count: usize,
    rendered: watch::Sender<BTreeSet<usize>>,
}

impl Templates {
    pub fn start(owner: &Crew, task: &str, layout: &Layout, env: Env, purse: Option<Arc<Purse>>) -> Self {
        let (node, alloc, task, layout) = (owner.node.clone(), owner.slot.alloc(), task.to_owned(), layout.clone());
        let around = Arc::new(Surroundings { node, alloc, task, layout, env, purse, writing: Default::default() });
        let (count, rendered) = (around.blocks().len(), watch::Sender::default());
        let (crew, places) = (owner.for_child(), rendered.clone());
        let routine = move |scope| run(crew(scope), around.clone(), places.clone());
        Self { child: owner.scope.run(Spec::new("template").contained(), routine), count, rendered }
    }

    /// Waits until every file is there.
    pub async fn rendered(&self) {
        let _ = self.rendered.subscribe().wait_for(|places| places.len() == self.count).await;
    }

    pub fn stop(self) -> Ended {
        self.child.stop()
    }
}

/// What the task's templates with `env = true` hold now.
pub async fn variables(crew: &Crew, task: &str, layout: &Layout, env: &Env) -> Result<Vec<(String, String)>, String> {
    let (alloc, mut all) = (crew.slot.alloc(), Vec::new());
    let blocks = alloc.task_group().task(task).into_iter().flat_map(|task| &task.templates);
    for Block { destination, .. } in blocks.filter(|block| block.env) {
        let (id, path) = (alloc.id, layout.resolve(&env.fill(destination))?);
        let bytes = crew.in_folders(move |folders| folders.files(id, Vec::new())?.read(&path, MAX_OUTPUT)).await;
        let parsed =
            bytes.map_err(|why| why.to_string()).and_then(|bytes| parse_env_file(&String::from_utf8_lossy(&bytes)));
        all.extend(parsed.map_err(|why| format!("Cannot read variables from the template {destination}: {why}"))?);
    }
    Ok(all)
}

async fn run(
    crew: Crew,
    around: Arc<Surroundings>,
    rendered: watch::Sender<BTreeSet<usize>>,
) -> Result<(), Infallible> {
    let file = |(place, block)| File { crew: &crew, around: &around, place, block, rendered: &rendered }.keep();
    let failure = tokio::select! {
        biased;
        Err(why) = try_join_all(around.blocks().iter().enumerate().map(file)) => format!("Template failed: {why}"),
        Err(why) = deliver(&crew, &around) => why,
    };
    crew.slot.update_task(&around.task, |task| {
        if task.step != Step::Dead {
            task.fail(TaskEventKind::Template, crew.now(), failure);
        }
    });
    Ok(())
}

/// Carries out `change_mode`. A task that is between runs is told nothing: its next start reads the new files.
async fn deliver(crew: &Crew, around: &Surroundings) -> Result<Infallible, String> {
    let (slot, name) = (&crew.slot, &around.task);
    let untold = || {
        let state = slot.read();
        let (_, task) = state.task(name);
        task.untold.iter().filter(|_| task.is_up()).filter_map(|place| around.blocks().get(*place)).collect::<Vec<_>>()
    };
    loop {
        slot.until(|state| state.task(name).1.is_up() && !state.task(name).1.untold.is_empty()).await;
        let splay = untold().iter().map(|block| block.splay).max().unwrap_or_default();
        sleep(splay.to_std().mul_f64(crew.scope.rng().random())).await;

        let _no_writes = around.writing.write().await;
        let (changed, run) = (untold(), slot.read().task(name).1.runs);
        match tell(crew, around, &changed).await {
            Ok(None) if changed.is_empty() => {}
            Ok(None) => slot.update_task(name, |task| {
                if task.runs == run {
                    task.untold.clear()
                }
            }),
            Ok(Some(failure)) => return Err(failure),
            Err(_) => sleep(RETRY.to_std()).await,
        }
    }
}

/// Returns the reason why the task must fail, if it must.
async fn tell(crew: &Crew, around: &Surroundings, changed: &[&Block]) -> Result<Option<String>, ClientError> {
    let (slot, name) = (&crew.slot, &around.task);
    let with = |mode| changed.iter().filter(move |block| block.change_mode == mode);
    if with(ChangeMode::Restart).next().is_some() {
        let reason = "Template with change_mode restart re-rendered".to_owned();
        slot.update_task(name, |task| task.order_restart(&Restart { kind: RestartKind::Asked, reason }, crew.now()));
        return Ok(None);
    }
    let note = |kind, message: String| slot.update_task(name, |task| task.note(kind, crew.now(), message));
    let signals: BTreeSet<_> = with(ChangeMode::Signal).map(|block| around.env.fill(&block.change_signal)).collect();
    for signal in signals {
        let Ok(signal) = parse_signal(&signal) else {
            return Ok(Some(format!("change_signal {signal:?} is no signal")));
        };
        task::signal(&crew.node, slot, name, signal, Some("Template re-rendered"), crew.now()).await?;
    }
    for script in with(ChangeMode::Script).filter_map(|block| block.change_script.as_ref()) {
        let ChangeScript { command, args, timeout: patience, fail_on_error } = script;
        let (driver, spec) = task::current_run(&crew.node, slot, name)?;
        let words = [vec![around.env.fill(command)], around.env.fill_all(args)].concat();
        let fault = match timeout(patience.to_std(), task::run_script(&*driver, &spec, words)).await {
            Ok(Ok((End::Exited(0), _))) => {
                note(TaskEventKind::HookMessage, format!("Template successfully ran script {command}"));
                continue;
            }
            Ok(Ok((end, _))) => format!("it exited with code {}", end.code()),
            Ok(Err(why)) => why.to_string(),
            Err(_) => format!("it did not end within {patience}"),
        };
        let message = format!("Template script {command} failed: {fault}");
        // A script that the task's own end cut short has not failed.
        if *fail_on_error && task::current_run(&crew.node, slot, name).is_ok_and(|(_, now)| now.id == spec.id) {
            return Ok(Some(message));
        }
        note(TaskEventKind::HookFailed, message);
    }
    Ok(None)
}
