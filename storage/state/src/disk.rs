//! The seam to durable storage: sorted keys and values, written in atomic batches. Every call blocks.

use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;

#[derive(Debug, Clone)]
pub enum Write {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    /// From the first key up to, but not including, the second.
    DeleteRange(Vec<u8>, Vec<u8>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// A power cut may lose it.
    Buffered,
    /// It is on the disk when the call returns, and so is all that was written before it.
    Synced,
}

/// Takes a key and its value.
pub type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> io::Result<()>;

pub trait Disk: Send + Sync {
    /// Makes all of these changes, in order, or none.
    fn write(&self, batch: Vec<Write>, durability: Durability) -> io::Result<()>;

    /// Visits the keys that begin with `prefix`, in order.
    fn scan(&self, prefix: &[u8], visit: Visitor<'_>) -> io::Result<()>;
}

/// A disk for tests.
#[derive(Default)]
pub struct MemoryDisk(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    synced: BTreeMap<Vec<u8>, Vec<u8>>,
    buffered: Vec<Write>,
}

impl MemoryDisk {
    /// Loses what was not synced.
    pub fn cut_power(&self) {
        self.0.lock().buffered.clear();
    }
}

fn carry_out(writes: Vec<Write>, values: &mut BTreeMap<Vec<u8>, Vec<u8>>) {
    for write in writes {
        match write {
            Write::Put(key, value) => drop(values.insert(key, value)),
            Write::Delete(key) => drop(values.remove(&key)),
            Write::DeleteRange(from, to) => values.extract_if(from..to, |_, _| true).for_each(drop),
        }
    }
}

impl Disk for MemoryDisk {
    fn write(&self, batch: Vec<Write>, durability: Durability) -> io::Result<()> {
        let Contents { synced, buffered } = &mut *self.0.lock();
        buffered.extend(batch);
        if durability == Durability::Synced {
            carry_out(std::mem::take(buffered), synced);
        }
        Ok(())
    }

    fn scan(&self, prefix: &[u8], visit: Visitor<'_>) -> io::Result<()> {
        let contents = self.0.lock();
        let mut values = contents.synced.clone();
        carry_out(contents.buffered.clone(), &mut values);
        drop(contents);
        values.iter().filter(|(key, _)| key.starts_with(prefix)).try_for_each(|(key, value)| visit(key, value))
    }
}
