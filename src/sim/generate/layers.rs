//! Draws several writes to one row, with flushes, merges and steps of the clock between them.
//!
//! Independent writes seldom meet in one cell, and most faults of a purge or a merge show only when they do.

use super::Generator;
use crate::sim::history::{Api, Change, Edit, GRACE_MILLIS, Op, Pace, SKEWS, Update, Write};
use crate::sim::layout::{Column, Derived, Element, Key, StrategyChoice, TableNumber, Tuning};
use crate::sim::values::TEXTS_PER_SIZE;

const GRACE_PASSES: Op = Op::MoveClock(3 * GRACE_MILLIS as i32);

pub(super) fn edit_of(table: TableNumber, key: Key, edit: (Column, Edit)) -> Write {
    Write::new(table, key, Change::Update(Update { edits: vec![edit], ..Update::default() }))
}

impl Generator<'_> {
    /// Layers versions in files and memory, lets them die, and compacts some of them. That is where a purge
    /// can bring back what was deleted.
    pub(super) fn bury(&mut self) {
        let (table, key) = (self.table(), self.key());
        for _ in 0..2 + self.draw.below(2) {
            let write = self.rival_write(table, key);
            self.ops.extend([Op::Write(write, None), Op::Flush]);
        }
        if self.draw.percent(50) {
            self.ops.pop();
        }
        self.ops.push(Op::MoveClock(GRACE_MILLIS as i32 * self.draw.pick(&[3, 1, 0])));
        let files = if self.draw.percent(30) { u16::MAX } else { self.draw.word() };
        self.ops.push(Op::Merge(table, files, Pace::AtOnce));
        self.get(table, key);
    }

    /// The later write has the older timestamp, so a file hides what is in a memtable.
    pub(super) fn bury_from_memory(&mut self) {
        let (table, key) = (self.table(), self.key());
        let newer = Write { skew: Some(0), ..self.rival_write(table, key) };
        let older = Write {
            skew: Some(*SKEWS.start()),
            ..Write::new(table, key, Change::Put(self.cells()))
        };
        self.ops.extend([Op::Write(newer, None), Op::Flush, Op::Write(older, None), GRACE_PASSES]);
        // No tombstone is purged until the engine's own stamps have passed it.
        let later = Write::new(table, self.key(), Change::Increment(1));
        self.ops.extend([Op::Write(later, None), Op::Merge(table, u16::MAX, Pace::AtOnce)]);
        self.get(table, key);
    }

    /// Edits each column twice: to the same value with another time to live, to more of it, or back.
    pub(super) fn write_twice(&mut self) {
        let (table, key) = (self.table(), self.key());
        let mut edits = [Vec::new(), Vec::new()];
        for column in self.mix.columns.clone() {
            let adding = if column.is_collection() { Edit::Add } else { Edit::Set };
            let entries = self.entries(column);
            edits[0].push((column, adding(entries.clone())));
            edits[1].push((
                column,
                match self.draw.below(4) {
                    0 => adding(entries),
                    1 | 2 => adding(self.entries(column)),
                    _ if column.is_collection() => Edit::Subtract(entries),
                    _ => Edit::Set(Vec::new()),
                },
            ));
        }
        let mut ttls = [None, Some(1000), Some(0), Some(1000), Some(5000)]
            .into_iter()
            .cycle()
            .skip(self.draw.below(5) as usize);
        let [first, second] = edits.map(|edits| {
            let api = if self.draw.percent(70) { Api::Cql } else { Api::Rust };
            let update = Change::Update(Update { edits, ..Update::default() });
            Op::Write(
                Write { api, ttl: ttls.next().flatten(), ..Write::new(table, key, update) },
                None,
            )
        });
        // It is there for these writes only, unless the history has indexes and views anyway.
        let repeats =
            self.mix.columns.iter().rfind(|column| matches!(column, Column::Attrs | Column::Items));
        let derived = match repeats.copied().filter(|_| self.draw.percent(50)) {
            Some(column) => Some(Derived::Index(column)),
            None => self.draw.percent(30).then(|| self.derived()),
        };
        self.ops.extend(derived.map(|derived| Op::Derive(table, derived, Pace::AtOnce)));
        match self.draw.below(5) {
            0 => self.ops.extend([first, second]),
            1 | 2 if self.come_back_at.is_none() => {
                self.ops.extend([Op::Leap(1), first, Op::ComeBack, second])
            }
            _ => self.ops.extend([first, Op::Flush, second, GRACE_PASSES, Op::Flush]),
        }
        self.ops.extend([Op::CheckTable(table), Op::MoveClock(1000), Op::CheckTable(table)]);
        self.ops.extend(
            derived
                .filter(|_| self.mix.derived == 0)
                .map(|derived| Op::DropDerived(table, derived)),
        );
    }

    /// Leaves two versions of some rows in blob files.
    pub(super) fn layer_large_rows(&mut self) {
        let table = self.table();
        let tuning =
            Tuning { strategy: StrategyChoice::Idle, apart_bytes: Some(0), ..self.tuning() };
        self.ops.push(Op::Tune(table, tuning));
        let keys = [self.key(), self.key()];
        for version in 0..2 {
            let cells =
                vec![Element { column: Column::A, key: 0, value: 4 * TEXTS_PER_SIZE + version }];
            self.push_batch(
                keys.map(|key| Write::new(table, key, Change::Put(cells.clone()))).into(),
            );
            self.ops.push(Op::Flush);
        }
    }

    /// Edits each row that release 0.1 has written, and lets those expire that were to.
    pub(super) fn edit_old_rows(&mut self) {
        let table = self.table();
        let edit =
            |at: u8| edit_of(table, Key(1 + at % 2, 1 + at), (Column::A, Edit::Set(vec![(0, 0)])));
        self.push_batch((0..6).map(edit).collect());
        self.ops.extend([Op::MoveClock(5000), Op::CheckTable(table)]);
    }
}
