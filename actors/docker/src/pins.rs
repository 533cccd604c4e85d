//! Keeping a path where it led when it was checked.
//!
//! The daemon looks a mount's source up by name, a while after the check, and by then another task of the group could
//! have put a link in its place. So the agent opens the source itself, and mounts that on a name that no task can reach.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use troupe_drivers::path_of;

/// Ends the name of the folder that holds a run's pins.
pub const FOLDER: &str = "pins";

#[derive(Debug, Clone, PartialEq)]
pub struct Pin {
    /// With no link in it.
    pub source: PathBuf,
    pub at: PathBuf,
    /// Whether a source that is missing becomes a folder, as the daemon would make it.
    pub may_make: bool,
}

/// Whether this process can mount. One that cannot gives the daemon the path itself.
pub fn are_possible() -> bool {
    rustix::thread::capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(rustix::thread::CapabilitySet::SYS_ADMIN))
}

/// Opens an absolute path, and fails if any part of it is a link.
pub fn open(path: &Path, may_make: bool) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    path.iter().try_fold(rustix::fs::openat(CWD, "/", flags, Mode::empty())?, |parent, name| {
        let opened = match rustix::fs::openat(&parent, name, flags, Mode::empty()) {
            Err(Errno::NOENT) if may_make => {
                _ = rustix::fs::mkdirat(&parent, name, Mode::from(0o755));
                rustix::fs::openat(&parent, name, flags, Mode::empty())?
            }
            other => other?,
        };
        let is_link = FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode) == FileType::Symlink;
        if is_link { Err(io::Error::other("it was replaced by a link after it was checked")) } else { Ok(opened) }
    })
}

impl Pin {
    pub fn set(&self) -> io::Result<()> {
        let opened = open(&self.source, self.may_make)?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.at.parent().unwrap_or(&self.at))?;
        release(&self.at);
        if path_of(&opened).is_dir() {
            fs::create_dir(&self.at)?
        } else {
            drop(File::create_new(&self.at)?)
        }
        Ok(rustix::mount::mount_bind(path_of(&opened), &self.at)?)
    }
}

/// It never deletes through a mount: only what is empty goes.
fn release(pin: &Path) {
    _ = rustix::mount::unmount(pin, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
    _ = fs::remove_file(pin).or_else(|_| fs::remove_dir(pin));
}

pub fn release_all(folder: &Path) {
    fs::read_dir(folder).into_iter().flatten().flatten().for_each(|pin| release(&pin.path()));
    _ = fs::remove_dir(folder);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_comes_before_the_pin_is_refused_and_one_that_comes_after_changes_nothing() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().canonicalize().unwrap().join(path);
        for folder in ["shared", "host"] {
            fs::create_dir_all(at(folder).join("data")).unwrap();
            fs::write(at(folder).join("data/whose"), folder).unwrap();
        }
        let pin = Pin { source: at("shared/data"), at: at("pins/0"), may_make: true };
        let is_pinned = are_possible() && pin.set().map(|()| true).unwrap();

        fs::rename(at("shared"), at("moved")).unwrap();
        std::os::unix::fs::symlink(at("host"), at("shared")).unwrap();

        let seen = fs::read_to_string(at("pins/0/whose")).ok();
        release_all(&at("pins"));
        assert_eq!(seen.as_deref(), is_pinned.then_some("shared"));
        assert!(pin.set().unwrap_err().to_string().contains("link"));
        assert!(at("moved/data/whose").exists() && !at("pins").exists());
    }
}
