//! Draws writes and reads.

use std::ops::Bound;

use super::{Generator, SNAPSHOT_SLOTS};
use crate::Durability;
use crate::engine::Task;
use crate::sim::draw::Draw;
use crate::sim::history::{
    COLUMNS, Cells, Change, Condition, EVERYTHING, Edge, Expected, KEYS, Key, Op, Range, Read,
    SKEWS, Scope, TableNumber, Update, Walk, Write,
};
use crate::sim::values::TEXTS_PER_SIZE;

/// What stays the same through one history. Chances are in percent.
pub(super) struct Habits {
    pub tables: u8,
    /// For each part of the key, the lowest in use and how many are.
    keys: [(u8, u8); 2],
    /// Of the kinds of [`Change`], in their order.
    changes: [u32; 7],
    text_sizes: [u32; 6],
    ttl_chance: u32,
    skew_chance: u32,
    sync_chance: u32,
}

impl Habits {
    pub fn draw(draw: &mut Draw<'_>) -> Self {
        let mut changes = [10, 8, 2, 2, 4, 3, 1].map(|weight| weight * draw.pick(&[1, 1, 0, 3]));
        changes[0] += 1;
        Self {
            tables: draw.pick(&[1, 2, 2, 3, 4]),
            keys: [[1, 2, 4, KEYS], [2, 6, KEYS, KEYS]].map(|counts| {
                let count = draw.pick(&counts);
                (draw.byte_below(KEYS - count + 1), count)
            }),
            changes,
            text_sizes: draw.pick(&[[1, 10, 10, 0, 0, 0], [1, 8, 8, 8, 1, 0], [1, 8, 8, 8, 4, 1]]),
            ttl_chance: draw.pick(&[0, 10, 40, 90]),
            skew_chance: draw.pick(&[0, 30, 80]),
            sync_chance: draw.pick(&[0, 10, 50]),
        }
    }
}

impl Generator<'_> {
    pub(super) fn write(&mut self) {
        let write = self.any_write();
        self.ops
            .push(Op::Write(write, self.draw.maybe(self.habits.sync_chance, |_| Durability::Sync)));
    }

    pub(super) fn batch(&mut self) {
        let writes = (0..self.draw.pick(&[2, 2, 3, 6, 0])).map(|_| self.any_write()).collect();
        if self.draw.percent(60) {
            return self.push_batch(writes);
        }
        let durability = self.durability();
        self.ops.push(Op::Transaction(writes, self.draw.percent(85).then_some(durability)));
    }

    /// Writes a stretch of rows, so that scans, blocks and spans have something to cross.
    pub(super) fn fill(&mut self) {
        let (table, Key(partition, clustering)) = (self.table(), self.key());
        let across_partitions = self.draw.percent(25);
        let writes = (self.draw.byte_below(KEYS / 2)..KEYS).map(|at| {
            let key = if across_partitions { Key(at, clustering) } else { Key(partition, at) };
            let change = Change::Put(self.cells());
            self.timed(table, key, change)
        });
        let writes = writes.collect();
        self.push_batch(writes);
    }

    /// Kills all of a partition but its last row, and scans over the dead.
    pub(super) fn crawl(&mut self) {
        let (table, Key(partition, _)) = (self.table(), self.key());
        let write =
            |at, change| Write { table, key: Key(partition, at), change, ttl: Some(0), skew: None };
        let puts = (0..KEYS).map(|at| write(at, Change::Put(self.cells()))).collect();
        self.push_batch(puts);
        self.ops.push(Op::Flush);
        self.push_batch((0..KEYS - 1).map(|at| write(at, Change::Delete)).collect());
        self.ops.extend(self.draw.percent(70).then_some(Op::Flush));
        let scan = Read::Scan(table, Scope::Partition(partition, EVERYTHING), Walk::FORWARD);
        self.ops.extend([Op::Read(scan, None), Op::Read(scan, None)]);
        self.step(Task::Compaction);
    }

    fn push_batch(&mut self, writes: Vec<Write>) {
        let durability = self.durability();
        self.ops.push(Op::Batch(writes, durability));
    }

    fn durability(&mut self) -> Durability {
        let sync = self.draw.percent(self.habits.sync_chance);
        if sync { Durability::Sync } else { Durability::Process }
    }

    pub(super) fn any_write(&mut self) -> Write {
        let (table, key) = (self.table(), self.key());
        let change = match self.draw.weighted(&self.habits.changes) {
            0 if self.draw.percent(20) => Change::PutCount(self.cells()[0]),
            0 => Change::Put(self.cells()),
            1 => Change::Update(self.update()),
            2 => Change::Increment(self.value(0)),
            3 => {
                let expected = match self.draw.below(4) {
                    0 => Expected::Row(None),
                    1 => Expected::Row(Some(self.cells())),
                    _ => Expected::Current,
                };
                Change::CompareAndSet(expected, self.draw.percent(80).then(|| self.cells()))
            }
            4 => Change::Delete,
            5 => Change::DeleteRange(self.range()),
            _ => Change::DeletePartition,
        };
        self.timed(table, key, change)
    }

    /// A write that is likely to hide another to the same row, or be hidden by it.
    pub(super) fn rival_write(&mut self, table: TableNumber, key: Key) -> Write {
        let around = Bound::Included(Edge::Whole(key.1));
        let change = match self.draw.below(8) {
            0..3 => Change::Put(self.cells()),
            3 | 4 => {
                let cells = vec![(1, self.draw.percent(70).then(|| self.value(1)))];
                Change::Update(Update { cells, ..Update::default() })
            }
            5 => Change::Delete,
            6 => Change::DeleteRange((around, around)),
            _ => Change::DeletePartition,
        };
        let ttl = Some(self.draw.pick(&[0, 0, 5]));
        Write { table, key, change, ttl, skew: self.draw.maybe(70, skew) }
    }

    fn timed(&mut self, table: TableNumber, key: Key, change: Change) -> Write {
        let ttls = [1, 5, 5, 30, 200, 5000, 0];
        let ttl = self.draw.maybe(self.habits.ttl_chance, |draw| draw.pick(&ttls));
        Write { table, key, change, ttl, skew: self.draw.maybe(self.habits.skew_chance, skew) }
    }

    pub(super) fn key(&mut self) -> Key {
        let [partition, clustering] =
            self.habits.keys.map(|(lowest, count)| lowest + self.draw.byte_below(count));
        Key(partition, clustering)
    }

    fn value(&mut self, column: usize) -> i64 {
        if column == 0 {
            return i64::from(self.draw.below(6)) - 2;
        }
        match self.draw.weighted(&self.habits.text_sizes) as i64 {
            0 => 0,
            size => size * TEXTS_PER_SIZE + i64::from(self.draw.below(TEXTS_PER_SIZE as u32)),
        }
    }

    fn cells(&mut self) -> Cells {
        std::array::from_fn(|column| self.draw.percent(45).then(|| self.value(column)))
    }

    fn cell(&mut self, chance_of_value: u32) -> (usize, Option<i64>) {
        let column = self.draw.below(COLUMNS as u32) as usize;
        (column, self.draw.percent(chance_of_value).then(|| self.value(column)))
    }

    fn update(&mut self) -> Update {
        let condition = match self.draw.below(16) {
            14 => Some(Condition::RowExists(self.draw.percent(50))),
            15 => {
                let (column, value) = self.cell(50);
                Some(Condition::Cell(column, value))
            }
            _ => None,
        };
        Update {
            condition,
            cells: (0..self.draw.pick(&[1, 1, 2, 4, 0])).map(|_| self.cell(70)).collect(),
            insert: self.draw.percent(15),
            increment: self.draw.percent(15).then(|| self.value(0)),
        }
    }

    fn range(&mut self) -> Range {
        let mut keys = [self.draw.byte_below(KEYS), self.draw.byte_below(KEYS)];
        // A few stay inverted, and so empty.
        if self.draw.percent(90) {
            keys.sort_unstable();
        }
        let bounds = keys.map(|key| {
            let edge = if self.draw.percent(30) { Edge::Prefix(key) } else { Edge::Whole(key) };
            self.draw.pick(&[Bound::Unbounded, Bound::Included(edge), Bound::Excluded(edge)])
        });
        bounds.into()
    }

    pub(super) fn get(&mut self, table: TableNumber, key: Key) {
        self.ops.push(Op::Read(Read::Get(table, key), None));
    }

    pub(super) fn read(&mut self) {
        let (table, key) = (self.table(), self.key());
        let read = match self.draw.below(5) {
            0 => Read::Get(table, key),
            4 => Read::GetMany(table, std::array::from_fn(|_| self.key())),
            1 => Read::Scan(table, Scope::Partitions(self.range()), self.walk()),
            _ => Read::Scan(table, Scope::Partition(key.0, self.range()), self.walk()),
        };
        self.ops.push(Op::Read(read, self.draw.maybe(30, |draw| draw.byte_below(SNAPSHOT_SLOTS))));
    }

    fn walk(&mut self) -> Walk {
        let mixed = self.draw.below(256) as u8;
        Walk {
            from_back: self.draw.pick(&[0, u8::MAX, mixed]),
            limit: self.draw.maybe(25, |draw| draw.byte_below(6)),
            narrow: self.draw.percent(15).then(|| (self.draw.byte_below(4), self.range())),
        }
    }
}

/// Often zero, so that timestamps tie.
fn skew(draw: &mut Draw<'_>) -> i8 {
    let any = SKEWS.start() + draw.below(SKEWS.count() as u32) as i8;
    draw.pick(&[0, any, any])
}
