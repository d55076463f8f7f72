//! Runs an optimistic transaction beside other commits, and checks that it is serializable.
//!
//! Each of its steps must give what it would on the state at its start. If it commits, each must also give that on the
//! state just before its commit, so that it might have run there alone. Where nothing came between, it must commit.

use super::prepared::outcome_of;
use super::reads::fetch;
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{Op, Pace, Read, Write};
use crate::sim::layout::{Cells, Key};
use crate::sim::model::{CommitKind, Model, Outcome, When};
use crate::storage::Isolation;
use crate::{Db, Durability, Transaction};

/// What the transaction has learnt, after so many of its own writes.
struct Step {
    writes: usize,
    learnt: Learnt,
}

enum Learnt {
    Rows(Read, Vec<(Key, Cells)>),
    Outcome(Write, Outcome),
}

impl Runner {
    pub(super) fn optimistic(&mut self, db: &Db, ops: &[Op], durability: Durability) -> Verdict {
        let mut transaction = Transaction::begin(&db.registry, Isolation::Simulated)
            .map_err(|error| format!("no transaction begins: {error}"))?;
        let start = When { is_out_of_order: true, ..self.next_commit(CommitKind::Transaction) };
        let snapshots: Vec<_> =
            self.oracle.present().iter().map(|state| state.model.clone()).collect();
        let mut is_alone = self.session()?.load.is_none();
        let (mut writes, mut steps) = (Vec::new(), Vec::new());
        for op in ops {
            self.before = self.machine.disk.trace();
            let learnt = match op {
                Op::Beside(other) => {
                    is_alone = false;
                    self.commit_beside(db, other).map(|()| None)?
                }
                _ => self.step_within(&transaction, op)?,
            };
            self.transcript.faults_of(&self.machine.disk);
            if self.has_crashed()
                || transaction.has_conflict()
                || learnt.is_none() && !self.is_unharmed()?
            {
                return Ok(());
            }
            let Some(learnt) = learnt else { continue };
            let step = Step { writes: writes.len(), learnt };
            if !snapshots
                .iter()
                .any(|model| self.would_give(model, &writes, &step, start, start.now))
            {
                return Err(format!(
                    "this does not give what it would in the transaction's snapshot: {op}"
                ));
            }
            if let Learnt::Outcome(write, outcome) = &step.learnt {
                writes.extend(outcome.has_written().then(|| write.clone()));
            }
            steps.push(step);
        }
        self.transcript.operation(format_args!("commit, with the durability {durability:?}"));
        self.before = self.machine.disk.trace();
        let result = transaction.commit_optimistic(Some(durability));
        self.notice_load()?;
        if transaction.has_conflict() {
            self.coverage.count(Event::Conflict);
            self.transcript.outcome("it has a conflict");
            return if is_alone {
                Err("a transaction has a conflict with nothing".into())
            } else {
                Ok(())
            };
        }
        if writes.is_empty() {
            return self.judge(result, Event::CrashInCommit).map(drop);
        }
        let when = When { began: start.now, ..self.next_commit(CommitKind::Transaction) };
        let is_serial = |model: &Model| {
            // What it has written itself may have expired by now.
            let time = |step: &Step| if step.writes == 0 { when.now } else { start.now };
            steps.iter().all(|step| self.would_give(model, &writes, step, when, time(step)))
        };
        // One that changes nothing has its place at its snapshot.
        let is_idle = |model: &Model| {
            let mut after = model.clone();
            after.commit(&writes, when);
            after == *model
        };
        let mut models = self.oracle.present().iter().map(|state| &state.model);
        if result.is_ok() && !models.any(|model| is_serial(model) || is_idle(model)) {
            return Err("a transaction commits, though what it has read is no longer true".into());
        }
        self.coverage.count_if(Event::Optimistic, !is_alone);
        self.settle_commit(&writes, when, durability, outcome_of(result.map(|()| Outcome::Done)))
    }

    /// `None` if there is nothing to do, or it fails with good cause.
    fn step_within(&mut self, transaction: &Transaction<'_>, op: &Op) -> Verdict<Option<Learnt>> {
        let result = match op {
            Op::Read(read, _) => {
                let Ok(handle) = self.handle(read.table()) else { return Ok(None) };
                let (read, mut found) = (handle.layout.fit_read(read.in_rust()), Vec::new());
                self.transcript.operation(format_args!("  {read}"));
                let reader = transaction.read(&handle.table);
                let fetched = reader.and_then(|reader| fetch(&reader, &handle, read, &mut found));
                if fetched.is_ok() && self.is_loading(read.table()) {
                    return Err(format!(
                        "a transaction has read t{} without the load that came before it",
                        read.table()
                    ));
                }
                let found = found.iter().map(|row| handle.numbered(row)).collect::<Verdict<_>>()?;
                fetched.map(|()| Learnt::Rows(read, found))
            }
            Op::Write(write, _) => {
                let Some(own) = self.prepare_within(std::slice::from_ref(write), false)?.pop()
                else {
                    return Ok(None);
                };
                let added = transaction.write(|batch| own.add_to(batch)).map(|()| Outcome::Done);
                outcome_of(added).map(|outcome| Learnt::Outcome(own.write, outcome))
            }
            _ => return Ok(None),
        };
        if transaction.has_conflict() { Ok(None) } else { self.judge(result, Event::CrashInCommit) }
    }

    /// Whether the step would give the same on top of `model`, if it reads at the time `now`.
    fn would_give(
        &self,
        model: &Model,
        writes: &[Write],
        step: &Step,
        when: When,
        now: i64,
    ) -> bool {
        let (mut model, earlier) = (model.clone(), &writes[..step.writes]);
        match &step.learnt {
            Learnt::Rows(read, found) => {
                model.commit(earlier, when);
                let handle =
                    self.session.as_ref().and_then(|session| session.handles.get(&read.table()));
                let table = model.tables.get(&read.table()).zip(handle);
                table.is_some_and(|(table, handle)| {
                    table.answer(*read, &handle.order, now) == *found
                })
            }
            Learnt::Outcome(write, outcome) => {
                let all = [earlier, std::slice::from_ref(write)].concat();
                model.commit(&all, when).has_written() == outcome.has_written()
            }
        }
    }

    fn commit_beside(&mut self, db: &Db, op: &Op) -> Verdict {
        if matches!(op, Op::Load(..) | Op::Truncate(_)) {
            self.finish_load()?;
            self.finish_build()?;
        }
        let Some(op) = self.fit(op).filter(|_| !self.has_crashed()) else { return Ok(()) };
        if matches!(op, Op::Load(_, _, pace) if pace != Some(Pace::AtOnce)) {
            return Ok(());
        }
        self.transcript.operation(format_args!("  meanwhile, {op}"));
        self.before = self.machine.disk.trace();
        self.perform_on(db, &op)?;
        self.notice_load()
    }
}
