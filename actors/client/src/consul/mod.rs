//! The `consul` actor: keeps in Consul what the node's live actors have listed, and tells them what Consul finds.

mod api;
mod attributes;
mod board;
mod presence;
mod queries;
mod registrar;
mod registration;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep_until};
use troupe_model::TaskEventKind;
use troupe_model::job::Provider;
use troupe_supervision::Scope;

pub use self::api::Consul;
use self::api::Session;
use self::board::Listings;
pub(crate) use self::board::{Board, Listing, Mirror};
pub use self::presence::{AgentCheck, AgentService, Presence};
pub(crate) use self::queries::follow;
use self::registrar::{Registrar, Round};
pub(crate) use self::registration::of_services;
use crate::alloc::lifecycle;
use crate::check::{CheckStatus, Verdict};
use crate::node::Node;
use crate::progress::Stage;
use crate::services;
use crate::slot::State;

/// A Consul agent cannot be asked to wait for a change in its own checks, so it is asked this often.
const EVERY: Duration = Duration::from_secs(1);
const EVERY_WHEN_IDLE: Duration = Duration::from_secs(5);

const STATUSES: [(CheckStatus, &str); 3] =
    [(CheckStatus::Success, "passing"), (CheckStatus::Warning, "warning"), (CheckStatus::Failure, "critical")];

pub(crate) async fn keep(node: Arc<Node>, consul: Consul, scope: Scope) -> Result<(), Infallible> {
    let registrar = Registrar::new(Session::new(consul), node.identity.id.to_string());
    let (board, mut changes) = (node.consul.clone(), node.consul.listings.subscribe());
    let mut liaison = Liaison { node, scope, registrar, contact: Contact::Unknown, refusals: BTreeMap::new() };
    loop {
        let listings = changes.borrow_and_update().clone();
        let outcome = liaison.round(&listings).await;
        liaison.note(outcome);
        board.offered.send_replace(listings.version);
        let next_round = Instant::now() + if listings.by_owner.is_empty() { EVERY_WHEN_IDLE } else { EVERY };
        loop {
            tokio::select! {
                biased;
                _ = changes.changed() => break,
                () = sleep_until(next_round) => break,
                () = board.script_news.notified(), if liaison.contact == Contact::Made => {
                    let outcome = liaison.send_reports().await;
                    liaison.note(outcome);
                }
            }
        }
    }
}

#[derive(PartialEq)]
enum Contact {
    Unknown,
    Made,
    Failed(String),
}

struct Liaison {
    node: Arc<Node>,
    scope: Scope,
    registrar: Registrar,
    contact: Contact,
    /// Those of the last round, so that each is told once.
    refusals: BTreeMap<String, String>,
}

impl Liaison {
    /// The attributes stay when Consul goes, so that its restart moves no work.
    fn note(&mut self, outcome: io::Result<()>) {
        let board = &self.node.consul;
        let is_expected = board.attributes.borrow().as_ref().is_some_and(|found| !found.is_empty());
        let is_absent = outcome.as_ref().is_err_and(|why| why.kind() == io::ErrorKind::ConnectionRefused);
        let contact = outcome.map_or_else(|why| Contact::Failed(why.to_string()), |()| Contact::Made);
        match &contact {
            _ if contact == self.contact => return,
            Contact::Failed(why) if is_absent && !is_expected => tracing::info!("no Consul agent is running: {why}"),
            Contact::Failed(why) => tracing::warn!("cannot use Consul, and will keep trying: {why}"),
            Contact::Made | Contact::Unknown => tracing::info!("Consul is available"),
        }
        if contact != Contact::Made {
            board.verdicts.send_replace(BTreeMap::new());
            if board.attributes.borrow().is_none() {
                board.attributes.send_replace(Some(BTreeMap::new()));
            }
        }
        self.contact = contact;
    }

    async fn round(&mut self, listings: &Listings) -> io::Result<()> {
        if self.contact != Contact::Made {
            let found = Some(attributes::of(&self.registrar.session.get("/v1/agent/self").await?)?);
            self.node.consul.attributes.send_if_modified(|known| std::mem::replace(known, found.clone()) != found);
        }
        let wanted: Vec<_> = listings.by_owner.values().flat_map(|services| services.iter()).collect();
        let spared: Vec<_> = self.node.all_slots().iter().flat_map(|slot| unattended(&slot.read(), listings)).collect();
        let Round { checks, registered, refusals } =
            self.registrar.converge(&wanted, |id| spared.iter().any(|prefix| id.starts_with(prefix))).await?;
        self.tell_of(refusals, listings);

        let board = self.node.consul.clone();
        let verdicts: BTreeMap<_, _> = {
            let mut scripts = board.scripts.lock();
            for id in &registered {
                scripts.get_mut(id).into_iter().for_each(|report| report.is_sent = false);
            }
            let verdict = |id: &String| {
                let (status, _) = STATUSES.into_iter().find(|(_, word)| checks[id]["Status"] == *word)?;
                let output = checks[id]["Output"].as_str().unwrap_or_default().to_owned();
                // A check is critical, with nothing to say, until it has first run.
                let has_run = !output.is_empty() || scripts.get(id).is_some_and(|report| report.is_sent);
                (has_run || status != CheckStatus::Failure).then(|| (id.clone(), Verdict::new(status, output)))
            };
            wanted.iter().flat_map(|it| it.checks.keys()).filter_map(verdict).collect()
        };
        if *board.verdicts.borrow() != verdicts {
            board.verdicts.send_replace(verdicts);
        }
        self.send_reports().await
    }

    /// A result that Consul does not take is sent again when its check has been registered.
    async fn send_reports(&mut self) -> io::Result<()> {
        let board = self.node.consul.clone();
        let mut unsent = Vec::new();
        for (id, report) in board.scripts.lock().iter_mut().filter(|(_, report)| !report.is_sent) {
            report.is_sent = true;
            unsent.push((id.clone(), report.verdict.clone()));
        }
        for (id, verdict) in unsent {
            let status = STATUSES.into_iter().find(|(status, _)| *status == verdict.status).map(|(_, word)| word);
            let (target, body) =
                (format!("/v1/agent/check/update/{id}"), json!({"Status": status, "Output": verdict.output}));
            match self.registrar.session.put(&target, Some(&body)).await?.refusal() {
                Some(why) => tracing::debug!(check = id, "Consul did not take a script's result: {why}"),
                None if board.verdicts.borrow().get(&id) == Some(&verdict) => {}
                None => board.verdicts.send_modify(|verdicts| _ = verdicts.insert(id, verdict)),
            }
        }
        Ok(())
    }

    /// Logs each new refusal, and notes it on the tasks that it concerns.
    fn tell_of(&mut self, refusals: BTreeMap<String, String>, listings: &Listings) {
        for (id, why) in refusals.iter().filter(|(id, why)| self.refusals.get(*id) != Some(why)) {
            tracing::warn!(id, "Consul refuses a change, which will be tried again: {why}");
            let found = (listings.by_owner.iter())
                .find_map(|(owner, services)| Some((owner, services.iter().find(|it| it.id == *id)?)));
            let Some(((alloc, task), refused)) = found else { continue };
            let message = format!("Consul refuses the service {}: {why}", refused.service["Name"]);
            let Some(slot) = self.node.slot(*alloc) else { continue };
            slot.update(|state| {
                let tasks = state.progress.tasks.iter_mut();
                for (_, its) in tasks.filter(|(name, _)| task.as_ref().is_none_or(|task| task == *name)) {
                    its.note(TaskEventKind::HookFailed, self.scope.now().into(), &message);
                }
            });
        }
        self.refusals = refusals;
    }
}

/// How the ids begin of services that run on while their actor is away, as it is when the agent stops or starts.
fn unattended(state: &State, listings: &Listings) -> Vec<String> {
    let (alloc, is_hushed) = (&state.alloc, lifecycle::is_hushed(state));
    let group = (state.progress.stage == Stage::Housed && !is_hushed).then_some((None, &state.group().services));
    let tasks = state.tasks().filter(|(task, its)| its.is_up() && (!is_hushed || lifecycle::is_poststop(task)));
    (group.into_iter().chain(tasks.map(|(task, _)| (Some(&task.name), &task.services))))
        .filter(|(_, services)| services.iter().any(|service| service.provider == Provider::Consul))
        .filter(|(task, _)| !listings.by_owner.contains_key(&(alloc.id, task.cloned())))
        .map(|(task, _)| services::id_prefix(alloc, task.map(String::as_str)))
        .collect()
}
