//! Checks writes and encodes them for one commit, before any lock is taken.

use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Binding, FOREVER};
use crate::error::{Error, Result};
use crate::row::{KeyRange, LiveRow, RowBuilder, RowKey, Selection, WriteKind, WriteTime};
use crate::schema::Schema;
use crate::schema::keys::{AsKey, EncodedKey};
use crate::storage::{
    ConditionalWrite, Durability, Savepoint, Select, Store, TxnMode, WriteBatch, WriteTxn,
};
use crate::time::{Millis, Stamp};

/// What a handle adds to each of its writes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Using {
    pub ttl: Option<Duration>,
    pub timestamp: Option<i64>,
    pub durability: Option<Durability>,
    pub replaces: bool,
}

/// The table that a write goes to, and how.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub binding: &'a Arc<Binding>,
    pub using: Using,
}

impl Target<'_> {
    /// Commits one write.
    #[inline]
    pub fn commit(self, stage: impl FnOnce(&mut Staging, Self) -> Result<()>) -> Result<()> {
        let mut staging = Staging::default();
        staging.add(self, stage)?;
        staging.commit(&self.binding.registry.store, TxnMode::Wait, self.durability())
    }

    #[inline]
    pub fn durability(self) -> Durability {
        self.using.durability.unwrap_or(self.binding.registry.store.config().durability)
    }

    #[inline]
    pub fn timing(self, schema: &Schema) -> Result<WriteTime> {
        let ttl_millis = match self.using.ttl.or(schema.default_ttl) {
            None | Some(FOREVER) => None,
            Some(Duration::ZERO) => {
                return Err(Error::invalid(
                    "a time to live of zero is over already; for never, use FOREVER",
                ));
            }
            Some(ttl) => Some(Millis::count(ttl)),
        };
        Ok(WriteTime { stamp: self.stamp(schema)?, ttl_millis })
    }

    #[inline]
    fn stamp(self, schema: &Schema) -> Result<Option<Stamp>> {
        self.using.timestamp.map(|micros| caller_stamp(schema, micros)).transpose()
    }

    fn deletion_timing(self) -> Result<WriteTime> {
        Ok(WriteTime { stamp: self.stamp(&self.binding.entry.schema.load())?, ttl_millis: None })
    }

    /// A write that depends on a read must come after what it read.
    pub fn check_no_timestamp(self) -> Result<()> {
        match self.using.timestamp {
            Some(_) => Err(Error::invalid("a condition or an increment cannot take a timestamp")),
            None => Ok(()),
        }
    }
}

pub(crate) fn caller_stamp(schema: &Schema, micros: i64) -> Result<Stamp> {
    if !schema.takes_timestamps {
        return Err(Error::invalid("it takes no timestamps: open it with caller_timestamps"));
    }
    Stamp::from_caller(micros).ok_or_else(|| {
        let limit = Stamp::MAX_MICROS;
        Error::invalid(format_args!(
            "the timestamp {micros} is not within ±{limit} microseconds of 1970"
        ))
    })
}

type Decide =
    dyn FnMut(&Binding, &EncodedKey, Option<LiveRow<'_>>, &mut WriteBatch) -> Result<()> + Send;

pub(super) type Columns = SmallVec<[String; 1]>;

/// A [`ConditionalWrite`] that owns its parts.
struct Deferred {
    at: Savepoint,
    binding: Arc<Binding>,
    key: EncodedKey,
    /// The columns that `decide` reads, unless it may read any.
    columns: Option<Columns>,
    decide: Box<Decide>,
}

#[derive(Default)]
pub(super) struct Staging {
    pub batch: WriteBatch,
    deferred: Vec<Deferred>,
}

impl Staging {
    /// Adds one write, or after an error nothing.
    #[inline]
    pub fn add<'t>(
        &mut self,
        target: Target<'t>,
        stage: impl FnOnce(&mut Self, Target<'t>) -> Result<()>,
    ) -> Result<()> {
        let entry = &target.binding.entry;
        entry.tree.check_exists()?;
        let start = self.batch.savepoint();
        let deferred_len = self.deferred.len();
        stage(self, target).and_then(|()| self.batch.check_size()).map_err(|error| {
            self.batch.roll_back(start);
            self.deferred.truncate(deferred_len);
            entry.with_table(error)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.batch.bytes() == 0 && self.deferred.is_empty()
    }

    /// Whether it has a condition or an increment.
    pub fn reads_first(&self) -> bool {
        !self.deferred.is_empty()
    }

    #[inline]
    pub fn write_row(
        &mut self,
        target: Target<'_>,
        key: &EncodedKey,
        how: (WriteKind, WriteTime),
        fill: impl FnOnce(&mut RowBuilder<'_>) -> Result<()>,
    ) -> Result<()> {
        target.binding.entry.tree.hint.prefetch(key.as_row_key().partition());
        target.binding.entry.write_row(&mut self.batch, key, how, fill)
    }

    pub fn delete<P, C>(
        &mut self,
        target: Target<'_>,
        key: (&impl AsKey<P>, &impl AsKey<C>),
    ) -> Result<()> {
        let mut encoded = EncodedKey::default();
        target.binding.entry.keys.encode_row(key, &mut encoded)?;
        self.write_row(target, &encoded, (WriteKind::Delete, target.deletion_timing()?), |_| Ok(()))
    }

    pub fn delete_partition<P>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
    ) -> Result<()> {
        self.delete_within(target, partition, |_| Ok(()))
    }

    pub fn delete_range<P, C, Q: AsKey<C>>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        self.delete_within(target, partition, |range| {
            target.binding.entry.keys.narrow_to_rows(range, bounds)
        })
    }

    fn delete_within<P>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
        narrow: impl FnOnce(&mut KeyRange) -> Result<()>,
    ) -> Result<()> {
        let entry = &target.binding.entry;
        let time = target.deletion_timing()?;
        let mut key = EncodedKey::default();
        entry.keys.encode_partition(partition, &mut key)?;
        let mut range = key.whole_partition();
        narrow(&mut range)?;
        if planted!(StaticRowOutlivesPartition)
            && range.start.len() == key.as_row_key().partition_len
            && !entry.keys.clustering.is_empty()
        {
            range.start.extend([RowKey::STATIC, 0]);
        }
        if range.is_empty() {
            return Ok(());
        }
        // Where a partition is one row, that row's tombstone is cheaper for reads than a range tombstone.
        range.end.take_if(|_| entry.keys.clustering.is_empty());
        self.batch.delete_range(entry.destination(&key), &range, WriteKind::Delete, time)
    }

    /// Has `decide` called during the commit, with the row as the writes so far have left it.
    pub fn defer(
        &mut self,
        target: Target<'_>,
        key: &EncodedKey,
        columns: Option<Columns>,
        decide: impl FnMut(&Binding, &EncodedKey, Option<LiveRow<'_>>, &mut WriteBatch) -> Result<()>
        + Send
        + 'static,
    ) {
        let binding = target.binding.clone();
        self.deferred.push(Deferred {
            at: self.batch.savepoint(),
            binding,
            key: key.clone(),
            columns,
            decide: Box::new(decide),
        });
    }

    /// Adds the writes of `later`.
    pub fn append(&mut self, later: Self) -> Result<()> {
        let end = self.batch.savepoint();
        self.batch.append(&later.batch)?;
        self.deferred.extend(
            later.deferred.into_iter().map(|own| Deferred { at: own.at.after(end), ..own }),
        );
        Ok(())
    }

    pub fn apply_local(&mut self, txn: &WriteTxn<'_>) -> Result<()> {
        with_conditionals(None, &mut self.deferred, |all| txn.apply_local(&self.batch, all))
    }

    #[inline]
    pub fn commit(self, store: &Store, txn: TxnMode<'_>, durability: Durability) -> Result<()> {
        self.commit_after(None, store, txn, durability)
    }

    /// `first` comes before all of its writes.
    #[inline]
    pub fn commit_after(
        self,
        first: Option<ConditionalWrite<'_>>,
        store: &Store,
        txn: TxnMode<'_>,
        durability: Durability,
    ) -> Result<()> {
        let Self { batch, mut deferred } = self;
        let commit =
            |all: &mut [ConditionalWrite<'_>]| store.write(batch, all, durability.into(), txn);
        match first.is_none() && deferred.is_empty() {
            true => commit(&mut []),
            false => with_conditionals(first, &mut deferred, commit),
        }
    }
}

/// Lends the deferred writes in the form that the kernel takes.
#[inline(never)]
fn with_conditionals(
    first: Option<ConditionalWrite<'_>>,
    deferred: &mut [Deferred],
    use_all: impl FnOnce(&mut [ConditionalWrite<'_>]) -> Result<()>,
) -> Result<()> {
    let parts = deferred.iter_mut().map(|Deferred { at, binding, key, columns, decide }| {
        let (binding, key) = (&**binding, &*key);
        let decide = move |row: Option<LiveRow<'_>>, _, batch: &mut WriteBatch| {
            binding.entry.tree.check_exists()?;
            let row = binding.entry.schema.load().existing(row)?;
            decide(binding, key, row, batch).map_err(|error| binding.entry.with_table(error))
        };
        let select = columns
            .as_deref()
            .map(|columns| move |selection: &mut Selection| binding.select(columns, selection));
        (*at, &*binding.entry.tree, key.as_row_key(), select, decide)
    });
    let mut parts: SmallVec<[_; 2]> = parts.collect();
    let all = parts.iter_mut().map(|(at, tree, key, select, decide)| ConditionalWrite {
        at: *at,
        tree,
        key: *key,
        select: select.as_ref().map(|select| select as Select<'_>),
        also_reads: &[],
        decide,
    });
    // It is built again to shorten the lifetime of its closure to that of the others.
    let first = first.map(|first| ConditionalWrite {
        at: first.at,
        tree: first.tree,
        key: first.key,
        select: first.select,
        also_reads: first.also_reads,
        decide: first.decide,
    });
    use_all(&mut first.into_iter().chain(all).collect::<SmallVec<[_; 2]>>())
}
