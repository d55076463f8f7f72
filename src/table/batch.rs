//! Several writes as one commit.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::{Registry, Staging, Table, Target, Update};
use crate::error::{Error, Result};
use crate::schema::keys::{AsKey, Key};
use crate::schema::rows::RowType;
use crate::storage::{Durability, TxnMode, WriteBatch, WriteTxn};

/// Writes to any tables of one database that take effect together or not at all, for readers and
/// through a crash. Each sees and overrides those before it.
///
/// A write that reports an error is left out, and the batch can still be used. Dropping a batch
/// writes nothing.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let balances: widerow::Table<String, (), i64> = db.table("balances").partition_key("owner").open()?;
///
/// let mut batch = db.batch();
/// batch.update(balances.update("ada", ()).increment("value", -5))?;
/// batch.update(balances.update("bob", ()).increment("value", 5))?;
/// batch.commit_with(widerow::Durability::Sync)?;
/// assert_eq!(balances.get("bob", ())?, Some(5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch {
    registry: Arc<Registry>,
    staging: Staging,
    /// The strongest that any of its writes asks for.
    durability: Option<Durability>,
}

impl Batch {
    pub(crate) fn new(registry: Arc<Registry>) -> Self {
        Self { registry, staging: Staging::default(), durability: None }
    }

    /// Adds a [`Table::put`].
    #[inline]
    pub fn put<P: Key, C: Key, R: RowType>(
        &mut self,
        table: &Table<P, C, R>,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        row: &R,
    ) -> Result<()> {
        self.add(table.target(), |staging, target| {
            staging.put(target, (&partition, &clustering), row)
        })
    }

    /// Adds an [`Update`]. If one of its conditions fails, so does the whole batch.
    pub fn update(&mut self, update: Update<'_>) -> Result<()> {
        self.add(update.target, |staging, _| update.stage(staging, None))
    }

    /// Adds a [`Table::delete`].
    pub fn delete<P: Key, C: Key, R>(
        &mut self,
        table: &Table<P, C, R>,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
    ) -> Result<()> {
        self.add(table.target(), |staging, target| {
            staging.delete(target, (&partition, &clustering))
        })
    }

    /// Adds a [`Table::delete_range`].
    pub fn delete_range<P: Key, C: Key, R, Q: AsKey<C>>(
        &mut self,
        table: &Table<P, C, R>,
        partition: impl AsKey<P>,
        range: impl RangeBounds<Q>,
    ) -> Result<()> {
        self.add(table.target(), |staging, target| staging.delete_range(target, &partition, &range))
    }

    /// Adds a [`Table::delete_partition`].
    pub fn delete_partition<P: Key, C, R>(
        &mut self,
        table: &Table<P, C, R>,
        partition: impl AsKey<P>,
    ) -> Result<()> {
        self.add(table.target(), |staging, target| staging.delete_partition(target, &partition))
    }

    /// About how many bytes it will log. The limit is 256 MiB.
    pub fn bytes(&self) -> usize {
        self.staging.batch.bytes()
    }

    /// Commits with the strongest durability among its tables' handles, by default the database's.
    pub fn commit(self) -> Result<()> {
        let durability = self.own_durability();
        self.commit_with(durability)
    }

    /// Commits with this durability.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        self.staging.commit(&self.registry.store, TxnMode::Wait, durability)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.staging.is_empty()
    }

    fn own_durability(&self) -> Durability {
        self.durability.unwrap_or(self.registry.store.config().durability)
    }

    /// Whether a transaction that has the writes `earlier` can take these too.
    pub(super) fn check_can_join(
        &self,
        registry: &Arc<Registry>,
        earlier: Option<&Self>,
    ) -> Result<()> {
        if !Arc::ptr_eq(registry, &self.registry) {
            return Err(Error::invalid("the batch belongs to another database"));
        }
        match self.bytes() + earlier.map_or(0, Self::bytes) {
            ..=WriteBatch::MAX_BYTES => Ok(()),
            bytes => Err(Error::too_large("a transaction", bytes, WriteBatch::MAX_BYTES)),
        }
    }

    pub(super) fn apply_local(&mut self, txn: &WriteTxn<'_>) -> Result<()> {
        self.staging.apply_local(txn)
    }

    pub(super) fn append(&mut self, later: Self) -> Result<()> {
        later.durability.into_iter().for_each(|durability| self.ask_for(durability));
        self.staging.append(later.staging)
    }

    pub(super) fn commit_in(
        self,
        txn: &mut WriteTxn<'_>,
        durability: Option<Durability>,
    ) -> Result<()> {
        let durability = durability.unwrap_or(self.own_durability());
        self.staging.commit(&self.registry.store, txn.committing(), durability)
    }

    #[inline]
    fn ask_for(&mut self, durability: Durability) {
        if self.durability != Some(Durability::Sync) {
            self.durability = Some(durability);
        }
    }

    #[inline]
    fn add<'t>(
        &mut self,
        target: Target<'t>,
        stage: impl FnOnce(&mut Staging, Target<'t>) -> Result<()>,
    ) -> Result<()> {
        target.binding.check_belongs_to(&self.registry, "batch")?;
        self.staging.add(target, stage)?;
        self.ask_for(target.durability());
        Ok(())
    }
}

impl std::fmt::Debug for Batch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batch").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}
