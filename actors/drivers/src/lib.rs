//! Ways to run a task, and the keeper that outlives the agent.

mod config;
mod context;
mod descriptor;
mod exec;
mod frames;
pub mod keeper;
mod link;
pub mod network;
mod process;
mod raw_exec;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::pin::Pin;

use futures_util::Sink;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
pub use nix::sys::signal::Signal;
use troupe_model::{AllocId, AllocatedPort, Timestamp, Value};
pub use troupe_wire::keeper::{DeniedIds, End, Exit, Input, Limits, Logs, Mount, Output, RunId, Usage};

pub use crate::context::Context;
pub use crate::descriptor::path_of;
pub use crate::exec::Exec;
pub use crate::keeper::rotation::Rotation;
pub use crate::link::KeeperLink;
pub use crate::process::ProcessDriver;
pub use crate::raw_exec::RawExec;

/// A driver's answer. Dropping it stops the waiting, and never a task.
pub type Answer<'a, T> = BoxFuture<'a, Result<T, DriverError>>;

/// Runs tasks. It keeps nothing in the agent's memory: a new agent finds every run by its id.
pub trait Driver: Send + Sync {
    fn traits(&self) -> Traits;

    /// Whether the driver works on this node now, or why not.
    fn health(&self) -> Answer<'_, ()>;

    /// Starts a run, unless it was started before, and tells when it began.
    fn start<'a>(&'a self, spec: &'a RunSpec) -> Answer<'a, Timestamp>;

    /// When a run began, if it ever did and is not forgotten.
    fn find(&self, run: RunId) -> Answer<'_, Option<Timestamp>>;

    /// Waits until every process of the run is gone and its output is in its log files. An unknown run is lost.
    fn wait(&self, run: RunId) -> Answer<'_, Exit>;

    /// Signals the run's first process. It is no error if that has ended.
    fn signal(&self, run: RunId, signal: Signal) -> Answer<'_, ()>;

    /// Drops what is kept about a run that has ended. Call it only once the exit is stored elsewhere.
    fn forget(&self, run: RunId) -> Answer<'_, ()>;

    fn usage(&self, run: RunId) -> Answer<'_, Usage>;

    /// Runs `command` as the running task would: with its user, environment, files and limits.
    fn visit<'a>(&'a self, spec: &'a RunSpec, command: Vec<String>, terminal: bool) -> Answer<'a, Visit>;

    /// What the last look at its health found out, as attributes of the node.
    fn attributes(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// The driver's own work, if it has any. The client runs it as an actor.
    fn upkeep<'a>(&'a self, _client: &'a dyn Custodian) -> Option<BoxFuture<'a, ()>> {
        None
    }

    /// Fetches what a run needs, and `tell`s the user of long waits. Unlike a start it may be given up at any point,
    /// and [`DriverError::Unreachable`] counts as a failed run.
    fn prepare<'a>(&'a self, _spec: &'a RunSpec, _tell: &'a (dyn Fn(String) + Sync)) -> Answer<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Asks a run that has no `kill_signal` to end.
    fn interrupt(&self, run: RunId) -> Answer<'_, ()> {
        self.signal(run, self.traits().stop_signal)
    }

    /// Makes or finds an allocation's network namespace, if this driver's tasks can join only one of its own making.
    fn hold_network<'a>(&'a self, _alloc: AllocId, _hostname: Option<&'a str>) -> Answer<'a, Option<PathBuf>> {
        Box::pin(async { Ok(None) })
    }

    /// Undoes [`hold_network`](Self::hold_network). It is no error if nothing is held.
    fn release_network(&self, _alloc: AllocId) -> Answer<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Where a run is reached in a network of the driver's own.
    fn address(&self, _run: RunId) -> Answer<'_, Option<Address>> {
        Box::pin(async { Ok(None) })
    }
}

/// The client, as a driver's upkeep sees it.
pub trait Custodian: Sync {
    /// Whether an allocation is on this node and has not ended.
    fn is_live(&self, alloc: AllocId) -> bool;

    /// Has the driver's health and attributes read again.
    fn reexamine(&self);
}

/// A run's place in a network of its driver's.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub ip: IpAddr,
    /// The ports inside, by label.
    pub ports: BTreeMap<String, u16>,
    /// Whether a service that names no `address_mode` is listed at this address.
    pub advertised: bool,
}

/// What the client must know about a driver to prepare its tasks.
#[derive(Debug, Clone, Copy)]
pub struct Traits {
    pub name: &'static str,
    /// Whether a task sees its folders as `/alloc`, `/local` and `/secrets`, and not by the host's paths.
    pub own_root: bool,
    /// Whether a task's environment begins with its image's, and not with the agent's.
    pub own_env: bool,
    /// For tasks that have no `kill_signal`.
    pub stop_signal: Signal,
}

/// One run of a task, with everything interpolated.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunSpec {
    pub id: RunId,
    /// The task's `config` block.
    pub config: BTreeMap<String, Value>,
    pub env: BTreeMap<String, String>,
    pub user: Option<String>,
    pub task_folder: PathBuf,
    pub shared_folder: PathBuf,
    /// Without it, output is thrown away.
    pub logs: Option<Logs>,
    pub limits: Limits,
    pub volumes: Vec<Mount>,
    /// The allocation's network namespace, unless it uses the host's.
    pub network: Option<PathBuf>,
    pub hostname: Option<String>,
    pub ports: Vec<AllocatedPort>,
    pub mhz_per_core: u64,
    /// Whose run it is, by the keys of Nomad's container labels: `job_name`, `task_name` and so on.
    pub origin: BTreeMap<&'static str, String>,
}

/// A program that runs beside a task. Dropping both halves kills it with its children.
pub struct Visit {
    pub input: Pin<Box<dyn Sink<Input, Error = DriverError> + Send>>,
    /// Ends with [`Output::Ended`], unless the way to the program broke.
    pub output: BoxStream<'static, Output>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum DriverError {
    /// What was asked for cannot be done, and asking again would not help.
    #[error("{0}")]
    Refused(String),
    /// The driver's helper or daemon did not answer, so the outcome is unknown. Ask again.
    #[error("{0}")]
    Unreachable(String),
}

/// Reads `SIGHUP`, `sighup` or `HUP`.
pub fn parse_signal(name: &str) -> Result<Signal, DriverError> {
    let upper = name.to_ascii_uppercase();
    let full = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
    full.parse().map_err(|_| DriverError::Refused(format!("{name:?} is not a signal")))
}
