//! Reads and writes that no other commit comes between.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Batch, Reader, Registry};
use crate::error::Result;
use crate::storage::Durability;
use crate::storage::WriteTxn;
use crate::value::Timestamp;

/// A [`Batch`] that can read, from [`Db::transaction`](crate::Db::transaction). What it reads stays
/// true until it commits, and includes its own writes. Time stands still in it. Dropping it writes
/// nothing.
///
/// **Other threads' writes wait for it**, as in SQLite, so keep it short. Their reads do not. On its
/// own thread, a write that does not go through it is an error.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let seats: widerow::Table<String, i32, String> =
///     db.table("seats").partition_key("flight").clustering_key("seat").open()?;
///
/// let transaction = db.transaction()?;
/// for passenger in ["ada", "bob"] {
///     let last = transaction.read(&seats)?.partition("WR1").next_back().transpose()?;
///     let seat = last.map_or(1, |(seat, _)| seat + 1);
///     transaction.write(|batch| batch.put(&seats, "WR1", seat, &passenger.to_owned()))?;
/// }
/// transaction.commit()?;
/// assert_eq!(seats.get("WR1", 2)?.as_deref(), Some("bob"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction<'db> {
    registry: &'db Arc<Registry>,
    txn: WriteTxn<'db>,
    writes: RefCell<Option<Batch>>,
}

impl<'db> Transaction<'db> {
    pub(crate) fn begin(registry: &'db Arc<Registry>) -> Result<Self> {
        Ok(Self { registry, txn: registry.store.begin_txn()?, writes: None.into() })
    }

    /// The time at which it began. Its times to live count from then.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.txn.now().0)
    }

    /// A table with this transaction's writes so far. The reader does not see later ones.
    pub fn read<P, C, R>(&self, table: &Reader<P, C, R>) -> Result<Reader<P, C, R>> {
        let binding = &table.binding;
        binding.check_belongs_to(self.registry, "transaction")?;
        Ok(table.fixed_at(self.txn.read_state(&binding.entry.tree)?.into()))
    }

    /// Adds all that `fill` puts into a batch. If that fails, or a condition in the batch does, it adds
    /// nothing, and the transaction can still be used.
    pub fn write<T>(&self, fill: impl FnOnce(&mut Batch) -> Result<T>) -> Result<T> {
        let mut batch = Batch::new(self.registry.clone());
        let outcome = fill(&mut batch)?;
        self.add(batch).map(|()| outcome)
    }

    fn add(&self, mut batch: Batch) -> Result<()> {
        let mut writes = self.writes.borrow_mut();
        batch.check_can_join(self.registry, writes.as_ref())?;
        batch.apply_local(&self.txn)?;
        match &mut *writes {
            Some(earlier) => earlier.append(batch)?,
            None => *writes = Some(batch),
        }
        Ok(())
    }

    /// Commits with the strongest durability among its tables' handles, by default the database's.
    ///
    /// # Errors
    ///
    /// Those of a batch, and [`ConditionFailed`](crate::ErrorKind::ConditionFailed) if a table that it
    /// has read was bulk loaded or truncated meanwhile: those two do not wait for it.
    pub fn commit(self) -> Result<()> {
        self.finish(None)
    }

    /// Commits with this durability. Other writers do not wait for its sync.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        self.finish(Some(durability))
    }

    fn finish(self, durability: Option<Durability>) -> Result<()> {
        let writes = self.writes.into_inner().unwrap_or_else(|| Batch::new(self.registry.clone()));
        writes.commit_in(self.txn, durability)
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("now", &self.now()).finish_non_exhaustive()
    }
}
