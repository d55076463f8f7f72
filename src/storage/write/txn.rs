//! An exclusive transaction: from its start to its commit, no other commit gets in.
//!
//! It does not hold the commit lock, so flushes, syncs and snapshots go on. Loads and truncations go on
//! too, since they hold locks that the transaction's thread may want. One that changes a table which the
//! transaction has read fails its commit.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::conditional::{ConditionalWrite, IndexedBatch, Stamper, TreeOf};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::batch::WriteBatch;
use crate::storage::context::{CommitStamps, Context};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::read::ReadState;
use crate::storage::wal::TableId;
use crate::threading::{AtomicBool, Mutex, MutexGuard, rank, thread};
use crate::time::Millis;

#[derive(Default)]
pub(super) struct TxnLock {
    lock: Mutex<rank::Transaction, ()>,
    /// It spares a commit the two locks while no transaction is open. It is set under the commit lock.
    is_open: AtomicBool,
    owner: Mutex<rank::TxnOwner, Option<TxnOwner>>,
}

struct TxnOwner {
    thread: thread::ThreadId,
    /// The tables that were loaded or truncated since the transaction began, with their names.
    invalidated: Vec<(TableId, String)>,
}

/// No transaction is open while it is held.
pub(super) struct NoTxn<'a>(Option<MutexGuard<'a, ()>>);

impl Drop for NoTxn<'_> {
    /// A thread that runs one transaction after the other would starve all writers.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(MutexGuard::unlock_fair);
    }
}

impl TxnLock {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }

    #[inline(never)]
    pub fn wait(&self) -> Result<NoTxn<'_>> {
        if self.owner.lock().as_ref().is_some_and(|owner| owner.thread == thread::current().id()) {
            let advice = "write through that transaction, or end it first";
            let fault = "this thread has a transaction open, and would wait for itself";
            return Err(Error::invalid(format_args!("{fault}: {advice}")));
        }
        Ok(NoTxn(Some(self.lock.lock())))
    }

    /// The caller holds the commit lock, so no commit is halfway.
    pub fn open<'a>(
        &'a self,
        held: NoTxn<'a>,
        context: &'a Context,
        tree_of: Box<TreeOf<'a>>,
    ) -> WriteTxn<'a> {
        *self.owner.lock() =
            Some(TxnOwner { thread: thread::current().id(), invalidated: Vec::new() });
        self.is_open.store(true, Release);
        let stamps = context.stamps.begin_txn();
        let work = Work { writes: IndexedBatch::default(), stamps, read: BTreeSet::new() };
        WriteTxn { lock: self, context, tree_of, work: work.into(), _held: held }
    }

    pub fn invalidate(&self, tree: &LsmTree) {
        if let Some(owner) = &mut *self.owner.lock() {
            owner.invalidated.push((tree.id, tree.name.clone()));
        }
    }
}

pub(crate) struct WriteTxn<'a> {
    lock: &'a TxnLock,
    context: &'a Context,
    tree_of: Box<TreeOf<'a>>,
    work: RefCell<Work>,
    _held: NoTxn<'a>,
}

struct Work {
    /// They are there for the transaction's own reads. The commit stamps them anew.
    writes: IndexedBatch,
    stamps: CommitStamps,
    read: BTreeSet<TableId>,
}

impl WriteTxn<'_> {
    pub fn now(&self) -> Millis {
        self.work.borrow().stamps.now
    }

    /// A table with the transaction's writes so far.
    pub fn read_state(&self, tree: &LsmTree) -> Result<ReadState> {
        self.context.check_open()?;
        tree.check_exists()?;
        let Work { writes, stamps, read } = &mut *self.work.borrow_mut();
        read.insert(tree.id);
        // A load that took its stamps before the transaction began comes first, so it must be seen.
        if !planted!(TransactionMissesLoad) {
            tree.ingest.wait();
        }
        Ok(ReadState::new(writes.version_of(tree)?, stamps.now))
    }

    /// Adds writes to what its reads see, or after an error none of them.
    pub fn apply_local(
        &self,
        batch: &WriteBatch,
        conditionals: &mut [ConditionalWrite<'_>],
    ) -> Result<()> {
        let Work { writes, stamps, read } = &mut *self.work.borrow_mut();
        for tree in conditionals.iter().flat_map(ConditionalWrite::trees) {
            // The caller learns whether a condition holds, and may act on that.
            read.extend((!planted!(ConditionIsNoRead)).then_some(tree.id));
            tree.ingest.wait();
        }
        // Its other writes must win over an earlier load too, whose timestamps may lie in the future.
        let written = batch.record.tables().iter().filter_map(|&id| (self.tree_of)(id));
        written.for_each(|tree| tree.ingest.wait());
        let stamper = &mut Stamper { stamps, tree_of: &*self.tree_of, must_win: true };
        writes.extend(&batch.record, conditionals, stamper)
    }

    pub(super) fn check_reads(&self) -> Result<()> {
        let owner = self.lock.owner.lock();
        let mut invalidated = owner.iter().flat_map(|owner| &owner.invalidated);
        let Some((_, name)) = invalidated.find(|(id, _)| self.work.borrow().read.contains(id))
        else {
            return Ok(());
        };
        let message = format!("table {name} was loaded or truncated during the transaction");
        Err(Error::new(ErrorKind::ConditionFailed, message))
    }
}

impl Drop for WriteTxn<'_> {
    fn drop(&mut self) {
        self.lock.is_open.store(false, Release);
        *self.lock.owner.lock() = None;
        self.context.stamps.end_txn();
    }
}
