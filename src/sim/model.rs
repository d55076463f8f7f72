//! What a database should hold, in the plainest terms. It shares no code with the engine.
//!
//! It keeps one winner for each cell, and never purges. A table has few keys, so a range delete
//! simply deletes each of them.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::rc::Rc;

use super::history::{
    COLUMNS, Cells, Change, Condition, EVERYTHING, Edge, Expected, KEYS, Key, Layout, Range, Read,
    Scope, TableNumber, Update, Write,
};

/// Cheap to clone, since a copy is kept of each state that a crash may bring back.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Model {
    pub tables: BTreeMap<TableNumber, Rc<Table>>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Table {
    pub layout: Layout,
    rows: BTreeMap<Key, Rc<Row>>,
    /// Set only during a commit: see [`When`].
    is_out_of_order: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Row {
    /// No write up to this one counts.
    deleted: Stamp,
    /// The last keeps the row in existence.
    cells: [Option<Cell>; COLUMNS + 1],
}

/// A millisecond, and the order within it.
type Stamp = (i64, u64);
const CALLERS_ORDER: u64 = 1 << 62;
pub(super) const BACKDATING_MILLIS: i64 = 1000;
const NEVER: i64 = i64::MAX;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Cell {
    stamp: Stamp,
    /// `None` in a tombstone.
    value: Option<i64>,
    expires: i64,
}

impl Cell {
    /// Cassandra's rule: at equal stamps a tombstone wins, then a cell that expires, then the later
    /// expiry, then the greater bytes.
    fn rank(self) -> impl Ord {
        let bytes = self.value.map(i64::to_be_bytes);
        (self.stamp, bytes.is_none(), self.expires != NEVER, self.expires, bytes)
    }
}

/// When a commit happens: the database's time, and a number that rises with each commit.
#[derive(Debug, Clone, Copy)]
pub(super) struct When {
    pub now: i64,
    /// The time by which callers choose their timestamps.
    pub callers_now: i64,
    pub commit: u64,
    /// It is a load, or overtakes one. So an older write may follow a newer.
    pub is_out_of_order: bool,
    pub is_transaction: bool,
}

/// One write of a commit.
#[derive(Clone, Copy)]
struct Timing {
    stamp: Stamp,
    /// Its commit has read, and so it must win even over a timestamp in the future.
    must_win: bool,
    now: i64,
    expires: i64,
    expires_with_row: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Sum(i64),
    ConditionFailed,
}

/// What is left of a row after FIFO has discarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Remains {
    pub cells: Cells,
    pub has_marker: bool,
}

/// For each partition key, where it comes in a scan.
pub(super) type PartitionOrder = [u8; KEYS as usize];

impl Model {
    pub fn layouts(&self) -> Vec<(TableNumber, &Layout)> {
        self.tables.iter().map(|(&number, table)| (number, &table.layout)).collect()
    }

    pub fn create(&mut self, table: TableNumber, layout: &Layout) {
        let empty = Table { layout: layout.clone(), rows: BTreeMap::new(), is_out_of_order: false };
        self.tables.insert(table, Rc::new(empty));
    }

    pub fn change(&mut self, table: TableNumber, change: impl FnOnce(&mut Table)) {
        self.tables.get_mut(&table).map(Rc::make_mut).map(change);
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
            while row.remains(now) != remains.get(key).copied() {
                let oldest = row.cells.iter().flatten().map(|cell| cell.stamp).min().ok_or(*key)?;
                let cells = Rc::make_mut(row).cells.iter_mut();
                cells.for_each(|cell| _ = cell.take_if(|cell| cell.stamp == oldest));
            }
        }
        Ok(model)
    }

    /// The clock has come back to `now`, and what was written after that counts as written just before.
    pub fn restamp(&mut self, now: i64) {
        let tables = self.tables.values_mut().map(Rc::make_mut);
        let lower = |stamp: &mut Stamp, order| {
            *stamp = if stamp.0 >= now { (now - BACKDATING_MILLIS, order) } else { *stamp }
        };
        for row in tables.flat_map(|table| table.rows.values_mut()).map(Rc::make_mut) {
            lower(&mut row.deleted, 0);
            row.cells.iter_mut().flatten().for_each(|cell| lower(&mut cell.stamp, 1));
        }
    }

    /// Applies all of the writes or none, and returns what the last one reports.
    pub fn commit(&mut self, writes: &[Write], when: When) -> Outcome {
        let (mut next, mut outcome) = (self.clone(), Outcome::Done);
        let has_read = when.is_transaction || writes.iter().any(|write| write.change.reads_first());
        for (write, position) in writes.iter().zip(1..) {
            let stamp = match write.skew {
                Some(skew) => (when.callers_now + i64::from(skew), CALLERS_ORDER),
                None => (when.now, (when.commit << 20) + 2 * position),
            };
            next.change(write.table, |table| {
                table.is_out_of_order = when.is_out_of_order;
                outcome = table.write(write, stamp, has_read && write.skew.is_none(), when.now);
                table.is_out_of_order = false;
            });
            if outcome == Outcome::ConditionFailed {
                return outcome;
            }
        }
        *self = next;
        outcome
    }
}

impl Table {
    pub fn truncate(&mut self) {
        self.rows.clear();
    }

    pub fn get(&self, key: Key, now: i64) -> Option<Cells> {
        self.rows.get(&key)?.at(now)
    }

    /// The rows that a read gives, in the order in which it gives them.
    pub fn answer(&self, read: Read, order: &PartitionOrder, now: i64) -> Vec<(Key, Cells)> {
        let (scope, walk) = match read {
            Read::Get(_, key) => return Vec::from_iter(self.get(key, now).map(|row| (key, row))),
            Read::GetMany(_, keys) => {
                return keys.iter().filter_map(|&key| Some((key, self.get(key, now)?))).collect();
            }
            Read::Scan(_, scope, walk) => (scope, walk),
        };
        let within = self.rows.iter().filter(|(key, _)| match scope {
            Scope::Partition(partition, range) => key.0 == partition && contains(range, key.1),
            Scope::Partitions(range) => contains(range, key.0),
        });
        let mut rows: Vec<_> = within.filter_map(|(key, row)| Some((*key, row.at(now)?))).collect();
        rows.sort_by_key(|(key, _)| (order[usize::from(key.0)], self.place_of(key.1)));
        let mut rows = VecDeque::from(rows);
        let taken = walk.rows().map_while(|row| {
            if let Some(range) = walk.narrowing_before(row) {
                rows.retain(|(key, _)| contains(range, key.1));
            }
            if walk.takes_from_back(row) { rows.pop_back() } else { rows.pop_front() }
        });
        taken.collect()
    }

    fn place_of(&self, clustering: u8) -> [i8; 2] {
        let signed = |value: u8, descending| if descending { -(value as i8) } else { value as i8 };
        match self.layout.clustering[..] {
            [(_, first), (_, second)] => {
                [signed(clustering / 4, first), signed(clustering % 4, second)]
            }
            [(_, descending)] => [signed(clustering, descending), 0],
            _ => [0, 0],
        }
    }

    fn write(&mut self, write: &Write, stamp: Stamp, must_win: bool, now: i64) -> Outcome {
        let (key, ttl) = (write.key, write.ttl.unwrap_or(self.layout.default_ttl));
        let expires = if ttl == 0 { NEVER } else { now + i64::from(ttl) };
        let timing =
            Timing { stamp, must_win, now, expires, expires_with_row: write.ttl.is_none() };
        let cell = Cell { stamp: self.stamp_for([key], timing), value: None, expires };
        match &write.change {
            Change::Put(cells) => self.put(key, cells, cell),
            Change::PutCount(count) => self.put_count(key, *count, cell, now),
            Change::Update(update) => return self.update(key, update, timing),
            Change::Increment(by) => {
                let row_expires =
                    self.live(key, COLUMNS, now).map_or(NEVER, |marker| marker.expires);
                let timing = Timing { expires: expires.min(row_expires), ..timing };
                return Outcome::Sum(self.increment(key, *by, timing));
            }
            Change::CompareAndSet(Expected::Row(row), _) if *row != self.get(key, now) => {
                return Outcome::ConditionFailed;
            }
            Change::CompareAndSet(_, Some(cells)) => self.put(key, cells, cell),
            Change::CompareAndSet(_, None) | Change::Delete => self.delete(key, cell.stamp),
            Change::DeleteRange(range) => self.delete_range(key.0, *range, timing),
            Change::DeletePartition => self.delete_range(key.0, EVERYTHING, timing),
        }
        Outcome::Done
    }

    fn stamp_for(&self, keys: impl IntoIterator<Item = Key>, timing: Timing) -> Stamp {
        let rows =
            keys.into_iter().filter(|_| timing.must_win).filter_map(|key| self.rows.get(&key));
        let stamps = rows
            .flat_map(|row| row.cells.iter().flatten().map(|cell| cell.stamp).chain([row.deleted]));
        stamps
            .max()
            .filter(|&rival| rival > timing.stamp)
            .map_or(timing.stamp, |rival| (rival.0, rival.1 + 2))
    }

    fn live(&self, key: Key, column: usize, now: i64) -> Option<Cell> {
        self.rows.get(&key)?.cells[column].filter(|cell| cell.value.is_some() && now < cell.expires)
    }

    /// The cell that an update writes, as yet without its value.
    fn edited(&self, key: Key, timing: Timing) -> Cell {
        let marker = self.live(key, COLUMNS, timing.now).filter(|_| timing.expires_with_row);
        let expires = marker.map_or(timing.expires, |marker| marker.expires);
        Cell { stamp: self.stamp_for([key], timing), value: None, expires }
    }

    fn put(&mut self, key: Key, cells: &Cells, cell: Cell) {
        self.delete(key, (cell.stamp.0, cell.stamp.1 - 1));
        for (column, &value) in cells.iter().chain(&[Some(0)]).enumerate() {
            if value.is_some() {
                self.set(key, column, Cell { value, ..cell });
            }
        }
    }

    /// The other columns keep their values. Those that would outlive the row, or that expired with it, now
    /// expire with this put.
    fn put_count(&mut self, key: Key, count: Option<i64>, put: Cell, now: i64) {
        if self.layout.columns == Some(1) {
            return self.put(
                key,
                &std::array::from_fn(|column| count.filter(|_| column == 0)),
                put,
            );
        }
        let marker = self.live(key, COLUMNS, now);
        let row_expired = marker.map_or(NEVER, |marker| marker.expires);
        for column in (1..COLUMNS).filter(|_| marker.is_none_or(|marker| marker.stamp < put.stamp))
        {
            if let Some(old) = self.live(key, column, now)
                && (old.expires > put.expires
                    || old.expires == row_expired && row_expired != put.expires)
                && old.stamp < put.stamp
            {
                self.set(key, column, Cell { value: old.value, ..put });
            }
        }
        self.set(key, 0, Cell { value: count, ..put });
        self.set(key, COLUMNS, Cell { value: Some(0), ..put });
    }

    fn update(&mut self, key: Key, update: &Update, timing: Timing) -> Outcome {
        let (row, cell) = (self.get(key, timing.now), self.edited(key, timing));
        let holds = |condition| match condition {
            Condition::RowExists(wanted) => row.is_some() == wanted,
            Condition::Cell(column, wanted) => row.and_then(|cells| cells[column]) == wanted,
        };
        if !update.condition.is_none_or(holds) {
            return Outcome::ConditionFailed;
        }
        let marker = update.insert.then_some((COLUMNS, Some(0)));
        let last_of_each: BTreeMap<_, _> = update.cells.iter().copied().chain(marker).collect();
        for (column, value) in last_of_each {
            self.set(key, column, Cell { value, ..cell });
        }
        if let Some(by) = update.increment {
            self.increment(
                key,
                by,
                Timing { stamp: (timing.stamp.0, timing.stamp.1 + 1), ..timing },
            );
        }
        Outcome::Done
    }

    fn increment(&mut self, key: Key, by: i64, timing: Timing) -> i64 {
        let sum = self.get(key, timing.now).and_then(|cells| cells[0]).unwrap_or(0) + by;
        self.set(key, 0, Cell { value: Some(sum), ..self.edited(key, timing) });
        sum
    }

    fn set(&mut self, key: Key, column: usize, cell: Cell) {
        let row = Rc::make_mut(self.rows.entry(key).or_default());
        if cell.stamp > row.deleted && row.cells[column].is_none_or(|old| old.rank() < cell.rank())
        {
            row.cells[column] = Some(cell);
        }
    }

    fn delete(&mut self, key: Key, stamp: Stamp) {
        // If no later write can be older, nothing need be remembered.
        if !self.layout.timestamps && !self.is_out_of_order {
            self.rows.remove(&key);
            return;
        }
        let row = Rc::make_mut(self.rows.entry(key).or_default());
        row.deleted = row.deleted.max(stamp);
        row.cells.iter_mut().for_each(|cell| _ = cell.take_if(|cell| cell.stamp <= stamp));
    }

    fn delete_range(&mut self, partition: u8, range: Range, timing: Timing) {
        let is_one_row = self.layout.clustering.is_empty();
        let keys = (0..if is_one_row { 1 } else { KEYS }).filter(|&key| contains(range, key));
        let keys = keys.map(|clustering| Key(partition, clustering));
        let rivals = keys.clone().filter(|&key| is_one_row || self.get(key, timing.now).is_some());
        let stamp = self.stamp_for(rivals, timing);
        keys.for_each(|key| self.delete(key, stamp));
    }
}

impl Row {
    fn remains(&self, now: i64) -> Option<Remains> {
        let has_marker = self.cells[COLUMNS].is_some_and(|marker| now < marker.expires);
        Some(Remains { cells: self.at(now)?, has_marker })
    }

    fn at(&self, now: i64) -> Option<Cells> {
        let live = self.cells.map(|cell| cell.filter(|cell| now < cell.expires)?.value);
        live.iter().any(Option::is_some).then(|| std::array::from_fn(|column| live[column]))
    }
}

fn contains((lower, upper): Range, key: u8) -> bool {
    let compare = |edge| match edge {
        Edge::Whole(other) => key.cmp(&other),
        Edge::Prefix(other) => (key / 4).cmp(&(other / 4)),
    };
    let admits = |bound, inside: Ordering| match bound {
        Bound::Included(edge) => compare(edge) != inside.reverse(),
        Bound::Excluded(edge) => compare(edge) == inside,
        Bound::Unbounded => true,
    };
    admits(lower, Ordering::Greater) && admits(upper, Ordering::Less)
}
