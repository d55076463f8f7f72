//! Keeps other commits out for a transaction: all of them, or those that touch some tables.
//!
//! It is not the commit lock, so flushes, syncs and snapshots go on. Loads and truncations go on too, since they hold
//! locks that the transaction's thread may want.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::wal::TableId;
use crate::threading::{AtomicBool, Mutex, MutexGuard, rank, thread};

#[derive(Default)]
pub(super) struct TxnLock {
    lock: Mutex<rank::Transaction, ()>,
    /// It spares a commit the two locks while no transaction is open. It is set under the commit lock.
    is_open: AtomicBool,
    owner: Mutex<rank::TxnOwner, Option<TxnOwner>>,
}

struct TxnOwner {
    thread: thread::ThreadId,
    /// `None` for all.
    tables: Option<BTreeSet<TableId>>,
    /// The tables that were loaded or truncated since the transaction began, with their names.
    invalidated: Vec<(TableId, String)>,
}

/// No other thread's transaction keeps commits out while it is held.
pub(crate) struct NoTxn<'a> {
    lock: &'a TxnLock,
    guard: Option<MutexGuard<'a, ()>>,
}

pub(super) fn would_wait_for_itself() -> Error {
    let advice = "write through that transaction, or end it first";
    Error::invalid(format_args!(
        "this thread has a transaction open, and would wait for itself: {advice}"
    ))
}

impl TxnLock {
    #[inline]
    pub fn keeps_out(&self, mut tables: impl Iterator<Item = TableId>) -> bool {
        self.is_open.load(Acquire)
            && self.owner.lock().as_ref().is_some_and(|owner| {
                owner.tables.as_ref().is_none_or(|own| tables.any(|table| own.contains(&table)))
            })
    }

    #[inline(never)]
    pub fn wait(&self, timeout: Option<Duration>) -> Result<NoTxn<'_>> {
        if self.owner.lock().as_ref().is_some_and(|owner| owner.thread == thread::current().id()) {
            return Err(would_wait_for_itself());
        }
        let guard = self.lock.lock_within(timeout).ok_or_else(|| {
            let timeout = timeout.unwrap_or_default();
            let message =
                format_args!("other threads' transactions have held the database for {timeout:?}");
            Error::new(ErrorKind::TimedOut, message)
        })?;
        Ok(NoTxn { lock: self, guard: Some(guard) })
    }

    pub fn invalidate(&self, tree: &LsmTree) {
        if let Some(owner) = &mut *self.owner.lock() {
            owner.invalidated.push((tree.id, tree.name.clone()));
        }
    }
}

impl NoTxn<'_> {
    /// Keeps out the commits that touch these tables, or all. The caller holds the commit lock.
    pub(super) fn open(&self, tables: Option<BTreeSet<TableId>>) {
        let thread = thread::current().id();
        *self.lock.owner.lock() = Some(TxnOwner { thread, tables, invalidated: Vec::new() });
        self.lock.is_open.store(true, Release);
    }

    /// The name of a table among those that `is_read` picks which has been loaded or truncated since it was opened.
    pub(super) fn invalidated(&self, is_read: impl Fn(TableId) -> bool) -> Option<String> {
        let owner = self.lock.owner.lock();
        let mut invalidated = owner.iter().flat_map(|owner| &owner.invalidated);
        invalidated.find(|(id, _)| is_read(*id)).map(|(_, name)| name.clone())
    }
}

impl Drop for NoTxn<'_> {
    fn drop(&mut self) {
        if self.lock.is_open.load(Acquire) {
            self.lock.is_open.store(false, Release);
            *self.lock.owner.lock() = None;
        }
        // A thread that runs one transaction after the other would else starve all writers.
        self.guard.take().into_iter().for_each(MutexGuard::unlock_fair);
    }
}
