//! Background work, one step at a time. A step can be held halfway.

use std::sync::Arc;

use super::handle::table_name;
use super::held::{Held, Priority, Until};
use super::{Runner, Session, Verdict};
use crate::compaction::{Job, LAST_LEVEL, Plan, Run, Shape, Strategy, Target};
use crate::sim::coverage::Event;
use crate::sim::history::Pace;
use crate::sim::layout::TableNumber;
use crate::storage::raw::{self, Task};
use crate::storage::{Alteration, Definition};
use crate::{Db, Result};

pub(super) struct HeldStep {
    task: Task,
    work: Held<()>,
}

impl Session {
    pub(super) fn is_holding(&self, task: Task) -> bool {
        self.steps.iter().any(|step| step.task == task && !step.work.has_ended())
    }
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
        // Each task has one thread.
        let earlier: Vec<_> =
            self.session()?.steps.extract_if(.., |step| step.task == task).collect();
        earlier.into_iter().try_for_each(|step| step.work.finish())?;
        let store = db.registry.store.clone();
        let step = move || _ = store.step(task);
        match pace {
            Pace::AtOnce => step(),
            _ => self.session()?.steps.push(HeldStep {
                task,
                work: Held::begin(Priority::Background, pace.into(), step),
            }),
        }
        self.count_crash_in(task);
        Ok(())
    }

    /// The sync in the background bounds what a power cut can take.
    pub(super) fn tick(&mut self, db: &Db, task: Task) -> Verdict {
        db.registry.store.tick(task);
        if task == Task::Log && self.is_unharmed()? {
            self.oracle.note_synced();
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, points: u8) -> Verdict {
        let session = self.session()?;
        session.steps.iter().for_each(|step| step.work.advance(Until::Points(points)));
        session.build.iter().for_each(|build| build.work.advance(Until::Points(points)));
        Ok(())
    }

    /// Lets all that is held go on.
    pub(super) fn resume(&mut self) -> Verdict {
        let steps = self.session.as_mut().map(|session| std::mem::take(&mut session.steps));
        steps.into_iter().flatten().try_for_each(|step| step.work.finish())?;
        self.finish_load()?;
        self.finish_build()
    }

    /// Lends the table another strategy for one step. Its stored settings stay as they are.
    pub(super) fn merge(&mut self, db: &Db, table: TableNumber, files: u16, pace: Pace) -> Verdict {
        let (store, name) = (&db.registry.store, table_name(table));
        let Some(tree) = store.trees().into_iter().find(|tree| tree.name == name) else {
            return Ok(());
        };
        let describe = |error| format!("cannot change the strategy: {error:?}");
        let own = store.definition(&tree).map_err(describe)?;
        let lent = Definition { strategy: Some(Arc::new(Chosen { files })), ..own.clone() };
        let alter =
            |to| store.alter(Alteration { define: vec![(&tree, to)], ..Alteration::default() });
        alter(lent).map_err(describe)?;
        self.step(db, Task::Compaction, pace)?;
        alter(own).map_err(describe)
    }

    pub(super) fn count_events(&mut self, db: &Db) {
        for event in db.registry.store.take_events() {
            self.coverage.count(match event {
                raw::Event::Planned(strategy) => match &strategy[..] {
                    "leveled" => Event::Leveled,
                    "size-tiered" => Event::SizeTiered,
                    "lazy-leveling" => Event::LazyLeveling,
                    "unified" => Event::Unified,
                    "time-window" => Event::TimeWindow,
                    "adaptive" => Event::Adaptive,
                    _ => continue,
                },
                raw::Event::TombstoneCompaction => Event::TombstoneCompaction,
                raw::Event::BlobGc => Event::BlobGc,
                raw::Event::CompoundGc => Event::CompoundGc,
                raw::Event::JobsTogether => Event::JobsTogether,
                raw::Event::IncrementalInstall => Event::IncrementalInstall,
                raw::Event::ParallelSubcompactions => Event::ParallelSubcompactions,
                raw::Event::Restamp => Event::Restamp,
                raw::Event::GarbageFlush => Event::GarbageFlush,
                raw::Event::LargeCommit => Event::LargeCommit,
                raw::Event::MergePass => Event::LoadMergedTwice,
            });
        }
    }

    fn count_crash_in(&mut self, task: Task) {
        let crashed = self.has_crashed();
        self.coverage.count_if(Event::CrashInFlush, crashed && task == Task::Flush);
        self.coverage.count_if(Event::CrashInCompaction, crashed && task == Task::Compaction);
    }
}
