//! One run of a task, from its launch to the record of its end.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use rustix::process::Pid;
use tokio::sync::watch;
use troupe_model::Timestamp;
use troupe_wire::keeper::{End, Exit, Launch, RunId, Usage};

use super::cgroups::Cgroup;
use super::children::Process;
use super::launch::{Held, Role};
use super::logs::Capture;
use super::records::{self, Record};
use super::{Chore, Keeper, complain, now, procfs};

/// CPU use is measured when it is asked for, over this long, so that a task that nobody looks at costs nothing.
const SAMPLE: Duration = Duration::from_millis(50);

enum Phase {
    Starting,
    NeverStarted(String),
    Running,
    Ended(Exit),
}

pub struct Run {
    pub id: RunId,
    pub cgroup: Cgroup,
    /// Those that it has reserved.
    pub cores: Vec<u16>,
    /// Whether it has ever been moved off the cores of another.
    pub is_pinned: Cell<bool>,
    started: Timestamp,
    /// The first process, until it has ended.
    process: RefCell<Option<Rc<Process>>>,
    phase: watch::Sender<Phase>,
}

impl Run {
    fn new(record: &Record, cgroup: Cgroup, process: Option<Rc<Process>>, phase: Phase) -> Rc<Self> {
        let (id, started) = (record.id, record.started);
        let (cores, is_pinned) = (record.cores.clone(), Cell::new(false));
        Rc::new(Self {
            id,
            cgroup,
            cores,
            is_pinned,
            started,
            process: RefCell::new(process),
            phase: watch::Sender::new(phase),
        })
    }

    /// Returns the run, and the work that sees it to its end.
    pub fn start(keeper: Rc<Keeper>, launch: &Launch) -> io::Result<(Rc<Self>, Chore)> {
        let id = launch.run;
        let (run, held, mut capture) = Self::prepare(&keeper, launch).inspect_err(|_| {
            keeper.cgroups.find(id).remove_if_empty();
            Capture::remove(id);
            records::remove(id);
        })?;
        let (launched, ended) = held.release();
        let chore = async move |run: Rc<Self>| match launched.await {
            Ok(()) => {
                run.phase.send_replace(Phase::Running);
                let end = pumping(&mut capture, ended).await;
                run.finish(&keeper, end, now(), capture).await;
            }
            Err(why) => {
                keeper.forget(id);
                Capture::remove(id);
                run.cgroup.remove().await;
                run.process.take();
                keeper.release_cores(&run);
                run.phase.send_replace(Phase::NeverStarted(why));
            }
        };
        Ok((run.clone(), chore(run).boxed_local()))
    }

    /// The process runs nothing until its record is written, so a later keeper knows of every task there is.
    fn prepare(keeper: &Keeper, launch: &Launch) -> io::Result<(Rc<Self>, Held, Capture)> {
        let capture = Capture::open(launch.run, launch.logs.as_ref())?;
        let cgroup = keeper.cgroups.create(launch.run, &launch.limits, launch.jail.is_some())?;
        let held = Held::fork(keeper, launch, Role::Task, &cgroup, capture.stdio(launch.run)?)?;
        let record = Record {
            id: launch.run,
            started: now(),
            boot_id: keeper.boot_id.clone(),
            pid: held.process.pid.as_raw_nonzero().get(),
            start_ticks: procfs::stat(held.process.pid).map_or(0, |stat| stat.start_ticks),
            logs: launch.logs.clone(),
            cores: launch.limits.cores.clone(),
        };
        records::create(&record)?;
        Ok((Self::new(&record, cgroup, Some(held.process.clone()), Phase::Starting), held, capture))
    }

    /// Takes over from an earlier keeper.
    pub fn adopt(keeper: Rc<Keeper>, record: Record, exit: Option<Exit>) -> (Rc<Self>, Chore) {
        if let Some(exit) = exit {
            return (Self::new(&record, Cgroup::default(), None, Phase::Ended(exit)), async {}.boxed_local());
        }
        let is_the_same = |process: &Process| {
            record.boot_id == keeper.boot_id
                && procfs::stat(process.pid).is_some_and(|stat| stat.start_ticks == record.start_ticks)
        };
        let process = Pid::from_raw(record.pid).and_then(|pid| Process::open(pid).ok()).filter(is_the_same);
        let run = Self::new(&record, keeper.cgroups.find(record.id), process.map(Rc::new), Phase::Running);
        let mut capture = Capture::open(record.id, record.logs.as_ref()).unwrap_or_else(|cause| {
            complain(record.id, cause);
            Capture::default()
        });
        let chore = async move |run: Rc<Self>| {
            let was_alive = run.process().and_then(|process| procfs::stat(process.pid)).is_some_and(|it| !it.is_zombie);
            let end = match run.process() {
                Some(process) => pumping(&mut capture, process.adopted_end()).await,
                None => End::Lost,
            };
            run.finish(&keeper, end, if was_alive { now() } else { run.started }, capture).await;
        };
        (run.clone(), chore(run).boxed_local())
    }

    async fn finish(&self, keeper: &Keeper, end: End, at: Timestamp, capture: Capture) {
        let out_of_memory = end != End::Exited(0) && self.cgroup.ran_out_of_memory();
        let exit = Exit { end, out_of_memory, at };
        keeper.kill_descendants(&self.cgroup).await;
        capture.finish();
        Capture::remove(self.id);
        if let Err(cause) = records::append(self.id, exit) {
            complain(self.id, format_args!("cannot record {exit:?}: {cause}"));
        }
        self.process.take();
        keeper.release_cores(self);
        self.phase.send_replace(Phase::Ended(exit));
    }

    pub fn process(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone()
    }

    pub fn signal(&self, signal: i32) {
        self.process().inspect(|process| process.signal(signal));
    }

    async fn reaches<T>(&self, read: impl Fn(&Phase) -> Option<T>) -> T {
        let mut phase = self.phase.subscribe();
        loop {
            if let Some(found) = read(&phase.borrow_and_update()) {
                return found;
            }
            let _ = phase.changed().await;
        }
    }

    pub async fn started(&self) -> Result<Timestamp, String> {
        self.reaches(|phase| match phase {
            Phase::Starting => None,
            Phase::NeverStarted(why) => Some(Err(why.clone())),
            Phase::Running | Phase::Ended(_) => Some(Ok(self.started)),
        })
        .await
    }

    pub async fn ended(&self) -> Exit {
        self.reaches(|phase| match phase {
            Phase::Starting | Phase::Running => None,
            Phase::NeverStarted(_) => Some(Exit { at: now(), ..Exit::default() }),
            Phase::Ended(exit) => Some(*exit),
        })
        .await
    }

    pub async fn usage(&self) -> Option<Usage> {
        let (began, (_, user_before, system_before)) = (tokio::time::Instant::now(), self.sample()?);
        tokio::time::sleep(SAMPLE).await;
        let (resident_bytes, user, system) = self.sample()?;
        let percent = |micros: u64| micros as f64 * 100.0 / began.elapsed().as_micros() as f64;
        Some(Usage {
            resident_bytes,
            user_percent: percent(user.saturating_sub(user_before)),
            system_percent: percent(system.saturating_sub(system_before)),
            charged_bytes: 0,
            user_micros: user,
            system_micros: system,
        })
    }

    /// Resident bytes, and microseconds so far in user and in system mode.
    fn sample(&self) -> Option<(u64, u64, u64)> {
        let first = self.process()?.pid;
        let pids = if self.cgroup.exists() { self.cgroup.pids() } else { procfs::family(first) };
        let stats: Vec<_> = pids.into_iter().filter_map(procfs::stat).collect();
        let total = |field: fn(&procfs::Stat) -> u64| stats.iter().map(field).sum::<u64>();
        let tick = 1_000_000 / rustix::param::clock_ticks_per_second();
        let counted = || (total(|stat| stat.user_ticks) * tick, total(|stat| stat.system_ticks) * tick);
        let (user, system) = self.cgroup.cpu_time().unwrap_or_else(counted);
        Some((total(|stat| stat.resident_pages) * rustix::param::page_size() as u64, user, system))
    }
}

async fn pumping(capture: &mut Capture, ended: impl Future<Output = End>) -> End {
    tokio::select! {
        biased;
        end = ended => end,
        never = capture.pump() => match never {},
    }
}

impl Keeper {
    /// Call it once the first process in `cgroup` has ended.
    pub(super) async fn kill_descendants(&self, cgroup: &Cgroup) {
        if cgroup.exists() {
            cgroup.remove().await;
        } else if !self.cgroups.exist() {
            self.children.kill_orphans().await;
        }
    }
}
