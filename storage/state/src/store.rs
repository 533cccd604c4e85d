//! Where the latest state is published, and where changes to it are waited for.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::events::Feed;
use crate::table::Change;
use crate::{Record, State, Subject, Table};

/// Something that can change. It is a hash: should two collide, a watcher only looks once too often.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(u64);

impl Topic {
    /// Any entry being applied.
    pub const ANYTHING: Self = Self(0);

    /// Any row of a table.
    pub fn table<R: Record>() -> Self {
        Self::of::<R>(0u8)
    }

    pub fn row<R: Record>(key: &R::Key) -> Self {
        Self::of::<R>((1u8, key))
    }

    /// Any row that has, or had, this subject.
    pub fn about<R: Record>(subject: &Subject) -> Self {
        Self::of::<R>((2u8, subject))
    }

    fn of<R: Record>(part: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one((TypeId::of::<R>(), part)))
    }

    pub(crate) fn changes<R: Record>(table: &Table<R>, earlier: &Table<R>, each: &mut impl FnMut(Self)) {
        if table.index() == earlier.index() {
            return;
        }
        each(Self::table::<R>());
        for Change { key, old, new } in table.diff(earlier) {
            each(Self::row::<R>(key));
            let [before, after] = [old, new].map(|row| row.map(|row| row.subjects()).unwrap_or_default());
            let gone = before.iter().filter(|subject| !after.contains(subject));
            gone.chain(&after).for_each(|subject| each(Self::about::<R>(subject)));
        }
    }
}

#[derive(Clone, Default)]
pub struct Store(Arc<Published>);

#[derive(Default)]
struct Published {
    state: ArcSwap<State>,
    watchers: Mutex<Watchers>,
    events: Feed,
}

#[derive(Default)]
struct Watchers {
    by_topic: BTreeMap<(Topic, u64), Arc<Notify>>,
    next_number: u64,
}

impl Store {
    pub fn snapshot(&self) -> Arc<State> {
        self.0.state.load_full()
    }

    /// Makes `state` the latest, and wakes those who watch what it changed. There is one writer.
    pub fn publish(&self, state: State) {
        let state = Arc::new(state);
        let earlier = self.0.state.swap(state.clone());
        self.0.events.record(&state, &earlier);
        // After a snapshot every row is new, and to wake everyone is far quicker than to name them all.
        let woken = match state.restored_at == earlier.restored_at {
            true => self.watchers_of_changes(&state, &earlier),
            false => self.0.watchers.lock().by_topic.values().cloned().collect(),
        };
        // Not under the lock, which the first to wake needs to end its watch.
        woken.iter().for_each(|watcher| watcher.notify_one());
    }

    fn watchers_of_changes(&self, state: &State, earlier: &State) -> Vec<Arc<Notify>> {
        let mut topics = vec![Topic::ANYTHING];
        state.changed_topics(earlier, |topic| topics.push(topic));
        topics.sort_unstable();
        topics.dedup();
        let watchers = self.0.watchers.lock();
        let of = |topic| watchers.by_topic.range((topic, 0)..=(topic, u64::MAX)).map(|(_, watcher)| watcher.clone());
        topics.into_iter().flat_map(of).collect()
    }

    pub fn events(&self) -> &Feed {
        &self.0.events
    }

    pub fn watch(&self, topics: impl Into<Vec<Topic>>) -> Watch {
        let (topics, changed) = (topics.into(), Arc::new(Notify::new()));
        changed.notify_one();
        let mut watchers = self.0.watchers.lock();
        watchers.next_number += 1;
        let number = watchers.next_number;
        watchers.by_topic.extend(topics.iter().map(|&topic| ((topic, number), changed.clone())));
        Watch { store: self.clone(), topics, number, changed }
    }

    /// Waits until `find` finds something. It looks now, and whenever one of the topics changes.
    pub async fn until<T>(&self, topics: impl Into<Vec<Topic>>, mut find: impl FnMut(&Arc<State>) -> Option<T>) -> T {
        let watch = self.watch(topics);
        loop {
            if let Some(found) = find(&watch.next().await) {
                return found;
            }
        }
    }
}

/// Follows some topics. It holds no snapshot while it waits.
pub struct Watch {
    store: Store,
    topics: Vec<Topic>,
    number: u64,
    changed: Arc<Notify>,
}

impl Watch {
    /// The latest state: at once the first time, and after that as soon as a topic has changed since the last call.
    pub async fn next(&self) -> Arc<State> {
        self.changed.notified().await;
        self.store.snapshot()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = self.store.0.watchers.lock();
        self.topics.iter().for_each(|&topic| drop(watchers.by_topic.remove(&(topic, self.number))));
    }
}
