//! A transaction's turn: from its start to its commit, no other commit gets in.
//!
//! It does not hold the commit lock, so flushes, syncs and snapshots go on. Loads and truncations go
//! on too, since they hold locks that the transaction's thread may want. One that changes a table which
//! the transaction has read fails its commit.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::commit::{Stamps, Writer};
use super::steps::{Assembly, Rules};
use super::{Engine, Step, Tree};
use crate::error::{Error, ErrorKind, Result};
use crate::sstable::Purpose;
use crate::threading::{MutexGuard, thread};
use crate::time::Millis;
use crate::tree::Moment;
use crate::wal::{Record, TableId};

/// What the commit lock knows of the transaction that has its turn.
pub(super) struct Holder {
    thread: thread::ThreadId,
    /// The tables that were loaded or truncated since it began.
    upset: Vec<TableId>,
}

impl Writer {
    pub(super) fn upset(&mut self, table: TableId) {
        self.holder.iter_mut().for_each(|holder| holder.upset.push(table));
    }
}

pub(crate) struct Turn<'a> {
    engine: &'a Engine,
    work: RefCell<Work>,
    _lock: MutexGuard<'a, ()>,
}

struct Work {
    /// The writes so far, for the transaction's own reads. The commit stamps them anew.
    assembly: Assembly,
    stamps: Stamps,
    read: SmallVec<[TableId; 8]>,
}

impl Engine {
    pub fn begin_turn(&self) -> Result<Turn<'_>> {
        self.check_open()?;
        let _lock = self.wait_for_turn()?;
        let mut writer = self.writer.lock();
        self.check_writable()?;
        writer.holder = Some(Holder { thread: thread::current().id(), upset: Vec::new() });
        let mut began = self.turn_began.lock();
        let (stamps, (assembly, read)) = (self.next_stamps(), Default::default());
        *began = Some(stamps.now);
        Ok(Turn { engine: self, work: Work { assembly, stamps, read }.into(), _lock })
    }

    /// The time up to which expired cells may be purged. A transaction reads each table's latest view,
    /// and must still find there what lived when it began.
    pub fn purge_time(&self) -> Millis {
        let began = self.turn_began.lock();
        let time = self.clock.time();
        let trusted = if planted!(PurgeTrustsLeap) { time.now } else { time.trusted };
        trusted.min(began.filter(|_| !planted!(PurgeIgnoresTransaction)).unwrap_or(Millis::NEVER))
    }

    /// No transaction is open while the guard is held.
    #[inline(never)]
    pub(super) fn wait_for_turn(&self) -> Result<MutexGuard<'_, ()>> {
        if let Some(turn) = self.turn.try_lock() {
            return Ok(turn);
        }
        let holder = self.writer.lock().holder.as_ref().map(|holder| holder.thread);
        if holder == Some(thread::current().id()) {
            return Err(Error::invalid(
                "this thread has a transaction open, and would wait for itself: \
                 write through that transaction, or end it first",
            ));
        }
        Ok(self.turn.lock())
    }
}

impl Turn<'_> {
    pub fn now(&self) -> Millis {
        self.work.borrow().stamps.now
    }

    /// A table with the writes so far.
    pub fn moment(&self, tree: &Tree) -> Result<Moment> {
        self.engine.check_open()?;
        tree.check_exists()?;
        let Work { assembly, stamps, read } = &mut *self.work.borrow_mut();
        if !read.contains(&tree.id) {
            read.push(tree.id);
        }
        // A load that took its stamps before the turn began must be seen.
        if tree.arrival.floor().is_some() && !planted!(TransactionMissesLoad) {
            tree.arrival.wait();
        }
        Ok(Moment { purpose: Purpose::Write, ..Moment::new(assembly.view_of(tree)?, stamps.now) })
    }

    /// Adds writes to what its reads see, or after an error none of them.
    pub fn rehearse(&self, record: &Record, steps: &mut [Step<'_>]) -> Result<()> {
        let tree_of = |id| self.engine.writer.lock().tables.get(&id).map(|(tree, _)| tree.clone());
        // Its writes must win over a load that came before, whose timestamps may lie in the future.
        let written: Vec<_> = record.tables().iter().filter_map(|&id| tree_of(id)).collect();
        let trees = steps.iter().map(|step| step.tree).chain(written.iter().map(|tree| &**tree));
        trees.filter(|tree| tree.arrival.floor().is_some()).for_each(|tree| tree.arrival.wait());
        let Work { assembly, stamps, read } = &mut *self.work.borrow_mut();
        // The caller learns whether a condition holds, and may act on that.
        read.extend(steps.iter().filter(|_| !planted!(ConditionIsNoRead)).map(|step| step.tree.id));
        read.sort_unstable();
        read.dedup();
        assembly.extend(record, steps, stamps, &Rules { tree_of: &tree_of, must_win: true })
    }

    pub(super) fn check_reads(&self, writer: &Writer) -> Result<()> {
        let mut upset = writer.holder.iter().flat_map(|holder| &holder.upset);
        let Some(table) = upset.find(|table| self.work.borrow().read.contains(table)) else {
            return Ok(());
        };
        let name = writer.tables.get(table).map_or("", |(tree, _)| &tree.name);
        let message = format!("table {name} was loaded or truncated during the transaction");
        Err(Error::new(ErrorKind::ConditionFailed, message))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.engine.writer.lock().holder = None;
        *self.engine.turn_began.lock() = None;
    }
}
