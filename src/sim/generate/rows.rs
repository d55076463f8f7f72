//! Draws writes and reads.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Generator, SNAPSHOT_SLOTS};
use crate::Durability;
use crate::sim::draw::Draw;
use crate::sim::history::{
    Api, Change, Condition, EVERYTHING, Edge, Edit, Entries, Expected, Op, Range, Read, SKEWS,
    Scope, Update, Walk, Write,
};
use crate::sim::layout::{Cells, Column, ColumnType, Element, KEYS, Key, TableNumber};
use crate::sim::values::TEXTS_PER_SIZE;
use crate::storage::raw::Task;

/// What stays the same through one history. Chances are in percent.
pub(super) struct OpMix {
    pub tables: u8,
    pub columns: Vec<Column>,
    /// How many indexes and views a new table gets.
    pub derived: u8,
    /// For each part of the key, the lowest in use and how many are.
    keys: [(u8, u8); 2],
    /// Of the kinds of [`Change`], in their order.
    changes: [u32; 7],
    text_sizes: [u32; 6],
    texts_per_size: u32,
    ttl_chance: u32,
    skew_chance: u32,
    sync_chance: u32,
    cql_chance: u32,
}

impl OpMix {
    pub fn draw(draw: &mut Draw<'_>) -> Self {
        use Column::{A, Ab, Attrs, B, Count, Items, Labels, Owner, Tags};
        let plain: &[Column] = &[Count, A, B, Ab];
        let columns = draw.pick(&[
            plain,
            plain,
            plain,
            &[Count, A, Tags, Attrs],
            &[Count, Items],
            &[Count, A, Owner, Labels],
            &Column::ALL,
        ]);
        let mut changes = [10, 8, 2, 2, 4, 3, 1].map(|weight| weight * draw.pick(&[1, 1, 0, 3]));
        changes[0] += 1;
        changes[1] += if columns == plain { 0 } else { 16 };
        Self {
            tables: draw.pick(&[1, 1, 2, 2, 3]),
            columns: columns.to_vec(),
            derived: draw.pick(&[0, 0, 0, 0, 1, 2]),
            keys: [[1, 2, 4, KEYS], [2, 2, 6, KEYS]].map(|counts| {
                let count = draw.pick(&counts);
                (draw.byte_below(KEYS - count + 1), count)
            }),
            changes,
            text_sizes: draw.pick(&[[1, 10, 10, 0, 0, 0], [1, 8, 8, 8, 1, 0], [1, 8, 8, 8, 4, 1]]),
            texts_per_size: draw.pick(&[TEXTS_PER_SIZE as u32, 2]),
            ttl_chance: draw.pick(&[0, 10, 40, 90]),
            skew_chance: draw.pick(&[0, 30, 80]),
            sync_chance: draw.pick(&[0, 10, 50]),
            cql_chance: if columns == plain {
                draw.pick(&[0, 0, 30])
            } else {
                draw.pick(&[50, 90])
            },
        }
    }

    /// They name the tables, the columns and the keys that the database of release 0.1 has.
    pub fn for_format_1(self) -> Self {
        Self {
            tables: 2,
            columns: Column::ALL.to_vec(),
            derived: 0,
            keys: [(1, 2), (1, 6)],
            cql_chance: 50,
            ..self
        }
    }
}

impl Generator<'_> {
    pub(super) fn write(&mut self) {
        let write = self.any_write();
        self.ops
            .push(Op::Write(write, self.draw.maybe(self.mix.sync_chance, |_| Durability::Sync)));
    }

    pub(super) fn batch(&mut self) {
        let writes = (0..self.draw.pick(&[2, 2, 3, 6, 0])).map(|_| self.any_write()).collect();
        match self.draw.percent(self.mix.cql_chance / 2) {
            true => self.ops.push(Op::CqlBatch(writes)),
            false => self.push_batch(writes),
        }
    }

    /// Writes a stretch of rows, so that scans, blocks and range tombstones have something to cross.
    pub(super) fn fill(&mut self, table: TableNumber) {
        let Key(partition, clustering) = self.key();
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
    pub(super) fn skip_dead_rows(&mut self) {
        let (table, Key(partition, _)) = (self.table(), self.key());
        let write =
            |at, change| Write { ttl: Some(0), ..Write::new(table, Key(partition, at), change) };
        let puts = (0..KEYS).map(|at| write(at, Change::Put(self.cells()))).collect();
        self.push_batch(puts);
        self.ops.push(Op::Flush);
        self.push_batch((0..KEYS - 1).map(|at| write(at, Change::Delete)).collect());
        self.ops.extend(self.draw.percent(70).then_some(Op::Flush));
        let scan = Read::Scan(table, Scope::Partition(partition, EVERYTHING), Walk::FORWARD);
        self.ops.extend([Op::Read(scan, None), Op::Read(scan, None)]);
        self.step(Task::Compaction);
    }

    /// Writes into a range that has just been deleted, where a scan would like to seek past it.
    pub(super) fn revive(&mut self) {
        let (table, Key(partition, _)) = (self.table(), self.key());
        let write = |at, change| Write::new(table, Key(partition, at), change);
        self.push_batch((0..KEYS).map(|at| write(at, Change::Put(Cells::new()))).collect());
        self.ops.extend(self.draw.percent(50).then_some(Op::Flush));
        let put = write(self.draw.byte_below(KEYS), Change::Put(self.cells()));
        self.push_batch(vec![write(0, Change::DeletePartition), put]);
        self.ops.extend(self.draw.percent(30).then_some(Op::Flush));
        let walk = self.draw.pick(&[Walk::FORWARD, Walk::BACKWARD]);
        self.ops
            .push(Op::Read(Read::Scan(table, Scope::Partition(partition, EVERYTHING), walk), None));
    }

    pub(super) fn push_batch(&mut self, writes: Vec<Write>) {
        let durability = self.durability();
        self.ops.push(Op::Batch(writes, durability));
    }

    pub(super) fn durability(&mut self) -> Durability {
        if self.draw.percent(self.mix.sync_chance) { Durability::Sync } else { Durability::Process }
    }

    pub(super) fn any_write(&mut self) -> Write {
        let table = self.table();
        self.write_to(table)
    }

    pub(super) fn write_to(&mut self, table: TableNumber) -> Write {
        let key = self.key();
        let change = match self.draw.weighted(&self.mix.changes) {
            0 if self.draw.percent(20) => {
                Change::PutCount(self.draw.percent(70).then(|| self.value(Column::Count)))
            }
            0 => Change::Put(self.cells()),
            1 => Change::Update(self.update()),
            2 => Change::Increment(self.value(Column::Count)),
            3 => self.compare_and_set(),
            4 => Change::Delete,
            5 => Change::DeleteRange(self.range()),
            _ => Change::DeletePartition,
        };
        self.timed(table, key, change)
    }

    fn compare_and_set(&mut self) -> Change {
        let expected = match self.draw.below(4) {
            0 => Expected::Row(None),
            1 => Expected::Row(Some(self.cells())),
            _ => Expected::Current,
        };
        Change::CompareAndSet(expected, self.draw.percent(80).then(|| self.cells()))
    }

    /// A write whose effect depends on the row.
    pub(super) fn reading_write(&mut self, table: TableNumber, key: Key) -> Write {
        let change = match self.draw.below(5) {
            0 | 1 => Change::Increment(1),
            2 => self.compare_and_set(),
            3 => Change::Update(Update {
                condition: Some(Condition::RowExists(self.draw.percent(50))),
                ..self.update()
            }),
            _ => Change::Update(Update { edits: vec![self.edit()], ..Update::default() }),
        };
        Write { skew: None, ..self.timed(table, key, change) }
    }

    /// A write that is likely to hide another to the same row, or be hidden by it.
    pub(super) fn rival_write(&mut self, table: TableNumber, key: Key) -> Write {
        let around = Bound::Included(Edge::Whole(key.1));
        let change = match self.draw.below(8) {
            0..3 => Change::Put(self.cells()),
            3 | 4 => Change::Update(Update { edits: vec![self.edit()], ..Update::default() }),
            5 => Change::Delete,
            6 => Change::DeleteRange((around, around)),
            _ => Change::DeletePartition,
        };
        let ttl = Some(self.draw.pick(&[0, 0, 5]));
        Write { ttl, skew: self.draw.maybe(70, skew), ..self.timed(table, key, change) }
    }

    pub(super) fn timed(&mut self, table: TableNumber, key: Key, change: Change) -> Write {
        let ttl =
            self.draw.maybe(self.mix.ttl_chance, |draw| draw.pick(&[1, 5, 5, 30, 200, 5000, 0]));
        let api = if self.draw.percent(self.mix.cql_chance) { Api::Cql } else { Api::Rust };
        Write { table, key, change, ttl, skew: self.draw.maybe(self.mix.skew_chance, skew), api }
    }

    pub(super) fn key(&mut self) -> Key {
        let [partition, clustering] =
            self.mix.keys.map(|(lowest, count)| lowest + self.draw.byte_below(count));
        Key(partition, clustering)
    }

    pub(super) fn column(&mut self) -> Column {
        self.draw.pick(&self.mix.columns)
    }

    fn value(&mut self, column: Column) -> i64 {
        match column.of_type() {
            ColumnType::Number => i64::from(self.draw.below(6)) - 2,
            ColumnType::Set => 0,
            _ => match self.draw.weighted(&self.mix.text_sizes) as i64 {
                0 => 0,
                size => size * TEXTS_PER_SIZE + i64::from(self.draw.below(self.mix.texts_per_size)),
            },
        }
    }

    /// At least one, in order.
    pub(super) fn entries(&mut self, column: Column) -> Entries {
        let count = if column.is_collection() { self.draw.pick(&[1, 1, 2, 3]) } else { 1 };
        let entries = (0..count).map(|position| match column.of_type() {
            ColumnType::Set | ColumnType::Map => (self.draw.below(4).into(), self.value(column)),
            _ => (position, self.value(column)),
        });
        entries.collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    pub(super) fn cells(&mut self) -> Cells {
        let mut cells = Cells::new();
        for column in self.mix.columns.clone() {
            let entries = if self.draw.percent(50) { self.entries(column) } else { Vec::new() };
            cells.extend(entries.into_iter().map(|(key, value)| Element { column, key, value }));
        }
        cells
    }

    fn edit(&mut self) -> (Column, Edit) {
        let column = self.column();
        let kinds = match column.of_type() {
            ColumnType::Number | ColumnType::Text => [7, 3, 0, 0, 0, 0],
            ColumnType::Set | ColumnType::Map => [2, 1, 5, 3, 0, 0],
            ColumnType::List => [1, 1, 4, 2, 2, 3],
        };
        let entries = self.entries(column);
        let edit = match self.draw.weighted(&kinds) {
            0 => Edit::Set(entries),
            1 => Edit::Set(Vec::new()),
            2 => Edit::Add(entries),
            3 => Edit::Subtract(entries),
            4 => Edit::Prepend(entries),
            _ => Edit::SetItem(
                self.draw.byte_below(3),
                self.draw.percent(60).then_some(entries[0].1),
            ),
        };
        (column, edit)
    }

    pub(super) fn update(&mut self) -> Update {
        let condition = match (self.draw.below(12), self.column()) {
            (10, _) => Some(Condition::RowExists(self.draw.percent(50))),
            (11, column) if !column.is_collection() => {
                Some(Condition::Cell(column, self.draw.percent(50).then(|| self.value(column))))
            }
            _ => None,
        };
        Update {
            condition,
            edits: (0..self.draw.pick(&[1, 1, 2, 4, 0])).map(|_| self.edit()).collect(),
            insert: self.draw.percent(15),
            increment: self.draw.percent(15).then(|| self.value(Column::Count)),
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
            _ if self.draw.percent(self.mix.cql_chance / 2) => {
                Read::Select(table, self.draw.percent(70).then_some(key.0))
            }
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
