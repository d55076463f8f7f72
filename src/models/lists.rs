//! Lists under keys. A list is a partition of rows at consecutive positions. Its two ends are noted
//! apart, so that no call has to search among the tombstones that pops leave.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scope::view;
use super::{Held, Scope, Storable, opening};
use crate::{Batch, Db, Reader, Result, Table};

/// Lists under text keys, which grow and shrink at both ends. An absent list is empty.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let queues = widerow::models::Lists::<String>::open(&db, "queues")?;
/// queues.push_back("mail", "welcome ada".into())?;
/// queues.push_back("mail", "welcome bob".into())?;
/// assert_eq!(queues.pop_front("mail")?.as_deref(), Some("welcome ada"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Lists<V = Vec<u8>, S = Db> {
    tables: Arc<Tables<V>>,
    scope: S,
}

struct Tables<V> {
    elements: Table<String, i64, Held<V>>,
    ends: Table<String, (), Ends>,
}

view!(Lists<V>, elements);

/// The positions in use: from `start` up to, but without, `end`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Ends {
    start: i64,
    end: i64,
}

#[derive(Clone, Copy)]
enum Side {
    Front,
    Back,
}

impl Ends {
    fn of(ends: &Reader<String, (), Self>, key: &str) -> Result<Self> {
        Ok(ends.get(key, ())?.unwrap_or_default())
    }

    fn len(self) -> u64 {
        self.end.abs_diff(self.start)
    }

    fn moved_out(self, side: Side, by: i64) -> Self {
        match side {
            Side::Front => Self { start: self.start.saturating_sub(by), ..self },
            Side::Back => Self { end: self.end.saturating_add(by), ..self },
        }
    }

    fn outermost(self, side: Side) -> i64 {
        match side {
            Side::Front => self.start,
            Side::Back => self.end.saturating_sub(1),
        }
    }
}

impl<V: Storable> Lists<V> {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let (elements, [ends]) = opening::tables(db, name, ["ends"])?;
        let elements = elements.partition_key("key").clustering_key("position").open()?;
        let ends = ends.partition_key("key").open()?;
        Ok(Self { tables: Arc::new(Tables { elements, ends }), scope: db.clone() })
    }
}

impl<V: Storable, S: Scope> Lists<V, S> {
    /// Adds a first element, and returns the new length.
    pub fn push_front(&self, key: &str, value: V) -> Result<u64> {
        self.push(key, Side::Front, value)
    }

    /// Adds a last element, and returns the new length.
    pub fn push_back(&self, key: &str, value: V) -> Result<u64> {
        self.push(key, Side::Back, value)
    }

    /// Takes the first element.
    pub fn pop_front(&self, key: &str) -> Result<Option<V>> {
        self.pop(key, Side::Front)
    }

    /// Takes the last element.
    pub fn pop_back(&self, key: &str) -> Result<Option<V>> {
        self.pop(key, Side::Back)
    }

    /// How many elements a list has.
    pub fn len(&self, key: &str) -> Result<u64> {
        Ok(Ends::of(&*self.scope.read(&self.tables.ends)?, key)?.len())
    }

    /// Whether a list has no elements.
    pub fn is_empty(&self, key: &str) -> Result<bool> {
        Ok(self.len(key)? == 0)
    }

    /// The elements at these distances from the front, as far as there are any.
    pub fn range(&self, key: &str, indices: impl RangeBounds<u64>) -> Result<Vec<V>> {
        let instant = self.scope.instant()?;
        let ends = Ends::of(&instant.read(&self.tables.ends)?, key)?;
        let position = |index: u64| ends.start.saturating_add_unsigned(index).min(ends.end);
        let start = match indices.start_bound() {
            Bound::Included(&index) => position(index),
            Bound::Excluded(index) => position(index.saturating_add(1)),
            Bound::Unbounded => ends.start,
        };
        let end = match indices.end_bound() {
            Bound::Included(index) => position(index.saturating_add(1)),
            Bound::Excluded(&index) => position(index),
            Bound::Unbounded => ends.end,
        };
        let rows = instant.read(&self.tables.elements)?.partition(key).range(start..end);
        rows.map(|row| Ok(row?.1.value)).collect()
    }

    /// Removes all elements of a list.
    pub fn clear(&self, key: &str) -> Result<()> {
        self.scope.change(|_, batch| {
            batch.delete_partition(&self.tables.elements, key)?;
            self.store_ends(batch, key, Ends::default())
        })
    }

    fn push(&self, key: &str, side: Side, value: V) -> Result<u64> {
        let held = Held { value };
        self.scope.change(|transaction, batch| {
            let ends = Ends::of(&transaction.read(&self.tables.ends)?, key)?.moved_out(side, 1);
            batch.put(&self.tables.elements, key, ends.outermost(side), &held)?;
            self.store_ends(batch, key, ends).map(|()| ends.len())
        })
    }

    fn pop(&self, key: &str, side: Side) -> Result<Option<V>> {
        let elements = &self.tables.elements;
        self.scope.change(|transaction, batch| {
            let ends = Ends::of(&transaction.read(&self.tables.ends)?, key)?;
            if ends.len() == 0 {
                return Ok(None);
            }
            let taken = transaction.read(elements)?.get(key, ends.outermost(side))?;
            batch.delete(elements, key, ends.outermost(side))?;
            self.store_ends(batch, key, ends.moved_out(side, -1))?;
            Ok(taken.map(|held| held.value))
        })
    }

    fn store_ends(&self, batch: &mut Batch, key: &str, ends: Ends) -> Result<()> {
        match ends.len() {
            0 => batch.delete(&self.tables.ends, key, ()),
            _ => batch.put(&self.tables.ends, key, (), &ends),
        }
    }
}
