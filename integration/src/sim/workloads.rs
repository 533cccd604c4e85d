//! What a simulated client runs on: processes that are only records, no files, and checks that are only counted.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;
use troupe_client::folders::{Content, Folders};
use troupe_client::{CheckStatus, HostUsage, Machine, Probe, Prober, Settings, Target, Verdict};
use troupe_drivers::{Answer, Driver, DriverError, End, Exit, RunId, RunSpec, Signal, Traits, Usage, Visit};
use troupe_model::{AllocId, Capacity, NodeInfo, NodeNetwork, Timestamp};

use super::Clock;

/// One machine's processes. Like the keeper, it outlives the agent.
pub struct Workloads {
    clock: Clock,
    ledger: watch::Sender<Ledger>,
}

#[derive(Default)]
struct Ledger {
    runs: BTreeMap<RunId, Run>,
    /// How often each HTTP path was probed.
    probes: BTreeMap<String, usize>,
    /// What must never happen. A panic here would only be caught by supervision.
    violations: Vec<String>,
}

struct Run {
    began: Timestamp,
    exit: Option<Exit>,
    is_forgotten: bool,
}

impl Ledger {
    fn running(&self) -> impl Iterator<Item = RunId> {
        self.runs.iter().filter(|(_, run)| run.exit.is_none()).map(|(&id, _)| id)
    }

    fn known(&self, id: RunId) -> Option<&Run> {
        self.runs.get(&id).filter(|run| !run.is_forgotten)
    }
}

impl Workloads {
    pub fn new(clock: Clock) -> Arc<Self> {
        Arc::new(Self { clock, ledger: watch::Sender::default() })
    }

    pub fn running(&self) -> Vec<RunId> {
        self.ledger.borrow().running().collect()
    }

    /// How many processes were ever started.
    pub fn starts(&self) -> usize {
        self.ledger.borrow().runs.len()
    }

    pub fn probes(&self, path: &str) -> usize {
        self.ledger.borrow().probes.get(path).copied().unwrap_or(0)
    }

    pub fn violations(&self) -> Vec<String> {
        self.ledger.borrow().violations.clone()
    }

    /// Ends a process, if it runs.
    pub fn end(&self, id: RunId, end: End) {
        let exit = Exit { end, at: self.clock.now().into(), ..Exit::default() };
        self.ledger.send_modify(|ledger| _ = ledger.runs.get_mut(&id).map(|run| run.exit.get_or_insert(exit)));
    }
}

fn at_once<'a, T: Send + 'a>(answer: T) -> Answer<'a, T> {
    Box::pin(std::future::ready(Ok(answer)))
}

impl Driver for Workloads {
    fn traits(&self) -> Traits {
        Traits { name: "raw_exec", own_root: false, own_env: false, stop_signal: Signal::SIGINT }
    }

    fn health(&self) -> Answer<'_, ()> {
        at_once(())
    }

    fn start<'a>(&'a self, spec: &'a RunSpec) -> Answer<'a, Timestamp> {
        let (id, mut began) = (spec.id, self.clock.now().into());
        self.ledger.send_modify(|ledger| {
            let is_twin = |other: RunId| other != id && (other.alloc, other.task) == (id.alloc, id.task);
            if ledger.running().any(is_twin) || ledger.runs.get(&id).is_some_and(|run| run.is_forgotten) {
                ledger.violations.push(format!("{id} was started beside another run of its task, or a second time"));
            }
            began = ledger.runs.entry(id).or_insert(Run { began, exit: None, is_forgotten: false }).began;
        });
        // The answer takes a moment, in which the agent may die.
        Box::pin(async move {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            Ok(began)
        })
    }

    fn find(&self, id: RunId) -> Answer<'_, Option<Timestamp>> {
        at_once(self.ledger.borrow().known(id).map(|run| run.began))
    }

    fn wait(&self, id: RunId) -> Answer<'_, Exit> {
        let exit = move |ledger: &Ledger| ledger.known(id).map_or(Some(Exit::default()), |run| run.exit);
        Box::pin(async move {
            let mut changes = self.ledger.subscribe();
            Ok(changes
                .wait_for(|ledger| exit(ledger).is_some())
                .await
                .ok()
                .and_then(|it| exit(&it))
                .unwrap_or_default())
        })
    }

    fn signal(&self, id: RunId, signal: Signal) -> Answer<'_, ()> {
        self.end(id, End::Signalled(signal as i32));
        at_once(())
    }

    fn forget(&self, id: RunId) -> Answer<'_, ()> {
        self.ledger.send_modify(|ledger| _ = ledger.runs.get_mut(&id).map(|run| run.is_forgotten = true));
        at_once(())
    }

    fn usage(&self, _: RunId) -> Answer<'_, Usage> {
        at_once(Usage::default())
    }

    fn visit<'a>(&'a self, _: &'a RunSpec, _: Vec<String>, _: bool) -> Answer<'a, Visit> {
        Box::pin(std::future::ready(Err(DriverError::Refused("a simulated task runs no commands".to_owned()))))
    }
}

impl Prober for Workloads {
    fn aim(&self, target: &Target) -> Box<dyn Probe> {
        let path = if let Target::Http(http) = target { http.path.clone() } else { String::new() };
        Box::new(Counter { path, ledger: self.ledger.clone() })
    }
}

struct Counter {
    path: String,
    ledger: watch::Sender<Ledger>,
}

impl Probe for Counter {
    /// Passes, unless its path is `/broken`.
    fn probe(&mut self) -> LocalBoxFuture<'_, Verdict> {
        self.ledger.send_modify(|ledger| *ledger.probes.entry(self.path.clone()).or_default() += 1);
        let status = if self.path == "/broken" { CheckStatus::Failure } else { CheckStatus::Success };
        Box::pin(std::future::ready(Verdict::new(status, "")))
    }
}

impl Machine for Workloads {
    fn describe(&self, settings: &Settings) -> io::Result<NodeInfo> {
        let total = Capacity { cpu_mhz: 4000, memory_mb: 8192, disk_mb: 100_000 };
        Ok(NodeInfo { total, cores: 4, networks: vec![NodeNetwork::default()], ..settings.node.clone() })
    }

    fn usage(&self) -> io::Result<HostUsage> {
        Ok(HostUsage::default())
    }
}

impl Folders for Workloads {
    fn path(&self, alloc: AllocId) -> PathBuf {
        alloc.to_string().into()
    }

    fn make(&self, _: AllocId) -> io::Result<()> {
        Ok(())
    }

    fn make_task(&self, _: AllocId, _: &Path, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn write(&self, _: AllocId, _: &Path, _: &Content) -> io::Result<()> {
        Ok(())
    }

    fn move_data(&self, _: AllocId, _: AllocId, _: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn drop_secrets(&self, _: AllocId) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, alloc: AllocId) -> io::Result<()> {
        if self.running().iter().any(|run| run.alloc == alloc) {
            self.ledger.send_modify(|ledger| ledger.violations.push(format!("{alloc} lost its folder while it ran")));
        }
        Ok(())
    }
}
