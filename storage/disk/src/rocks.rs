use std::io;
use std::path::Path;

use parking_lot::Mutex;
use rocksdb::{BlockBasedOptions, DB, DBCompressionType, LogLevel, Options, WriteBatch, WriteOptions};
use troupe_state::disk::{Disk, Durability, Visitor, Write};

use crate::baton::Baton;
use crate::witness::Witness;

pub struct RocksDisk {
    db: DB,
    witness: Witness,
    /// Held through each write.
    baton: Mutex<Baton>,
}

/// What a database holds.
#[derive(Debug, Clone, Copy)]
pub enum Contents {
    /// A few keys that are written again and again.
    Records,
    /// One that takes bursts, and is cut now and then by deleting a range.
    Log,
}

impl RocksDisk {
    /// Opens the database in `folder`, or makes one.
    pub fn open(folder: &Path, contents: Contents) -> io::Result<Self> {
        let failed =
            |error: String| io::Error::other(format!("cannot open the database in {}: {error}", folder.display()));
        let db = options(contents)
            .and_then(|options| DB::open(&options, folder))
            .map_err(|error| failed(error.into_string()))?;
        let witness = Witness::open(folder).map_err(|error| failed(error.to_string()))?;
        match witness.testimony().saturating_sub(db.latest_sequence_number()) {
            0 => Ok(Self { baton: Baton::find(&db).map_err(failed)?.into(), db, witness }),
            lost => Err(failed(format!("it has lost its last {lost} changes, which had been synced"))),
        }
    }
}

/// RocksDB's defaults suit a large database that is read all day. Ours is read once, at the start.
fn options(contents: Contents) -> Result<Options, rocksdb::Error> {
    // What a range's deletion frees leaves the buffer at once, so a large buffer fills only in a burst.
    let mut options = Options::default().get_options_from_string("memtable_max_range_deletions=1")?;
    options.create_if_missing(true);
    // Small buffers keep an agent's memory level. Several of them, and patience with their files, take a burst.
    let (buffer_bytes, buffers) = match contents {
        Contents::Records => (512 << 10, 16),
        Contents::Log => (8 << 20, 4),
    };
    options.set_write_buffer_size(buffer_bytes);
    options.set_max_write_buffer_number(buffers);
    options.set_arena_block_size(64 << 10);
    options.set_level_zero_slowdown_writes_trigger(128);
    options.set_level_zero_stop_writes_trigger(256);
    // Files of like size are merged, so few stay open, and a large snapshot is not rewritten for each small one.
    options.set_compaction_style(rocksdb::DBCompactionStyle::Universal);
    options.set_level_zero_file_num_compaction_trigger(4);
    options.set_max_manifest_file_size(1 << 20);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_max_open_files(64);
    options.set_max_file_opening_threads(1);
    options.set_avoid_unnecessary_blocking_io(true);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    // A torn last write was never acknowledged, and may go. Damage before it must stop us, not shorten the log.
    options.set_wal_recovery_mode(rocksdb::DBRecoveryMode::TolerateCorruptedTailRecords);
    let mut tables = BlockBasedOptions::default();
    tables.disable_cache();
    options.set_block_based_table_factory(&tables);
    Ok(options)
}

impl Disk for RocksDisk {
    fn write(&self, writes: Vec<Write>, durability: Durability) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        for write in writes {
            match write {
                Write::Put(key, value) => batch.put(key, value),
                Write::Delete(key) => batch.delete(key),
                Write::DeleteRange(from, to) => batch.delete_range(from, to),
            }
        }
        let mut options = WriteOptions::default();
        options.set_sync(durability == Durability::Synced);
        let mut baton = self.baton.lock();
        let passed = baton.pass(&mut batch);
        self.db.write_opt(batch, &options).map_err(|error| {
            // RocksDB passes on only the words.
            let is_full = error.as_ref().contains("No space left on device");
            io::Error::new(if is_full { io::ErrorKind::StorageFull } else { io::ErrorKind::Other }, error)
        })?;
        *baton = passed;
        if durability == Durability::Synced {
            self.witness.note(self.db.latest_sequence_number());
        }
        Ok(())
    }

    fn scan(&self, prefix: &[u8], visit: Visitor<'_>) -> io::Result<()> {
        let mut cursor = self.db.raw_iterator();
        cursor.seek(prefix);
        while let Some((key, value)) = cursor.item().filter(|(key, _)| key.starts_with(prefix)) {
            visit(key, value)?;
            cursor.next();
        }
        cursor.status().map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_apply_in_order_and_survive_reopening() {
        let folder = tempfile::tempdir().unwrap();
        let put = |key: &str| Write::Put(key.into(), key.to_uppercase().into());
        let batch = ["a1", "b1", "b2", "b3", "b4", "c1"].map(put).into_iter();
        let more = [Write::DeleteRange("b1".into(), "b4".into()), put("b2"), Write::Delete("a1".into())];
        RocksDisk::open(folder.path(), Contents::Log)
            .unwrap()
            .write(batch.chain(more).collect(), Durability::Synced)
            .unwrap();

        let mut seen = Vec::new();
        let mut note = |_: &[u8], value: &[u8]| {
            seen.push(value.to_vec());
            Ok(())
        };
        RocksDisk::open(folder.path(), Contents::Log).unwrap().scan(b"b", &mut note).unwrap();

        assert_eq!(seen, [b"B2", b"B4"]);
    }

    #[test]
    fn a_database_with_a_file_cut_changed_or_missing_has_all_that_was_synced_or_is_refused() {
        let whole = tempfile::tempdir().unwrap();
        // Opening it again moves the log into a table.
        for keys in [0..5, 5..10, 10..20] {
            let disk = RocksDisk::open(whole.path(), Contents::Log).unwrap();
            keys.for_each(|key| disk.write(vec![Write::Put(vec![key], vec![key; 50])], Durability::Synced).unwrap());
        }
        let files = std::fs::read_dir(whole.path()).unwrap().flatten();
        let files: Vec<_> = files.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())).collect();

        for (name, bytes) in files.iter().filter(|(name, bytes)| !bytes.is_empty() && name != "LOG") {
            let places = || (0..bytes.len()).step_by(bytes.len().div_ceil(8));
            let changed = places().map(|place| [&bytes[..place], &[!bytes[place]], &bytes[place + 1..]].concat());
            for spoilt in places().map(|place| bytes[..place].to_vec()).chain(changed).map(Some).chain([None]) {
                let copy = tempfile::tempdir().unwrap();
                for (file, bytes) in &files {
                    let bytes = if file == name { spoilt.as_ref() } else { Some(bytes) };
                    bytes.inspect(|bytes| std::fs::write(copy.path().join(file), bytes).unwrap());
                }
                let mut intact = 0;
                let mut count = |key: &[u8], value: &[u8]| {
                    intact += usize::from(value == [key[0]; 50]);
                    Ok(())
                };
                let read = RocksDisk::open(copy.path(), Contents::Log).and_then(|disk| disk.scan(b"", &mut count));
                assert!(
                    read.is_err() || intact == 20,
                    "{name:?} with {:?} bytes left {intact}",
                    spoilt.map(|it| it.len())
                );
            }
        }
    }
}
