//! Reading and writing users' files, and standard input and output in their place.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use troupe_jobspec::MAX_FILE_SIZE;

/// A file, or standard input for `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |from: &mut dyn Read| from.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes);
    let done =
        if path == "-" { read(&mut std::io::stdin()) } else { File::open(path).and_then(|mut it| read(&mut it)) };
    if done.with_context(|| format!("cannot read {}", path.display()))? > MAX_FILE_SIZE {
        bail!("{} is larger than the limit of {} MiB", path.display(), MAX_FILE_SIZE >> 20);
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?)
        .with_context(|| format!("{} is not UTF-8 text: save it as UTF-8", path.display()))
}

/// The file must not exist.
pub fn write_new(file: &Path, text: &str, mode: u32) -> Result<()> {
    let created = File::options().write(true).create_new(true).mode(mode).open(file);
    created
        .and_then(|mut out| out.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", file.display()))
}

/// In one piece, so that a full disk cannot cost anyone their file.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.as_file().set_permissions(path.metadata()?.permissions())?;
    draft.write_all(text.as_bytes())?;
    draft.persist(&path)?;
    Ok(())
}

/// Copies a stream, and holds nothing back, so that its lines appear as they arrive.
pub fn pass_on(mut from: impl Read, mut to: impl Write) -> Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).and_then(|()| to.flush())?,
        }
    }
}
