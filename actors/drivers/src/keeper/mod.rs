//! The keeper: one process for each node, the parent of its `raw_exec` and `exec` tasks.
//!
//! It moves their output into rotated files and records how they end, so the agent may come and go. It has one
//! thread, which is what makes it safe to run ordinary code between `fork` and `exec`. It works in its own folder.

pub(crate) mod cgroups;
mod children;
mod cores;
mod jail;
mod launch;
mod logs;
mod procfs;
mod records;
pub(crate) mod rotation;
mod run;
mod visit;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use nix::sys::signal::SigSet;
use rustix::process::{Resource, Rlimit};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use troupe_model::Timestamp;
use troupe_wire::keeper::{Exit, Launch, Reply, Request, RunId};

use self::cgroups::Cgroups;
use self::children::Children;
use self::run::Run;
use crate::{Context, frames};

pub(crate) const SOCKET: &str = "socket";

/// How long a new keeper waits for the agent that started it, and any keeper after it could not accept a caller.
const PATIENCE: Duration = Duration::from_secs(1);

/// Serves `folder` in the background until it has neither a task nor an agent. Call it before any thread starts.
pub fn main(folder: &Path) -> ExitCode {
    match serve(folder) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }
    }
}

fn serve(folder: &Path) -> io::Result<()> {
    // What is meant for the agent, such as a SIGHUP sent by name, must not end the keeper.
    SigSet::all().thread_block()?;
    // SAFETY: nothing in this process uses a descriptor above the standard three yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).cannot(format_args!("make {folder:?}"))?;
    std::env::set_current_dir(folder)?;
    let lock = File::open(".")?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let _ = fs::remove_file(SOCKET);
    let listener = std::os::unix::net::UnixListener::bind(SOCKET).cannot(format_args!("listen in {folder:?}"))?;
    listener.set_nonblocking(true)?;

    let cgroups = Cgroups::prepare();
    if !detach(&cgroups)? {
        return Ok(());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (keeper, chores) = Keeper::new(cgroups)?;
        keeper.take_over()?;
        rustix::stdio::dup2_stderr(File::options().append(true).create(true).open("log")?)?;
        keeper.serve(UnixListener::from_std(listener)?, chores).await;
        Ok(())
    })
}

/// Leaves the agent's cgroup, session and parentage, by forking. It is the child that gets `true`.
fn detach(cgroups: &Cgroups) -> io::Result<bool> {
    let home = cgroups.keeper_home();
    if launch::fork(0, home.birthplace()?)?.is_some() {
        return Ok(false);
    }
    home.join()?;
    rustix::process::setsid()?;
    rustix::thread::set_name(c"troupe-keeper")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::process::umask(0o022.into());
    Ok(true)
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Adds a line to the keeper's own log.
fn complain(run: RunId, why: impl std::fmt::Display) {
    eprintln!("{}: {run}: {why}", now().rfc3339());
}

/// Has the runtime watch a descriptor.
fn watched<T: AsFd + AsRawFd>(source: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    // SAFETY: a value that implements `AsFd` keeps its descriptor open for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(source, interest) }?)
}

type Chore = LocalBoxFuture<'static, ()>;

struct Keeper {
    cgroups: Cgroups,
    children: Children,
    boot_id: String,
    /// What tasks get; the keeper's own limit is raised.
    open_files: Rlimit,
    runs: RefCell<BTreeMap<RunId, Rc<Run>>>,
    /// Those that are left for tasks that reserve none, while any task does.
    shared_cores: RefCell<Option<Vec<u16>>>,
    chores: mpsc::UnboundedSender<Chore>,
}

impl Keeper {
    fn new(cgroups: Cgroups) -> io::Result<(Rc<Self>, mpsc::UnboundedReceiver<Chore>)> {
        let open_files = rustix::process::getrlimit(Resource::Nofile);
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
        let (chores, new_chores) = mpsc::unbounded_channel();
        let (children, boot_id) = (Children::new()?, procfs::boot_id()?);
        let (runs, shared_cores) = Default::default();
        Ok((Rc::new(Self { cgroups, children, boot_id, open_files, runs, shared_cores, chores }), new_chores))
    }

    /// Takes over the runs of an earlier keeper.
    fn take_over(self: &Rc<Self>) -> io::Result<()> {
        for (record, exit) in records::load()? {
            let (run, chore) = Run::adopt(self.clone(), record, exit);
            self.keep(run, chore);
        }
        Ok(())
    }

    fn keep(&self, run: Rc<Run>, chore: Chore) -> Rc<Run> {
        self.runs.borrow_mut().insert(run.id, run.clone());
        self.share_out_cores(&run);
        let _ = self.chores.send(chore);
        run
    }

    /// Each connection and each live run is a chore. The keeper ends with the last one.
    async fn serve(self: Rc<Self>, listener: UnixListener, mut new_chores: mpsc::UnboundedReceiver<Chore>) {
        let mut chores = FuturesUnordered::from_iter([tokio::time::sleep(PATIENCE).boxed_local()]);
        let mut reaping = std::pin::pin!(self.children.reap());
        while !chores.is_empty() || !new_chores.is_empty() {
            tokio::select! {
                biased;
                never = &mut reaping => match never as Infallible {},
                Some(chore) = new_chores.recv() => chores.push(chore),
                Some(()) = chores.next() => {}
                stream = accept(&listener) => chores.push(self.clone().converse(stream).map(drop).boxed_local()),
            }
        }
    }

    async fn converse(self: Rc<Self>, mut stream: UnixStream) -> io::Result<()> {
        let reply = match frames::receive(&mut stream).await {
            Ok(Request::Visit { launch, terminal }) => match self.run(launch.run) {
                Some(run) => return Box::pin(visit::host(&self, &run, launch, terminal, stream)).await,
                None => Reply::Unknown,
            },
            Ok(request) => tokio::select! {
                biased;
                reply = self.answer(request) => reply,
                _caller_left = stream.read_u8() => return Ok(()),
            },
            Err(cause) => Reply::Failed(format!("the keeper cannot read the request: {cause}")),
        };
        frames::send(&mut stream, &reply).await
    }

    async fn answer(self: &Rc<Self>, request: Request) -> Reply {
        match request {
            Request::Start(launch) => match self.start(launch) {
                Ok(run) => run.started().await.map_or_else(Reply::Failed, Reply::Started),
                Err(cause) => Reply::Failed(cause.to_string()),
            },
            Request::Find(id) => match self.run(id) {
                Some(run) => run.started().await.map_or(Reply::Unknown, Reply::Started),
                None => Reply::Unknown,
            },
            Request::Wait(id) => Reply::Ended(match self.run(id) {
                Some(run) => run.ended().await,
                None => Exit { at: now(), ..Exit::default() },
            }),
            Request::Signal { run, signal } => {
                self.run(run).inspect(|run| run.signal(signal));
                Reply::Done
            }
            Request::Forget(id) => {
                if self.run(id).is_some_and(|run| run.process().is_none()) {
                    self.forget(id);
                }
                Reply::Done
            }
            Request::Usage(id) => match self.run(id) {
                Some(run) => Box::pin(run.usage()).await.map_or(Reply::Unknown, Reply::Usage),
                None => Reply::Unknown,
            },
            Request::Visit { .. } => unreachable!("a visit takes over its connection"),
        }
    }

    fn run(&self, id: RunId) -> Option<Rc<Run>> {
        self.runs.borrow().get(&id).cloned()
    }

    fn start(self: &Rc<Self>, launch: Launch) -> io::Result<Rc<Run>> {
        if let Some(run) = self.run(launch.run) {
            return Ok(run);
        }
        let (run, chore) = Run::start(self.clone(), &launch)?;
        Ok(self.keep(run, chore))
    }

    fn forget(&self, id: RunId) {
        self.runs.borrow_mut().remove(&id);
        records::remove(id);
    }
}

async fn accept(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(_) => tokio::time::sleep(PATIENCE).await,
        }
    }
}
