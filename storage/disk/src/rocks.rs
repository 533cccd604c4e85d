use std::io;
use std::path::Path;

use rocksdb::{BlockBasedOptions, DB, DBCompressionType, LogLevel, Options, WriteBatch, WriteOptions};
use troupe_state::disk::{Disk, Durability, Visitor, Write};

pub struct RocksDisk(DB);

impl RocksDisk {
    /// Opens the database in `folder`, or makes one.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let failed = |error| io::Error::other(format!("cannot open the database in {}: {error}", folder.display()));
        DB::open(&options(), folder).map(Self).map_err(failed)
    }
}

/// RocksDB's defaults suit a large database that is read all day. Ours is read once, at the start.
fn options() -> Options {
    let mut options = Options::default();
    options.create_if_missing(true);
    // Small buffers keep an agent's memory level. Several of them, and patience with their files, take a burst.
    options.set_write_buffer_size(512 << 10);
    options.set_max_write_buffer_number(16);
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
    options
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
        self.0.write_opt(batch, &options).map_err(io::Error::other)
    }

    fn scan(&self, prefix: &[u8], visit: Visitor<'_>) -> io::Result<()> {
        let mut cursor = self.0.raw_iterator();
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
        RocksDisk::open(folder.path()).unwrap().write(batch.chain(more).collect(), Durability::Synced).unwrap();

        let mut seen = Vec::new();
        let mut note = |_: &[u8], value: &[u8]| {
            seen.push(value.to_vec());
            Ok(())
        };
        RocksDisk::open(folder.path()).unwrap().scan(b"b", &mut note).unwrap();

        assert_eq!(seen, [b"B2", b"B4"]);
    }
}
