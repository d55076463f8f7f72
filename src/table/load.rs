//! Any number of writes to one table as one commit, past the log and the memtables.

use std::sync::Arc;
use std::time::Duration;

use super::{Binding, Staging, Table, Target, Update};
use crate::error::{Error, Result};
use crate::schema::keys::{AsKey, Key};
use crate::schema::rows::{Kind, Row, RowType};
use crate::storage::{Ingest, Loaded};
use crate::value::Value;

/// A bulk load, from [`Table::load`]. It has the effect of a [`Batch`](super::Batch) of the same
/// writes, but may be of any size, and is durable once it is committed.
///
/// Rows may come in any order. The load sorts them in up to a quarter of the memory budget, which
/// all open loads share and the cache gives up, and on the database's disk once that is full. Then it
/// writes each to an SSTable, once.
///
/// The table's indexes and views get their entries in the same way, and show them at the same instant.
///
/// A write that reports an error is left out, and the load can still be used. Dropping a load leaves
/// nothing behind.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let prices: widerow::Table<String, (), i32> = db.table("prices").partition_key("item").open()?;
///
/// let mut load = prices.load()?;
/// for (item, price) in [("tea", 3), ("jam", 5), ("tea", 4)] {
///     load.put(item, (), &price)?;
/// }
/// let loaded = load.commit()?;
/// assert_eq!((loaded.rows, loaded.overwrites), (2, 1));
/// assert_eq!(prices.get("tea", ())?, Some(4));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a load does nothing until it is committed"]
pub struct Load<P = Vec<Value>, C = Vec<Value>, R = Row> {
    pub(super) table: Table<P, C, R>,
    /// Holds one write at a time.
    staging: Staging,
    pending: Ingest,
}

impl<P: Key, C: Key, R: RowType> Load<P, C, R> {
    pub(super) fn new(mut table: Table<P, C, R>) -> Result<Self> {
        // In an empty table there are no other columns to keep.
        if matches!(table.binding.shape.kind, Kind::Flattened) && table.scan().next_ref()?.is_none()
        {
            table.using.replaces = true;
        }
        let Binding { registry, entry, shape } = &*table.binding;
        let known_columns = shape.covers_up_to.filter(|_| !table.target().replaces());
        let pending = registry.store.begin_ingest(&entry.tree, known_columns)?;
        Ok(Self { table, staging: Staging::default(), pending })
    }

    /// Adds a [`Table::put`].
    #[inline]
    pub fn put(
        &mut self,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        row: &R,
    ) -> Result<()> {
        self.add(|staging, target| {
            staging.put(target, (&partition, &clustering), row)?;
            check_reads_nothing(staging)
        })
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        stage: impl FnOnce(&mut Staging, Target<'_>) -> Result<()>,
    ) -> Result<()> {
        let target = self.table.target();
        self.staging.add(target, stage)?;
        target.binding.registry.store.add_to_ingest(&mut self.pending, &mut self.staging.batch)
    }

    /// Adds an [`Update`] of this table, which keeps the cells that it does not name. It can have no
    /// condition and no increment.
    pub fn update(&mut self, update: Update<'_>) -> Result<()> {
        let (target, entry) = (update.target, &self.table.binding.entry);
        if !Arc::ptr_eq(&target.binding.entry, entry) {
            return Err(
                entry.with_table(Error::invalid("its load takes no update of another table"))
            );
        }
        self.staging.add(target, |staging, _| {
            update.stage(staging, None)?;
            check_reads_nothing(staging)
        })?;
        target.binding.registry.store.add_to_ingest(&mut self.pending, &mut self.staging.batch)
    }

    /// Gives the puts that follow a time to live, as [`Table::using_ttl`] does, or with `None` the
    /// table's default. It counts from the commit.
    pub fn set_ttl(&mut self, ttl: Option<Duration>) {
        self.table.using.ttl = ttl;
    }

    /// Gives the puts that follow a timestamp, as [`Table::using_timestamp`] does, or with `None` that
    /// of the commit.
    pub fn set_timestamp(&mut self, micros: Option<i64>) {
        self.table.using.timestamp = micros;
    }

    /// Writes the rows, and shows them all at once. They and all earlier commits are then durable.
    ///
    /// The load wins over the writes made before this call. A write made during it may win over the
    /// load, even before that shows. So conditions and increments on the table wait, since they must
    /// see it, and so do all writes if it has an index or a view. A truncation meanwhile removes all of the load or none.
    ///
    /// # Errors
    ///
    /// After [`StorageFull`](crate::ErrorKind::StorageFull) or [`Io`](crate::ErrorKind::Io) the load
    /// is whole or absent, like any write. After any other error it is absent.
    pub fn commit(self) -> Result<Loaded> {
        let Binding { registry, entry, .. } = &*self.table.binding;
        registry.store.commit_ingest(&entry.tree, self.pending)
    }
}

#[inline]
fn check_reads_nothing(staging: &Staging) -> Result<()> {
    match staging.reads_first() {
        true => Err(Error::invalid(
            "a load takes no conditions and no increments, and from a row type with `flatten` only \
             puts that replace whole rows: see `replacing`",
        )),
        false => Ok(()),
    }
}

impl<P, C, R> std::fmt::Debug for Load<P, C, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Load").field(&self.table.name()).finish()
    }
}
