//! Learns how processes end.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Pid, PidfdFlags, WaitOptions};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;
use troupe_wire::keeper::End;

use super::{procfs, watched};

/// The keeper's children: those that it started, and the orphans that fall to it.
pub struct Children {
    deaths: AsyncFd<SignalFd>,
    awaited: RefCell<HashMap<Pid, oneshot::Sender<End>>>,
}

impl Children {
    pub fn new() -> io::Result<Self> {
        let deaths =
            SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { deaths: watched(deaths, Interest::READABLE)?, awaited: RefCell::default() })
    }

    /// Call this before the next `await` after a fork.
    pub fn expect(&self, pid: Pid) -> oneshot::Receiver<End> {
        let (sender, receiver) = oneshot::channel();
        self.awaited.borrow_mut().insert(pid, sender);
        receiver
    }

    pub async fn reap(&self) -> Infallible {
        loop {
            let mut ready = self.deaths.readable().await.expect("the runtime outlives the keeper's work");
            while let Ok(Some(_)) = self.deaths.get_ref().read_signal() {}
            ready.clear_ready();
            while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
                if let Some(waiter) = self.awaited.borrow_mut().remove(&pid) {
                    let _ = waiter.send(end_of(status.as_raw()));
                }
            }
        }
    }

    /// Stands in for cgroups. Without them each task collects its own orphans for as long as it lives, so any orphan
    /// that falls to the keeper belongs to a task that has ended.
    pub async fn kill_orphans(&self) {
        until(|| {
            let mut orphans = procfs::children(rustix::process::getpid());
            orphans.retain(|pid| !self.awaited.borrow().contains_key(pid));
            kill_all(orphans.iter().flat_map(|orphan| procfs::family(*orphan)));
            orphans.is_empty()
        })
        .await;
    }
}

pub fn kill_all(pids: impl IntoIterator<Item = Pid>) {
    for pid in pids {
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
    }
}

/// Tries again and again, ever more slowly: a process that is stuck in the kernel may take long to die.
pub async fn until(mut is_done: impl FnMut() -> bool) {
    let mut pause = Duration::from_millis(1);
    while !is_done() {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

fn end_of(wait_status: i32) -> End {
    if libc::WIFSIGNALED(wait_status) {
        End::Signalled(libc::WTERMSIG(wait_status))
    } else {
        End::Exited(libc::WEXITSTATUS(wait_status))
    }
}

/// A hold on one process, which never passes to another that gets its pid.
pub struct Process {
    pub pid: Pid,
    pidfd: OwnedFd,
}

impl Process {
    pub fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, pidfd: rustix::process::pidfd_open(pid, PidfdFlags::empty())? })
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = rustix::process::Signal::from_named_raw(signal) {
            let _ = rustix::process::pidfd_send_signal(&self.pidfd, signal);
        }
    }

    /// For a process that an earlier keeper started. Its status now goes to another parent, but can be read while it
    /// is a zombie, and since Linux 6.15 after that too.
    pub async fn adopted_end(&self) -> End {
        if let Ok(watch) = watched(self.as_fd(), Interest::READABLE) {
            let _ = watch.readable().await;
        }
        let as_zombie = procfs::stat(self.pid).filter(|stat| stat.is_zombie).map(|stat| stat.wait_status);
        as_zombie.or_else(|| self.status_once_reaped()).map_or(End::Lost, end_of)
    }

    fn status_once_reaped(&self) -> Option<i32> {
        // SAFETY: the struct is plain numbers, and the request's code tells the kernel its size.
        let info = unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = libc::PIDFD_INFO_EXIT.into();
            (libc::ioctl(self.pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) == 0).then_some(info)?
        };
        (info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}
