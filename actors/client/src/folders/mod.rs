//! Allocations' folders.
//!
//! ```text
//! alloc/<id>/alloc/{data,logs,tmp}         shared by the tasks
//! alloc/<id>/<task>/{local,secrets,tmp}
//! alloc/<id>/<task>/.agent                 the agent's own secrets about the task
//! ```
//!
//! The agent runs as root, and tasks can write here. So every path is resolved beneath the allocation's folder by the
//! kernel, and no link that a task leaves can lead a read or a write outside.

pub(crate) mod archive;
mod files;
mod host;
mod logs;
mod removal;

use std::io;
use std::os::unix::net::UnixListener;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use troupe_model::AllocId;

pub use self::files::{AllocFiles, FileInfo};
pub use self::host::HostFolders;
pub use self::logs::{Chunk, FileReader, LogReader};

pub(crate) const SHARED: &str = "alloc";
pub(crate) const LOGS: &str = "logs";
pub(crate) const LOCAL: &str = "local";
pub(crate) const SECRETS: &str = "secrets";
pub(crate) const PRIVATE: &str = ".agent";
/// In `secrets/`.
pub(crate) const SOCKET: &str = "api.sock";

/// Every call blocks, and may be repeated. Paths are relative to the allocation's folder.
pub trait Folders: Send + Sync {
    /// Where the allocation's folder is, or would be.
    fn path(&self, alloc: AllocId) -> PathBuf;

    fn make(&self, alloc: AllocId) -> io::Result<()>;

    /// With no size, `secrets/` gets a small one.
    fn make_task(&self, alloc: AllocId, task: &Path, secrets_mb: u64) -> io::Result<()>;

    /// Makes the task's folder that is for the agent alone, in memory as `secrets/` is.
    fn make_private(&self, _alloc: AllocId, _task: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes the task's socket anew. It does not block.
    fn listen(&self, _alloc: AllocId, _task: &Path) -> io::Result<UnixListener> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Replaces a file in one piece, and makes the folders above it.
    fn write(&self, alloc: AllocId, path: &Path, content: &Content) -> io::Result<()>;

    /// Moves `alloc/data`, and `local/` of each of `tasks`.
    fn move_data(&self, from: AllocId, to: AllocId, tasks: &[String]) -> io::Result<()>;

    fn drop_secrets(&self, alloc: AllocId) -> io::Result<()>;

    fn remove(&self, alloc: AllocId) -> io::Result<()>;

    /// The allocation's folder itself, secrets and all. Only real folders can be opened.
    fn open(&self, _alloc: AllocId) -> io::Result<Dir> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// For looking in. `tasks` are those whose secrets it must not show.
    fn files(&self, alloc: AllocId, tasks: Vec<String>) -> io::Result<AllocFiles> {
        AllocFiles::new(self.open(alloc)?, &tasks)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Content {
    /// For a file that belongs to the agent's user.
    pub(crate) fn new(bytes: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self { bytes: bytes.into(), mode, uid: None, gid: None }
    }
}

/// How one task's paths relate to the host's.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    /// The allocation's folder.
    pub root: PathBuf,
    /// The task's folder in that.
    pub task: PathBuf,
    pub own_root: bool,
    pub own_env: bool,
}

impl Layout {
    /// The path in the allocation's folder that the task means by `path`.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let given = Path::new(path);
        let inside = match given.strip_prefix(&self.root) {
            Ok(inside) if !self.own_root => inside.to_owned(),
            _ if self.own_root && normal(given).is_some_and(|path| path.starts_with(SHARED)) => given.to_owned(),
            _ => self.task.join(path.trim_start_matches('/')),
        };
        normal(&inside).ok_or_else(|| format!("{path:?} leads out of the allocation's folder"))
    }

    /// What the task calls a path in the allocation's folder.
    pub fn as_seen(&self, path: &Path) -> PathBuf {
        match self.own_root {
            true => Path::new("/").join(path.strip_prefix(&self.task).unwrap_or(path)),
            false => self.root.join(path),
        }
    }
}

/// The folders whose data an allocation leaves to its successor.
pub(crate) fn inherited(tasks: &[String]) -> impl Iterator<Item = PathBuf> {
    tasks.iter().map(|task| Path::new(task).join(LOCAL)).chain([Path::new(SHARED).join("data")])
}

/// Resolves `..` as text. `None` if that leads above the start, for which `/` stands too.
pub(crate) fn normal(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::Normal(name) => so_far.push(name),
            Component::ParentDir => so_far.pop().then_some(())?,
            _ => {}
        }
        Some(so_far)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tasks_paths_stay_in_its_allocation() {
        for (own_root, path, inside) in [
            (false, "local/a", Some("web/local/a")),
            (false, "/data/id/alloc/a", Some("alloc/a")),
            (false, "../alloc/a", Some("alloc/a")),
            (false, "/etc/passwd", Some("web/etc/passwd")),
            (false, "/data/id/../other/a", None),
            (true, "/alloc/data/a", Some("alloc/data/a")),
            (true, "/secrets/a", Some("web/secrets/a")),
            (true, "local/../../../a", None),
        ] {
            let layout = Layout { root: "/data/id".into(), task: "web".into(), own_root, own_env: false };
            assert_eq!(layout.resolve(path).ok().as_deref(), inside.map(Path::new), "{path}");
        }
    }
}
