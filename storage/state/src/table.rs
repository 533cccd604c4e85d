//! One kind of record: a persistent map, and an index of it by subject.

use std::hash::Hash;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use troupe_model::{Id, Index, Stamps, Stored};

use crate::command::Moment;
use crate::subject::{Heading, Subject};

pub trait Record: Stored + Clone + Send + Sync + 'static {
    /// Its default must be its least value.
    type Key: Ord + Clone + Hash + Default;

    fn key(&self) -> Self::Key;

    fn stamps(&self) -> &Stamps;

    fn stamps_mut(&mut self) -> &mut Stamps;

    fn subjects(&self) -> Vec<Subject> {
        Vec::new()
    }
}

/// Writes the two methods of [`Record`] that are the same for all.
macro_rules! stamped {
    () => {
        fn stamps(&self) -> &troupe_model::Stamps {
            &self.stamps
        }

        fn stamps_mut(&mut self) -> &mut troupe_model::Stamps {
            &mut self.stamps
        }
    };
}
pub(crate) use stamped;

/// Rows are equal when they are the same allocation of memory, which makes a diff cheap.
struct Row<R>(Arc<R>);

impl<R> Clone for Row<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> PartialEq for Row<R> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone)]
pub struct Table<R: Record> {
    rows: OrdMap<R::Key, Row<R>>,
    by_subject: OrdSet<(Heading, R::Key)>,
    changed: Index,
    shrunk: Index,
}

/// A row that was added, replaced or removed.
pub struct Change<'a, R: Record> {
    pub key: &'a R::Key,
    pub old: Option<&'a Arc<R>>,
    pub new: Option<&'a Arc<R>>,
}

impl<R: Record> Default for Table<R> {
    fn default() -> Self {
        Self { rows: OrdMap::new(), by_subject: OrdSet::new(), changed: 0, shrunk: 0 }
    }
}

impl<R: Record> Table<R> {
    pub fn get(&self, key: &R::Key) -> Option<&Arc<R>> {
        self.rows.get(key).map(|row| &row.0)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// All rows, in the order of their keys.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<R>> {
        self.rows.values().map(|row| &row.0)
    }

    pub fn range(&self, keys: impl RangeBounds<R::Key>) -> impl DoubleEndedIterator<Item = &Arc<R>> {
        self.rows.range(keys).map(|(_, row)| &row.0)
    }

    /// The rows that have this subject, in the order of their keys.
    pub fn about(&self, subject: Subject) -> impl Iterator<Item = &Arc<R>> {
        let heading = subject.heading();
        let links = self.by_subject.range((heading, R::Key::default())..);
        links.take_while(move |(found, _)| *found == heading).filter_map(|(_, key)| self.get(key))
    }

    /// The rows that have [`Subject::Created`], oldest first, between two places in that order.
    pub fn by_age(&self, places: RangeInclusive<(Index, R::Key)>) -> impl DoubleEndedIterator<Item = &Arc<R>> {
        let [first, last] =
            <[_; 2]>::from(places.into_inner()).map(|(index, key)| (Subject::Created(index).heading(), key));
        self.by_subject.range(first..=last).filter_map(|(_, key)| self.get(key))
    }

    /// The rows whose id begins with `prefix`.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = &Arc<R>> + use<'_, R>
    where
        R::Key: Id,
    {
        R::Key::with_prefix(prefix).into_iter().flat_map(|ids| self.range(ids))
    }

    /// When any row last changed.
    pub fn index(&self) -> Index {
        self.changed
    }

    /// When a selection of rows last changed. A row that has gone cannot be asked, so any removal counts.
    pub fn index_of<'a>(&self, rows: impl IntoIterator<Item = &'a Arc<R>>) -> Index {
        rows.into_iter().map(|row| row.stamps().modify_index).fold(self.shrunk, Index::max)
    }

    /// What differs from an earlier version of this table. It costs as much as the changes, not the table.
    pub fn diff<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = Change<'a, R>> {
        earlier.rows.diff(&self.rows).map(|item| match item {
            DiffItem::Add(key, new) => Change { key, old: None, new: Some(&new.0) },
            DiffItem::Update { old: (_, old), new: (key, new) } => Change { key, old: Some(&old.0), new: Some(&new.0) },
            DiffItem::Remove(key, old) => Change { key, old: Some(&old.0), new: None },
        })
    }

    /// Adds or replaces a row, and stamps it.
    pub(crate) fn put(&mut self, mut record: R, at: Moment) {
        let (key, first) = (record.key(), Stamps { create_index: at.index, create_time: at.time, ..Stamps::default() });
        let earlier = self.get(&key).map_or(first, |old| *old.stamps());
        *record.stamps_mut() = Stamps { modify_index: at.index, modify_time: at.time, ..earlier };
        self.insert_at(key, record);
        self.changed = at.index;
    }

    /// Changes a row, if there is one, and stamps it. The change must leave its key alone.
    pub(crate) fn update<T>(&mut self, key: &R::Key, at: Moment, change: impl FnOnce(&mut R) -> T) -> Option<T> {
        let record = Arc::make_mut(&mut self.rows.get_mut(key)?.0);
        let before = record.subjects();
        let result = change(record);
        let stamps = record.stamps_mut();
        (stamps.modify_index, stamps.modify_time) = (at.index, at.time);
        let after = record.subjects();
        self.relink(key, before, after);
        self.changed = at.index;
        Some(result)
    }

    pub(crate) fn remove(&mut self, key: &R::Key, at: Moment) -> Option<Arc<R>> {
        let Row(old) = self.rows.remove(key)?;
        self.relink(key, old.subjects(), Vec::new());
        (self.changed, self.shrunk) = (at.index, at.index);
        Some(old)
    }

    /// Removes all the rows that have this subject.
    pub(crate) fn remove_about(&mut self, subject: Subject, at: Moment) {
        let keys: Vec<_> = self.about(subject).map(|row| row.key()).collect();
        keys.iter().for_each(|key| drop(self.remove(key, at)));
    }

    /// Adds or replaces a row as it is.
    pub(crate) fn insert(&mut self, record: R) {
        self.insert_at(record.key(), record);
    }

    fn insert_at(&mut self, key: R::Key, record: R) {
        let after = record.subjects();
        let before = self.rows.insert(key.clone(), Row(Arc::new(record))).map(|old| old.0.subjects());
        self.relink(&key, before.unwrap_or_default(), after);
    }

    /// A snapshot does not say when rows were removed, so anything may have changed as late as `index`.
    pub(crate) fn restored(&mut self, index: Index) {
        (self.changed, self.shrunk) = (index, index);
    }

    fn relink(&mut self, key: &R::Key, before: Vec<Subject>, after: Vec<Subject>) {
        for gone in before.iter().filter(|subject| !after.contains(subject)) {
            self.by_subject.remove(&(gone.heading(), key.clone()));
        }
        for added in after.iter().filter(|subject| !before.contains(subject)) {
            self.by_subject.insert((added.heading(), key.clone()));
        }
    }
}
