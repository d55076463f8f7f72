//! Commits writes, and tells the oracle what came of them.

use super::cql::Statement;
use super::prepared::{Prepared, outcome_of};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{Api, Change, Expected, Op, Stage, Write};
use crate::sim::model::{CommitKind, Model, Outcome, When};
use crate::storage::raw::Task;
use crate::{Db, Durability, Result};

impl Runner {
    pub(super) fn write(&mut self, write: &Write, durability: Option<Durability>) -> Verdict {
        let prepared = Prepared { durability, ..self.prepare(write)? };
        let durability = durability.unwrap_or(self.session()?.setup.durability);
        let when = self.next_commit(CommitKind::Batch);
        let result = prepared.commit();
        self.settle_commit(&[prepared.write], when, durability, result)
    }

    pub(super) fn batch(&mut self, db: &Db, writes: &[Write], durability: Durability) -> Verdict {
        let mut batch = db.batch();
        for write in writes {
            self.prepare(write)?.add_to(&mut batch).or_else(|error| self.excuse(&error))?;
        }
        let when = self.next_commit(CommitKind::Batch);
        let result = outcome_of(batch.commit_with(durability).map(|()| Outcome::Done));
        self.settle_commit(writes, when, durability, result)
    }

    /// The table may gain a column in between, which the put must not erase.
    pub(super) fn staged(&mut self, write: &Write, stage: Stage, between: &[Op]) -> Verdict {
        let staged = self.prepare(write)?.stage(stage);
        let Some(commit) = self.judge(staged, Event::CrashInCommit)? else { return Ok(()) };
        let life = self.machine.disk.life();
        for op in
            between.iter().filter(|op| matches!(op, Op::AddColumn(..) | Op::Write(..) | Op::Flush))
        {
            self.perform(op)?;
            if self.machine.disk.life() != life {
                return Ok(());
            }
        }
        self.transcript.operation("commit that");
        self.before = self.machine.disk.trace();
        let when = self.next_commit(CommitKind::Batch);
        self.settle_commit(
            std::slice::from_ref(write),
            when,
            Durability::Sync,
            commit().map(|()| Outcome::Done),
        )
    }

    pub(super) fn cql_batch(&mut self, db: &Db, writes: &[Write]) -> Verdict {
        let prepared =
            writes.iter().map(|write| self.prepare(write)).collect::<Verdict<Vec<_>>>()?;
        let durability = self.session()?.setup.durability;
        let when = self.next_commit(CommitKind::CqlBatch);
        let result = Statement::batch(prepared.iter().map(Prepared::statement)).commit(db);
        self.settle_commit(writes, when, durability, result)
    }

    pub(super) fn sync(&mut self, db: &Db) -> Verdict {
        if self.judge(db.sync(), Event::CrashInCommit)?.is_some() {
            self.oracle.note_synced();
        }
        Ok(())
    }

    /// The write must have been fitted to its table.
    pub(super) fn prepare(&mut self, write: &Write) -> Verdict<Prepared> {
        let mut write = write.clone();
        if let Change::CompareAndSet(expected @ Expected::Current, _) = &mut write.change {
            let model = self.oracle.present()[0].model.tables.get(&write.table);
            *expected = Expected::Row(model.and_then(|table| table.get(write.key, self.now)));
        }
        // It lies in the middle of its millisecond, and so above all the engine's own stamps there.
        let timestamp = write.skew.map(|skew| (self.callers_now() + i64::from(skew)) * 1000 + 500);
        self.written.insert((write.table, write.key));
        let handle = self.handle(write.table)?;
        Ok(Prepared { db: self.session()?.db.clone(), handle, write, timestamp, durability: None })
    }

    pub(super) fn next_commit(&mut self, kind: CommitKind) -> When {
        self.commits += 1;
        let is_out_of_order = self.session.as_ref().is_some_and(|session| session.load.is_some());
        When {
            now: self.now,
            began: self.now,
            callers_now: self.callers_now(),
            commit: self.commits,
            kind,
            is_out_of_order,
        }
    }

    pub(super) fn settle_commit(
        &mut self,
        writes: &[Write],
        when: When,
        durability: Durability,
        result: Result<Outcome>,
    ) -> Verdict {
        self.count_commit(writes)?;
        let commit = |model: &mut Model| _ = model.commit(writes, when);
        let Some(outcome) = self.judge(result, Event::CrashInCommit)? else {
            self.oracle.doubt(commit);
            return self.find_failed_write(writes);
        };
        self.check_load_was_awaited(writes)?;
        self.check_outcome(outcome, |model| model.commit(writes, when))?;
        if outcome.has_written() {
            self.oracle.acknowledge(when.now, commit);
            // A commit that writes nothing need not sync.
            if durability == Durability::Sync && !writes.is_empty() {
                self.oracle.note_synced();
            }
        }
        Ok(())
    }

    pub(super) fn check_outcome(
        &mut self,
        outcome: Outcome,
        commit: impl Fn(&mut Model) -> Outcome,
    ) -> Verdict {
        self.coverage.count_if(Event::ConditionFailed, outcome == Outcome::ConditionFailed);
        if outcome != Outcome::Done {
            self.transcript.outcome(outcome);
        }
        if self.oracle.observe(|state| commit(&mut state.model.clone()) == outcome) {
            return Ok(());
        }
        let expected = commit(&mut self.oracle.present()[0].model.clone());
        Err(format!("a write has the wrong outcome\n  expected: {expected}\n  found:    {outcome}"))
    }

    /// Looks whether it took effect, before the possible states multiply.
    pub(super) fn find_failed_write(&mut self, writes: &[Write]) -> Verdict {
        if self.has_crashed() || self.oracle.present().len() == 1 {
            return Ok(());
        }
        let tables: std::collections::BTreeSet<_> =
            writes.iter().map(|write| write.table).collect();
        self.calmly(|runner| tables.into_iter().try_for_each(|table| runner.check_table(table)))?;
        if let [state] = self.oracle.present() {
            self.coverage.count(if state.ends_in_failure {
                Event::FailedWriteWhole
            } else {
                Event::FailedWriteAbsent
            });
        }
        Ok(())
    }

    fn count_commit(&mut self, writes: &[Write]) -> Verdict {
        let session = self.session()?;
        let [flushes, compacts] =
            [Task::Flush, Task::Compaction].map(|task| session.is_holding(task));
        let builds = session.build.as_ref().is_some_and(|build| !build.work.has_ended());
        let edits = writes.iter().flat_map(|write| match &write.change {
            Change::Update(update) => &update.edits[..],
            _ => &[],
        });
        self.coverage.count(Event::Commit);
        self.coverage.count_if(Event::CqlCommit, writes.iter().any(|write| write.api == Api::Cql));
        self.coverage.count_if(
            Event::CollectionEdit,
            edits.clone().any(|(column, _)| column.is_collection()),
        );
        self.coverage
            .count_if(Event::StaticEdit, edits.clone().any(|(column, _)| column.is_static()));
        self.coverage.count_if(Event::WriteDuringFlush, flushes);
        self.coverage.count_if(Event::WriteDuringCompaction, compacts);
        self.coverage.count_if(Event::WriteDuringBuild, builds);
        Ok(())
    }
}
