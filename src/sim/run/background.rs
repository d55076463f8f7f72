//! Background work, one step at a time. A step can be held halfway.

use std::sync::Arc;

use super::handle::table_name;
use super::held::Held;
use super::{Runner, Verdict};
use crate::compaction::{Job, LAST_LEVEL, Plan, Run, Shape, Strategy, Target};
use crate::engine::{Change, Deed, Definition, Task};
use crate::sim::coverage::Event;
use crate::sim::history::{Op, Pace, TableNumber};
use crate::{Db, Result};

pub(super) struct Halfway {
    pub task: Task,
    work: Held<()>,
}

/// Merges the files whose bits are set, counted from the newest run.
pub(super) struct Chosen {
    pub files: u16,
}

impl Strategy for Chosen {
    fn name(&self) -> &str {
        "chosen"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let files = shape.runs.iter().rev().flat_map(Run::files).zip((0..16).cycle());
        let chosen: Vec<_> =
            files.filter(|(_, bit)| self.files >> bit & 1 == 1).map(|(file, _)| file).collect();
        let level = (self.files % (u16::from(LAST_LEVEL) + 1)) as u8;
        Plan::new((!chosen.is_empty()).then(|| Job::merge(chosen, Target::NewRun { level })), 0)
    }
}

impl Runner {
    pub(super) fn flush(&mut self, result: Result<()>, event: Event) -> Verdict {
        if self.judge(result, event)?.is_some() {
            self.oracle.note_flushed();
        }
        Ok(())
    }

    pub(super) fn step(&mut self, db: &Db, task: Task, pace: Pace) -> Verdict {
        if pace == Pace::Halfway && self.session()?.halfway.is_none() {
            self.begin_step(db, task)?;
        } else {
            db.registry.engine.step(task);
        }
        self.count_crash_in(task);
        Ok(())
    }

    /// The sync in the background bounds what a power cut can take.
    pub(super) fn tick(&mut self, db: &Db, task: Task) -> Verdict {
        db.registry.engine.tick(task);
        if task == Task::Log && self.is_unharmed()? {
            self.oracle.note_synced();
        }
        Ok(())
    }

    fn begin_step(&mut self, db: &Db, task: Task) -> Verdict {
        let engine = db.registry.engine.clone();
        let work = Held::begin(&self.machine.disk, move || _ = engine.step(task));
        if !work.is_waiting {
            return work.finish();
        }
        self.session()?.halfway = Some(Halfway { task, work });
        Ok(())
    }

    pub(super) fn resume(&mut self) -> Verdict {
        let halfway = self.session.as_mut().and_then(|session| session.halfway.take());
        halfway.map_or(Ok(()), |halfway| halfway.work.finish())
    }

    /// Finishes the step that is halfway, if `op` would wait for it.
    pub(super) fn make_way_for(&mut self, op: &Op) -> Verdict {
        let Some(session) = &self.session else { return Ok(()) };
        let Some(Halfway { task, .. }) = session.halfway else { return Ok(()) };
        let waits = match *op {
            Op::Read(..) | Op::Snapshot(_) | Op::Release(_) | Op::Check | Op::Tick(_) => false,
            Op::Backup(_) => false,
            Op::Compact | Op::Settle | Op::Discard(..) | Op::Close => true,
            Op::Step(other, _) => other == task,
            Op::Merge(..) => task == Task::Compaction,
            Op::Flush | Op::Load(..) => task == Task::Flush,
            _ => task == Task::Flush && session.db.registry.engine.commit_needs_flush(),
        };
        if waits { self.resume() } else { Ok(()) }
    }

    /// Lends the table another strategy for one step. Its stored settings stay as they are.
    pub(super) fn merge(&mut self, db: &Db, table: TableNumber, files: u16, pace: Pace) -> Verdict {
        let (engine, name) = (&db.registry.engine, table_name(table));
        let Some(tree) = engine.trees().into_iter().find(|tree| tree.name == name) else {
            return Ok(());
        };
        let describe = |error| format!("cannot change the strategy: {error:?}");
        let own = engine.definition(&tree).map_err(describe)?;
        let lent = Definition { strategy: Some(Arc::new(Chosen { files })), ..own.clone() };
        let alter = |to| engine.change(Change { alter: vec![(&tree, to)], ..Change::default() });
        alter(lent).map_err(describe)?;
        self.step(db, Task::Compaction, pace)?;
        alter(own).map_err(describe)
    }

    pub(super) fn count_deeds(&mut self, db: &Db) {
        for deed in db.registry.engine.take_deeds() {
            self.coverage.count(match deed {
                Deed::Planned(strategy) => match &strategy[..] {
                    "leveled" => Event::Leveled,
                    "size-tiered" => Event::SizeTiered,
                    "lazy-leveling" => Event::LazyLeveling,
                    "unified" => Event::Unified,
                    "time-window" => Event::TimeWindow,
                    "adaptive" => Event::Adaptive,
                    _ => continue,
                },
                Deed::Scrub => Event::Scrub,
                Deed::ScrubForReads => Event::ScrubForReads,
                Deed::Reclaim => Event::Reclaim,
                Deed::Stretch => Event::Stretch,
                Deed::Halves => Event::Halves,
                Deed::Restamp => Event::Restamp,
                Deed::EarlyFlush => Event::EarlyFlush,
                Deed::MergePass => Event::LoadMergedTwice,
            });
        }
    }

    fn count_crash_in(&mut self, task: Task) {
        let crashed = self.has_crashed();
        self.coverage.count_if(Event::CrashInFlush, crashed && task == Task::Flush);
        self.coverage.count_if(Event::CrashInCompaction, crashed && task == Task::Compaction);
    }
}
