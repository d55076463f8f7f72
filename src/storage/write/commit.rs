//! The steps of a commit.
//!
//! One that only writes does all under the commit lock, and never waits for the disk there. One that reads reserves its
//! tables, and takes that lock only for its stamps and at its end. So its reads delay no write to another table.

use std::sync::Arc;

use smallvec::SmallVec;

use super::conditional::{
    ConditionalWrite, IndexedBatch, Stamper, Tables, cells_of, may_inherit_expiry, warm_up,
};
use super::indexes::{IndexMaintainer, Upkeep};
use super::options::{Stamping, WriteOptions};
use super::pipeline::{Paused, WritePipeline};
use super::txn::TxnMode;
use super::txn_lock::NoTxn;
use crate::error::{Error, ErrorKind, Result};
use crate::row::WriteKind;
use crate::storage::batch::WriteBatch;
use crate::storage::context::CommitStamps;
use crate::storage::lsm_tree::{LockedTables, LsmTree};
use crate::storage::wal::{HEADER_BYTES, Record, TableId};

/// What a commit needs of the parts above the pipeline. It asks without the commit lock.
pub(crate) trait Engine {
    /// A leap of the clock has left the stamps in the future.
    fn restamp(&self) -> Result<()>;
    fn begin_large_commit(&self) -> Box<dyn LargeCommit + '_>;
}

/// A commit that changes indexes and views by more than the log should take, and so is written as SSTables.
pub(crate) trait LargeCommit {
    /// Takes the writes of `derived`, which have no stamps yet, and leaves it empty.
    fn add(&mut self, derived: &mut WriteBatch) -> Result<()>;
    /// Makes those and the stamped `record` durable, and shows them at once.
    fn commit(self: Box<Self>, record: &Record, stamps: CommitStamps) -> Result<()>;
}

pub(crate) struct Commit<'a, 'c> {
    pub pipeline: &'a WritePipeline,
    pub engine: &'a dyn Engine,
    pub batch: WriteBatch,
    pub conditionals: &'a mut [ConditionalWrite<'c>],
    pub options: WriteOptions,
    pub txn: TxnMode<'a>,
}

/// In the order of their ids.
type Trees = SmallVec<[Arc<LsmTree>; 2]>;

/// What a commit finds, under the commit lock, of the tables that it writes to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Writes,
    /// Another commit has reserved one of them.
    Queues,
    Reads,
}

impl Commit<'_, '_> {
    #[inline(always)]
    pub fn run(mut self) -> Result<()> {
        let oracle = &self.pipeline.context().stamps;
        // A forked child must not touch the clock's lock.
        self.pipeline.context().check_open()?;
        let reading = oracle.clock.now_with_stamp();
        let paused = self.pipeline.admit()?;
        let stamps = oracle.begin_commit_at(reading);
        if self.way(&paused)? == Way::Writes
            && !self.is_kept_out(&paused, self.batch.record.tables().iter().copied())?
            && !oracle.needs_restamp(&stamps)
        {
            return self.write(paused, stamps, ());
        }
        self.run_with_locks(paused)
    }

    #[inline(always)]
    fn way(&self, paused: &Paused<'_>) -> Result<Way> {
        let record = &self.batch.record;
        let mut reads = !self.conditionals.is_empty() || matches!(self.txn, TxnMode::Owner { .. });
        let mut queues = false;
        for &id in record.tables() {
            let table = paused.table(id).ok_or_else(dropped)?;
            reads |= table.maintainer.is_some()
                || may_inherit_expiry(record, &table.tree) && record.is_unsettled_in(id);
            queues |= table.tree.write_lock.reserved_from().is_some()
                && !planted!(WriteIgnoresReservation);
        }
        Ok(if reads {
            Way::Reads
        } else if queues {
            Way::Queues
        } else {
            Way::Writes
        })
    }

    /// Whether it must wait for another thread's transaction.
    #[inline(always)]
    fn is_kept_out(
        &self,
        paused: &Paused<'_>,
        tables: impl Iterator<Item = TableId>,
    ) -> Result<bool> {
        Ok(match &self.txn {
            TxnMode::Wait => paused.check_no_own_txn().map(|()| paused.is_kept_out(tables))?,
            TxnMode::Owner { lock, .. } => lock.is_none() && paused.is_kept_out(tables),
            TxnMode::Bypass => false,
        })
    }

    #[inline(always)]
    fn write(
        &mut self,
        paused: Paused<'_>,
        mut stamps: CommitStamps,
        held: impl Sized,
    ) -> Result<()> {
        self.share_stamp(&mut stamps);
        self.batch.record.stamp(HEADER_BYTES, stamps.now, || stamps.for_mutation())?;
        self.batch.keep_new_columns(|id, known| {
            paused.table(id).is_some_and(|own| own.tree.has_column_after(known))
        })?;
        paused.append(&mut self.batch, stamps.last, self.options, held)
    }

    #[inline(always)]
    fn share_stamp(&self, stamps: &mut CommitStamps) {
        stamps.shared = (self.options.stamping == Stamping::Shared).then(|| stamps.fresh());
    }

    /// Whatever must wait lets go of the commit lock, and starts again.
    #[inline(never)]
    fn run_with_locks(&mut self, paused: Paused<'_>) -> Result<()> {
        let (pipeline, context) = (self.pipeline, self.pipeline.context());
        let trees = self.trees(&paused);
        let mut way = self.way(&paused)?;
        drop(paused);
        if way == Way::Reads {
            self.warm_up(&trees)?;
        }
        // It is kept until the commit has its stamps or must wait long, or transactions could overtake it for ever.
        let mut no_txn: Option<NoTxn<'_>> = None;
        loop {
            let all = trees.iter().map(Arc::as_ref);
            let tables = (way != Way::Writes).then(|| LockedTables::lock_or(all, || no_txn = None));
            let paused = pipeline.admit()?;
            let stamps = context.stamps.begin_commit();
            way = self.way(&paused)?;
            if no_txn.is_none() && self.is_kept_out(&paused, trees.iter().map(|tree| tree.id))? {
                drop((paused, tables));
                no_txn = Some(pipeline.wait_for_txn()?);
            } else if let Some(tree) =
                trees.iter().find(|tree| tree.ingest.is_pending() && self.reads(&paused, tree))
            {
                drop((paused, tables));
                no_txn = None;
                tree.ingest.wait();
            } else if context.stamps.needs_restamp(&stamps) {
                drop((paused, tables));
                self.engine.restamp()?;
            } else if way == Way::Writes {
                drop(no_txn);
                return self.write(paused, stamps, tables);
            } else if let Some(tables) = tables {
                tables.reserve(stamps.last.next());
                let maintainer_of = |tree: &Arc<LsmTree>| paused.table(tree.id)?.maintainer.clone();
                let maintainers: SmallVec<[_; 2]> = trees.iter().map(maintainer_of).collect();
                drop((paused, no_txn));
                return self.read_and_write(&trees, &maintainers, stamps, tables);
            }
        }
    }

    /// Those that it writes to or reads.
    fn trees(&self, paused: &Paused<'_>) -> Trees {
        let read = self.conditionals.iter().flat_map(ConditionalWrite::trees).map(|tree| tree.id);
        let ids = read.chain(self.batch.record.tables().iter().copied());
        let mut trees: Trees = ids.filter_map(|id| paused.tree(id)).collect();
        if let TxnMode::Owner { txn, .. } = self.txn {
            trees.extend(txn.tables_to_check());
        }
        trees.sort_by_key(|tree| tree.id);
        trees.dedup_by_key(|tree| tree.id);
        trees
    }

    /// Whether it reads the table. It must then wait for a pending load, or it would miss rows that its own write hides.
    fn reads(&self, paused: &Paused<'_>, tree: &LsmTree) -> bool {
        let mut read = self.conditionals.iter().flat_map(ConditionalWrite::trees);
        matches!(self.txn, TxnMode::Owner { .. })
            || read.any(|own| own.id == tree.id) && !planted!(ConditionMissesLoad)
            || paused.table(tree.id).is_some_and(|table| table.maintainer.is_some())
            || self.inherits_expiry(tree)
    }

    fn inherits_expiry(&self, tree: &LsmTree) -> bool {
        may_inherit_expiry(&self.batch.record, tree) && self.batch.record.is_unsettled_in(tree.id)
    }

    /// So that the table's other writers need not wait for the disk. An index's reads come twice only if some are there.
    fn warm_up(&self, trees: &[Arc<LsmTree>]) -> Result<()> {
        let now = self.pipeline.context().stamps.clock.last_now();
        self.conditionals
            .iter()
            .for_each(|write| warm_up(write.tree, write.key, write.select, now));
        let is_busy = |tree: &LsmTree| {
            self.conditionals.is_empty() && tree.write_lock.reserved_from().is_some()
        };
        for tree in trees.iter().filter(|tree| is_busy(tree) || self.inherits_expiry(tree)) {
            let mut mutations = self.batch.record.mutations();
            while let Some(mutation) = mutations.next()? {
                if mutation.table == tree.id
                    && (WriteKind::unsettled_in(mutation.row).is_some() || is_busy(tree))
                {
                    warm_up(tree, mutation.key, Some(&cells_of(mutation.row)), now);
                }
            }
        }
        Ok(())
    }

    fn read_and_write(
        &mut self,
        trees: &[Arc<LsmTree>],
        maintainers: &[Option<Arc<dyn IndexMaintainer>>],
        mut stamps: CommitStamps,
        tables: LockedTables<'_>,
    ) -> Result<()> {
        let context = self.pipeline.context();
        let mut must_win = !self.conditionals.is_empty();
        if let TxnMode::Owner { txn, lock } = &self.txn {
            txn.check_reads(stamps.now, lock.as_ref(), self.batch.record.tables())?;
            must_win = true;
            if !planted!(TransactionCommitsLater) {
                stamps.now = txn.now();
            }
        }
        self.share_stamp(&mut stamps);
        let mut indexed = IndexedBatch::default();
        let stamper = &mut Stamper { stamps: &mut stamps, tables: &trees, must_win };
        indexed.extend(&self.batch.record, self.conditionals, stamper)?;
        self.batch.record = indexed.into_record();
        self.batch.keep_new_columns(|id, known| {
            trees.tree(id).is_some_and(|own| own.has_column_after(known))
        })?;
        self.batch.check_size()?;

        let (mut derived, mut large) = (WriteBatch::default(), None);
        for (tree, maintainer) in trees.iter().zip(maintainers) {
            let Some(maintainer) =
                maintainer.as_deref().filter(|_| self.batch.record.tables().contains(&tree.id))
            else {
                continue;
            };
            let room = WriteBatch::MAX_BYTES - self.batch.record.len();
            let drain = |derived: &mut WriteBatch| match derived.bytes()
                > context.config.sizes.logged_index_bytes().min(room)
            {
                true => large.get_or_insert_with(|| self.engine.begin_large_commit()).add(derived),
                false => Ok(()),
            };
            let mut upkeep = Upkeep::new(tree, maintainer, context.stamps.purge_time(), stamps.now);
            upkeep.follow_record(tree, &self.batch.record, &mut derived, drain)?;
        }
        if let Some(mut large) = large {
            large.add(&mut derived)?;
            return large.commit(&self.batch.record, stamps);
        }
        let start = self.batch.record.len();
        self.batch.record.push_copies(derived.record.mutations())?;
        self.batch.record.stamp(start, stamps.now, || stamps.fresh())?;

        let paused = self.pipeline.pause_when_healthy()?;
        if self.batch.record.tables().iter().any(|&id| paused.table(id).is_none()) {
            return Err(dropped());
        }
        let last = context.stamps.after_reserved(stamps.last);
        // Other commits need not wait for a transaction's sync.
        let txn = std::mem::replace(&mut self.txn, TxnMode::Wait);
        paused.append(&mut self.batch, last, self.options, (tables, txn))
    }
}

#[cold]
fn dropped() -> Error {
    Error::new(ErrorKind::NotFound, "a table that this commit writes to has been dropped")
}
