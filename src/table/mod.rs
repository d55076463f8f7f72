//! Tables as users see them: typed keys and rows over the engine's bytes.

mod batch;
mod builder;
mod column_scan;
mod definition;
mod derived;
mod indexes;
mod inserts;
mod keys;
mod load;
mod put;
mod reader;
mod registry;
mod row_ref;
mod scan;
mod snapshot;
mod staging;
mod tables;
mod transaction;
mod update;

use std::ops::{Deref, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

pub use batch::Batch;
pub use builder::TableBuilder;
pub use column_scan::ColumnScan;
pub use inserts::Inserts;
pub use load::Load;
pub use reader::Reader;
pub(crate) use registry::{Entry, Registry};
pub use row_ref::RowRef;
pub use scan::Scan;
pub use snapshot::Snapshot;
use staging::{Staging, Target, Using};
pub(crate) use tables::Tables;
pub use transaction::Transaction;
pub use update::Update;
#[cfg(feature = "cql")]
pub(crate) use {
    builder::default_definition, indexes::term_of, registry::Published, staging::caller_stamp,
};

use crate::error::{Error, ErrorKind, Result};
use crate::row::Selection;
use crate::schema::keys::{AsKey, Key};
use crate::schema::rows::{Row, RowType, Shape, null_slot};
use crate::storage::Durability;
use crate::value::Value;

/// The time to live of what never expires, even in a table that has a default.
pub const FOREVER: Duration = Duration::MAX;

/// A table, as one Rust row type sees it.
struct Binding {
    registry: Arc<Registry>,
    entry: Arc<Entry>,
    shape: Shape,
}

impl Binding {
    /// Selects the cells from which the row type reads these columns.
    fn select(&self, columns: &[String], selection: &mut Selection) {
        let schema = self.entry.schema.load();
        schema.exclude_dropped(selection);
        for column in columns {
            let aliases = self.shape.aliases_of(column).into_iter().flat_map(|field| &field.names);
            for name in aliases.copied().chain([column.as_str()]) {
                schema.place(name).into_iter().for_each(|place| selection.add(place.slot()));
                selection.add(null_slot(name));
            }
        }
    }

    /// `what` is the batch, snapshot or transaction of `registry` that the table is used with.
    #[inline]
    fn check_belongs_to(&self, registry: &Arc<Registry>, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.registry, registry) {
            return Ok(());
        }
        let stranger = format_args!("it belongs to another database than the {what}");
        Err(self.entry.with_table(Error::invalid(stranger)))
    }
}

/// A handle to a table whose partition key is a `P`, whose clustering key is a `C`, and whose rows
/// are `R`s. A plain `Table` is untyped. Clones are cheap, and any thread may use one.
///
/// Each write here is a commit of its own; a [`Batch`] joins several. The reads are those of
/// [`Reader`].
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let visits: widerow::Table<String, i64, String> =
///     db.table("visits").partition_key("user").clustering_key_desc("at").open()?;
/// visits.put("ada", 1, &"/home".to_owned())?;
/// visits.put("ada", 2, &"/docs".to_owned())?;
///
/// let newest = visits.partition("ada").next().transpose()?;
/// assert_eq!(newest, Some((2, "/docs".to_owned())));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Table<P = Vec<Value>, C = Vec<Value>, R = Row> {
    reader: Reader<P, C, R>,
    using: Using,
}

impl<P, C, R> Clone for Table<P, C, R> {
    fn clone(&self) -> Self {
        Self { reader: self.reader.clone(), using: self.using }
    }
}

impl<P, C, R> std::fmt::Debug for Table<P, C, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Table").field(&self.name()).finish()
    }
}

impl<P, C, R> Deref for Table<P, C, R> {
    type Target = Reader<P, C, R>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.reader
    }
}

impl<P: Key, C: Key, R: RowType> Table<P, C, R> {
    /// Writes a row. The columns that `R` has no field for keep their values, and expire with it; see
    /// [`replacing`](Self::replacing). A [`Row`] or a map stands for all columns.
    #[inline]
    pub fn put(&self, partition: impl AsKey<P>, clustering: impl AsKey<C>, row: &R) -> Result<()> {
        self.target().commit(|staging, target| staging.put(target, (&partition, &clustering), row))
    }

    /// Begins a write to some cells of a row, which need not exist.
    pub fn update(&self, partition: impl AsKey<P>, clustering: impl AsKey<C>) -> Update<'_> {
        Update::new(self.target(), (&partition, &clustering))
    }

    /// Adds to an integer cell, atomically, and returns the sum. An absent cell counts as 0, and an
    /// overflow is an error. The cell expires as that of an [`Update`] does.
    pub fn increment(
        &self,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        column: &str,
        by: i64,
    ) -> Result<i64> {
        self.update(partition, clustering).commit_increment(column, by)
    }

    /// Puts `new` if the row is now `expected`, atomically, and returns whether it did. `None`
    /// stands for an absent row. A NaN equals a NaN here.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](ErrorKind::SchemaMismatch) if it would delete a row with a value that `R` has no field for.
    pub fn compare_and_set(
        &self,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        expected: Option<&R>,
        new: Option<&R>,
    ) -> Result<bool>
    where
        R: PartialEq,
    {
        match self.target().swap((&partition, &clustering), expected, new) {
            Err(error) if error.kind() == ErrorKind::ConditionFailed => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Deletes a row.
    pub fn delete(&self, partition: impl AsKey<P>, clustering: impl AsKey<C>) -> Result<()> {
        self.target().commit(|staging, target| staging.delete(target, (&partition, &clustering)))
    }

    /// Deletes a partition's rows within a range, as [`Scan::range`] reads it. The cost does not
    /// depend on how many there are.
    pub fn delete_range<Q: AsKey<C>>(
        &self,
        partition: impl AsKey<P>,
        range: impl RangeBounds<Q>,
    ) -> Result<()> {
        self.target().commit(|staging, target| staging.delete_range(target, &partition, &range))
    }

    /// Deletes all rows of a partition. The cost does not depend on how many there are.
    pub fn delete_partition(&self, partition: impl AsKey<P>) -> Result<()> {
        self.target().commit(|staging, target| staging.delete_partition(target, &partition))
    }

    /// Begins a bulk load, whose puts have this handle's time to live and timestamp.
    pub fn load(&self) -> Result<Load<P, C, R>> {
        Load::new(self.clone())
    }
}

impl<P, C, R> Table<P, C, R> {
    /// Deletes every row, durably, and frees the disk as soon as no scan or snapshot needs it.
    pub fn truncate(&self) -> Result<()> {
        let Binding { registry, entry, .. } = &*self.reader.binding;
        registry.truncate(entry)
    }

    /// Flushes, then merges all of this table's files into one run without its dead data.
    pub fn compact(&self) -> Result<()> {
        let Binding { registry, entry, .. } = &*self.reader.binding;
        registry.store.compact(std::slice::from_ref(&entry.tree))?;
        entry.tree.check_exists()
    }

    /// A handle whose writes expire after `ttl`, in place of the table's default, or with [`FOREVER`] never.
    /// A write refuses a `ttl` of zero, which is what a deadline in the past gives.
    #[must_use]
    pub fn using_ttl(&self, ttl: Duration) -> Self {
        self.with(Using { ttl: Some(ttl), ..self.using })
    }

    /// A handle whose writes carry this timestamp, in microseconds since 1970. For each cell the
    /// highest timestamp wins, whenever it was written.
    ///
    /// The table needs [`TableBuilder::caller_timestamps`]. Conditions and increments take none.
    #[must_use]
    pub fn using_timestamp(&self, micros: i64) -> Self {
        self.with(Using { timestamp: Some(micros), ..self.using })
    }

    /// A handle whose puts replace the whole row, and so erase the columns that `R` has no field for.
    #[must_use]
    pub fn replacing(&self) -> Self {
        self.with(Using { replaces: true, ..self.using })
    }

    /// A handle whose writes have this durability, in place of the database's.
    #[must_use]
    pub fn using_durability(&self, durability: Durability) -> Self {
        self.with(Using { durability: Some(durability), ..self.using })
    }

    fn with(&self, using: Using) -> Self {
        Self { reader: self.reader.clone(), using }
    }

    #[inline]
    fn target(&self) -> Target<'_> {
        Target { binding: &self.reader.binding, using: self.using }
    }
}
