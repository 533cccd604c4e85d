//! The server as the rest of the agent sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::select_ok;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};
use troupe_model::stored::FORMAT;
use troupe_model::{AutopilotConfig, Member, NodeId, ServerId, Stored};
use troupe_state::cluster::{self, Suffrage};
use troupe_state::disk::Disk;
use troupe_state::{Applied, Command, Refusal, State, Store, Topic};
use troupe_supervision::Address;
use troupe_transport::{Dialer, Handover, Listener, MAX_FRAME, Stream};
use troupe_wire::peer::PeerMessage;
use troupe_wire::{Caller, Purpose};

use crate::consensus::{Event, Health, Proposal, Raft};
use crate::discovery::{self, Acquaintances};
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

    /// The servers of the cluster or, until there is one, those that this server has met.
    pub fn members(&self) -> Vec<Member> {
        let state = self.store().snapshot();
        match state.cluster_id() {
            Some(_) => state.servers.iter().map(|server| server.member.clone()).collect(),
            None => self.shared.acquaintances.all().into_iter().chain([self.member().clone()]).collect(),
        }
    }

    /// Meets the server at `address`. Whichever of the two is not in a cluster joins the other's.
    pub async fn join(&self, address: &str) -> io::Result<()> {
        discovery::meet(self, address).await.map(drop)
    }

    /// Has this server taken out of the cluster, so that the others' quorum no longer counts it. The last one stays.
    pub async fn leave(&self) -> Result<(), WriteError> {
        self.shared.is_leaving.store(true, Ordering::Relaxed);
        if self.store().snapshot().servers.len() > 1 { self.remove(self.member().id).await } else { Ok(()) }
    }

    /// Takes a server out of the cluster. If it is still running, it will ask to be let in again.
    pub async fn remove(&self, server: ServerId) -> Result<(), WriteError> {
        if self.store().snapshot().servers.iter().all(|it| it.member.id == server || it.suffrage != Suffrage::Voter) {
            return Err(Refusal::Invalid("the only server that votes cannot be removed".to_owned()).into());
        }
        Ok(self.insist(PeerMessage::Dismiss(server), || self.store().snapshot().servers.get(&server).is_none()).await?)
    }

    pub async fn hand_over(&self, heir: ServerId) -> Result<(), Unavailable> {
        self.insist(PeerMessage::HandOver(heir), || self.status().leader == Some(heir)).await
    }

    /// Asks whichever server leads, again and again, until it is done.
    async fn insist(&self, request: PeerMessage, is_done: impl Fn() -> bool) -> Result<(), Unavailable> {
        self.in_time(async {
            while !is_done() {
                self.raft().send(Event::ForLeader(request.clone())).await.ok()?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            Some(())
        })
        .await
    }

    /// Only the leader knows.
    pub async fn health(&self) -> Result<BTreeMap<ServerId, Health>, Unavailable> {
        let (reply, health) = oneshot::channel();
        self.in_time(async { self.raft().send(Event::Health(reply)).await.ok().and(health.await.ok()) }).await
    }

    /// What an operator has set through the API, or else this server's own config.
    pub fn autopilot<'a>(&'a self, state: &'a State) -> &'a AutopilotConfig {
        state.autopilot.get(&()).map_or(&self.settings().autopilot, |config| config)
    }

    /// A connection to another server's HTTP API.
    pub async fn reach_server(&self, server: &Member) -> io::Result<Stream> {
        self.dial(&server.rpc_address, Purpose::Http).await
    }

    /// A connection to another server's keyring.
    pub async fn reach_keyring(&self, server: &Member) -> io::Result<Stream> {
        self.dial(&server.rpc_address, Purpose::Keys(self.caller())).await
    }

    /// The other end of [`reach_keyring`](Self::reach_keyring).
    pub fn keyring_callers(&self) -> &impl Listener {
        &self.shared.keyring_callers
    }

    /// A connection to a client's HTTP API, through whichever server it is linked to.
    pub async fn reach_node(&self, node: NodeId) -> io::Result<Stream> {
        let unlinked = match self.shared.switchboard.call(node).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        let others: Vec<_> = self.members().into_iter().filter(|other| other.id != self.member().id).collect();
        if others.is_empty() {
            return Err(unlinked);
        }
        let attempts = others.iter().map(|other| Box::pin(self.dial(&other.rpc_address, Purpose::Reach(node))));
        select_ok(attempts).await.map(|(stream, _)| stream).map_err(|_| unlinked)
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

    pub(crate) fn is_leaving(&self) -> bool {
        self.shared.is_leaving.load(Ordering::Relaxed)
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller {
            member: self.member().clone(),
            cluster: self.store().snapshot().cluster_id(),
            is_leaving: self.is_leaving(),
        }
    }

    pub(crate) async fn dial(&self, address: &str, purpose: Purpose) -> io::Result<Stream> {
        let dialer = Dialer { network: self.shared.seams.network.clone(), region: self.settings().region.clone() };
        dialer.dial(address, purpose).await
    }
}
