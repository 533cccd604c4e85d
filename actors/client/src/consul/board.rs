//! Where the actors of allocations and the `consul` actor meet. What is posted here lasts only as long as its poster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use troupe_model::AllocId;

use super::registration::{Registration, check_id};
use crate::check::{CheckId, CheckStatus, Verdict};

/// How long a stop waits for Consul to take its services off the list.
const UNLISTING_PATIENCE: Duration = Duration::from_secs(2);

/// An allocation and one of its tasks, or with none its group.
pub type Owner = (AllocId, Option<String>);

#[derive(Default)]
pub struct Board {
    pub(super) listings: watch::Sender<Listings>,
    /// The latest version of the listings that Consul has been offered.
    pub(super) offered: watch::Sender<u64>,
    /// The latest result of each script, by Consul's id for its check.
    pub(super) scripts: Mutex<BTreeMap<String, Report>>,
    pub(super) script_news: Notify,
    /// What Consul says of each check, by the same ids.
    pub(super) verdicts: watch::Sender<BTreeMap<String, Verdict>>,
    /// The node's attributes that describe Consul. `None` until it has been looked for.
    pub attributes: watch::Sender<Option<BTreeMap<String, String>>>,
}

#[derive(Default, Clone)]
pub(super) struct Listings {
    pub version: u64,
    pub by_owner: BTreeMap<Owner, Arc<[Registration]>>,
}

pub(super) struct Report {
    pub verdict: Verdict,
    pub is_sent: bool,
}

impl Board {
    /// Returns the version that has the change.
    fn post(&self, owner: &Owner, services: Option<Arc<[Registration]>>) -> u64 {
        self.listings.send_modify(|listings| {
            listings.version += 1;
            match services {
                Some(services) => listings.by_owner.insert(owner.clone(), services),
                None => listings.by_owner.remove(owner),
            };
        });
        self.listings.borrow().version
    }
}

/// One owner's services in Consul.
pub struct Listing {
    board: Arc<Board>,
    owner: Owner,
    is_empty: bool,
}

impl Listing {
    pub fn new(board: Arc<Board>, owner: Owner) -> Self {
        Self { board, owner, is_empty: true }
    }

    pub fn set(&mut self, services: Vec<Registration>) {
        self.is_empty = services.is_empty();
        self.board.post(&self.owner, Some(services.into()));
    }

    /// Takes the services away at once. The future ends when Consul knows, or seems out of reach.
    pub fn withdraw(&mut self) -> impl Future<Output = ()> + use<> {
        let was_empty = std::mem::replace(&mut self.is_empty, true);
        let version = if was_empty { 0 } else { self.board.post(&self.owner, Some(Arc::default())) };
        let mut offered = self.board.offered.subscribe();
        async move { _ = tokio::time::timeout(UNLISTING_PATIENCE, offered.wait_for(|it| *it >= version)).await }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.board.post(&self.owner, None);
    }
}

/// A check actor's hold on its check in Consul.
pub struct Mirror<'a> {
    board: &'a Board,
    id: String,
}

impl<'a> Mirror<'a> {
    pub fn new(board: &'a Board, id: CheckId) -> Self {
        Self { board, id: check_id(id) }
    }

    /// Passes on the result of a script.
    pub fn report(&self, verdict: Verdict) {
        self.board.scripts.lock().insert(self.id.clone(), Report { verdict, is_sent: false });
        self.board.script_news.notify_one();
    }

    /// What Consul says. It is pending while Consul says nothing, so an outage of Consul restarts no task.
    pub fn verdict(&self) -> Verdict {
        let said = self.board.verdicts.borrow().get(&self.id).cloned();
        said.unwrap_or_else(|| Verdict::new(CheckStatus::Pending, "nomad: waiting for Consul"))
    }

    pub fn changes(&self) -> watch::Receiver<BTreeMap<String, Verdict>> {
        self.board.verdicts.subscribe()
    }
}

impl Drop for Mirror<'_> {
    fn drop(&mut self) {
        self.board.scripts.lock().remove(&self.id);
    }
}
