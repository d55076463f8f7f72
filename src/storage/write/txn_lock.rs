//! Keeps other commits out for a transaction: all of them, or those that touch some tables.
//!
//! It is not the commit lock, so flushes, syncs and snapshots go on. Beside an exclusive one, loads and
//! truncations go on too.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::wal::TableId;
use crate::threading::{
    AtomicBool, Mutex, MutexGuard, ReadGuard, RwLock, WriteGuard, rank, thread,
};

#[derive(Default)]
pub(super) struct TxnLock {
    /// Transactions take turns at this.
    turn: Mutex<rank::Transaction, ()>,
    /// The one whose turn it is shuts this, and commits wait at it. So they wait for one transaction at most, and all go on together.
    gate: RwLock<rank::Transaction, ()>,
    /// It spares a commit the locks while no transaction is open. It is set under the commit lock.
    is_open: AtomicBool,
    owner: Mutex<rank::TxnOwner, Option<TxnOwner>>,
}

struct TxnOwner {
    thread: thread::ThreadId,
    /// Those of an optimistic one. Loads and truncations of them wait too.
    held: BTreeSet<TableId>,
    keeps_all_out: bool,
    /// The tables that were loaded or truncated since the transaction began, with their names.
    invalidated: Vec<(TableId, String)>,
}

/// No other thread's transaction keeps commits out while it is held.
pub(crate) type NoTxn<'a> = ReadGuard<'a, ()>;

/// One transaction's turn to keep commits out.
pub(crate) struct TxnTurn<'a> {
    lock: &'a TxnLock,
    guards: Option<(MutexGuard<'a, ()>, WriteGuard<'a, ()>)>,
}

pub(super) fn would_wait_for_itself() -> Error {
    let advice = "write through that transaction, or end it first";
    Error::invalid(format_args!(
        "this thread has a transaction open, and would wait for itself: {advice}"
    ))
}

fn timed_out(timeout: Option<Duration>) -> Error {
    let timeout = timeout.unwrap_or_default();
    Error::new(
        ErrorKind::TimedOut,
        format_args!("other threads' transactions have held the database for {timeout:?}"),
    )
}

impl TxnLock {
    #[inline]
    pub fn keeps_out(&self, mut tables: impl Iterator<Item = TableId>) -> bool {
        self.is_open.load(Acquire)
            && self.owner.lock().as_ref().is_some_and(|owner| {
                owner.keeps_all_out || tables.any(|table| owner.held.contains(&table))
            })
    }

    /// Whether an optimistic transaction is keeping the table's writers out.
    pub fn holds(&self, table: TableId) -> bool {
        self.owner.lock().as_ref().is_some_and(|owner| {
            owner.held.contains(&table) || owner.keeps_all_out && !owner.held.is_empty()
        })
    }

    pub fn wait(&self, timeout: Option<Duration>) -> Result<NoTxn<'_>> {
        self.check_not_own()?;
        self.gate.read_within(timeout).ok_or_else(|| timed_out(timeout))
    }

    pub fn take_turn(&self, timeout: Option<Duration>) -> Result<TxnTurn<'_>> {
        self.check_not_own()?;
        let turn = self.turn.lock_within(timeout).ok_or_else(|| timed_out(timeout))?;
        Ok(TxnTurn { lock: self, guards: Some((turn, self.gate.write())) })
    }

    fn check_not_own(&self) -> Result<()> {
        let is_own =
            self.owner.lock().as_ref().is_some_and(|owner| owner.thread == thread::current().id());
        if is_own { Err(would_wait_for_itself()) } else { Ok(()) }
    }

    pub fn invalidate(&self, tree: &LsmTree) {
        if let Some(owner) = &mut *self.owner.lock() {
            owner.invalidated.push((tree.id, tree.name.clone()));
        }
    }
}

impl TxnTurn<'_> {
    /// Keeps out the commits that touch these tables, or all. The caller holds the commit lock.
    pub(super) fn open(&self, held: BTreeSet<TableId>, keeps_all_out: bool) {
        let thread = thread::current().id();
        *self.lock.owner.lock() =
            Some(TxnOwner { thread, held, keeps_all_out, invalidated: Vec::new() });
        self.lock.is_open.store(true, Release);
    }

    /// The name of a table among those that `is_read` picks which has been loaded or truncated since it was opened.
    pub(super) fn invalidated(&self, is_read: impl Fn(TableId) -> bool) -> Option<String> {
        let owner = self.lock.owner.lock();
        let mut invalidated = owner.iter().flat_map(|owner| &owner.invalidated);
        invalidated.find(|(id, _)| is_read(*id)).map(|(_, name)| name.clone())
    }
}

impl Drop for TxnTurn<'_> {
    fn drop(&mut self) {
        self.lock.is_open.store(false, Release);
        *self.lock.owner.lock() = None;
        // A thread that runs one transaction after the other would else starve the others.
        if let Some((turn, gate)) = self.guards.take() {
            gate.unlock_fair();
            turn.unlock_fair();
        }
    }
}
