//! Signals as messages.
//!
//! They are blocked on the first line of `main`, before any thread exists, and are never unblocked. So the kernel holds
//! whatever comes early, no handler ever runs, and no signal can end the agent behind its back.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;
use troupe_supervision::Address;

use super::reload::{ConfigActor, Reload};
use super::root::{Root, Shutdown};

fn heard() -> SigSet {
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM].into_iter().collect()
}

pub fn hold() {
    heard().thread_block().expect("the mask is valid");
}

/// For the commands that are not an agent. What was held takes its usual effect now.
pub fn release() {
    heard().thread_unblock().expect("the mask is valid");
}

pub async fn deliver(config: Address<ConfigActor>, root: Address<Root>) -> io::Result<()> {
    let signals = SignalFd::with_flags(&heard(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: a `SignalFd` owns its descriptor, and never replaces it.
    let signals = unsafe { AsyncFd::register(signals) }?;
    loop {
        let mut ready = signals.readable().await?;
        while let Some(info) = ready.get_inner().read_signal()? {
            let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
            tracing::debug!(%signal, "caught a signal");
            // A full mailbox holds the same request already, not yet begun, so nothing is lost.
            _ = match signal {
                Signal::SIGHUP => config.tell(Reload),
                Signal::SIGINT => root.tell(Shutdown::Interrupt),
                _ => root.tell(Shutdown::Terminate),
            };
        }
        ready.clear_ready();
    }
}
