//! Reads files as they grow, and a task's output across its rotated files. Every call blocks, briefly.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::AllocFiles;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, PartialEq)]
pub struct Chunk {
    /// In the allocation's folder.
    pub file: String,
    /// Where in the file the next chunk begins.
    pub end: u64,
    pub bytes: Vec<u8>,
}

pub struct FileReader {
    name: String,
    file: File,
    offset: u64,
}

impl FileReader {
    pub fn new(name: String, file: File, offset: u64) -> Self {
        Self { name, file, offset }
    }

    /// `None` if there is no more for now. A file that has been cut short is read again from its start.
    pub fn read(&mut self) -> io::Result<Option<Chunk>> {
        let size = self.file.metadata()?.len();
        self.offset = if size < self.offset { 0 } else { self.offset };
        let mut bytes = vec![0; CHUNK_BYTES.min((size - self.offset) as usize)];
        let length = self.file.read_at(&mut bytes, self.offset)?;
        bytes.truncate(length);
        self.offset += length as u64;
        Ok((length > 0).then(|| Chunk { file: self.name.clone(), end: self.offset, bytes }))
    }
}

pub struct LogReader {
    files: AllocFiles,
    folder: String,
    /// `<task>.<stream>.`
    prefix: String,
    current: Option<(u64, FileReader)>,
}

impl LogReader {
    pub(super) fn new(files: AllocFiles, folder: String, prefix: String) -> Self {
        Self { files, folder, prefix, current: None }
    }

    /// The number and size of each file, oldest first.
    fn list(&self) -> io::Result<Vec<(u64, u64)>> {
        let numbered = |file: super::FileInfo| Some((file.name.strip_prefix(&self.prefix)?.parse().ok()?, file.size));
        let mut all: Vec<_> = self.files.list(&self.folder)?.into_iter().filter_map(numbered).collect();
        all.sort_unstable();
        Ok(all)
    }

    /// A file that was rotated away just now is passed over.
    fn open(&mut self, index: u64, offset: u64) -> io::Result<()> {
        let name = format!("{}/{}{index}", self.folder, self.prefix);
        match self.files.open(&name) {
            Ok(file) => self.current = Some((index, FileReader::new(name, file, offset))),
            Err(why) if why.kind() == io::ErrorKind::NotFound && self.list()?.iter().all(|(it, _)| *it != index) => {}
            Err(why) => return Err(why),
        }
        Ok(())
    }

    /// Goes to `offset` bytes after the start of all that is kept, or before its end.
    pub fn seek(&mut self, offset: u64, from_end: bool) -> io::Result<()> {
        let all = self.list()?;
        let total: u64 = all.iter().map(|(_, size)| size).sum();
        let mut left = if from_end { total.saturating_sub(offset) } else { offset.min(total) };
        for (index, size) in all {
            if left <= size {
                return self.open(index, left);
            }
            left -= size;
        }
        Ok(())
    }

    /// `None` if there is no more for now. Each byte comes once, in order.
    pub fn read(&mut self) -> io::Result<Option<Chunk>> {
        loop {
            if let Some(chunk) = self.read_current()? {
                return Ok(Some(chunk));
            }
            let current = self.current.as_ref().map(|(index, _)| *index);
            let Some((next, _)) = self.list()?.into_iter().find(|(index, _)| Some(*index) > current) else {
                return Ok(None);
            };
            // Now that it has a successor this file is whole, and it may have grown since it was read above.
            match self.read_current()? {
                Some(chunk) => return Ok(Some(chunk)),
                None => self.open(next, 0)?,
            }
        }
    }

    fn read_current(&mut self) -> io::Result<Option<Chunk>> {
        self.current.as_mut().map_or(Ok(None), |(_, file)| file.read())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use cap_std::fs::Dir;

    use super::*;

    #[test]
    fn a_follower_gets_the_end_of_a_rotated_file_before_the_next() {
        let home = tempfile::tempdir().unwrap();
        let path = |index: u32| home.path().join(format!("t.stdout.{index}"));
        let append = |index, text: &str| {
            File::options().append(true).create(true).open(path(index)).unwrap().write_all(text.as_bytes()).unwrap();
        };
        let reader = || {
            let root = Dir::open_ambient_dir(home.path(), cap_std::ambient_authority()).unwrap();
            LogReader::new(AllocFiles::new(root, &[]).unwrap(), ".".into(), "t.stdout.".into())
        };
        let rest = |reader: &mut LogReader| {
            let chunks = std::iter::from_fn(|| reader.read().unwrap());
            String::from_utf8(chunks.flat_map(|chunk| chunk.bytes).collect()).unwrap()
        };

        let mut follower = reader();
        assert_eq!(rest(&mut follower), "");
        append(9, "one ");
        assert_eq!(rest(&mut follower), "one ");
        append(9, "two ");
        append(10, "three ");
        append(11, "four");
        std::fs::remove_file(path(9)).unwrap();
        assert_eq!(rest(&mut follower), "two three four");

        for (offset, from_end, text) in
            [(6, true, "e four"), (99, true, "three four"), (7, false, "our"), (99, false, "")]
        {
            let mut reader = reader();
            reader.seek(offset, from_end).unwrap();
            assert_eq!(rest(&mut reader), text);
        }
    }
}
