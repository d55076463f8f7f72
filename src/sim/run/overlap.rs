//! Holds a write in the middle of its commit, and lets another write, a load, background work or the clock get in.
//!
//! Nothing outside the engine tells which of the two came first. So the result must be that of either order.

use super::held::{Held, Priority, Until};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::disk::Trace;
use crate::sim::history::{Op, Pace, Write};
use crate::sim::model::{CommitKind, Model, Outcome, When};
use crate::{Db, Result};

/// Commits in their order. The held write is marked.
type Order<'a> = Vec<(&'a [Write], When, bool)>;

impl Runner {
    pub(super) fn overlap(&mut self, db: &Db, write: &Write, points: u8, other: &Op) -> Verdict {
        self.finish_load()?;
        if matches!(other, Op::Load(..)) {
            self.finish_build()?;
        }
        if self.has_crashed() || self.handle(write.table).is_err() {
            return Ok(());
        }
        let prepared = self.prepare(write)?;
        let writes = [prepared.write.clone()];
        let first = When { is_out_of_order: true, ..self.next_commit(CommitKind::Batch) };
        let start = self.before;
        let held = Held::begin(Priority::Write, Until::Points(points), move || prepared.commit());
        self.coverage
            .count_if(Event::InsideCondition, !held.has_ended() && write.change.reads_first());

        match *other {
            Op::Load(table, ref rows, Some(_)) => {
                let (load, loaded) = self.fill_load(table, rows, Pace::AtOnce)?;
                let between = When { is_out_of_order: true, ..self.next_commit(CommitKind::Batch) };
                let is_loaded = self.judge(load.commit(), Event::CrashInLoad)?.is_some();
                self.settle_overlap(
                    db,
                    held,
                    (&writes, first),
                    (&loaded, between),
                    is_loaded,
                    start,
                )
            }
            Op::Write(ref other, _) => {
                let other = self.prepare(other)?;
                let others = [other.write.clone()];
                let between = When { is_out_of_order: true, ..self.next_commit(CommitKind::Batch) };
                let is_written = self.judge(other.commit(), Event::CrashInCommit)?.is_some();
                self.settle_overlap(
                    db,
                    held,
                    (&writes, first),
                    (&others, between),
                    is_written,
                    start,
                )
            }
            Op::MoveClock(millis @ 0..) => {
                self.move_clock(millis)?;
                let last = self.next_commit(CommitKind::Batch);
                let orders = [first, last].map(|when| vec![(&writes[..], when, true)]);
                let result = held.finish()?;
                self.settle_either(db, &orders, result, true)
            }
            _ => {
                if matches!(
                    other,
                    Op::Flush | Op::Compact | Op::Step(..) | Op::Merge(..) | Op::Tick(_)
                ) {
                    self.perform_on(db, other)?;
                }
                let result = held.finish()?;
                let durability = self.session()?.setup.durability;
                self.before = start;
                self.settle_commit(&writes, first, durability, result)
            }
        }
    }

    /// Lets the held write end, after another commit that may have come before it or after.
    fn settle_overlap(
        &mut self,
        db: &Db,
        held: Held<Result<Outcome>>,
        (writes, first): (&[Write], When),
        (others, between): (&[Write], When),
        is_other_done: bool,
        start: Trace,
    ) -> Verdict {
        let last = When { is_out_of_order: true, ..self.next_commit(CommitKind::Batch) };
        let orders = [
            vec![(writes, first, true), (others, between, false)],
            vec![(others, between, false), (writes, last, true)],
        ];
        let result = held.finish()?;
        self.before = start;
        self.settle_either(db, &orders, result, is_other_done)
    }

    fn settle_either(
        &mut self,
        db: &Db,
        orders: &[Order<'_>],
        result: Result<Outcome>,
        is_other_done: bool,
    ) -> Verdict {
        let apply = |commits: &[(&[Write], When, bool)], model: &mut Model| {
            let outcomes = commits
                .iter()
                .map(|&(writes, when, is_held)| (model.commit(writes, when), is_held));
            outcomes.filter(|(_, is_held)| *is_held).last().map(|(outcome, _)| outcome)
        };
        let outcome = self.judge(result, Event::CrashInCommit)?.filter(|_| is_other_done);
        // After a sync the states on the way no longer matter, except to a copy of the disk.
        let is_synced = self.judge(db.sync(), Event::CrashInCommit)?.is_some();
        let prefixes = orders.iter().flat_map(|order| (1..=order.len()).map(|len| &order[..len]));
        let prefixes: Vec<_> = prefixes.collect();
        let Some(outcome) = outcome.filter(|_| is_synced) else {
            self.oracle.doubt_each(&prefixes, |commits, model| _ = apply(commits, model));
            return self.find_failed_write(&Vec::from_iter(
                orders[0].iter().flat_map(|commit| commit.0).cloned(),
            ));
        };
        self.oracle.note_on_the_way(&prefixes, |commits, model| _ = apply(commits, model));
        if !self.oracle.acknowledge_one(orders, |order, model| apply(order, model) == Some(outcome))
        {
            return Err(format!("in neither order would the write have this outcome: {outcome}"));
        }
        self.oracle.note_synced();
        self.calmly(|runner| {
            orders[0]
                .iter()
                .flat_map(|commit| commit.0.first())
                .try_for_each(|write| runner.check_table(write.table))
        })
    }
}
