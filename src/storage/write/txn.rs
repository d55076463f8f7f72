//! A transaction. It keeps its writes in private memtables, which its reads lay over each table.
//!
//! An *exclusive* one keeps all other commits out, and reads the tables as they are. A load or a truncation that
//! changes a table which it has read fails its commit.
//!
//! An *optimistic* one reads a snapshot, and notes what it reads. Its commit reserves those tables too, and has a
//! conflict unless the same reads would still give the same rows. So it is as if all of it had happened then.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::conditional::{ConditionalWrite, IndexedBatch, Stamper, Tables};
use super::pipeline::WritePipeline;
use super::snapshots::SnapshotId;
use super::txn_lock::TxnTurn;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::batch::WriteBatch;
use crate::storage::context::CommitStamps;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::read::{ReadSet, ReadState};
use crate::storage::wal::TableId;
use crate::threading::thread;
use crate::time::Millis;

/// What a transaction does about other commits.
#[derive(Clone, Copy)]
pub(crate) enum Isolation<'a> {
    Exclusive,
    /// It keeps out those that touch these tables, or with `keeps_all_out` all.
    Optimistic {
        holds: &'a [Arc<LsmTree>],
        keeps_all_out: bool,
    },
    /// As `Optimistic`, and its own thread may commit meanwhile, in the place of others.
    #[cfg(feature = "sim")]
    Simulated,
}

/// What a commit does about an open transaction.
pub(crate) enum TxnMode<'a> {
    Wait,
    /// It is that transaction's commit, and lets the others in.
    Owner {
        txn: &'a WriteTxn<'a>,
        lock: Option<TxnTurn<'a>>,
    },
    /// The build of an index must not wait. It holds the schema's lock, which the transaction's thread may
    /// want. It need not either, since no transaction reads an index.
    Bypass,
}

pub(crate) struct WriteTxn<'a> {
    pipeline: &'a WritePipeline,
    now: Millis,
    /// `None` if it is exclusive.
    snapshot: Option<SnapshotId>,
    keeps_all_out: bool,
    work: RefCell<Work>,
    tables: RefCell<BTreeMap<TableId, Touched>>,
    has_conflict: Cell<bool>,
    lock: Option<TxnTurn<'a>>,
}

struct Work {
    /// They are there for the transaction's own reads. The commit stamps them anew.
    writes: IndexedBatch,
    stamps: CommitStamps,
}

struct Touched {
    tree: Arc<LsmTree>,
    /// Once it has been read in a snapshot.
    state: Option<ReadState>,
    /// Set once the transaction's user has learnt anything of it.
    reads: Option<Arc<ReadSet>>,
}

impl<'a> WriteTxn<'a> {
    pub fn begin(pipeline: &'a WritePipeline, isolation: Isolation<'_>) -> Result<Self> {
        let context = pipeline.context();
        context.check_writable()?;
        let (holds, thread) = match isolation {
            Isolation::Exclusive => (None, None),
            Isolation::Optimistic { holds, .. } => (Some(holds), Some(thread::current().id())),
            #[cfg(feature = "sim")]
            Isolation::Simulated => (Some(&[][..]), None),
        };
        let keeps_all_out = matches!(
            isolation,
            Isolation::Exclusive | Isolation::Optimistic { keeps_all_out: true, .. }
        );
        let mut paused = pipeline.pause();
        paused.check_no_own_txn()?;
        let mut lock = None;
        if keeps_all_out || holds.is_some_and(|holds| !holds.is_empty()) {
            drop(paused);
            // So that it seldom waits for them while others wait for it.
            holds.into_iter().flatten().for_each(|tree| tree.wait_for_writes());
            let turn = lock.insert(pipeline.take_turn()?);
            paused = pipeline.pause();
            turn.open(holds.into_iter().flatten().map(|tree| tree.id).collect(), keeps_all_out);
            if let Some(holds) = holds {
                drop(paused);
                holds.iter().for_each(|tree| tree.wait_for_writes());
                paused = pipeline.pause();
            }
        }
        context.check_writable()?;
        let stamps = context.stamps.begin_txn();
        let snapshot = holds.map(|_| paused.snapshots().begin(thread, stamps.now));
        Ok(Self {
            pipeline,
            now: stamps.now,
            snapshot,
            keeps_all_out,
            work: Work { writes: IndexedBatch::default(), stamps }.into(),
            tables: RefCell::default(),
            has_conflict: false.into(),
            lock,
        })
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// Whether it must be run again.
    pub fn has_conflict(&self) -> bool {
        self.has_conflict.get()
    }

    pub fn tables_read(&self) -> Vec<Arc<LsmTree>> {
        let tables = self.tables.borrow();
        tables
            .values()
            .filter(|table| table.reads.is_some())
            .map(|table| table.tree.clone())
            .collect()
    }

    /// A table with the transaction's writes so far.
    pub fn read_state(&self, tree: &LsmTree) -> Result<ReadState> {
        self.pipeline.context().check_open()?;
        tree.check_exists()?;
        self.note_read(tree)?;
        self.work.borrow_mut().writes.state_of(self.state(tree, self.now)?, tree.id)
    }

    fn note_read(&self, tree: &LsmTree) -> Result<()> {
        self.tree(tree.id).ok_or_else(|| tree.dropped_error())?;
        self.tables
            .borrow_mut()
            .entry(tree.id)
            .and_modify(|table| _ = table.reads.get_or_insert_default());
        Ok(())
    }

    /// Adds writes to what its reads see, or after an error none of them.
    pub fn apply_local(
        &self,
        batch: &WriteBatch,
        conditionals: &mut [ConditionalWrite<'_>],
    ) -> Result<()> {
        // The caller learns whether a condition holds, and may act on that.
        let read = conditionals.iter().flat_map(ConditionalWrite::trees);
        read.filter(|_| !planted!(ConditionIsNoRead)).try_for_each(|tree| self.note_read(tree))?;
        // Its other writes must win over an earlier load too, whose timestamps may lie in the future.
        let written = batch.record.tables().iter().filter_map(|&id| self.tree(id));
        written.filter(|_| self.snapshot.is_none()).for_each(|tree| tree.wait_for_writes());
        let Work { writes, stamps } = &mut *self.work.borrow_mut();
        writes.extend(
            &batch.record,
            conditionals,
            &mut Stamper { stamps, tables: self, must_win: true },
        )
    }

    /// For its commit, which lets the others in.
    pub fn committing(&mut self) -> TxnMode<'_> {
        TxnMode::Owner { lock: self.lock.take(), txn: self }
    }

    /// The tables that its commit must reserve for [`check_reads`](Self::check_reads).
    pub(super) fn tables_to_check(&self) -> Vec<Arc<LsmTree>> {
        self.snapshot.map(|_| self.tables_read()).unwrap_or_default()
    }

    /// Fails unless what it has read is still true at the time `now`.
    pub(super) fn check_reads(
        &self,
        now: Millis,
        lock: Option<&TxnTurn<'_>>,
        record_tables: &[TableId],
    ) -> Result<()> {
        let tables = self.tables.borrow();
        if self.snapshot.is_none() {
            let is_read = |id| tables.get(&id).is_some_and(|table| table.reads.is_some());
            let Some(name) = lock.and_then(|lock| lock.invalidated(is_read)) else {
                return Ok(());
            };
            let message = format!("table {name} was loaded or truncated during the transaction");
            return Err(Error::new(ErrorKind::ConditionFailed, message));
        }
        for Touched { tree, state, reads } in tables.values() {
            let Some((earlier, reads)) = state.as_ref().zip(reads.as_ref()) else { continue };
            if planted!(WriteSkew) && !record_tables.contains(&tree.id) {
                continue;
            }
            // Others may have acted on the absence of a cell that has expired, in any table, unless all were kept out.
            let until =
                if self.keeps_all_out || planted!(ExpiryIsNoConflict) { self.now } else { now };
            let may_have_changed =
                !tree.is_still(earlier) || until > self.now && earlier.version.may_expire();
            if may_have_changed && !reads.holds([earlier, &tree.read_state_at(self.now)], until)? {
                return Err(self.conflict(tree));
            }
        }
        Ok(())
    }

    fn conflict(&self, tree: &LsmTree) -> Error {
        self.has_conflict.set(true);
        let message = format_args!(
            "table {} has changed under the transaction, which will run again",
            tree.name
        );
        Error::new(ErrorKind::ConditionFailed, message)
    }
}

impl Tables for WriteTxn<'_> {
    fn tree(&self, id: TableId) -> Option<Arc<LsmTree>> {
        let mut tables = self.tables.borrow_mut();
        if let Some(table) = tables.get(&id) {
            return Some(table.tree.clone());
        }
        let tree = self.pipeline.pause().tree(id)?;
        tables.insert(id, Touched { tree: tree.clone(), state: None, reads: None });
        Some(tree)
    }

    fn state(&self, tree: &LsmTree, now: Millis) -> Result<ReadState> {
        let Some(snapshot) = self.snapshot else {
            // A commit or a load that took its stamps before the transaction began comes first, so it must be seen.
            if !planted!(TransactionMissesLoad) {
                tree.wait_for_writes();
            }
            return Ok(tree.read_state_at(now));
        };
        self.tree(tree.id);
        let mut tables = self.tables.borrow_mut();
        let table = tables.get_mut(&tree.id).ok_or_else(|| tree.dropped_error())?;
        if table.state.is_none() {
            table.state = self.pipeline.pause().snapshots().state_of(snapshot, tree);
        }
        let Some(state) = &table.state else {
            tree.ingest.wait();
            return Err(self.conflict(tree));
        };
        Ok(ReadState { read_set: table.reads.clone(), ..state.clone() })
    }
}

impl Drop for WriteTxn<'_> {
    fn drop(&mut self) {
        self.lock = None;
        let snapshot = self.snapshot.and_then(|id| self.pipeline.pause().snapshots().end(id));
        drop(snapshot);
        self.pipeline.context().stamps.end_txn(self.now);
    }
}
