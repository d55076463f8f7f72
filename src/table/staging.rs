//! Checks writes and encodes them for one commit, before any lock is taken.

use std::collections::HashSet;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Binding, FOREVER};
use crate::engine::{
    Admission, Commit, Engine, Loaded, MAX_BATCH_BYTES, Stamping, Step, Syncer, Turn,
};
use crate::error::{Error, Result};
use crate::row::{Effect, FreshRow, KeyRange, LiveRow, RowKey, Timing};
use crate::schema::Schema;
use crate::schema::keys::{AsKey, EncodedKey};
use crate::time::{Millis, Stamp};
use crate::wal::{Durability, HEADER_BYTES, Mutation, Record};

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
        staging.commit(&self.binding.registry.engine, Admission::Wait, self.durability())
    }

    #[inline]
    pub fn durability(self) -> Durability {
        self.using.durability.unwrap_or(self.binding.registry.engine.config.durability)
    }

    #[inline]
    pub fn timing(self, schema: &Schema) -> Result<Timing> {
        let ttl_millis = match self.using.ttl.or(schema.default_ttl) {
            None | Some(FOREVER) => None,
            Some(Duration::ZERO) => {
                return Err(Error::invalid(
                    "a time to live of zero is over already; for never, use FOREVER",
                ));
            }
            Some(ttl) => Some(Millis::count(ttl)),
        };
        Ok(Timing { stamp: self.stamp(schema)?, ttl_millis })
    }

    #[inline]
    fn stamp(self, schema: &Schema) -> Result<Option<Stamp>> {
        self.using.timestamp.map(|micros| caller_stamp(schema, micros)).transpose()
    }

    fn deletion_timing(self) -> Result<Timing> {
        Ok(Timing { stamp: self.stamp(&self.binding.entry.schema.load())?, ttl_millis: None })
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
    dyn FnMut(&Binding, RowKey<'_>, Option<LiveRow<'_>>, &mut Record) -> Result<()> + Send;

/// A [`Step`] that owns its parts.
struct Deferred {
    position: usize,
    binding: Arc<Binding>,
    key: EncodedKey,
    decide: Box<Decide>,
}

#[derive(Default)]
pub(super) struct Staging {
    pub(super) record: Record,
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
        let (record_len, deferred_len) = (self.record.len(), self.deferred.len());
        let staged = stage(self, target).and_then(|()| match self.record.len() {
            ..=MAX_BATCH_BYTES => Ok(()),
            len => Err(Error::too_large("a batch", len, MAX_BATCH_BYTES)),
        });
        staged.map_err(|error| {
            self.record.truncate(record_len);
            self.deferred.truncate(deferred_len);
            entry.blame(error)
        })
    }

    pub fn bytes(&self) -> usize {
        self.record.len()
    }

    /// Whether it has a condition or an increment.
    pub fn reads_first(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// How many different rows it writes, and how many of its writes repeat one.
    pub fn count_rows(&self) -> Result<Loaded> {
        let (mut keys, mut writes) = (HashSet::new(), 0);
        let mut mutations = self.record.mutations();
        while let Some(Mutation { key, .. }) = mutations.next()? {
            if !key.is_static() {
                keys.insert(key.bytes);
                writes += 1;
            }
        }
        Ok(Loaded { rows: keys.len() as u64, overwrites: writes - keys.len() as u64 })
    }

    /// Hands its mutations to `take` in place of a commit, and is empty afterwards even if that fails.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(&Mutation<'_>) -> Result<()>) -> Result<()> {
        let mut mutations = self.record.mutations();
        let mut each = std::iter::from_fn(|| mutations.next().transpose());
        let taken = each.try_for_each(|mutation| take(&mutation?));
        self.record.truncate(HEADER_BYTES);
        taken
    }

    #[inline]
    pub fn write_row(
        &mut self,
        target: Target<'_>,
        key: &EncodedKey,
        how: (Effect, Timing),
        fill: impl FnOnce(&mut FreshRow<'_>) -> Result<()>,
    ) -> Result<()> {
        let tree = &target.binding.entry.tree;
        tree.whereabouts.prefetch(key.as_row_key().partition());
        self.record.push(tree.id, (key.as_row_key(), key.user_bytes), None, how, |out| {
            fill(out)?;
            let schema = &target.binding.entry.schema;
            how.1.stamp.map_or(Ok(()), |stamp| schema.load().leave_out_dropped(stamp, out))
        })
    }

    pub fn delete<P, C>(
        &mut self,
        target: Target<'_>,
        key: (&impl AsKey<P>, &impl AsKey<C>),
    ) -> Result<()> {
        let mut encoded = EncodedKey::default();
        target.binding.entry.keys.encode_row(key, &mut encoded)?;
        self.write_row(target, &encoded, (Effect::Delete, target.deletion_timing()?), |_| Ok(()))
    }

    pub fn delete_partition<P>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
    ) -> Result<()> {
        self.delete_span(target, partition, |_| Ok(()))
    }

    pub fn delete_range<P, C, Q: AsKey<C>>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        self.delete_span(target, partition, |range| {
            target.binding.entry.keys.narrow_to_rows(range, bounds)
        })
    }

    fn delete_span<P>(
        &mut self,
        target: Target<'_>,
        partition: &impl AsKey<P>,
        narrow: impl FnOnce(&mut KeyRange) -> Result<()>,
    ) -> Result<()> {
        let (entry, mut key) = (&target.binding.entry, EncodedKey::default());
        let how = (Effect::Delete, target.deletion_timing()?);
        entry.keys.encode_partition(partition, &mut key)?;
        let mut range = key.whole_partition();
        narrow(&mut range)?;
        if planted!(StaticRowOutlivesPartition)
            && range.start.len() == key.as_row_key().split
            && !entry.keys.clustering.is_empty()
        {
            range.start.extend([RowKey::STATIC, 0]);
        }
        if range.is_empty() {
            return Ok(());
        }
        // Where a partition is one row, its tombstone is cheaper for reads than a span.
        let end = range.end.as_deref().filter(|_| !entry.keys.clustering.is_empty());
        let start = RowKey { bytes: &range.start, ..key.as_row_key() };
        self.record.push(entry.tree.id, (start, key.user_bytes), end, how, |_| Ok(()))
    }

    /// Has `decide` called during the commit, with the row as the writes so far have left it.
    pub fn defer(
        &mut self,
        target: Target<'_>,
        key: &EncodedKey,
        decide: impl FnMut(&Binding, RowKey<'_>, Option<LiveRow<'_>>, &mut Record) -> Result<()>
        + Send
        + 'static,
    ) {
        let (position, binding) = (self.record.len(), target.binding.clone());
        self.deferred.push(Deferred {
            position,
            binding,
            key: key.clone(),
            decide: Box::new(decide),
        });
    }

    /// Adds the writes of `later`.
    pub fn append(&mut self, later: Self) -> Result<()> {
        let shift = self.record.len() - HEADER_BYTES;
        self.record.push_copies(later.record.mutations())?;
        for &(table, last) in &later.record.known_columns {
            self.record.note_known_columns(table, last);
        }
        let shifted = |step: Deferred| Deferred { position: step.position + shift, ..step };
        self.deferred.extend(later.deferred.into_iter().map(shifted));
        Ok(())
    }

    pub fn rehearse(&mut self, turn: &Turn<'_>) -> Result<()> {
        with_steps(None, &mut self.deferred, |steps| turn.rehearse(&self.record, steps))
    }

    #[inline]
    pub fn commit(
        self,
        engine: &Engine,
        admission: Admission<'_, '_>,
        durability: Durability,
    ) -> Result<()> {
        self.commit_after(None, engine, admission, durability)
    }

    /// `first` comes before all of its writes.
    #[inline]
    pub fn commit_after(
        self,
        first: Option<Step<'_>>,
        engine: &Engine,
        admission: Admission<'_, '_>,
        durability: Durability,
    ) -> Result<()> {
        let Self { record, mut deferred } = self;
        let commit = |steps: &mut [Step<'_>]| {
            let commit = Commit { record, steps, stamping: Stamping::InOrder, durability };
            engine.commit(commit, admission, Syncer::Commit)
        };
        match first.is_none() && deferred.is_empty() {
            true => commit(&mut []),
            false => with_steps(first, &mut deferred, commit),
        }
    }
}

#[inline(never)]
fn with_steps(
    first: Option<Step<'_>>,
    deferred: &mut [Deferred],
    use_steps: impl FnOnce(&mut [Step<'_>]) -> Result<()>,
) -> Result<()> {
    let parts = deferred.iter_mut().map(|Deferred { position, binding, key, decide }| {
        let (binding, key) = (&**binding, key.as_row_key());
        let decide = move |row: Option<LiveRow<'_>>, _, record: &mut Record| {
            binding.entry.tree.check_exists()?;
            let row = binding.entry.schema.load().existing(row)?;
            decide(binding, key, row, record).map_err(|error| binding.entry.blame(error))
        };
        (*position, &*binding.entry.tree, key, decide)
    });
    let mut parts: SmallVec<[_; 2]> = parts.collect();
    let steps = parts.iter_mut().map(|(position, tree, key, decide)| Step {
        position: *position,
        tree,
        key: *key,
        decide,
    });
    let first =
        first.map(|Step { position, tree, key, decide }| Step { position, tree, key, decide });
    use_steps(&mut first.into_iter().chain(steps).collect::<SmallVec<[_; 2]>>())
}
