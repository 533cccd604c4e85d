//! Removes what a task has left, however deeply it has nested its folders.
//!
//! `fs::remove_dir_all` takes a stack frame for each level, so a task could end the agent with a loop of `mkdir`.

use std::path::Path;
use std::{fs, io};

use cap_std::fs::{Dir, DirEntry, MetadataExt};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// A folder below this is moved to the top, and is removed from there.
const MAX_DEPTH: usize = 32;

/// It follows no link, and leaves alone a `path` that is no folder.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let top = match rustix::fs::open(path, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
        opened => Dir::from_std_file(opened?.into()),
    };
    let mut pass = Pass { top: &top, has_moved_any: true };
    while std::mem::take(&mut pass.has_moved_any) {
        unless_gone(pass.empty(&top, 0))?;
    }
    unless_gone(fs::remove_dir(path))
}

struct Pass<'a> {
    top: &'a Dir,
    has_moved_any: bool,
}

impl Pass<'_> {
    fn empty(&mut self, folder: &Dir, depth: usize) -> io::Result<()> {
        folder.entries()?.try_for_each(|entry| unless_gone(self.remove(folder, &entry?, depth)))
    }

    fn remove(&mut self, folder: &Dir, entry: &DirEntry, depth: usize) -> io::Result<()> {
        match entry.remove_file() {
            Err(why) if why.kind() == io::ErrorKind::IsADirectory => {}
            outcome => return outcome,
        }
        if depth == MAX_DEPTH {
            self.has_moved_any = true;
            return folder.rename(entry.file_name(), self.top, format!(".deep-{}", entry.metadata()?.ino()));
        }
        self.empty(&entry.open_dir()?, depth + 1)?;
        entry.remove_dir()
    }
}

/// An allocation's secrets and its whole folder may be removed at the same time.
fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|why| if why.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(why) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn folders_of_any_depth_go_on_a_small_stack_and_no_link_is_followed() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| home.path().join(path);
        ["doomed", "spared/inner"].iter().for_each(|path| fs::create_dir_all(at(path)).unwrap());
        ["doomed/link", "link"].iter().for_each(|path| symlink(at("spared"), at(path)).unwrap());
        let mut folder = Dir::open_ambient_dir(at("doomed"), cap_std::ambient_authority()).unwrap();
        for _ in 0..5000 {
            folder.write("file", "").and_then(|()| folder.create_dir("next")).unwrap();
            folder = folder.open_dir("next").unwrap();
        }
        drop(folder);

        let paths = ["doomed", "link", "absent"].map(at);
        let remove = move || paths.iter().try_for_each(|path| remove_all(path));
        std::thread::Builder::new().stack_size(256 << 10).spawn(remove).unwrap().join().unwrap().unwrap();
        assert!(!at("doomed").exists() && at("spared/inner").exists());
    }
}
