//! Network namespaces, each kept alive by a mount where `ip netns` looks for them.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::mount::UnmountFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::UnshareFlags;
use troupe_model::AllocId;

const FOLDER: &str = "/run/netns";
const OWN: &str = "/proc/thread-self/ns/net";

pub fn path(alloc: AllocId) -> PathBuf {
    Path::new(FOLDER).join(alloc.to_string())
}

/// Whether the allocation has a namespace, and that is the `held` one if there is such.
pub fn is_pinned(alloc: AllocId, held: Option<&Path>) -> bool {
    let (Ok(pinned), Ok(other)) = (fs::metadata(path(alloc)), fs::metadata(held.unwrap_or(OWN.as_ref()))) else {
        return false;
    };
    // All namespaces are files of one device.
    pinned.dev() == other.dev() && (held.is_none() || pinned.ino() == other.ino())
}

pub fn pin(alloc: AllocId, held: Option<&Path>) -> io::Result<PathBuf> {
    let path = path(alloc);
    fs::create_dir_all(FOLDER)?;
    File::create(&path)?;
    match held {
        Some(held) => rustix::mount::mount_bind(held, &path)?,
        // The thread ends, so nothing else ever runs in the new namespace by mistake.
        None => std::thread::scope(|threads| threads.spawn(|| create(&path)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
    }
    Ok(path)
}

fn create(path: &Path) -> io::Result<()> {
    // SAFETY: this leaves the thread's descriptors shared, which is all that could surprise other threads.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: the request is plain numbers, of which the call reads a name and flags.
    let raised = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request)
    };
    if raised != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(rustix::mount::mount_bind(OWN, path)?)
}

pub fn unpin(alloc: AllocId) -> io::Result<()> {
    let _ = rustix::mount::unmount(path(alloc), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    fs::remove_file(path(alloc)).or_else(|why| if why.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(why) })
}
