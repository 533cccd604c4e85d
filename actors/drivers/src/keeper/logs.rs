//! Moves a task's output from its FIFOs into its log files.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::pipe::fcntl_setpipe_size;
use tokio::io::Interest;
use tokio::task::yield_now;
use tokio::time::sleep;
use troupe_wire::keeper::{Logs, RunId};

use super::rotation::Rotation;
use super::watched;
use crate::Context;

const STREAMS: [&str; 2] = ["stdout", "stderr"];

/// After this much at once, a stream gets a larger pipe and is emptied in batches, which takes far fewer wake-ups.
const FLOOD: usize = 4 << 10;
const FLOOD_PIPE: usize = 1 << 20;
const FLOOD_PAUSE: Duration = Duration::from_micros(100);
/// Should the kernel have no room to watch a pipe, it is looked at this often.
const UNWATCHED_PAUSE: Duration = Duration::from_millis(100);

/// A task's two streams, or neither if its output is thrown away.
#[derive(Default)]
pub struct Capture(Vec<Stream>);

impl Capture {
    /// Opens the run's FIFOs, and makes them if they are not there.
    pub fn open(run: RunId, logs: Option<&Logs>) -> io::Result<Self> {
        let Some(logs) = logs else { return Ok(Self::default()) };
        let open = |name| {
            let _ = rustix::fs::mkfifoat(CWD, fifo_path(run, name), Mode::from(0o600));
            let fifo = open_fifo(run, name, OFlags::NONBLOCK).cannot("make a FIFO for the task's output")?;
            let files = Rotation::resume(logs, name).cannot(format_args!("write logs in {:?}", logs.folder))?;
            Ok(Stream { fifo: fifo.into(), files })
        };
        STREAMS.into_iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    /// The task's standard streams. It holds its FIFOs for reading too, so the keeper's death gives it no SIGPIPE.
    pub fn stdio(&self, run: RunId) -> io::Result<[OwnedFd; 3]> {
        let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
        let output = |name| if self.0.is_empty() { null() } else { open_fifo(run, name, OFlags::empty()) };
        Ok([null()?, output(STREAMS[0])?, output(STREAMS[1])?])
    }

    pub async fn pump(&mut self) -> Infallible {
        match &mut self.0[..] {
            [stdout, stderr] => tokio::join!(stdout.pump(), stderr.pump()).0,
            _ => std::future::pending().await,
        }
    }

    /// Moves what is left. Call it once no writer lives.
    pub fn finish(self) {
        for mut stream in self.0 {
            stream.files.take_all(&stream.fifo);
        }
    }

    pub fn remove(run: RunId) {
        for name in STREAMS {
            let _ = fs::remove_file(fifo_path(run, name));
        }
    }
}

fn fifo_path(run: RunId, stream: &str) -> String {
    format!("{run}.{stream}")
}

fn open_fifo(run: RunId, stream: &str, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(fifo_path(run, stream), OFlags::RDWR | OFlags::CLOEXEC | flags, Mode::empty())?)
}

struct Stream {
    fifo: File,
    files: Rotation,
}

impl Stream {
    async fn pump(&mut self) -> Infallible {
        let mut has_room = None;
        loop {
            if self.take_trickle().await.is_err() {
                sleep(UNWATCHED_PAUSE).await;
            }
            let has_room = *has_room.get_or_insert_with(|| fcntl_setpipe_size(&self.fifo, FLOOD_PIPE).is_ok());
            self.take_flood(has_room).await;
        }
    }

    /// Moves each write as it comes, until much comes at once.
    async fn take_trickle(&mut self) -> io::Result<()> {
        let watch = watched(self.fifo.as_fd(), Interest::READABLE)?;
        loop {
            // A write that comes after this wakes us again, and all that came before is taken below.
            watch.readable().await?.clear_ready();
            if self.files.take_some(&self.fifo, &mut Vec::new()) >= FLOOD {
                return Ok(());
            }
        }
    }

    /// Until nothing more has come. The pipe is not watched meanwhile, or each write would wake this thread for nothing.
    async fn take_flood(&mut self, has_room: bool) {
        let (mut moved, mut buffer) = (FLOOD, Vec::new());
        while moved > 0 {
            if has_room && moved < FLOOD_PIPE / 2 {
                sleep(FLOOD_PAUSE).await
            } else {
                yield_now().await
            }
            moved = self.files.take_some(&self.fifo, &mut buffer);
        }
    }
}
