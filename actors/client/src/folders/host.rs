//! Allocations' folders on this machine's disk.

use std::ffi::CString;
use std::fs;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags};
use troupe_drivers::{Context, path_of};
use troupe_model::AllocId;

use super::removal::remove_all;
use super::{Content, Folders, LOCAL, LOGS, PRIVATE, SECRETS, SHARED, SOCKET, inherited};

/// Tasks may run as any user, so anyone may write. Where the agent keeps something, only its owner may remove it.
const OPEN: u32 = 0o777;
const STICKY: u32 = 0o1777;

/// Only what is used takes memory.
const PRIVATE_MB: u64 = 16;

pub struct HostFolders {
    root: PathBuf,
    /// Numbers the drafts of files.
    drafts: AtomicU64,
    has_noswap: AtomicBool,
}

impl HostFolders {
    /// Other users can pass through `root`, but cannot list it.
    pub fn new(root: PathBuf) -> io::Result<Self> {
        let made = fs::DirBuilder::new().recursive(true).mode(0o711).create(&root);
        made.cannot(format_args!("make {}", root.display()))?;
        Ok(Self { root, drafts: AtomicU64::new(0), has_noswap: AtomicBool::new(true) })
    }

    fn in_memory(&self, task: &OwnedFd, name: &str, size_mb: u64) -> io::Result<()> {
        let secrets = folder(task, name, 0o700)?;
        if rustix::fs::fstat(&secrets)?.st_dev != rustix::fs::fstat(task)?.st_dev {
            return Ok(());
        }
        let mount = |more: &str| {
            let options = CString::new(format!("size={size_mb}m,mode=700{more}")).expect("it has no zero byte");
            let flags = MountFlags::NOEXEC | MountFlags::NOSUID | MountFlags::NODEV;
            rustix::mount::mount("tmpfs", path_of(&secrets), "tmpfs", flags, &*options)
        };
        // `noswap` came with Linux 6.4. An agent that may not mount keeps secrets in a plain folder.
        let mounted = if self.has_noswap.load(Ordering::Relaxed) { mount(",noswap") } else { Err(Errno::INVAL) };
        // A kernel that lacks it complains in its log, so it is asked only once.
        self.has_noswap.store(mounted != Err(Errno::INVAL), Ordering::Relaxed);
        match mounted.or_else(|_| mount("")) {
            Err(Errno::PERM | Errno::ACCESS) => Ok(()),
            other => Ok(other?),
        }
    }
}

/// Opens a folder directly in `parent`, and makes it if it is not there.
fn folder(parent: &impl rustix::fd::AsFd, name: impl AsRef<Path>, mode: u32) -> io::Result<OwnedFd> {
    let is_new = match rustix::fs::mkdirat(parent, name.as_ref(), Mode::from(mode)) {
        Err(Errno::EXIST) => false,
        other => other.map(|()| true)?,
    };
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, name.as_ref(), flags, Mode::empty())?;
    if is_new {
        rustix::fs::fchmod(&folder, Mode::from(mode))?;
    }
    Ok(folder)
}

impl Folders for HostFolders {
    fn path(&self, alloc: AllocId) -> PathBuf {
        self.root.join(alloc.to_string())
    }

    fn make(&self, alloc: AllocId) -> io::Result<()> {
        let shared = folder(&folder(&fs::File::open(&self.root)?, alloc.to_string(), 0o755)?, SHARED, STICKY)?;
        [("data", OPEN), (LOGS, STICKY), ("tmp", STICKY)]
            .into_iter()
            .try_for_each(|(name, mode)| folder(&shared, name, mode).map(drop))
    }

    fn make_task(&self, alloc: AllocId, task: &Path, secrets_mb: u64) -> io::Result<()> {
        let task = folder(&self.open(alloc)?, task, STICKY)?;
        folder(&task, LOCAL, OPEN)?;
        folder(&task, "tmp", STICKY)?;
        self.in_memory(&task, SECRETS, secrets_mb.max(1))
    }

    fn make_private(&self, alloc: AllocId, task: &Path) -> io::Result<()> {
        self.in_memory(&folder(&self.open(alloc)?, task, STICKY)?, PRIVATE, PRIVATE_MB)
    }

    /// By way of descriptors, since the whole path is too long for a socket, and the task may leave links in it.
    fn listen(&self, alloc: AllocId, task: &Path) -> io::Result<UnixListener> {
        let secrets = folder(&folder(&self.open(alloc)?, task, STICKY)?, SECRETS, 0o700)?;
        _ = rustix::fs::unlinkat(&secrets, SOCKET, AtFlags::empty());
        let listener = UnixListener::bind(path_of(&secrets).join(SOCKET))?;
        let made =
            rustix::fs::openat(&secrets, SOCKET, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        if FileType::from_raw_mode(rustix::fs::fstat(&made)?.st_mode) == FileType::Socket {
            rustix::fs::chmod(path_of(&made), Mode::from(0o666))?;
        }
        listener.set_nonblocking(true).map(|()| listener)
    }

    fn write(&self, alloc: AllocId, path: &Path, content: &Content) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let root = self.open(alloc)?;
        root.create_dir_all(parent)?;
        let parent = root.open_dir(Path::new(".").join(parent))?;
        let draft = format!(".draft-{}-{}", std::process::id(), self.drafts.fetch_add(1, Ordering::Relaxed));
        let mut file =
            parent.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std();
        let written = file
            .write_all(&content.bytes)
            .and_then(|()| std::os::unix::fs::fchown(&file, content.uid, content.gid))
            .and_then(|()| file.set_permissions(fs::Permissions::from_mode(content.mode)))
            .and_then(|()| parent.rename(&draft, &parent, name));
        written.inspect_err(|_| drop(parent.remove_file(&draft)))
    }

    fn move_data(&self, from: AllocId, to: AllocId, tasks: &[String]) -> io::Result<()> {
        let (from, to) = (self.open(from)?, self.open(to)?);
        tasks.iter().try_for_each(|task| folder(&to, task, STICKY).map(drop))?;
        for path in inherited(tasks) {
            match from.rename(&path, &to, &path) {
                Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn drop_secrets(&self, alloc: AllocId) -> io::Result<()> {
        for entry in fs::read_dir(self.path(alloc)).into_iter().flatten() {
            let task = entry?.path();
            for secrets in [SECRETS, PRIVATE].map(|name| task.join(name)) {
                if rustix::mount::unmount(&secrets, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_err() {
                    remove_all(&secrets)?;
                }
            }
        }
        Ok(())
    }

    fn remove(&self, alloc: AllocId) -> io::Result<()> {
        self.drop_secrets(alloc)?;
        // A `raw_exec` task may have mounted something of the host's here, which must not be deleted with the folder.
        let path = self.path(alloc);
        let real = fs::canonicalize(&self.root)?.join(alloc.to_string());
        let table = fs::read("/proc/self/mounts")?;
        let table = String::from_utf8_lossy(&table);
        let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(unescape);
        for point in points.rev().filter(|point| Path::new(point).starts_with(&real)) {
            rustix::mount::unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
        }
        remove_all(&path)
    }

    fn open(&self, alloc: AllocId) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.path(alloc), cap_std::ambient_authority())
    }
}

/// The kernel writes these four in octal.
fn unescape(mount_point: &str) -> String {
    mount_point.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}
