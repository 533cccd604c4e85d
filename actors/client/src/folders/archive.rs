//! Packs and unpacks archives. No entry can lead a write out of the folder that it is unpacked in. Every call blocks.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, Gid, OFlags, Uid};
use tar::{EntryType, Header};

use super::normal;

/// Deeper folders are refused, because walking them would overflow the stack.
const MAX_DEPTH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Single(Compression),
    Tar(Compression),
    Zip,
}

/// By the ending of a file's name, each before any that it ends with.
pub const FORMATS: [(&str, Format); 14] = [
    ("tar.gz", Format::Tar(Compression::Gzip)),
    ("tar.bz2", Format::Tar(Compression::Bzip2)),
    ("tar.xz", Format::Tar(Compression::Xz)),
    ("tar.zst", Format::Tar(Compression::Zstd)),
    ("tgz", Format::Tar(Compression::Gzip)),
    ("tbz2", Format::Tar(Compression::Bzip2)),
    ("txz", Format::Tar(Compression::Xz)),
    ("tzst", Format::Tar(Compression::Zstd)),
    ("tar", Format::Tar(Compression::None)),
    ("zip", Format::Zip),
    ("gz", Format::Single(Compression::Gzip)),
    ("bz2", Format::Single(Compression::Bzip2)),
    ("xz", Format::Single(Compression::Xz)),
    ("zst", Format::Single(Compression::Zstd)),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    Agent,
    /// The one that each entry names.
    Recorded,
    User(u32, u32),
}

pub struct Unpacker<'a> {
    pub into: Dir,
    pub owner: Owner,
    /// Only what is below this in the archive is unpacked.
    pub part: &'a Path,
    /// If there is one, the archive must hold one file, which gets this name.
    pub as_one_file: Option<&'a Path>,
    pub bytes_left: u64,
    pub files_left: u64,
}

enum Kind<'a> {
    Folder,
    File(&'a mut dyn Read),
    Symlink(&'a Path),
    HardLink(&'a Path),
}

impl<'a> Unpacker<'a> {
    pub fn unlimited(into: Dir, owner: Owner) -> Self {
        Self { into, owner, part: Path::new(""), as_one_file: None, bytes_left: u64::MAX, files_left: u64::MAX }
    }

    /// `name` is for a file that is no archive.
    pub fn unpack(&mut self, file: File, format: Format, name: &Path) -> io::Result<()> {
        match format {
            Format::Single(compression) => self.put(name, Kind::File(&mut decompress(file, compression)?), 0o644, None),
            Format::Tar(compression) => self.untar(decompress(file, compression)?),
            Format::Zip => self.unzip(file),
        }
    }

    fn untar(&mut self, from: impl Read) -> io::Result<()> {
        // The reader holds a long name in memory, however long, so headers count against the limit too.
        let mut archive =
            tar::Archive::new(from.take(self.bytes_left.saturating_add(self.files_left.saturating_mul(8192))));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (path, link) = (entry.path()?.into_owned(), entry.link_name()?.unwrap_or_default().into_owned());
            let header = entry.header();
            let (mode, ids) = (header.mode()?, header.uid().ok().zip(header.gid().ok()));
            let kind = match header.entry_type() {
                EntryType::Directory => Kind::Folder,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File(&mut entry),
                EntryType::Symlink => Kind::Symlink(&link),
                EntryType::Link => Kind::HardLink(&link),
                // Devices and FIFOs are no part of a program's files.
                _ => continue,
            };
            self.put(&path, kind, mode, ids.map(|(uid, gid)| (uid as u32, gid as u32)))?;
        }
        Ok(())
    }

    fn unzip(&mut self, file: File) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let (name, mode) = (String::from_utf8_lossy(entry.name_raw()).replace('\\', "/"), entry.unix_mode());
            let mut target = String::new();
            let (kind, usual_mode) = if entry.is_dir() {
                (Kind::Folder, 0o755)
            } else if entry.is_symlink() {
                entry.take(4096).read_to_string(&mut target)?;
                (Kind::Symlink(target.as_ref()), 0)
            } else {
                (Kind::File(&mut entry), 0o644)
            };
            self.put(name.as_ref(), kind, mode.filter(|mode| mode & 0o777 != 0).unwrap_or(usual_mode), None)?;
        }
        Ok(())
    }

    fn put(&mut self, name: &Path, kind: Kind, mode: u32, recorded: Option<(u32, u32)>) -> io::Result<()> {
        let named = |why: io::Error| io::Error::new(why.kind(), format!("{}: {why}", name.display()));
        let path = normal(name).ok_or_else(|| named(io::Error::other("the entry leads out of the destination")))?;
        let path = match (path.strip_prefix(self.part), self.as_one_file, &kind) {
            (Err(_), ..) | (_, Some(_), Kind::Folder) => return Ok(()),
            (Ok(path), None, _) if path.as_os_str().is_empty() => return Ok(()),
            (Ok(path), one, _) => one.unwrap_or(path),
        };
        let too_many =
            if self.as_one_file.is_some() { "mode \"file\" takes one file" } else { "there are too many files" };
        self.files_left = self.files_left.checked_sub(1).ok_or_else(|| named(io::Error::other(too_many)))?;
        if self.as_one_file.is_some() {
            self.files_left = 0;
        }
        let ids = match self.owner {
            Owner::Agent => None,
            Owner::Recorded => recorded.filter(|_| rustix::process::geteuid().is_root()),
            Owner::User(uid, gid) => Some((uid, gid)),
        };
        self.make(path, kind, mode & 0o777, ids).map_err(named)
    }

    fn make(&mut self, path: &Path, kind: Kind, mode: u32, ids: Option<(u32, u32)>) -> io::Result<()> {
        let give = |folder: &Dir, name: &Path| match ids.filter(|(uid, gid)| *uid != u32::MAX && *gid != u32::MAX) {
            Some((uid, gid)) => rustix::fs::chownat(
                folder,
                name,
                Some(Uid::from_raw(uid)),
                Some(Gid::from_raw(gid)),
                AtFlags::SYMLINK_NOFOLLOW,
            ),
            None => Ok(()),
        };
        let mut parent = self.into.try_clone()?;
        let mut so_far = std::path::PathBuf::new();
        for step in path.parent().into_iter().flatten() {
            if parent.create_dir(step).is_ok() {
                give(&parent, step.as_ref())?;
            }
            so_far.push(step);
            parent = self.into.open_dir(&so_far)?;
        }
        let name = Path::new(path.file_name().ok_or(io::ErrorKind::InvalidFilename)?);
        if !matches!(kind, Kind::Folder) {
            let _ = parent.remove_file(name);
        }
        match kind {
            Kind::Folder => {
                parent.create_dir_all(name)?;
                parent.set_permissions(name, cap_std::fs::PermissionsExt::from_mode(mode | 0o700))?;
            }
            Kind::File(content) => {
                let mut file =
                    parent.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std();
                let length = io::copy(&mut content.take(self.bytes_left.saturating_add(1)), &mut file)?;
                self.bytes_left =
                    self.bytes_left.checked_sub(length).ok_or_else(|| io::Error::other("it unpacks too large"))?;
                file.set_permissions(std::fs::Permissions::from_mode(mode))?;
            }
            Kind::Symlink(target) => parent.symlink_contents(target, name)?,
            Kind::HardLink(original) => {
                return self.into.hard_link(original.strip_prefix(self.part).unwrap_or(original), &parent, name);
            }
        }
        Ok(give(&parent, name)?)
    }
}

fn decompress(file: File, compression: Compression) -> io::Result<Box<dyn Read>> {
    let file = BufReader::with_capacity(64 << 10, file);
    Ok(match compression {
        Compression::None => Box::new(file),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new(file, true)),
        Compression::Zstd => Box::new(ruzstd::decoding::StreamingDecoder::new(file).map_err(io::Error::other)?),
    })
}

/// Adds what `folder` holds to a tar file, under `name`. Links are stored, and never followed.
pub fn pack(folder: &Dir, name: &Path, tar: &mut tar::Builder<impl Write>) -> io::Result<()> {
    if name.components().count() > MAX_DEPTH {
        return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
    }
    for entry in folder.entries()? {
        let entry = entry?;
        let (facts, path, mut header) = (entry.metadata()?, name.join(entry.file_name()), Header::new_gnu());
        header.set_mode(facts.mode() & 0o777);
        header.set_uid(facts.uid().into());
        header.set_gid(facts.gid().into());
        header.set_size(if facts.is_file() { facts.len() } else { 0 });
        if facts.is_dir() {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, &path, io::empty())?;
            pack(&entry.open_dir()?, &path, tar)?;
        } else if facts.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            tar.append_link(&mut header, &path, folder.read_link_contents(entry.file_name())?)?;
        } else if facts.is_file() {
            let file = entry.open_with(OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))?;
            tar.append_data(&mut header, &path, file.take(facts.len()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use super::*;

    /// Unpacks entries written as `name=text`, `name->target` or `name=>original`, within 10 bytes and 3 files.
    fn unpack(home: &Path, entries: &str) -> Result<(), String> {
        let mut tar = tar::Builder::new(tempfile::tempfile().unwrap());
        for entry in entries.split(' ') {
            let ways = [("->", EntryType::Symlink), ("=>", EntryType::Link), ("=", EntryType::Regular)];
            let ((name, rest), kind) =
                ways.iter().find_map(|(mark, kind)| Some((entry.split_once(mark)?, *kind))).unwrap();
            let (mut header, text) = (Header::new_gnu(), if kind == EntryType::Regular { rest } else { "" });
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(rest).unwrap();
            header.set_entry_type(kind);
            header.set_size(text.len() as u64);
            header.set_mode(0o4755);
            header.set_cksum();
            tar.append(&header, text.as_bytes()).unwrap();
        }
        let mut file = tar.into_inner().unwrap();
        file.rewind().unwrap();
        std::fs::create_dir_all(home.join("in")).unwrap();
        let into = Dir::open_ambient_dir(home.join("in"), cap_std::ambient_authority()).unwrap();
        let mut unpacker = Unpacker { bytes_left: 10, files_left: 3, ..Unpacker::unlimited(into, Owner::Agent) };
        unpacker.unpack(file, Format::Tar(Compression::None), "".as_ref()).map_err(|why| why.to_string())
    }

    #[test]
    fn an_archive_is_unpacked_without_special_rights() {
        let home = tempfile::tempdir().unwrap();
        unpack(home.path(), "./bin/app=hello now->bin again=>bin/app").unwrap();
        assert_eq!(std::fs::read_to_string(home.path().join("in/now/app")).unwrap(), "hello");
        assert_eq!(std::fs::metadata(home.path().join("in/again")).unwrap().permissions().mode() & 0o7777, 0o755);
    }

    #[test]
    fn no_entry_reaches_outside_or_past_the_limits() {
        for entries in ["../kept=x", "up->.. up/kept=x", "own=>../kept", "big=12345678901", "a=1 b=2 c=3 d=4"] {
            let home = tempfile::tempdir().unwrap();
            std::fs::write(home.path().join("kept"), "kept").unwrap();
            assert!(unpack(home.path(), entries).is_err(), "{entries}");
            assert!(unpack(home.path(), "link->../kept link=x").is_ok());
            assert_eq!(std::fs::read_to_string(home.path().join("kept")).unwrap(), "kept");
        }
    }
}
