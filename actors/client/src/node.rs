//! What all the client's actors share. It outlives them all.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::timeout;
use troupe_drivers::{Driver, DriverError};
use troupe_model::{AllocId, AllocReport, NodeInfo, NodePass, Timestamp, Workload};
use troupe_supervision::Scope;
use troupe_transport::{Dialer, Handover, Stream};
use troupe_wire::Purpose;

use crate::backlog::Backlog;
use crate::consul::Board;
use crate::folders::Folders;
use crate::gc::Demand;
use crate::http_client::{Connection, agent_request};
use crate::journal::{Identity, Records};
use crate::slot::Slot;
use crate::sources::Sources;
use crate::vault::Desk;
use crate::{DynamicMeta, Seams, Settings};

/// Each call that blocks takes a thread, and a hundred allocations that arrive together should not cost a hundred.
const FOLDER_CALLS_AT_ONCE: usize = 3;
const LONG_CALLS_AT_ONCE: usize = 8;

/// Long enough for the uplink to find another server.
const SERVER_PATIENCE: Duration = Duration::from_secs(5);

const MAX_ANSWER: usize = 16 << 20;

pub struct Node {
    pub identity: Identity,
    pub settings: watch::Receiver<Settings>,
    pub seams: Seams,
    /// `None` until the machine has been looked at.
    pub info: watch::Sender<Option<Arc<NodeInfo>>>,
    pub meta: watch::Sender<DynamicMeta>,
    /// The address of the server that the node is registered with now.
    pub server: watch::Sender<Option<String>>,
    /// The cluster's servers, as one of them last listed them.
    pub known_servers: Mutex<Vec<String>>,
    pub slots: Mutex<BTreeMap<AllocId, Arc<Slot>>>,
    pub unsaved: Arc<Backlog<()>>,
    pub unreported: Backlog<AllocReport>,
    /// Held through each write, so that one of a crashed journal cannot land after one of its successor.
    pub disk_turn: Arc<tokio::sync::Mutex<()>>,
    /// When this agent's client first started.
    pub started: OnceLock<Timestamp>,
    /// For calls that block and come from outside the tree.
    pub scope: OnceLock<Scope>,
    pub sources: Sources,
    pub consul: Arc<Board>,
    pub vault: Desk,
    /// Takes the connections that tasks make to their sockets.
    pub task_callers: Handover,
    /// Wakes the `gc` actor.
    pub gc_wanted: Notify,
    pub gc_demands: Mutex<Vec<Demand>>,
    folder_calls: Semaphore,
    long_calls: Semaphore,
}

impl Node {
    pub fn new(settings: watch::Receiver<Settings>, seams: Seams, records: Records) -> Self {
        let unsaved: Arc<Backlog<()>> = Arc::default();
        let slots =
            records.allocs.into_iter().map(|(alloc, progress)| Slot::restored(alloc, progress, unsaved.clone()));
        Self {
            identity: records.identity,
            settings,
            seams,
            info: watch::Sender::default(),
            meta: watch::Sender::new(records.meta),
            server: watch::Sender::default(),
            known_servers: Mutex::new(records.servers),
            slots: Mutex::new(slots.map(|slot| (slot.id, slot)).collect()),
            unsaved,
            unreported: Backlog::default(),
            disk_turn: Arc::default(),
            started: OnceLock::new(),
            scope: OnceLock::new(),
            sources: Sources::default(),
            consul: Arc::default(),
            vault: Desk::default(),
            task_callers: Handover::default(),
            gc_wanted: Notify::new(),
            gc_demands: Mutex::default(),
            long_calls: Semaphore::new(LONG_CALLS_AT_ONCE),
            folder_calls: Semaphore::new(FOLDER_CALLS_AT_ONCE),
        }
    }

    pub fn slot(&self, id: AllocId) -> Option<Arc<Slot>> {
        self.slots.lock().get(&id).cloned()
    }

    pub fn all_slots(&self) -> Vec<Arc<Slot>> {
        self.slots.lock().values().cloned().collect()
    }

    /// No allocation's actor starts before there is one.
    pub fn description(&self) -> Arc<NodeInfo> {
        self.info.borrow().clone().unwrap_or_default()
    }

    pub fn dialer(&self) -> Dialer {
        Dialer { network: self.seams.network.clone(), region: self.settings.borrow().region.clone() }
    }

    pub async fn server_in_use(&self) -> io::Result<String> {
        let mut server = self.server.subscribe();
        let _ = timeout(SERVER_PATIENCE, server.wait_for(Option::is_some)).await;
        server.borrow().clone().ok_or_else(|| io::Error::other("this client is not connected to one"))
    }

    pub async fn reach_server(&self) -> io::Result<Stream> {
        self.dialer().dial(&self.server_in_use().await?, Purpose::Http).await
    }

    /// The token with which the node asks a server, for itself or for one of its tasks.
    pub fn pass(&self, acting_for: Option<Workload>) -> String {
        NodePass { node: self.identity.id, secret: self.identity.secret, acting_for }.to_token()
    }

    pub async fn ask_server(&self, target: &str, token: &str) -> io::Result<(StatusCode, Vec<u8>)> {
        let mut connection = Connection::over(self.reach_server().await?).await?;
        let (head, body) = connection.exchange(agent_request(target, token)?, MAX_ANSWER).await?;
        Ok((head.status, body))
    }

    pub fn driver(&self, name: &str) -> Result<Arc<dyn Driver>, DriverError> {
        let found = self.seams.drivers.iter().find(|driver| driver.traits().name == name);
        found.cloned().ok_or_else(|| DriverError::Refused(format!("this node has no driver {name:?}")))
    }

    /// Does work that may be long, such as rendering or unpacking, which no launch should queue behind.
    pub async fn compute<T: Send + 'static>(&self, scope: &Scope, call: impl FnOnce() -> T + Send + 'static) -> T {
        let _turn = self.long_calls.acquire().await;
        scope.blocking(call).await
    }

    /// Works on allocations' folders, off the actors' thread.
    pub async fn in_folders<T: Send + 'static>(
        &self,
        scope: &Scope,
        call: impl FnOnce(&dyn Folders) -> T + Send + 'static,
    ) -> T {
        let (_turn, folders) = (self.folder_calls.acquire().await, self.seams.folders.clone());
        scope.blocking(move || call(&*folders)).await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.unsaved.clear();
    }
}

/// What each actor of an allocation works with.
#[derive(Clone)]
pub struct Crew {
    pub node: Arc<Node>,
    pub slot: Arc<Slot>,
    pub scope: Scope,
}

impl Crew {
    pub fn now(&self) -> Timestamp {
        self.scope.now().into()
    }

    /// Makes the crew of a child. It does not hold this actor's scope, so a child does not keep its parent in memory.
    pub fn for_child(&self) -> impl Fn(Scope) -> Self + Send + use<> {
        let (node, slot) = (self.node.clone(), self.slot.clone());
        move |scope| Self { node: node.clone(), slot: slot.clone(), scope }
    }

    pub async fn sleep_until(&self, moment: Timestamp) {
        let left = (moment - self.now()).to_std();
        // A timer would round even this up to a millisecond.
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
    }

    pub async fn in_folders<T: Send + 'static>(&self, call: impl FnOnce(&dyn Folders) -> T + Send + 'static) -> T {
        self.node.in_folders(&self.scope, call).await
    }
}
