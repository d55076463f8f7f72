//! Runs a transaction, while the clock, background work, loads and truncations go on.
//!
//! It must act as if all of it had happened at its commit, under the time of its start. So it must fail if a
//! table that it has read is loaded or truncated meanwhile.

use std::collections::BTreeSet;

use super::prepared::{Prepared, outcome_of};
use super::reads::{check_rows, fetch};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::fit::Part;
use crate::sim::history::{Op, Pace, Read, Write};
use crate::sim::layout::TableNumber;
use crate::sim::model::{CommitKind, Model, Outcome, When};
use crate::sim::words::joined;
use crate::{Db, Durability, Transaction};

struct Open<'db> {
    transaction: Transaction<'db>,
    start: When,
    writes: Vec<Write>,
    read: BTreeSet<TableNumber>,
    /// The tables that were loaded or truncated since the start, or that an attempt at that has failed on.
    changed: BTreeSet<TableNumber>,
}

impl Runner {
    pub(super) fn transaction(
        &mut self,
        db: &Db,
        ops: &[Op],
        durability: Option<Durability>,
    ) -> Verdict {
        let transaction =
            db.transaction().map_err(|error| format!("no transaction begins: {error}"))?;
        let start = When { is_out_of_order: true, ..self.next_commit(CommitKind::Transaction) };
        let mut open = Open {
            transaction,
            start,
            writes: Vec::new(),
            read: BTreeSet::new(),
            changed: BTreeSet::new(),
        };
        // A timestamp that is taken before the clock moves could lie beyond the grace at the commit.
        let takes_timestamps = !ops.iter().any(|op| matches!(op, Op::MoveClock(_)));
        for op in ops {
            self.before = self.machine.disk.trace();
            let goes_on = match op {
                Op::Write(write, _) => {
                    self.write_within(&mut open, std::slice::from_ref(write), takes_timestamps)?
                }
                Op::Batch(writes, _) => self.write_within(&mut open, writes, takes_timestamps)?,
                Op::Read(read, _) => self.read_within(&mut open, *read)?,
                _ => self.perform_beside(db, &mut open, op).map(|()| true)?,
            };
            self.transcript.faults_of(&self.machine.disk);
            if !goes_on || self.has_crashed() {
                return Ok(());
            }
        }
        self.coverage.count_if(Event::Transaction, !open.writes.is_empty());
        let Some(durability) = durability else {
            self.transcript.operation("drop the transaction");
            return Ok(());
        };
        self.transcript.operation(if durability == Durability::Sync {
            "commit, synced"
        } else {
            "commit"
        });
        self.before = self.machine.disk.trace();
        self.commit_transaction(open, durability)
    }

    fn commit_transaction(&mut self, open: Open<'_>, durability: Durability) -> Verdict {
        let when = When { began: open.start.now, ..self.next_commit(CommitKind::Transaction) };
        let result = outcome_of(open.transaction.commit_with(durability).map(|()| Outcome::Done));
        match (&result, open.read.intersection(&open.changed).next()) {
            (Ok(Outcome::ConditionFailed), Some(_)) => {
                self.coverage.count(Event::TransactionFailed);
                self.transcript.outcome("it fails, since a table that it has read has changed");
                Ok(())
            }
            (Ok(_), Some(table)) if self.is_unharmed()? => Err(format!(
                "a transaction commits, though it has read t{table}, which was loaded or truncated meanwhile"
            )),
            _ => self.settle_commit(&open.writes, when, durability, result),
        }
    }

    /// Fits the writes of one of a transaction's batches to their tables, and tells of them.
    pub(super) fn prepare_within(
        &mut self,
        writes: &[Write],
        takes_timestamps: bool,
    ) -> Verdict<Vec<Prepared>> {
        let mut prepared = Vec::new();
        for write in writes {
            let skew = write.skew.filter(|_| takes_timestamps && self.takes_timestamps());
            let handle = self.handle(write.table).ok();
            let fitted = handle.and_then(|handle| {
                handle.layout.fit_write(&Write { skew, ..write.clone() }, Part::OfBatch)
            });
            prepared.extend(fitted.map(|write| self.prepare(&write)).transpose()?);
        }
        if !prepared.is_empty() {
            let all = joined(prepared.iter().map(|own| &own.write), "; and ");
            self.transcript.operation(format_args!("  {all}"));
        }
        Ok(prepared)
    }

    /// Returns whether the transaction can go on.
    fn write_within(
        &mut self,
        open: &mut Open<'_>,
        writes: &[Write],
        takes_timestamps: bool,
    ) -> Verdict<bool> {
        let prepared = self.prepare_within(writes, takes_timestamps)?;
        if prepared.is_empty() {
            return Ok(true);
        }

        let added =
            open.transaction.write(|batch| prepared.iter().try_for_each(|own| own.add_to(batch)));
        let added = outcome_of(added.map(|()| Outcome::Done));
        let Some(outcome) = self.judge(added, Event::CrashInCommit)? else { return Ok(false) };
        let earlier = open.writes.len();
        for Prepared { write, .. } in prepared {
            open.read.extend(write.change.reads_first().then_some(write.table));
            open.writes.push(write);
        }
        // What it sees of a table that has changed does not matter, since its commit will fail.
        if open.read.is_disjoint(&open.changed) {
            self.check_outcome(outcome, |model| model.commit(&open.writes, open.start))?;
        }
        if !outcome.has_written() {
            open.writes.truncate(earlier);
        }
        Ok(true)
    }

    fn read_within(&mut self, open: &mut Open<'_>, read: Read) -> Verdict<bool> {
        let Ok(handle) = self.handle(read.table()) else { return Ok(true) };
        let read = handle.layout.fit_read(read.in_rust());
        self.transcript.operation(format_args!("  {read}"));
        let mut found = Vec::new();
        let fetched = open
            .transaction
            .read(&handle.table)
            .and_then(|reader| fetch(&reader, &handle, read, &mut found));
        open.read.insert(read.table());
        if self.judge(fetched, Event::CrashInCommit)?.is_none() {
            return Ok(false);
        }
        if self.is_loading(read.table()) {
            return Err(format!(
                "a transaction has read t{} without the load that came before it",
                read.table()
            ));
        }
        if !open.read.is_disjoint(&open.changed) {
            return Ok(true);
        }
        let found = found.iter().map(|row| handle.numbered(row)).collect::<Verdict<Vec<_>>>()?;
        let answer = |model: &Model| {
            let mut model = model.clone();
            model.commit(&open.writes, open.start);
            model
                .tables
                .get(&read.table())
                .map(|table| table.answer(read, &handle.order, open.start.now))
        };
        if !self.oracle.observe(|state| answer(&state.model).as_ref() == Some(&found)) {
            let expected = answer(&self.oracle.present()[0].model).unwrap_or_default();
            check_rows(&expected, &found, format_args!("{read}, in the transaction"))?;
        }
        Ok(true)
    }

    /// Does what need not wait for the transaction, as another thread would.
    fn perform_beside(&mut self, db: &Db, open: &mut Open<'_>, op: &Op) -> Verdict {
        let Some(op) = self.fit(op) else { return Ok(()) };
        let op = match op {
            Op::Load(table, writes, Some(_)) if self.session()?.build.is_none() => {
                open.changed.insert(table);
                Op::Load(table, writes, Some(Pace::AtOnce))
            }
            Op::Truncate(table) => {
                open.changed.insert(table);
                op
            }
            Op::MoveClock(0..)
            | Op::Flush
            | Op::Compact
            | Op::Step(..)
            | Op::Tick(_)
            | Op::Merge(..) => op,
            Op::Sync | Op::Resume | Op::Advance(_) | Op::CheckTable(_) => op,
            _ => return Ok(()),
        };
        self.transcript.operation(format_args!("  meanwhile, {op}"));
        self.coverage.count(Event::InsideTransaction);
        self.perform_on(db, &op)
    }
}
