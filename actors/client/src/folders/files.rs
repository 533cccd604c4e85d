//! An operator's view of an allocation's files: all but its secrets, and nothing outside.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use troupe_drivers::path_of;
use troupe_model::Timestamp;

use super::{LOGS, LogReader, PRIVATE, SECRETS, SHARED, normal};

/// Its calls block, briefly.
pub struct AllocFiles {
    root: Dir,
    /// This and the `secrets` are as the kernel names them.
    path: PathBuf,
    secrets: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FileInfo {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
    /// With the bits for its type.
    pub mode: u32,
    pub modified: Timestamp,
}

impl FileInfo {
    fn new(name: &std::ffi::OsStr, facts: &Metadata) -> Self {
        let modified = facts.modified().map(|time| time.into_std().into()).unwrap_or_default();
        Self {
            name: name.to_string_lossy().into(),
            is_dir: facts.is_dir(),
            size: facts.len(),
            mode: facts.mode(),
            modified,
        }
    }
}

fn true_path(opened: &impl AsRawFd) -> io::Result<PathBuf> {
    std::fs::read_link(path_of(opened))
}

fn forbidden(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why)
}

impl AllocFiles {
    pub(super) fn new(root: Dir, tasks: &[String]) -> io::Result<Self> {
        let path = true_path(&root)?;
        Ok(Self { root, secrets: tasks.iter().map(|task| path.join(task).join(SECRETS)).collect(), path })
    }

    /// What was opened is judged, and not what was asked for, so no link and no race gets round this.
    fn reach(&self, path: &str, flags: OFlags) -> io::Result<cap_std::fs::File> {
        let inside =
            normal(Path::new(path)).ok_or_else(|| forbidden("the path leads out of the allocation's folder"))?;
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(flags.bits() as i32);
        let opened = self.root.open_with(Path::new(".").join(inside), &options)?;
        let found = true_path(&opened)?;
        let is_private =
            found.strip_prefix(&self.path).is_ok_and(|inside| inside.iter().nth(1) == Some(PRIVATE.as_ref()));
        if is_private || self.secrets.iter().any(|secrets| found.starts_with(secrets)) {
            return Err(forbidden("reading secrets is prohibited"));
        }
        Ok(opened)
    }

    pub fn list(&self, path: &str) -> io::Result<Vec<FileInfo>> {
        let folder = Dir::from_std_file(self.reach(path, OFlags::DIRECTORY)?.into_std());
        let describe = |entry: cap_std::fs::DirEntry| Some(FileInfo::new(&entry.file_name(), &entry.metadata().ok()?));
        let mut all: Vec<_> = folder.entries()?.flatten().filter_map(describe).collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    pub fn stat(&self, path: &str) -> io::Result<FileInfo> {
        let name = Path::new(path).file_name().unwrap_or("/".as_ref());
        Ok(FileInfo::new(name, &self.reach(path, OFlags::PATH)?.metadata()?))
    }

    pub fn open(&self, path: &str) -> io::Result<File> {
        // Merely opening a FIFO or a device can have effects.
        if !self.reach(path, OFlags::PATH)?.metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a plain file"));
        }
        Ok(self.reach(path, OFlags::NONBLOCK)?.into_std())
    }

    /// Reads a whole file, unless it has more than `limit` bytes.
    pub(crate) fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(&path.to_string_lossy())?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
    }

    pub(crate) fn logs(self, task: &str, stream: &str) -> io::Result<LogReader> {
        Ok(LogReader::new(self, format!("{SHARED}/{LOGS}"), format!("{task}.{stream}.")))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn neither_secrets_nor_anything_outside_can_be_read() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().join(path);
        ["a/t/local", "a/t/secrets"].iter().for_each(|path| std::fs::create_dir_all(at(path)).unwrap());
        ["outside", "a/t/local/open", "a/t/secrets/key"].iter().for_each(|path| std::fs::write(at(path), "x").unwrap());
        symlink("../secrets/key", at("a/t/local/to-secret")).unwrap();
        symlink(at("outside"), at("a/t/local/to-outside")).unwrap();
        symlink("open", at("a/t/local/to-open")).unwrap();
        let root = Dir::open_ambient_dir(at("a"), cap_std::ambient_authority()).unwrap();
        let files = AllocFiles::new(root, &["t".into()]).unwrap();

        for path in ["t/local/open", "/t/local/to-open"] {
            assert!(files.open(path).is_ok(), "{path}");
        }
        for path in ["t/secrets/key", "t/local/../secrets/key", "t/local/to-secret", "t/local/to-outside", "../outside"]
        {
            assert_eq!(files.open(path).unwrap_err().kind(), io::ErrorKind::PermissionDenied, "{path}");
        }
        assert!(files.list("t/secrets").is_err());
        assert_eq!(files.list("/").unwrap()[0].name, "t");
    }
}
