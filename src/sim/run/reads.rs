//! Reads through the public API, and holds each answer against the oracle.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::cql::Statement;
use super::handle::{Handle, Handles};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{EVERYTHING, Op, Read, Scope, Walk};
use crate::sim::layout::{Cells, Key, TableNumber};
use crate::sim::model::{Model, When};
use crate::sim::oracle::State;
use crate::sim::values::cells_of;
use crate::sim::words;
use crate::{Column, Db, Reader, Result, Row, Scan, Schema, Snapshot, Value};

/// A snapshot, and what it may hold.
pub(super) struct Frozen {
    snapshot: Snapshot,
    handles: Handles,
    models: Vec<Model>,
    now: i64,
}

impl Frozen {
    /// `op` has dropped a column of the table that now has this number, which may be another than the snapshot's.
    pub fn drop_column(&mut self, table: TableNumber, op: &Op, when: When) {
        if self.handles.get(&table).is_some_and(|handle| handle.table.load().is_ok()) {
            self.models.iter_mut().for_each(|model| model.change_schema(op, when));
        }
    }
}

/// A partition key, a clustering key and a row. A static row has no clustering key.
pub(super) type Found = (Vec<Value>, Vec<Value>, Row);

impl Runner {
    pub(super) fn take_snapshot(&mut self, db: &Db, slot: u8) -> Verdict {
        let snapshot = db.snapshot().map_err(|error| format!("no snapshot: {error:?}"))?;
        let models = self.oracle.present().iter().map(|state| state.model.clone()).collect();
        let (now, session) = (self.now, self.session()?);
        session
            .snapshots
            .insert(slot, Frozen { snapshot, handles: session.handles.clone(), models, now });
        Ok(())
    }

    /// Reads the snapshot in `slot`, or the present if there is none.
    pub(super) fn read(&mut self, read: Read, slot: Option<u8>) -> Verdict {
        let Some(session) = &self.session else { return Ok(()) };
        let (table, frozen) = (read.table(), slot.and_then(|slot| session.snapshots.get(&slot)));
        let handles = frozen.map_or(&session.handles, |frozen| &frozen.handles);
        let Some(handle) = handles.get(&table) else { return Ok(()) };
        let handle = handle.clone();
        let read = handle.layout.fit_read(if frozen.is_some() { read.in_rust() } else { read });
        let mut found = Vec::new();
        let ended = match (frozen, read) {
            (Some(frozen), _) => handle
                .table
                .at(&frozen.snapshot)
                .and_then(|reader| fetch(&reader, &handle, read, &mut found)),
            (None, Read::Select(_, partition)) => {
                select(&session.db, Statement::select(&handle, table, partition), &mut found)
            }
            (None, _) => fetch(&handle.table, &handle, read, &mut found),
        };
        ended.as_ref().map_or_else(|error| self.excuse(error), |()| Ok(()))?;
        let found = found.iter().map(|row| handle.numbered(row)).collect::<Verdict<Vec<_>>>()?;

        let now = frozen.map_or(self.now, |frozen| frozen.now);
        let answer = |model: &Model| {
            model.tables.get(&table).map(|table| table.answer(read, &handle.order, now))
        };
        // The rows before an error must be right too.
        let agrees = |model: &Model| {
            answer(model).is_some_and(|rows| {
                if ended.is_ok() { rows == found } else { rows.starts_with(&found) }
            })
        };
        let agreed = match frozen {
            Some(frozen) => frozen.models.iter().any(agrees),
            None => self.oracle.observe(|State { model, .. }| agrees(model)),
        };
        if !agreed {
            let model = frozen.map_or(&self.oracle.present()[0].model, |frozen| &frozen.models[0]);
            let source = if frozen.is_some() { ", in a snapshot" } else { "" };
            check_rows(&answer(model).unwrap_or_default(), &found, format_args!("{read}{source}"))?;
        }

        let both_ends =
            matches!(read, Read::Scan(.., Walk { from_back: 1..=254, limit: None, .. }));
        self.coverage.count(Event::Read);
        self.coverage.count_if(Event::SnapshotRead, frozen.is_some());
        self.coverage.count_if(Event::ScanEndsMet, both_ends && found.len() >= 8);
        self.coverage
            .count_if(Event::SnapshotOfDroppedTable, !session.handles.contains_key(&table));
        self.coverage.count_if(Event::RotFailedRead, ended.is_err() && self.rotten.is_some());
        Ok(())
    }

    pub(super) fn check_table(&mut self, table: TableNumber) -> Verdict {
        let Ok(handle) = self.handle(table) else { return Ok(()) };
        // Only CQL shows static rows.
        let read = if handle.layout.has_statics() {
            Read::Select(table, None)
        } else {
            Read::all_of(table, Walk::FORWARD)
        };
        self.read(read, None)?;
        self.check_derived(table)
    }

    pub(super) fn check_each_table(&mut self) -> Verdict {
        let tables: Vec<_> = self.session()?.handles.keys().copied().collect();
        tables.into_iter().try_for_each(|table| self.check_table(table))
    }

    pub(super) fn check_everything(&mut self, db: &Db) -> Verdict {
        let slots: Vec<_> = self.session()?.snapshots.keys().copied().map(Some).collect();
        let partitions: BTreeSet<_> =
            self.written.iter().map(|&(table, key)| (table, key.0)).collect();
        let tables: BTreeSet<_> = partitions.iter().map(|&(table, _)| table).collect();
        // Each way of reading has its own short cuts past files, so each can be wrong alone.
        let mut reads: Vec<_> =
            self.written.iter().map(|&(table, key)| Read::Get(table, key)).collect();
        for (table, partition) in partitions {
            let walk =
                [Walk::FORWARD, Walk::BACKWARD][(self.commits + u64::from(partition)) as usize % 2];
            reads.push(Read::Scan(table, Scope::Partition(partition, EVERYTHING), walk));
        }
        let whole = |table| Read::all_of(table, Walk::BACKWARD);
        self.calmly(|runner| {
            for slot in slots.into_iter().chain([None]) {
                tables.iter().try_for_each(|&table| runner.read(whole(table), slot))?;
            }
            reads.into_iter().try_for_each(|read| runner.read(read, None))?;
            runner.check_each_table()?;
            runner.check_background(db)
        })
    }

    /// Background steps report to nobody but the statistics.
    fn check_background(&mut self, db: &Db) -> Verdict {
        // Not `Db::stats`, whose estimate of live bytes would take much of the fuzzer's time.
        let stats = db.registry.store.stats();
        let three_levels = |table: &crate::stats::TableStats| {
            table.runs.iter().map(|run| run.level).collect::<BTreeSet<_>>().len() >= 3
        };
        self.coverage.count_if(Event::ThreeLevels, stats.tables.iter().any(three_levels));
        // A read-only open gives the writer's.
        match stats.background_error.filter(|_| !db.registry.store.config().read_only) {
            Some(error) if self.is_unharmed()? => Err(format!("a background error: {error}")),
            _ => Ok(()),
        }
    }
}

/// Leaves in `found` the rows that came before any error.
pub(super) fn fetch(
    reader: &Reader,
    handle: &Handle,
    read: Read,
    found: &mut Vec<Found>,
) -> Result<()> {
    let Handle { partitions, clusterings, .. } = handle;
    match read {
        Read::Select(..) => return fetch(reader, handle, read.in_rust(), found),
        Read::Get(_, key) => {
            let (partition, clustering) = (partitions.values(key.0), clusterings.values(key.1));
            let row = reader.get(partition, clustering)?;
            found.extend(row.map(|row| (partition.to_vec(), clustering.to_vec(), row)));
        }
        Read::GetMany(_, keys) => {
            let keys = keys.map(|key| (partitions.values(key.0), clusterings.values(key.1)));
            for ((partition, clustering), row) in keys.into_iter().zip(reader.get_many(keys)?) {
                found.extend(row.map(|row| (partition.to_vec(), clustering.to_vec(), row)));
            }
        }
        Read::Scan(_, Scope::Partition(partition, range), walk) => {
            let is_by_columns =
                walk == Walk::FORWARD && partition % 2 == 1 && !reader.schema().is_dynamic();
            let partition = partitions.values(partition);
            let mut scan = reader.partition(partition).range::<&[Value]>(clusterings.bounds(range));
            if is_by_columns {
                return fetch_columns(scan, &reader.schema(), partition, found);
            }
            for row in walk.rows() {
                if let Some(range) = walk.narrowing_before(row) {
                    scan = scan.range::<&[Value]>(clusterings.bounds(range));
                }
                let Some((clustering, row)) = take(&mut scan, walk, row)? else { break };
                found.push((partition.to_vec(), clustering, row));
            }
        }
        Read::Scan(_, Scope::Partitions(range), walk) => {
            let mut scan = match range {
                EVERYTHING => reader.scan(),
                _ => reader.partitions::<&[Value]>(partitions.bounds(range)),
            };
            for row in walk.rows() {
                let Some(row) = take(&mut scan, walk, row)? else { break };
                found.push(row);
            }
        }
    }
    Ok(())
}

fn fetch_columns(
    scan: Scan,
    schema: &Schema,
    partition: &[Value],
    found: &mut Vec<Found>,
) -> Result<()> {
    let cells = schema.columns().iter().filter(|column| !column.is_static());
    let mut scan =
        scan.columns(schema.clustering_key().iter().chain(cells.clone()).map(Column::name))?;
    while let Some(batch) = scan.next_batch()? {
        let (keys, values) = batch.columns().split_at(schema.clustering_key().len());
        for at in 0..batch.len() {
            let mut row = Row::new();
            for (column, values) in cells.clone().zip(values) {
                values
                    .get(at)
                    .into_iter()
                    .for_each(|value| row.set(column.name(), Value::from(value)));
            }
            let clustering = keys.iter().filter_map(|values| values.get(at).map(Value::from));
            found.push((partition.to_vec(), clustering.collect(), row));
        }
    }
    Ok(())
}

/// At the end it asks the other side too, which must have nothing left either.
fn take<T>(
    scan: &mut impl DoubleEndedIterator<Item = Result<T>>,
    walk: Walk,
    row: usize,
) -> Result<Option<T>> {
    let mut from = |back| if back { scan.next_back() } else { scan.next() };
    from(walk.takes_from_back(row)).or_else(|| from(!walk.takes_from_back(row))).transpose()
}

/// Leaves in `found` the rows that came before any error.
pub(super) fn select(db: &Db, statement: Statement, found: &mut Vec<Found>) -> Result<()> {
    for row in statement.run(db)? {
        let row = row?;
        let key = |names: [&str; 2]| {
            names.into_iter().filter_map(|name| row.get(name).cloned()).collect()
        };
        let cells = row.iter().filter(|(name, _)| !["p", "q", "c", "d"].contains(name));
        found.push((
            key(["p", "q"]),
            key(["c", "d"]),
            cells.filter_map(|(name, value)| Some((name, value?.clone()))).collect(),
        ));
    }
    Ok(())
}

impl Handle {
    pub fn numbered(&self, found @ (partition, clustering, row): &Found) -> Verdict<(Key, Cells)> {
        let key = self.partitions.number(partition).and_then(|partition| {
            match self.clusterings.number(clustering) {
                None if clustering.is_empty() => Some(Key(partition, 0).to_static()),
                number => Some(Key(partition, number?)),
            }
        });
        key.zip(cells_of(row.iter())).ok_or_else(|| format!("a row that nobody wrote: {found:?}"))
    }
}

/// Names the first row in which the two differ, if they do.
pub(super) fn check_rows(
    expected: &[(Key, Cells)],
    found: &[(Key, Cells)],
    read: impl Display,
) -> Verdict {
    if expected == found {
        return Ok(());
    }
    let same = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
    let [expected, found] = [expected, found].map(|rows| words::row(rows.get(same)));
    let place = if same == 0 { String::new() } else { format!(", after {same} right rows") };
    Err(format!("a wrong answer to: {read}{place}\n  expected: {expected}\n  found:    {found}"))
}
