//! The allocations whose changes are yet to be saved, or reported.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use troupe_model::AllocId;

use crate::slot::Slot;

/// Work that is owed for some allocations, at most one piece for each: the latest.
pub struct Backlog<T> {
    entries: Mutex<BTreeMap<AllocId, Entry<T>>>,
    news: Notify,
}

#[derive(Clone)]
pub struct Entry<T> {
    pub slot: Arc<Slot>,
    pub version: u64,
    pub work: T,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { entries: Mutex::default(), news: Notify::new() }
    }
}

impl<T: Clone> Backlog<T> {
    pub fn put(&self, slot: &Arc<Slot>, version: u64, work: T) {
        self.entries.lock().insert(slot.id, Entry { slot: slot.clone(), version, work });
        self.news.notify_one();
    }

    /// Waits for entries. They stay until they are settled, so an actor that crashes on them loses none.
    pub async fn peek(&self) -> Vec<Entry<T>> {
        loop {
            let entries: Vec<_> = self.entries.lock().values().cloned().collect();
            if !entries.is_empty() {
                return entries;
            }
            self.news.notified().await;
        }
    }

    /// Drops an entry, unless a later one has taken its place.
    pub fn settle(&self, id: AllocId, version: u64) {
        let mut entries = self.entries.lock();
        if entries.get(&id).is_some_and(|entry| entry.version <= version) {
            entries.remove(&id);
        }
    }

    /// Lets go of all slots, which hold this backlog in turn.
    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}
