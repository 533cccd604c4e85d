//! Copies a container's output from the daemon into the task's log files, each line once.
//!
//! The daemon keeps the output with the time of each entry. A cursor on disk says how far each stream has been copied,
//! so a new agent, or one whose daemon has come back, goes on from there.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::pin::pin;

use bollard::Docker as Api;
use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::query_parameters::LogsOptions;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use troupe_drivers::{Logs, Rotation};
use troupe_model::Timestamp;

use crate::label;
use crate::runs::{Container, moment};

pub const CURSOR: &str = "cursor";
/// The cursor is padded to this length, so that one write replaces it.
const CURSOR_BYTES: usize = 384;
const BATCH: usize = 256;

pub fn to_label(logs: Option<&Logs>) -> String {
    let fields = logs.map(|logs| (&logs.folder, &logs.task, logs.max_files, logs.max_file_bytes));
    serde_json::to_string(&fields).unwrap_or_default()
}

fn from_label(text: &str) -> Option<Logs> {
    let (folder, task, max_files, max_file_bytes): (PathBuf, _, _, _) = serde_json::from_str(text).ok()?;
    Some(Logs { folder, task, max_files, max_file_bytes })
}

pub fn open(logs: &Logs) -> io::Result<[Rotation; 2]> {
    Ok([Rotation::resume(logs, "stdout")?, Rotation::resume(logs, "stderr")?])
}

/// How far one stream has been copied.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Mark {
    /// The time of the last entry, and how many had that time: the parts of a long line share one.
    at: i64,
    count: u64,
    /// The log file's number and length after that entry.
    file: (u64, u64),
}

struct Stream {
    files: Rotation,
    mark: Mark,
    /// While the daemon repeats what has been copied, how many entries of the mark's time are yet to come.
    repeats: Option<u64>,
    /// Bytes that an agent wrote and then died before it could move the mark.
    unmarked: usize,
    batch: Vec<u8>,
}

impl Stream {
    fn new(mut files: Rotation, saved: Option<Mark>) -> io::Result<Self> {
        let (number, length) = files.position()?;
        let mark = saved.unwrap_or(Mark { file: (number, length), ..Mark::default() });
        let unmarked = if mark.file.0 == number { length.saturating_sub(mark.file.1) as usize } else { 0 };
        Ok(Self { files, mark, repeats: Some(mark.count), unmarked, batch: Vec::new() })
    }

    fn take(&mut self, entry: &[u8]) {
        let stamped = entry
            .iter()
            .position(|byte| *byte == b' ')
            .and_then(|space| Some((moment(str::from_utf8(&entry[..space]).ok()?)?, &entry[space + 1..])));
        let (Timestamp(at), text) = stamped.unwrap_or((Timestamp(self.mark.at), entry));
        match &mut self.repeats {
            Some(_) if at < self.mark.at => return,
            Some(left @ 1..) if at == self.mark.at => return *left -= 1,
            // From here on all is new, even if the clock is set back.
            _ => self.repeats = None,
        }
        self.mark.count = if at == self.mark.at { self.mark.count + 1 } else { 1 };
        self.mark.at = at;
        let known = self.unmarked.min(text.len());
        self.unmarked -= known;
        self.batch.extend_from_slice(&text[known..]);
    }

    /// What the disk will not take is dropped: a full disk must not stop the task.
    fn flush(&mut self) {
        let _ = self.files.write(&std::mem::take(&mut self.batch));
        if let Ok((number, length)) = self.files.position() {
            self.mark.file = (number, length.saturating_sub(self.unmarked as u64));
        }
    }
}

pub struct Copier {
    /// `stdout` and `stderr`.
    streams: [Stream; 2],
    cursor: File,
    has_terminal: bool,
}

impl Copier {
    /// `None` if the container's output is not kept.
    pub fn open(container: &Container, cursor: &Path) -> io::Result<Option<Self>> {
        let has_terminal = container.0.config.as_ref().is_some_and(|config| config.tty == Some(true));
        container.label(label::LOGS).and_then(from_label).map(|logs| Self::new(&logs, cursor, has_terminal)).transpose()
    }

    fn new(logs: &Logs, cursor: &Path, has_terminal: bool) -> io::Result<Self> {
        let mut cursor = File::options().read(true).write(true).create(true).truncate(false).open(cursor)?;
        let mut saved = Vec::new();
        cursor.read_to_end(&mut saved)?;
        let [out_mark, err_mark] = serde_json::from_slice(&saved).unwrap_or_default();
        let [out, err] = open(logs)?;
        let mut this =
            Self { streams: [Stream::new(out, out_mark)?, Stream::new(err, err_mark)?], cursor, has_terminal };
        this.flush();
        Ok(this)
    }

    fn flush(&mut self) {
        self.streams.iter_mut().for_each(Stream::flush);
        let marks = serde_json::to_string(&self.streams.each_ref().map(|stream| stream.mark)).unwrap_or_default();
        let _ = self.cursor.write_all_at(format!("{marks:CURSOR_BYTES$}").as_bytes(), 0);
    }

    /// Copies what the daemon has, and with `follow` what comes until the container ends.
    pub async fn copy(mut self, api: &Api, id: &str, follow: bool) -> Result<(), Error> {
        // The two streams are stamped apart, so one may lag a little behind the other.
        let latest = Timestamp(self.streams[0].mark.at.max(self.streams[1].mark.at));
        let since = (latest.seconds() - 5).try_into().unwrap_or(0).max(0);
        let options = LogsOptions { follow, since, stdout: true, stderr: true, timestamps: true, ..Default::default() };
        let mut batches = pin!(api.logs(id, Some(options)).ready_chunks(BATCH));
        while let Some(batch) = batches.next().await {
            let taken = batch.into_iter().try_for_each(|entry| {
                match entry? {
                    LogOutput::StdOut { message } => self.streams[0].take(&message),
                    LogOutput::StdErr { message } => self.streams[1].take(&message),
                    LogOutput::Console { message } if self.has_terminal => self.streams[0].take(&message),
                    // A frame that was cut short. It comes whole the next time.
                    LogOutput::Console { .. } | LogOutput::StdIn { .. } => {}
                }
                Ok::<(), Error>(())
            });
            self.flush();
            taken?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_is_copied_once_wherever_the_agent_dies() {
        let entries = [(1, "one\n"), (2, "a long "), (2, "line\n"), (3, "two words\n")];
        let entries = entries.map(|(second, text)| format!("2027-01-01T00:00:0{second}.000000000Z {text}"));
        for (marked, written) in (0..=4).flat_map(|marked| (marked..=4).map(move |written| (marked, written))) {
            let home = tempfile::tempdir().unwrap();
            let logs = Logs { folder: home.path().into(), task: "t".into(), max_files: 1, max_file_bytes: 1 << 20 };
            let fed = |count: usize| {
                let mut copier = Copier::new(&logs, &home.path().join(CURSOR), false).unwrap();
                entries[..count].iter().for_each(|entry| copier.streams[0].take(entry.as_bytes()));
                copier
            };
            fed(marked).flush();
            fed(written).streams[0].flush();
            fed(4).flush();
            let copied = std::fs::read_to_string(home.path().join("t.stdout.0")).unwrap();
            assert_eq!(copied, "one\na long line\ntwo words\n", "{marked} marked, {written} written");
        }
    }
}
