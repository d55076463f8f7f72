//! Commits writes through the public API, and tells the oracle what came of them.

use std::rc::Rc;
use std::time::Duration;

use super::handle::{Count, Counts, Handle};
use super::{Runner, Verdict};
use crate::engine::Task;
use crate::sim::coverage::Event;
use crate::sim::history::{self, Change, Condition, Expected, Write};
use crate::sim::model::{Model, Outcome, When};
use crate::sim::values::{COLUMN_NAMES, cell_value, row_of};
use crate::{
    Batch, Column, Db, Durability, ErrorKind, FOREVER, Load, Result, Table, Update, Value,
};

/// A write that fits its table, and a handle that carries its time to live and its timestamp.
pub(super) struct Prepared {
    pub write: Write,
    pub handle: Rc<Handle>,
    table: Table,
    counts: Counts,
}

pub(super) fn time_to_live(millis: u16) -> Duration {
    if millis == 0 { FOREVER } else { Duration::from_millis(millis.into()) }
}

impl Runner {
    pub(super) fn write(&mut self, write: &Write, durability: Option<Durability>) -> Verdict {
        let Some(mut prepared) = self.prepare(write)? else { return Ok(()) };
        if let Some(durability) = durability {
            prepared.table = prepared.table.using_durability(durability);
            prepared.counts = prepared.counts.using_durability(durability);
        }
        let durability = durability.unwrap_or(self.session()?.setup.durability);
        let result = prepared.commit();
        self.settle_commit(&[prepared.write], durability, result)
    }

    pub(super) fn batch(&mut self, db: &Db, writes: &[Write], durability: Durability) -> Verdict {
        let (mut batch, mut fitted) = (db.batch(), Vec::new());
        for write in writes {
            let Some(mut prepared) = self.prepare(write)? else { continue };
            prepared.add_to(&mut batch).or_else(|error| self.excuse(&error))?;
            fitted.push(prepared.write);
        }
        let result = batch.commit_with(durability).map(|()| Outcome::Done);
        self.settle_commit(&fitted, durability, result)
    }

    pub(super) fn sync(&mut self, db: &Db) -> Verdict {
        if self.judge(db.sync(), Event::CrashInCommit)?.is_some() {
            self.oracle.note_synced();
        }
        Ok(())
    }

    pub(super) fn prepare(&mut self, write: &Write) -> Verdict<Option<Prepared>> {
        let Some(handle) = self.session()?.handles.get(&write.table).cloned() else {
            return Ok(None);
        };
        let mut write = handle.layout.fit_write(write);
        let (mut table, mut counts) = (handle.table.clone(), handle.counts.clone());
        if let Change::CompareAndSet(expected @ Expected::Current, _) = &mut write.change {
            let model = self.oracle.present()[0].model.tables.get(&write.table);
            *expected = Expected::Row(model.and_then(|table| table.get(write.key, self.now)));
        }
        write.skew = write.skew.filter(|_| self.leap.is_none_or(|leap| !leap.may_be_trusted));
        if let Some(ttl) = write.ttl.map(time_to_live) {
            (table, counts) = (table.using_ttl(ttl), counts.using_ttl(ttl));
        }
        if let Some(micros) = write.skew.map(|skew| self.timestamp(skew)) {
            (table, counts) = (table.using_timestamp(micros), counts.using_timestamp(micros));
        }
        self.written.insert((write.table, write.key));
        Ok(Some(Prepared { write, handle, table, counts }))
    }

    /// Mid-millisecond, and so above all the engine's own stamps of that millisecond.
    pub(super) fn timestamp(&self, skew: i8) -> i64 {
        (self.callers_now() + i64::from(skew)) * 1000 + 500
    }

    pub(super) fn next_commit(&mut self) -> Verdict<When> {
        let is_out_of_order = self.session()?.load.is_some();
        Ok(When {
            now: self.now,
            callers_now: self.callers_now(),
            commit: self.commits + 1,
            is_out_of_order,
            is_transaction: false,
        })
    }

    pub(super) fn settle_commit(
        &mut self,
        writes: &[Write],
        durability: Durability,
        result: Result<Outcome>,
    ) -> Verdict {
        let when = self.next_commit()?;
        self.settle_commit_at(when, writes, durability, result)
    }

    pub(super) fn settle_commit_at(
        &mut self,
        when: When,
        writes: &[Write],
        durability: Durability,
        result: Result<Outcome>,
    ) -> Verdict {
        self.commits += 1;
        self.count_commit()?;
        let commit = |model: &mut Model| _ = model.commit(writes, when);
        let result = result.or_else(|error| match error.kind() {
            ErrorKind::ConditionFailed => Ok(Outcome::ConditionFailed),
            _ => Err(error),
        });
        let Some(outcome) = self.judge(result, Event::CrashInCommit)? else {
            self.oracle.doubt(commit);
            return self.find_failed_write(writes);
        };
        if !self.oracle.observe(|state| state.model.clone().commit(writes, when) == outcome) {
            let expected = self.oracle.present()[0].model.clone().commit(writes, when);
            return Err(format!("the commit gave {outcome:?}, not {expected:?}"));
        }
        if outcome == Outcome::ConditionFailed {
            self.coverage.count(Event::ConditionFailed);
            return Ok(());
        }
        self.oracle.acknowledge(self.now, commit);
        if durability == Durability::Sync {
            self.oracle.note_synced();
        }
        Ok(())
    }

    /// Looks whether it took effect, before the possible states multiply.
    pub(super) fn find_failed_write(&mut self, writes: &[Write]) -> Verdict {
        if self.has_crashed() || self.oracle.present().len() == 1 {
            return Ok(());
        }
        self.calmly(|runner| writes.iter().try_for_each(|write| runner.check_table(write.table)))?;
        if let [state] = self.oracle.present() {
            let whole = state.ends_in_failure;
            self.coverage.count(if whole {
                Event::FailedWriteWhole
            } else {
                Event::FailedWriteAbsent
            });
        }
        Ok(())
    }

    fn count_commit(&mut self) -> Verdict {
        let halfway = self.session()?.halfway.as_ref().map(|halfway| halfway.task);
        self.coverage.count(Event::Commit);
        self.coverage.count_if(Event::WriteDuringFlush, halfway == Some(Task::Flush));
        self.coverage.count_if(Event::WriteDuringCompaction, halfway == Some(Task::Compaction));
        Ok(())
    }
}

impl Prepared {
    fn key(&self) -> (&[Value], &[Value]) {
        let key = self.write.key;
        (self.handle.partitions.values(key.0), self.handle.clusterings.values(key.1))
    }

    fn commit(&self) -> Result<Outcome> {
        let (table, (partition, clustering)) = (&self.table, self.key());
        match &self.write.change {
            Change::Put(cells) => table.put(partition, clustering, &row_of(cells))?,
            Change::PutCount(count) => {
                self.counts.put(partition, clustering, &Count { count: *count })?
            }
            Change::Update(update) => self.update(update).commit()?,
            Change::Increment(by) => {
                return table
                    .increment(partition, clustering, COLUMN_NAMES[0], *by)
                    .map(Outcome::Sum);
            }
            Change::CompareAndSet(expected, new) => {
                let expected = if let Expected::Row(row) = expected { *row } else { None };
                let [expected, new] = [expected, *new].map(|row| row.as_ref().map(row_of));
                if !table.compare_and_set(partition, clustering, expected.as_ref(), new.as_ref())? {
                    return Ok(Outcome::ConditionFailed);
                }
            }
            Change::Delete => table.delete(partition, clustering)?,
            Change::DeleteRange(range) => {
                table
                    .delete_range::<&[Value]>(partition, self.handle.clusterings.bounds(*range))?;
            }
            Change::DeletePartition => table.delete_partition(partition)?,
        }
        Ok(Outcome::Done)
    }

    pub fn add_to(&mut self, batch: &mut Batch) -> Result<()> {
        // A batch has neither of these, so each becomes its nearest kin.
        self.write.change = match self.write.change.clone() {
            Change::Increment(by) => {
                Change::Update(history::Update { increment: Some(by), ..Default::default() })
            }
            Change::CompareAndSet(_, new) => new.map_or(Change::Delete, Change::Put),
            other => other,
        };
        let (table, (partition, clustering)) = (&self.table, self.key());
        match &self.write.change {
            Change::Put(cells) => batch.put(table, partition, clustering, &row_of(cells)),
            Change::PutCount(count) => {
                batch.put(&self.counts, partition, clustering, &Count { count: *count })
            }
            Change::Update(update) => batch.update(self.update(update)),
            Change::DeleteRange(range) => {
                let bounds = self.handle.clusterings.bounds(*range);
                batch.delete_range::<_, _, _, &[Value]>(table, partition, bounds)
            }
            Change::DeletePartition => batch.delete_partition(table, partition),
            _ => batch.delete(table, partition, clustering),
        }
    }

    /// Whether a load takes it as CQL's `INSERT`, which refuses an empty partition key.
    pub fn is_insert(&self) -> bool {
        matches!(&self.write.change, Change::Update(update) if update.insert)
            && !self.key().0[0].to_bytes().is_empty()
    }

    pub fn add_to_load(&self, load: &mut Load) -> Result<()> {
        let (partition, clustering) = self.key();
        match &self.write.change {
            Change::Update(update) if self.is_insert() => self.insert(load, update),
            Change::Update(update) => load.update(self.update(update)),
            Change::Put(cells) => load.put(partition, clustering, &row_of(cells)),
            _ => Ok(()),
        }
    }

    fn insert(&self, load: &mut Load, wanted: &history::Update) -> Result<()> {
        let (schema, (partition, clustering)) = (self.table.schema(), self.key());
        let key = schema.partition_key().iter().chain(schema.clustering_key()).map(Column::name);
        let key = key.zip(partition.iter().chain(clustering).cloned().map(Some));
        let cells = wanted.cells.iter().map(|&(column, value)| {
            (COLUMN_NAMES[column], value.map(|value| cell_value(column, value)))
        });
        let row: std::collections::BTreeMap<_, _> = key.chain(cells).collect();
        let values = Vec::from_iter(row.values().map(|value| value.as_ref().map(Value::as_ref)));
        load.inserts(&Vec::from_iter(row.keys().copied()))?.add(&values)
    }

    fn update(&self, wanted: &history::Update) -> Update<'_> {
        let (partition, clustering) = self.key();
        let mut update = self.table.update(partition, clustering);
        if let Some(ttl) = self.write.ttl {
            update = update.ttl(time_to_live(ttl));
        }
        update = match wanted.condition {
            None => update,
            Some(Condition::RowExists(true)) => update.if_present(),
            Some(Condition::RowExists(false)) => update.if_absent(),
            Some(Condition::Cell(column, None)) => update.only_if_unset(COLUMN_NAMES[column]),
            Some(Condition::Cell(column, Some(value))) => {
                update.only_if(COLUMN_NAMES[column], cell_value(column, value))
            }
        };
        for &(column, value) in &wanted.cells {
            update = match value {
                Some(value) => update.set(COLUMN_NAMES[column], cell_value(column, value)),
                None => update.remove(COLUMN_NAMES[column]),
            };
        }
        if wanted.insert {
            update = update.insert();
        }
        match wanted.increment {
            Some(by) => update.increment(COLUMN_NAMES[0], by),
            None => update,
        }
    }
}
