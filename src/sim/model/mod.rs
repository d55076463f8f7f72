//! What a database should hold, in the plainest terms. It shares no code with the engine.
//!
//! It keeps one winner for each cell, and never purges. A table has few keys, so a range delete simply
//! deletes each of them. Indexes and views are not kept, since they follow from the rows.

mod read;
mod row;
mod write;

use std::collections::BTreeMap;
use std::rc::Rc;

pub(super) use read::{PartitionOrder, rows_through};
use row::Row;
use write::Timing;

use super::history::{Dropped, Op, Write};
use super::layout::{Cells, Column, Key, Layout, TableNumber};

/// How far before its return to the present a restamp puts what was written during a leap.
pub(super) const BACKDATING_MILLIS: i64 = 1000;

/// A millisecond, and the order within it.
type Stamp = (i64, u64);
/// A caller's timestamp lies above all the engine's stamps of its millisecond.
const CALLERS_ORDER: u64 = 1 << 62;
const NEVER: i64 = i64::MAX;

/// Cheap to clone, since a copy is kept of each state that a crash may bring back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Model {
    pub tables: BTreeMap<TableNumber, Rc<Table>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Table {
    pub layout: Rc<Layout>,
    rows: BTreeMap<Key, Rc<Row>>,
    /// When each column was last dropped. A write to it with an earlier timestamp has no effect.
    dropped: BTreeMap<Column, Stamp>,
}

/// When a commit happens.
#[derive(Debug, Clone, Copy)]
pub(super) struct When {
    /// The database's time, which gives the stamps.
    pub now: i64,
    /// The time by which it reads, and from which its times to live count. A transaction's is that of its start.
    pub began: i64,
    /// The time by which callers choose their timestamps.
    pub callers_now: i64,
    /// It rises with each commit.
    pub commit: u64,
    pub kind: CommitKind,
    /// It is a load, or overtakes one. So an older write may follow a newer.
    pub is_out_of_order: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitKind {
    Batch,
    /// All of its writes have one stamp.
    CqlBatch,
    Transaction,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Sum(i64),
    ConditionFailed,
    /// It names a position that the list does not have.
    Refused,
}

impl Outcome {
    pub fn has_written(self) -> bool {
        matches!(self, Self::Done | Self::Sum(_))
    }
}

/// What is left of a row after FIFO has discarded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Remains {
    pub cells: Cells,
    pub has_marker: bool,
}

impl Model {
    pub fn layouts(&self) -> Vec<(TableNumber, &Layout)> {
        self.tables.iter().map(|(&number, table)| (number, &*table.layout)).collect()
    }

    /// Applies an operation that creates, alters, truncates or drops.
    pub fn change_schema(&mut self, op: &Op, when: When) {
        match *op {
            Op::Create(table, ref layout, _) => {
                let empty = Table {
                    layout: layout.clone().into(),
                    rows: BTreeMap::new(),
                    dropped: BTreeMap::new(),
                };
                self.tables.insert(table, Rc::new(empty));
            }
            Op::AddColumn(table, column) => {
                self.alter(table, |layout| _ = layout.columns.insert(column))
            }
            Op::DropColumn(table, column, dropped) => {
                let stamp = match dropped {
                    Dropped::Now => (when.now, when.commit << 20),
                    Dropped::AsOfTimestamp => (when.now - 1, u64::MAX),
                };
                self.change(table, |table| table.drop_column(column, stamp));
            }
            Op::Derive(table, derived, _) => {
                self.alter(table, |layout| _ = layout.derived.insert(derived))
            }
            Op::DropDerived(table, derived) => {
                self.alter(table, |layout| _ = layout.derived.remove(&derived))
            }
            Op::SetDefaultTtl(table, ttl) => self.alter(table, |layout| layout.default_ttl = ttl),
            Op::Truncate(table) => self.change(table, |table| table.rows.clear()),
            Op::Drop(table) => _ = self.tables.remove(&table),
            _ => {}
        }
    }

    fn change(&mut self, table: TableNumber, change: impl FnOnce(&mut Table)) {
        self.tables.get_mut(&table).map(Rc::make_mut).map(change);
    }

    fn alter(&mut self, table: TableNumber, alter: impl FnOnce(&mut Layout)) {
        self.change(table, |table| alter(Rc::make_mut(&mut table.layout)));
    }

    /// The model in which each row of a table has forgotten its oldest writes, so that `remains` is
    /// left. Otherwise, a key of which that cannot be.
    pub fn forgetting(
        &self,
        table: TableNumber,
        remains: &BTreeMap<Key, Remains>,
        now: i64,
    ) -> Result<Self, Key> {
        let mut model = self.clone();
        let Some(table) = model.tables.get_mut(&table).map(Rc::make_mut) else { return Ok(model) };
        if let Some(&revived) = remains.keys().find(|key| !table.rows.contains_key(key)) {
            return Err(revived);
        }
        for (key, row) in &mut table.rows {
            while row.remains(now).as_ref() != remains.get(key) {
                Rc::make_mut(row).forget_oldest().ok_or(*key)?;
            }
        }
        Ok(model)
    }

    /// The clock has come back to `now`, and what was written after that counts as written just before.
    pub fn restamp(&mut self, now: i64) {
        let tables = self.tables.values_mut().map(Rc::make_mut);
        for row in
            tables.flat_map(|table| table.rows.values_mut()).filter(|row| row.newest().0 >= now)
        {
            Rc::make_mut(row).lower_stamps(now, now - BACKDATING_MILLIS);
        }
    }

    /// Applies all of the writes or none, and returns what the last one reports.
    pub fn commit(&mut self, writes: &[Write], when: When) -> Outcome {
        let has_read = when.kind == CommitKind::Transaction
            || writes.iter().any(|write| write.change.reads_first());
        let before = has_read.then(|| self.clone());
        let mut outcome = Outcome::Done;
        for (write, position) in writes.iter().zip(1..) {
            let own_order = (when.commit << 20) + 4 * position;
            let stamp = match write.skew {
                Some(skew) => (when.callers_now + i64::from(skew), CALLERS_ORDER),
                None if when.kind == CommitKind::CqlBatch => (when.now, (when.commit << 20) + 4),
                None => (when.now, own_order),
            };
            let timing = Timing {
                stamp,
                must_win: has_read && write.skew.is_none(),
                now: when.began,
                list_place: 4 * own_order.cast_signed(),
                keeps_tombstones: when.is_out_of_order || when.kind == CommitKind::CqlBatch,
            };
            self.change(write.table, |table| outcome = table.write(write, timing));
            if !outcome.has_written() {
                *self = before.unwrap_or_else(|| unreachable!("only a write that reads can fail"));
                break;
            }
        }
        outcome
    }
}

impl Table {
    fn drop_column(&mut self, column: Column, stamp: Stamp) {
        Rc::make_mut(&mut self.layout).columns.remove(&column);
        self.rows.values_mut().for_each(|row| Rc::make_mut(row).drop_column(column));
        let dropped = self.dropped.entry(column).or_default();
        *dropped = stamp.max(*dropped);
    }

    pub fn has_stamps_from(&self, millis: i64) -> bool {
        self.rows.values().any(|row| row.newest().0 >= millis)
    }

    /// Whether a caller has given it a timestamp that the engine's stamps have not passed yet.
    pub fn has_stamps_after(&self, now: i64) -> bool {
        self.rows.values().any(|row| row.newest() >= (now, CALLERS_ORDER - 1))
    }
}
