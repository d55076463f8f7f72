//! The reads of a table, now or in a snapshot.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use smallvec::SmallVec;

use super::row_ref::Types;
use super::{Binding, RowRef, Scan, Snapshot};
use crate::error::Result;
use crate::memtable::Mark;
use crate::row::KeyRange;
use crate::schema::Schema;
use crate::schema::keys::{AsKey, EncodedKey, Key};
use crate::schema::rows::{Row, RowType};
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::time::Millis;
use crate::tree::{Lookup, Moment};
use crate::value::Value;

/// How many gets overlap their waits. What is loaded for them must fit the nearest cache.
const GETS_AT_ONCE: usize = 16;

/// The reads of a [`Table`](super::Table), which has all these methods too.
///
/// A get or a scan sees every commit that returned before it began, and each batch whole or not at
/// all. It never waits for a flush or a compaction.
pub struct Reader<P = Vec<Value>, C = Vec<Value>, R = Row> {
    /// Set for a snapshot or a transaction.
    moment: Option<Arc<Moment>>,
    pub(super) binding: Arc<Binding>,
    types: Types<P, C, R>,
}

impl<P, C, R> Clone for Reader<P, C, R> {
    fn clone(&self) -> Self {
        Self { moment: self.moment.clone(), ..Self::new(self.binding.clone()) }
    }
}

impl<P, C, R> Reader<P, C, R> {
    pub(super) fn new(binding: Arc<Binding>) -> Self {
        Self { moment: None, binding, types: PhantomData }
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
        Ok(self.fixed_at(snapshot.moment_of(&self.binding)?))
    }

    /// This table alone as it is now, for several reads that must agree. It takes no lock.
    pub fn snapshot(&self) -> Result<Self> {
        Ok(self.fixed_at(self.moment()?.into()))
    }

    pub(super) fn fixed_at(&self, moment: Arc<Moment>) -> Self {
        Self { moment: Some(moment), ..Self::new(self.binding.clone()) }
    }

    fn moment(&self) -> Result<Moment> {
        let Binding { registry, entry, .. } = &*self.binding;
        if let Some(moment) = &self.moment {
            return Ok(Moment::clone(moment));
        }
        let moment = entry.tree.moment(&registry.engine.clock);
        entry.tree.check_exists().map(|()| moment)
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
            .map_err(|error| entry.blame(error))?;
        registry.engine.check_open()?;
        let current;
        let (view, purpose) = match &self.moment {
            Some(moment) => (&*moment.view, moment.purpose),
            None => {
                current = entry.tree.view.load();
                entry.tree.check_exists()?;
                (&**current, Purpose::Query)
            }
        };
        let lookup = view.look_up(encoded.as_row_key(), purpose);
        let at = match &self.moment {
            Some(moment) => (&moment.marks[..], moment.now),
            None => (&[][..], registry.engine.clock.now()),
        };
        self.finish_get(&lookup, at, &encoded, use_row)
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
        registry.engine.check_open()?;
        let (Moment { view, marks, now, purpose }, mut keys) = (self.moment()?, keys.into_iter());
        let (mut rows, mut group) = (Vec::new(), Vec::with_capacity(GETS_AT_ONCE));
        loop {
            group.clear();
            for (partition, clustering) in keys.by_ref().take(GETS_AT_ONCE) {
                let encoded = group.push_mut(EncodedKey::default());
                let outcome = entry.keys.encode_row((&partition, &clustering), encoded);
                outcome.map_err(|error| entry.blame(error))?;
            }
            let lookups = group.iter().map(|key| view.look_up(key.as_row_key(), purpose));
            let lookups: SmallVec<[_; GETS_AT_ONCE]> = lookups.collect();
            lookups.iter().for_each(Lookup::prefetch_row);
            rows.reserve(group.len());
            for (lookup, key) in lookups.iter().zip(&group) {
                rows.push(
                    self.finish_get(lookup, (&marks, now), key, |row| row.decode())?.transpose()?,
                );
            }
            if group.len() < GETS_AT_ONCE {
                return Ok(rows);
            }
        }
    }

    #[inline(always)]
    fn finish_get<T>(
        &self,
        lookup: &Lookup<'_>,
        at: (&[Mark], Millis),
        encoded: &EncodedKey,
        use_row: impl FnOnce(RowRef<'_, P, C, R>) -> T,
    ) -> Result<Option<T>> {
        let entry = &self.binding.entry;
        let (key, mut tally, mut returned) =
            (encoded.as_row_key(), ReadStats { reads: 1, ..ReadStats::default() }, 0);
        let found = lookup.get(at, &mut tally, |row, value_bytes| {
            returned = encoded.user_bytes + value_bytes;
            let schema = entry.schema.load();
            Ok(schema
                .existing(Some(row))?
                .map(|row| use_row(RowRef::new(&self.binding, &schema, key, row))))
        });
        entry.tree.reads.add(ReadStats { bytes_returned: returned as u64, ..tally });
        found?.unwrap_or(Ok(None))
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
        self.scan_of(range, |row| Ok((row.clustering_key()?, row.decode()?)))
    }

    /// All rows, partition by partition.
    pub fn scan(&self) -> Scan<P, C, R, (P, C, R)> {
        self.scan_across(Ok(KeyRange::default()))
    }

    /// The rows of the partitions within a range. A table in token order has no such ranges.
    pub fn partitions<Q: AsKey<P>>(&self, bounds: impl RangeBounds<Q>) -> Scan<P, C, R, (P, C, R)> {
        let mut range = KeyRange::default();
        self.scan_across(
            self.binding.entry.keys.narrow_to_partitions(&mut range, &bounds).map(|()| range),
        )
    }

    fn scan_across(&self, range: Result<KeyRange>) -> Scan<P, C, R, (P, C, R)> {
        self.scan_of(range, |row| Ok((row.partition_key()?, row.clustering_key()?, row.decode()?)))
    }

    fn scan_of<T>(
        &self,
        range: Result<KeyRange>,
        decode: fn(RowRef<'_, P, C, R>) -> Result<T>,
    ) -> Scan<P, C, R, T> {
        let range = range.map_err(|error| self.binding.entry.blame(error));
        Scan::new(self.binding.clone(), range.and_then(|range| Ok((self.moment()?, range))), decode)
    }
}

impl<P, C, R> std::fmt::Debug for Reader<P, C, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reader").field(&self.name()).finish()
    }
}
