//! The server as the rest of the agent sees it.

mod members;
mod reach;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};
use troupe_model::stored::FORMAT;
use troupe_model::{Member, ServerId, Stored};
use troupe_state::disk::Disk;
use troupe_state::{Applied, Command, Refusal, State, Store, Topic, cluster};
use troupe_supervision::Address;
use troupe_transport::{Handover, MAX_FRAME};

use crate::consensus::{Event, Proposal, Raft};
use crate::discovery::Acquaintances;
use crate::leader::Heartbeats;
use crate::links::{Links, Switchboard};
use crate::{Seams, Settings};

/// How long a read or a write waits for a quorum. An election or two fit in it.
const PATIENCE: Duration = Duration::from_secs(8);
/// Leaves room in a frame for the entries that travel with it.
const MAX_COMMAND: usize = MAX_FRAME / 2;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    pub leader: Option<ServerId>,
    /// The term, while this server leads and has all of the earlier terms' writes.
    pub leading: Option<u64>,
    /// The other servers that this one has a connection to.
    pub connected: BTreeSet<ServerId>,
}

/// A write that ends in this may yet take effect.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error("No cluster leader")]
    NoLeader,
    #[error("the servers did not confirm the request in time")]
    Unconfirmed,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// Made before the tree, and valid across every restart in it.
#[derive(Clone)]
pub struct Server {
    shared: Arc<Shared>,
    only_in_term: Option<u64>,
}

pub(crate) struct Shared {
    settings: Settings,
    pub seams: Seams,
    store: Store,
    status: watch::Sender<Status>,
    leaderless_since: Mutex<Option<Instant>>,
    is_leaving: AtomicBool,
    raft: Address<Raft>,
    heartbeats: Address<Heartbeats>,
    pub links: Address<Links>,
    pub switchboard: Switchboard,
    pub keyring_callers: Handover,
    pub acquaintances: Acquaintances,
}

impl Server {
    pub fn new(settings: Settings, seams: Seams) -> Self {
        let shared = Shared {
            settings,
            seams,
            store: Store::default(),
            status: watch::Sender::default(),
            leaderless_since: Mutex::new(Some(Instant::now())),
            is_leaving: AtomicBool::new(false),
            raft: Address::with_capacity(4096),
            heartbeats: Address::with_capacity(16384),
            links: Address::default(),
            switchboard: Switchboard::default(),
            keyring_callers: Handover::default(),
            acquaintances: Acquaintances::default(),
        };
        Self { shared: Arc::new(shared), only_in_term: None }
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    pub fn member(&self) -> &Member {
        &self.settings().member
    }

    /// What this server has applied, which may be behind the leader.
    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    pub fn status(&self) -> Status {
        self.shared.status.borrow().clone()
    }

    pub fn has_leader(&self) -> bool {
        self.shared.status.borrow().leader.is_some()
    }

    /// How long this server has been without a leader, which bounds how stale its state may be.
    pub fn out_of_touch(&self) -> Duration {
        self.shared.leaderless_since.lock().map(|since| since.elapsed()).unwrap_or_default()
    }

    /// Makes a command durable on a quorum, and applies it here.
    pub async fn write(&self, command: Command) -> Result<Applied, WriteError> {
        if self.store().snapshot().format() < FORMAT {
            self.await_format(command.format_needed()).await?;
        }
        let (reply, outcome) = oneshot::channel();
        let proposal = Proposal::new(command, self.only_in_term, reply);
        if proposal.encoded.len() > MAX_COMMAND {
            return Err(Refusal::Invalid(format!("the change is larger than {} MiB", MAX_COMMAND >> 20)).into());
        }
        let attempt = async {
            self.raft().send(Event::Propose(proposal)).await.ok()?;
            outcome.await.ok()
        };
        Ok(self.in_time(attempt).await??)
    }

    /// Refuses what some server could not read. It waits a little first, for one that has only just been upgraded.
    pub async fn await_format(&self, format: u32) -> Result<(), WriteError> {
        let is_known = |state: &Arc<State>| (state.format() >= format).then_some(());
        if timeout(PATIENCE, self.store().until([Topic::table::<cluster::Server>()], is_known)).await.is_ok() {
            return Ok(());
        }
        let state = self.read().await?;
        let older = state.servers.iter().map(|it| &it.member).filter(|it| it.format() < format);
        match older.map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => Ok(()),
            names => {
                Err(Refusal::Invalid(format!("this needs a later release on every server: upgrade {names}")).into())
            }
        }
    }

    /// A state that has every write acknowledged, by any server, before this call.
    pub async fn read(&self) -> Result<Arc<State>, Unavailable> {
        let is_leading = self.shared.status.borrow().leading.is_some();
        let state = self.store().snapshot();
        if is_leading && state.servers.len() == 1 {
            return Ok(state);
        }
        self.in_time(async {
            let (reply, committed) = oneshot::channel();
            self.raft().send(Event::Read(reply)).await.ok()?;
            let committed = committed.await.ok()?;
            let has_it = |state: &Arc<State>| (state.log_index >= committed).then(|| state.clone());
            Some(self.store().until([Topic::ANYTHING], has_it).await)
        })
        .await
    }

    /// Waits out an election.
    pub async fn await_leader(&self) -> Result<(), Unavailable> {
        let mut changes = self.status_changes();
        self.in_time(async { changes.wait_for(|status| status.leader.is_some()).await.ok().map(drop) }).await
    }

    async fn in_time<T>(&self, attempt: impl Future<Output = Option<T>>) -> Result<T, Unavailable> {
        let why = || if self.has_leader() { Unavailable::Unconfirmed } else { Unavailable::NoLeader };
        timeout(PATIENCE, attempt).await.ok().flatten().ok_or_else(why)
    }
}

impl Server {
    /// A handle whose writes take effect only in this term, so that a deposed leader's decisions die with it.
    pub(crate) fn in_term(&self, term: u64) -> Self {
        Self { shared: self.shared.clone(), only_in_term: Some(term) }
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    pub(crate) fn disk(&self) -> Arc<dyn Disk> {
        self.shared.seams.disk.clone()
    }

    pub(crate) fn raft(&self) -> &Address<Raft> {
        &self.shared.raft
    }

    pub(crate) fn heartbeats(&self) -> &Address<Heartbeats> {
        &self.shared.heartbeats
    }

    pub(crate) fn status_changes(&self) -> watch::Receiver<Status> {
        self.shared.status.subscribe()
    }

    pub(crate) fn set_status(&self, new: Status) {
        let mut since = self.shared.leaderless_since.lock();
        *since = new.leader.is_none().then(|| since.unwrap_or_else(Instant::now));
        self.shared.status.send_if_modified(|status| std::mem::replace(status, new) != *status);
    }
}
