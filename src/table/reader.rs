//! The reads of a table, now or in a snapshot.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::row_ref::Types;
use super::scan::Item;
use super::{Binding, RowRef, Scan, Snapshot};
use crate::error::Result;
use crate::row::{KeyRange, LiveRow};
use crate::schema::Schema;
use crate::schema::keys::{AsKey, EncodedKey, Key};
use crate::schema::rows::{Row, RowType};
use crate::storage::{GETS_AT_ONCE, ReadState};
use crate::value::Value;

/// The reads of a [`Table`](super::Table), which has all these methods too.
///
/// A get or a scan sees every commit that returned before it began, and each batch whole or not at
/// all. It never waits for a flush or a compaction.
pub struct Reader<P = Vec<Value>, C = Vec<Value>, R = Row> {
    /// Set for a snapshot or a transaction.
    read_state: Option<Arc<ReadState>>,
    pub(super) binding: Arc<Binding>,
    types: Types<P, C, R>,
}

impl<P, C, R> Clone for Reader<P, C, R> {
    fn clone(&self) -> Self {
        Self { read_state: self.read_state.clone(), ..Self::new(self.binding.clone()) }
    }
}

impl<P, C, R> Reader<P, C, R> {
    pub(super) fn new(binding: Arc<Binding>) -> Self {
        Self { read_state: None, binding, types: PhantomData }
    }

    /// The table's name.
    pub fn name(&self) -> &str {
        &self.binding.entry.tree.name
    }

    /// Its keys and columns.
    pub fn schema(&self) -> Arc<Schema> {
        self.binding.entry.schema.load_full()
    }

    /// The table as it was when `snapshot` was taken.
    pub fn at(&self, snapshot: &Snapshot) -> Result<Self> {
        Ok(self.fixed_at(snapshot.read_state_of(&self.binding)?))
    }

    /// This table alone as it is now, for several reads that must agree. It takes no lock.
    pub fn snapshot(&self) -> Result<Self> {
        Ok(self.fixed_at(self.read_state()?.into()))
    }

    pub(super) fn fixed_at(&self, read_state: Arc<ReadState>) -> Self {
        Self { read_state: Some(read_state), ..Self::new(self.binding.clone()) }
    }

    fn read_state(&self) -> Result<ReadState> {
        let Binding { registry, entry, .. } = &*self.binding;
        if let Some(read_state) = &self.read_state {
            return Ok(ReadState::clone(read_state));
        }
        entry.tree.read_state(registry.store.clock())
    }
}

impl<P: Key, C: Key, R: RowType> Reader<P, C, R> {
    /// Reads a row.
    #[inline]
    pub fn get(&self, partition: impl AsKey<P>, clustering: impl AsKey<C>) -> Result<Option<R>> {
        self.get_with(partition, clustering, |row| row.decode())?.transpose()
    }

    /// Lends a row to `use_row`, which can read its cells where they lie, without a copy.
    #[inline]
    pub fn get_with<T>(
        &self,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        use_row: impl FnOnce(RowRef<'_, P, C, R>) -> T,
    ) -> Result<Option<T>> {
        let Binding { registry, entry, .. } = &*self.binding;
        let mut encoded = EncodedKey::default();
        entry
            .keys
            .encode_row((&partition, &clustering), &mut encoded)
            .map_err(|error| entry.with_table(error))?;
        registry.store.check_open()?;
        let key = encoded.as_row_key();
        let lend = |row: LiveRow<'_>, value_bytes| self.lend(&encoded, row, value_bytes, use_row);
        match &self.read_state {
            Some(state) => state.get(key, lend),
            None => Ok(entry.tree.get(registry.store.clock(), key, None, lend)?.0),
        }
    }

    /// Reads several rows as of one instant, and returns them in the order of `keys`, which may repeat.
    /// Where the rows lie in files, that is quicker than a get of each. Any error fails the whole call.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let db = widerow::Db::open(directory.path())?;
    /// let prices: widerow::Table<String, (), i32> = db.table("prices").partition_key("item").open()?;
    /// prices.put("tea", (), &3)?;
    /// assert_eq!(prices.get_many([("jam", ()), ("tea", ())])?, [None, Some(3)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item = (impl AsKey<P>, impl AsKey<C>)>,
    ) -> Result<Vec<Option<R>>> {
        let Binding { registry, entry, .. } = &*self.binding;
        registry.store.check_open()?;
        let state = self.read_state()?;
        let mut keys = keys.into_iter();
        let mut rows = Vec::new();
        let mut group = Vec::with_capacity(GETS_AT_ONCE);
        loop {
            group.clear();
            for (partition, clustering) in keys.by_ref().take(GETS_AT_ONCE) {
                let encoded = group.push_mut(EncodedKey::default());
                let outcome = entry.keys.encode_row((&partition, &clustering), encoded);
                outcome.map_err(|error| entry.with_table(error))?;
            }
            rows.reserve(group.len());
            state.get_many(
                group.iter().map(EncodedKey::as_row_key),
                &mut rows,
                |position, row, value_bytes| {
                    let lent = self.lend(&group[position], row, value_bytes, |row| row.decode())?;
                    lent.map(|(decoded, bytes)| Ok((decoded?, bytes))).transpose()
                },
            )?;
            if group.len() < GETS_AT_ONCE {
                return Ok(rows);
            }
        }
    }

    /// What `use_row` makes of a stored row, and the user's bytes in that. `None` if it does not count as a row.
    #[inline(always)]
    fn lend<T>(
        &self,
        key: &EncodedKey,
        row: LiveRow<'_>,
        value_bytes: usize,
        use_row: impl FnOnce(RowRef<'_, P, C, R>) -> T,
    ) -> Result<Option<(T, usize)>> {
        let schema = self.binding.entry.schema.load();
        let lend = |row| use_row(RowRef::new(&self.binding, &schema, key.as_row_key(), row));
        Ok(schema.existing(Some(row))?.map(|row| (lend(row), key.user_bytes + value_bytes)))
    }

    /// The rows of one partition, in clustering order.
    pub fn partition(&self, partition: impl AsKey<P>) -> Scan<P, C, R> {
        let mut key = EncodedKey::default();
        let range = self
            .binding
            .entry
            .keys
            .encode_partition(&partition, &mut key)
            .map(|()| key.whole_partition());
        self.scan_of(range)
    }

    /// All rows, partition by partition.
    pub fn scan(&self) -> Scan<P, C, R, (P, C, R)> {
        self.scan_of(Ok(KeyRange::default()))
    }

    /// The rows of the partitions within a range. A table in token order has no such ranges.
    pub fn partitions<Q: AsKey<P>>(&self, bounds: impl RangeBounds<Q>) -> Scan<P, C, R, (P, C, R)> {
        let mut range = KeyRange::default();
        self.scan_of(
            self.binding.entry.keys.narrow_to_partitions(&mut range, &bounds).map(|()| range),
        )
    }

    fn scan_of<T: Item<P, C, R>>(&self, range: Result<KeyRange>) -> Scan<P, C, R, T> {
        let range = range.map_err(|error| self.binding.entry.with_table(error));
        Scan::new(self.binding.clone(), range.and_then(|range| Ok((self.read_state()?, range))))
    }
}

impl<P, C, R> std::fmt::Debug for Reader<P, C, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reader").field(&self.name()).finish()
    }
}
