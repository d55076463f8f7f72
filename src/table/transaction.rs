//! Reads and writes that act as if no other commit came between them.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Batch, Reader, Registry};
use crate::error::{Error, Result};
use crate::storage::{Durability, Isolation, WriteTxn};
use crate::value::Timestamp;

/// After so many conflicts, a closure keeps other writers out of the tables that it has read.
const OPTIMISTIC_RUNS: usize = 3;
/// Cells expire all the same. So after this many it keeps all writers out, and none can act on an expiry before it commits.
const RUNS_BESIDE_WRITERS: usize = 5;

/// A [`Batch`] that can read, from [`Db::transact`](crate::Db::transact) or
/// [`Db::transaction`](crate::Db::transaction). What it reads is still true when it commits, and includes its own
/// writes. Time stands still in it. On its own thread, a write that does not go through it is an error.
///
/// One from `transaction` is exclusive: **other threads' writes wait for it**, as in SQLite, so keep it short.
/// Their reads do not. Dropping it writes nothing.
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
    pub(crate) fn begin(registry: &'db Arc<Registry>, isolation: Isolation<'_>) -> Result<Self> {
        Ok(Self { registry, txn: registry.store.begin_txn(isolation)?, writes: None.into() })
    }

    pub(crate) fn run<T, E: From<Error>>(
        registry: &'db Arc<Registry>,
        mut work: impl FnMut(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut runs, mut contended) = (0, Vec::new());
        loop {
            let holds = if runs < OPTIMISTIC_RUNS { &[][..] } else { &contended };
            let keeps_all_out = runs >= RUNS_BESIDE_WRITERS;
            let mut transaction =
                Self::begin(registry, Isolation::Optimistic { holds, keeps_all_out })?;
            let outcome = work(&transaction)
                .and_then(|value| Ok(transaction.commit_optimistic(None).map(|()| value)?));
            if !transaction.has_conflict() {
                return outcome;
            }
            contended.extend(transaction.txn.tables_read());
            contended.sort_by_key(|tree| tree.id);
            contended.dedup_by_key(|tree| tree.id);
            runs += 1;
        }
    }

    pub(crate) fn has_conflict(&self) -> bool {
        self.txn.has_conflict()
    }

    /// One that has written nothing has its place among the commits at its snapshot, and so needs no check.
    pub(crate) fn commit_optimistic(&mut self, durability: Option<Durability>) -> Result<()> {
        match self.writes.take().filter(|writes| !writes.is_empty() && !self.has_conflict()) {
            Some(writes) => writes.commit_in(&mut self.txn, durability),
            None => Ok(()),
        }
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

    fn finish(mut self, durability: Option<Durability>) -> Result<()> {
        let writes = self.writes.into_inner().unwrap_or_else(|| Batch::new(self.registry.clone()));
        writes.commit_in(&mut self.txn, durability)
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("now", &self.now()).finish_non_exhaustive()
    }
}
