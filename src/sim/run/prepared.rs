//! One write of a history, as calls to the public API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::cql::Statement;
use super::handle::{Count, Counts, Handle, table_name};
use crate::sim::history::{self, Api, Change, Condition, Edit, Expected, Stage, Write};
use crate::sim::layout::{Column, TableKind};
use crate::sim::model::Outcome;
use crate::sim::values::{row_of, value_of};
use crate::{Batch, Db, Durability, ErrorKind, FOREVER, Load, Result, Table, Update, Value};

/// A write that fits its table, and all that it takes to make it.
pub(super) struct Prepared {
    pub db: Db,
    pub handle: Arc<Handle>,
    pub write: Write,
    pub timestamp: Option<i64>,
    pub durability: Option<Durability>,
}

pub(super) fn time_to_live(millis: u16) -> Duration {
    if millis == 0 { FOREVER } else { Duration::from_millis(millis.into()) }
}

/// A failed condition is an answer like any other.
pub(super) fn outcome_of(result: Result<Outcome>) -> Result<Outcome> {
    result.or_else(|error| match error.kind() {
        ErrorKind::ConditionFailed => Ok(Outcome::ConditionFailed),
        _ => Err(error),
    })
}

impl Prepared {
    fn key(&self) -> (&'static [Value], &'static [Value]) {
        let key = self.write.key;
        (self.handle.partitions.values(key.0), self.handle.clusterings.values(key.1))
    }

    /// A handle with the write's time to live, timestamp and durability.
    fn using<R>(
        &self,
        table: &Table<Vec<Value>, Vec<Value>, R>,
    ) -> Table<Vec<Value>, Vec<Value>, R> {
        let table =
            self.write.ttl.map_or_else(|| table.clone(), |ttl| table.using_ttl(time_to_live(ttl)));
        let table =
            self.timestamp.map_or_else(|| table.clone(), |micros| table.using_timestamp(micros));
        self.durability
            .map_or_else(|| table.clone(), |durability| table.using_durability(durability))
    }

    fn counts(&self) -> Result<Counts> {
        Ok(self.using(&self.db.table(&table_name(self.write.table)).open()?))
    }

    pub fn statement(&self) -> Statement {
        Statement::of_write(&self.handle, &self.write, self.timestamp)
    }

    pub fn commit(&self) -> Result<Outcome> {
        outcome_of(if self.write.api == Api::Cql {
            self.statement().commit(&self.db)
        } else {
            self.commit_in_rust()
        })
    }

    fn commit_in_rust(&self) -> Result<Outcome> {
        let table = self.using(&self.handle.table);
        let (partition, clustering) = self.key();
        match &self.write.change {
            Change::Put(cells) => table.put(partition, clustering, &row_of(cells))?,
            Change::PutCount(count) => {
                self.counts()?.put(partition, clustering, &Count { count: *count })?
            }
            Change::Update(update) => self.update(&table, update).commit()?,
            Change::Increment(by) => {
                return table.increment(partition, clustering, "count", *by).map(Outcome::Sum);
            }
            Change::CompareAndSet(expected, new) => {
                let expected = if let Expected::Row(row) = expected { row } else { &None };
                let [expected, new] = [expected, new].map(|row| row.as_deref().map(row_of));
                if !table.compare_and_set(partition, clustering, expected.as_ref(), new.as_ref())? {
                    return Ok(Outcome::ConditionFailed);
                }
            }
            Change::Delete => table.delete(partition, clustering)?,
            Change::DeleteRange(range) => {
                table.delete_range::<&[Value]>(partition, self.handle.clusterings.bounds(*range))?
            }
            Change::DeletePartition => table.delete_partition(partition)?,
        }
        Ok(Outcome::Done)
    }

    pub fn add_to(&self, batch: &mut Batch) -> Result<()> {
        let table = self.using(&self.handle.table);
        let (partition, clustering) = self.key();
        match &self.write.change {
            Change::Put(cells) => batch.put(&table, partition, clustering, &row_of(cells)),
            Change::PutCount(count) => {
                batch.put(&self.counts()?, partition, clustering, &Count { count: *count })
            }
            Change::Update(update) => batch.update(self.update(&table, update)),
            Change::DeleteRange(range) => batch.delete_range::<_, _, _, &[Value]>(
                &table,
                partition,
                self.handle.clusterings.bounds(*range),
            ),
            Change::DeletePartition => batch.delete_partition(&table, partition),
            _ => batch.delete(&table, partition, clustering),
        }
    }

    /// Adds a put of only `count` to a batch or a load, and returns its durable commit.
    pub fn stage(self, stage: Stage) -> Result<Box<dyn FnOnce() -> Result<()>>> {
        let (Stage::Load, &Change::PutCount(count)) = (stage, &self.write.change) else {
            let mut batch = self.db.batch();
            self.add_to(&mut batch)?;
            return Ok(Box::new(|| batch.commit_with(Durability::Sync)));
        };
        let (partition, clustering) = self.key();
        let mut load = self.counts()?.load()?;
        load.put(partition, clustering, &Count { count })?;
        Ok(Box::new(|| load.commit().map(drop)))
    }

    /// Whether a load takes it as CQL's `INSERT`, which refuses an empty partition key, and marks no row of counters.
    pub fn is_insert(&self) -> bool {
        matches!(&self.write.change, Change::Update(update) if update.insert)
            && !self.key().0[0].to_bytes().is_empty()
            && self.handle.layout.kind != TableKind::Counters
    }

    pub fn add_to_load(&self, load: &mut Load) -> Result<()> {
        let (partition, clustering) = self.key();
        load.set_ttl(self.write.ttl.map(time_to_live));
        load.set_timestamp(self.timestamp);
        match &self.write.change {
            Change::Update(update) if self.is_insert() => self.insert(load, update),
            Change::Update(update) => {
                load.update(self.update(&self.using(&self.handle.table), update))
            }
            Change::Put(cells) => load.put(partition, clustering, &row_of(cells)),
            _ => Ok(()),
        }
    }

    fn insert(&self, load: &mut Load, wanted: &history::Update) -> Result<()> {
        let layout = &self.handle.layout;
        let (partition, clustering) = self.key();
        let names = layout.partition_names().iter().chain(layout.clustering_names()).copied();
        let key = names.zip(partition.iter().chain(clustering).cloned().map(Some));
        let row: BTreeMap<_, _> =
            key.chain(values_of(wanted).map(|(column, value)| (column.name(), value))).collect();
        let values = Vec::from_iter(row.values().map(|value| value.as_ref().map(Value::as_ref)));
        load.inserts(&Vec::from_iter(row.keys().copied()))?.add(&values)
    }

    fn update<'t>(&self, table: &'t Table, wanted: &history::Update) -> Update<'t> {
        let (partition, clustering) = self.key();
        let mut update = table.update(partition, clustering);
        update = match wanted.condition {
            None => update,
            Some(Condition::RowExists(true)) => update.if_present(),
            Some(Condition::RowExists(false)) => update.if_absent(),
            Some(Condition::Cell(column, value)) => {
                match value_of(column, value.map(|value| (0, value))) {
                    Some(value) => update.only_if(column.name(), value),
                    None => update.only_if_unset(column.name()),
                }
            }
        };
        for (column, value) in values_of(wanted) {
            update = match value {
                Some(value) => update.set(column.name(), value),
                None => update.remove(column.name()),
            };
        }
        if wanted.insert {
            update = update.insert();
        }
        if let Some(ttl) = self.write.ttl {
            update = update.ttl(time_to_live(ttl));
        }
        match wanted.increment {
            Some(by) => update.increment("count", by),
            None => update,
        }
    }
}

fn values_of(update: &history::Update) -> impl Iterator<Item = (Column, Option<Value>)> {
    update.edits.iter().filter_map(|(column, edit)| match edit {
        Edit::Set(entries) => Some((*column, value_of(*column, entries.iter().copied()))),
        _ => None,
    })
}
