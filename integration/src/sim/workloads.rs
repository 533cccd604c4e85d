//! What a simulated client runs on: processes that are only records, no files, and checks that are only counted.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use troupe_client::folders::{Content, Folders};
use troupe_client::{CheckStatus, HostUsage, Machine, Probe, Prober, Settings, Target, Verdict};
use troupe_drivers::{Answer, Driver, DriverError, End, Exit, RunId, RunSpec, Signal, Traits, Usage, Visit};
use troupe_model::{AllocId, Capacity, Id, NodeInfo, NodeNetwork, Timestamp};
use troupe_supervision::Meddler;

/// A task with this variable set ends by itself.
pub const FINITE: &str = "FINITE";

/// One machine's processes. Like the keeper, it outlives the agent.
pub struct Workloads {
    clock: Arc<dyn Meddler>,
    memory_mb: u64,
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

#[derive(Default)]
struct Run {
    began: Timestamp,
    memory_mb: u64,
    ports: Vec<u16>,
    /// When and how it is going to end.
    doom: Option<(Instant, End)>,
    /// By the agent that runs now. One that died may have taken the reason with it.
    was_signalled: bool,
    exit: Option<Exit>,
    is_forgotten: bool,
}

impl Ledger {
    fn running(&self) -> impl Iterator<Item = RunId> {
        self.runs.iter().filter(|(_, run)| run.exit.is_none()).map(|(&id, _)| id)
    }

    /// Why this run must not start. No scenario asks for the restart of a task, so none that was stopped may return.
    fn objection(&self, id: RunId, new: &Run, memory_mb: u64) -> Option<&'static str> {
        let mut earlier = self.runs.range(RunId { run: 0, ..id }..=RunId { run: u64::MAX, ..id }).map(|(_, run)| run);
        let running = || self.runs.iter().filter(|(_, run)| run.exit.is_none());
        let takes_port = |(other, run): (&RunId, &Run)| {
            other.alloc != id.alloc && run.ports.iter().any(|port| new.ports.contains(port))
        };
        if self.runs.contains_key(&id) {
            Some("a second time")
        } else if earlier.clone().any(|run| run.exit.is_none()) {
            Some("beside another run of its task")
        } else if earlier.any(|run| run.was_signalled || run.exit.is_some_and(|exit| exit.end == End::Exited(0))) {
            Some("after its task had been stopped, or had finished")
        } else if running().map(|(_, run)| run.memory_mb).sum::<u64>() + new.memory_mb > memory_mb {
            Some("with too little memory left")
        } else {
            running().any(takes_port).then_some("on a port that is in use")
        }
    }

    fn known(&self, id: RunId) -> Option<&Run> {
        self.runs.get(&id).filter(|run| !run.is_forgotten)
    }
}

impl Workloads {
    pub fn new(clock: Arc<dyn Meddler>, memory_mb: u64) -> Arc<Self> {
        Arc::new(Self { clock, memory_mb, ledger: watch::Sender::default() })
    }

    pub fn running(&self) -> Vec<RunId> {
        self.ledger.borrow().running().collect()
    }

    /// How many processes were ever started.
    pub fn starts(&self) -> usize {
        self.ledger.borrow().runs.len()
    }

    pub fn note_new_agent(&self) {
        self.ledger.send_modify(|ledger| ledger.runs.values_mut().for_each(|run| run.was_signalled = false));
    }

    pub fn was_signalled(&self, alloc: AllocId) -> bool {
        self.ledger.borrow().runs.iter().any(|(id, run)| id.alloc == alloc && run.was_signalled)
    }

    pub fn probes(&self, path: &str) -> usize {
        self.ledger.borrow().probes.get(path).copied().unwrap_or(0)
    }

    pub fn violations(&self) -> Vec<String> {
        self.ledger.borrow().violations.clone()
    }

    pub fn end_all(&self, end: End) {
        self.running().into_iter().for_each(|run| self.end(run, end));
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

/// Some processes are quicker than others.
fn shortly(id: RunId) -> Instant {
    Instant::now() + Duration::from_millis((id.alloc.bits() % 499) as u64)
}

impl Driver for Workloads {
    fn traits(&self) -> Traits {
        Traits { name: "raw_exec", own_root: false, own_env: false, stop_signal: Signal::SIGINT }
    }

    fn health(&self) -> Answer<'_, ()> {
        at_once(())
    }

    fn start<'a>(&'a self, spec: &'a RunSpec) -> Answer<'a, Timestamp> {
        let (id, known) = (spec.id, self.ledger.borrow().known(spec.id).map(|run| run.began));
        let began = known.unwrap_or(self.clock.now().into());
        if known.is_none() {
            let run = Run {
                began,
                memory_mb: spec.limits.reserved_bytes >> 20,
                ports: spec.ports.iter().map(|port| port.value).collect(),
                doom: spec.env.contains_key(FINITE).then(|| (shortly(id), End::Exited(0))),
                ..Run::default()
            };
            tracing::debug!(%id, "a process starts");
            self.ledger.send_modify(|ledger| {
                let objection = ledger.objection(id, &run, self.memory_mb);
                ledger.violations.extend(objection.map(|why| format!("{id} was started {why}")));
                ledger.runs.insert(id, run);
            });
        }
        // The answer takes a moment, in which the agent may die.
        Box::pin(async move {
            sleep(Duration::from_millis(2)).await;
            Ok(began)
        })
    }

    fn find(&self, id: RunId) -> Answer<'_, Option<Timestamp>> {
        at_once(self.ledger.borrow().known(id).map(|run| run.began))
    }

    fn wait(&self, id: RunId) -> Answer<'_, Exit> {
        Box::pin(async move {
            let mut changes = self.ledger.subscribe();
            loop {
                let run = changes.borrow_and_update().known(id).map(|run| (run.exit, run.doom));
                match run {
                    None => return Ok(Exit::default()),
                    Some((Some(exit), _)) => return Ok(exit),
                    Some((None, None)) => _ = changes.changed().await,
                    Some((None, Some((moment, end)))) => {
                        sleep_until(moment).await;
                        self.end(id, end);
                    }
                }
            }
        })
    }

    fn signal(&self, id: RunId, signal: Signal) -> Answer<'_, ()> {
        tracing::debug!(%id, "a process is signalled");
        self.ledger.send_modify(|ledger| {
            if let Some(run) = ledger.runs.get_mut(&id) {
                run.was_signalled = true;
                run.doom.get_or_insert((shortly(id), End::Signalled(signal as i32)));
            }
        });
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
        // Those who wait for processes need not wake for this.
        self.ledger.send_if_modified(|ledger| {
            *ledger.probes.entry(self.path.clone()).or_default() += 1;
            false
        });
        let status = if self.path == "/broken" { CheckStatus::Failure } else { CheckStatus::Success };
        Box::pin(std::future::ready(Verdict::new(status, "")))
    }
}

impl Machine for Workloads {
    fn describe(&self, settings: &Settings) -> io::Result<NodeInfo> {
        let total = Capacity { cpu_mhz: 4000, memory_mb: self.memory_mb, disk_mb: 100_000 };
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
