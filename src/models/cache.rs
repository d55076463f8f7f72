//! Values under a bound. Beside them lies a queue of their keys, whose first row is the next to go.
//!
//! The queue is stored like the values. So it is exact, outlives the process and rolls back with a
//! transaction, and each hit is a small write.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scope::view;
use super::{Expiry, Held, Scope, Storable, invalid, opening};
use crate::{Batch, Db, Error, Result, Table, Transaction};

/// When a cache is opened with a smaller bound, other writers wait for each step of so many.
const EVICTIONS_PER_COMMIT: u64 = 1024;
/// The partition of the queue, and of the totals.
const SOLE: i8 = 0;

/// Bytes or serde values under text keys, no more than a given number of them.
///
/// ```
/// use widerow::models::{Cache, Eviction, Expiry};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let pages: Cache<String> = Cache::open(&db, "pages", 1000, Eviction::LeastRecentlyUsed)?;
/// let render = || Ok::<_, widerow::Error>("<h1>Home</h1>".to_owned());
/// assert_eq!(pages.get_or_load("/home", Expiry::Never, render)?, "<h1>Home</h1>");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cache<V = Vec<u8>, S = Db> {
    tables: Arc<Tables<V>>,
    scope: S,
}

struct Tables<V> {
    values: Table<String, (), Held<V>>,
    ranks: Table<String, (), Rank>,
    queue: Table<i8, (i64, i64), String>,
    totals: Table<i8, (), Totals>,
    capacity: u64,
    eviction: Eviction,
}

view!(Cache<V>, values);

/// Which entry a full cache gives up. Each get that finds a key, and each set, is a use of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// LRU: the one whose last use lies furthest back.
    LeastRecentlyUsed,
    /// LFU: the one with the fewest uses since it came in, and among those as LRU. Uses never fade.
    LeastFrequentlyUsed,
}

impl Eviction {
    fn stored_name(self) -> &'static str {
        match self {
            Self::LeastRecentlyUsed => "LeastRecentlyUsed",
            Self::LeastFrequentlyUsed => "LeastFrequentlyUsed",
        }
    }
}

/// A key's place in the queue. Under LRU no uses are counted.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Rank {
    uses: i64,
    last_use: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Totals {
    entries: u64,
    /// Counts the uses of all keys, and so orders them.
    last_use: i64,
}

impl<V: Storable> Cache<V> {
    /// Opens the view, and creates it if it is missing. The capacity may differ from that of the last
    /// open: a smaller one evicts at once.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a capacity of 0, and
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if the view was made with another eviction.
    pub fn open(db: &Db, name: &str, capacity: u64, eviction: Eviction) -> Result<Self> {
        if capacity == 0 {
            return Err(invalid(format_args!(
                "the cache {name} needs room for at least one entry"
            )));
        }
        let (values, [ranks, queue, totals, settings]) =
            opening::tables(db, name, ["ranks", "queue", "totals", "settings"])?;
        let queue = queue.partition_key("sole").clustering_key("uses").clustering_key("last_use");
        let tables = Tables {
            values: values.partition_key("cached_key").open()?,
            ranks: ranks.partition_key("key").open()?,
            queue: queue.open()?,
            totals: totals.partition_key("sole").open()?,
            capacity,
            eviction,
        };
        opening::fix_setting(db, name, settings, "the eviction", eviction.stored_name())?;
        let cache = Self { tables: Arc::new(tables), scope: db.clone() };
        while cache.len()? > capacity {
            cache.edit(|edit| {
                edit.evict_down_to(
                    capacity.max(edit.totals.entries.saturating_sub(EVICTIONS_PER_COMMIT)),
                )
            })?;
        }
        Ok(cache)
    }
}

impl<V: Storable, S: Scope> Cache<V, S> {
    /// A key's value. A hit counts as a use, and so is a write, which a read-only database refuses.
    pub fn get(&self, key: &str) -> Result<Option<V>> {
        self.edit(|edit| {
            let found = edit.value_of(key)?;
            if found.is_some() { edit.note_use(key) } else { edit.remove(key) }.map(|()| found)
        })
    }

    /// Stores a value. A new key in a full cache evicts another.
    pub fn set(&self, key: &str, value: V, expiry: impl Into<Expiry>) -> Result<()> {
        let (held, expiry) = (Held { value }, expiry.into());
        self.edit(|edit| edit.store(key, &held, expiry))
    }

    /// A key's value, which on a miss `load` supplies and the cache keeps.
    ///
    /// Outside a transaction nobody waits for `load`. So threads that miss together each load, and all
    /// get the value that was stored first.
    pub fn get_or_load<E: From<Error>>(
        &self,
        key: &str,
        expiry: impl Into<Expiry>,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        if let Some(value) = self.get(key)? {
            return Ok(value);
        }
        let (held, expiry) = (Held { value: load()? }, expiry.into());
        let first = self.edit(|edit| match edit.value_of(key)? {
            None => edit.store(key, &held, expiry).map(|()| None),
            first => Ok(first),
        });
        Ok(first?.unwrap_or(held.value))
    }

    /// Removes a key, and returns whether it was there.
    pub fn delete(&self, key: &str) -> Result<bool> {
        self.edit(|edit| {
            let was_there = edit.value_of(key)?.is_some();
            edit.remove(key).map(|()| was_there)
        })
    }

    /// How many entries there are. One that has expired counts until it is asked for or evicted.
    pub fn len(&self) -> Result<u64> {
        Ok(self.scope.read(&self.tables.totals)?.get(SOLE, ())?.unwrap_or_default().entries)
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    fn edit<T>(&self, apply: impl Fn(&mut Edit<'_, V>) -> Result<T>) -> Result<T> {
        let tables = &*self.tables;
        self.scope.change(|transaction, batch| {
            let totals = transaction.read(&tables.totals)?.get(SOLE, ())?.unwrap_or_default();
            let mut edit = Edit { tables, transaction, batch, totals };
            let outcome = apply(&mut edit)?;
            if edit.totals != totals {
                edit.batch.put(&tables.totals, SOLE, (), &edit.totals)?;
            }
            Ok(outcome)
        })
    }
}

/// One call's change to a cache.
struct Edit<'a, V> {
    tables: &'a Tables<V>,
    transaction: &'a Transaction<'a>,
    batch: &'a mut Batch,
    totals: Totals,
}

impl<V: Storable> Edit<'_, V> {
    fn value_of(&self, key: &str) -> Result<Option<V>> {
        Ok(self.transaction.read(&self.tables.values)?.get(key, ())?.map(|held| held.value))
    }

    fn rank_of(&self, key: &str) -> Result<Option<Rank>> {
        self.transaction.read(&self.tables.ranks)?.get(key, ())
    }

    fn store(&mut self, key: &str, held: &Held<V>, expiry: Expiry) -> Result<()> {
        let now = self.transaction.now();
        if expiry.left_at(now).is_some_and(|left| left.is_zero()) {
            return self.remove(key);
        }
        self.note_use(key)?;
        expiry.put(self.batch, now, &self.tables.values, key, (), held)
    }

    /// Moves a key back in the queue, or makes room for it there.
    fn note_use(&mut self, key: &str) -> Result<()> {
        let Tables { ranks, queue, capacity, eviction, .. } = self.tables;
        let old = self.rank_of(key)?;
        match old {
            Some(old) => self.batch.delete(queue, SOLE, (old.uses, old.last_use))?,
            None => {
                self.evict_down_to(capacity - 1)?;
                self.totals.entries = self.totals.entries.saturating_add(1);
            }
        }
        let uses = match eviction {
            Eviction::LeastRecentlyUsed => 0,
            Eviction::LeastFrequentlyUsed => old.map_or(0, |old| old.uses).saturating_add(1),
        };
        self.totals.last_use = self.totals.last_use.saturating_add(1);
        self.batch.put(ranks, key, (), &Rank { uses, last_use: self.totals.last_use })?;
        self.batch.put(queue, SOLE, (uses, self.totals.last_use), &key.to_owned())
    }

    fn evict_down_to(&mut self, entries: u64) -> Result<()> {
        let mut queue = self.transaction.read(&self.tables.queue)?.partition(SOLE);
        while self.totals.entries > entries {
            match queue.next().transpose()? {
                Some(((uses, last_use), key)) => self.forget(&key, Rank { uses, last_use })?,
                // Only a repair, or a write past the view, leaves the count too high.
                None => self.totals.entries = 0,
            }
        }
        Ok(())
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        self.rank_of(key)?.map_or(Ok(()), |rank| self.forget(key, rank))
    }

    fn forget(&mut self, key: &str, rank: Rank) -> Result<()> {
        self.totals.entries = self.totals.entries.saturating_sub(1);
        self.batch.delete(&self.tables.values, key, ())?;
        self.batch.delete(&self.tables.ranks, key, ())?;
        self.batch.delete(&self.tables.queue, SOLE, (rank.uses, rank.last_use))
    }
}
