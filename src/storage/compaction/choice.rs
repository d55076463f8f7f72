//! Chooses one table's next job, from its strategy's plan and from the engine's own reasons.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Acquire;

use super::damage;
use super::dropped_columns::job_for_dropped_columns;
use super::runner::{JobRunner, QUICK_JOB_BYTES};
use crate::error::Result;
use crate::storage::context::Event;
use crate::storage::garbage::{Finding, GarbagePicker};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::sstable::FileInfo;
use crate::storage::strategy::{Action, Job};
use crate::storage::version_set::TableState;

/// While a strategy always has work, garbage gets one job in this many. So do the other tables.
pub(super) const FAIR_SHARE: u64 = 8;

/// A program that only ever runs briefly leaves no time for background work. So a close runs the jobs that
/// are quick, and any job once a table has this many runs.
const TOO_MANY_RUNS: usize = 16;

/// Who asks for a compaction, which decides the jobs that may run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// It leaves alone the tables and the damaged files that are backing off.
    Background,
    Settle,
    Close,
}

pub(super) enum Choice {
    Nothing,
    /// There is no job yet, but the next look may find one.
    LookAgain,
    /// With the state that it was chosen for.
    Job(Box<TableState>, Job),
}

#[derive(Default)]
pub(super) struct TableScheduler {
    planned_jobs: u64,
    garbage: GarbagePicker,
}

impl TableScheduler {
    /// Every reason to compact a table is here, in the order of precedence.
    pub fn choose(
        &mut self,
        runner: &JobRunner<'_>,
        tree: &LsmTree,
        caller: Caller,
    ) -> Result<Choice> {
        match caller {
            Caller::Background if tree.is_backing_off() => return Ok(Choice::Nothing),
            Caller::Settle => tree.end_backoff(),
            _ => {}
        }
        let context = runner.context;
        let Some(state) = runner.versions.table_state(tree)? else { return Ok(Choice::Nothing) };
        if let Some(job) = job_for_dead_files(&state) {
            return Ok(Choice::Job(state.into(), job));
        }
        let runs = &state.meta.runs;
        tree.charge_reads(context, runs);
        let is_quick =
            |job: &Job| job.plain_bytes() <= QUICK_JOB_BYTES || runs.len() >= TOO_MANY_RUNS;
        let damaged = tree.damaged_files();
        let is_sound = |job: &Job| {
            job.action == Action::Discard
                || job.files.iter().all(|file| !damaged.contains(&file.number))
        };
        let planned =
            tree.plan(context, runs)?.job.or_else(|| job_for_dropped_columns(&state.meta));
        let planned = planned.filter(|job| {
            is_sound(job) && state.allows(job) && (caller != Caller::Close || is_quick(job))
        });
        self.planned_jobs += u64::from(planned.is_some());
        // A close must be quick, and a search for garbage has to read.
        let seeks_garbage = (planned.is_none() || self.planned_jobs.is_multiple_of(FAIR_SHARE))
            && !context.is_closed.load(Acquire);
        let finding = if seeks_garbage { self.find_garbage(&state) } else { Finding::Nothing };
        let is_due_member = |file: &FileInfo| {
            state.due_members.contains(&file.number) && !damaged.contains(&file.number)
        };
        let (job, event) = if let Finding::Job(job) = &finding
            && is_sound(job)
        {
            (job.clone(), Event::TombstoneCompaction)
        } else if seeks_garbage
            && let Some(job) = state.blob_usage().job(runs, runner.blob_gc_policy(&state))
            && is_sound(&job)
        {
            (job, Event::BlobGc)
        } else if let Some(job) = planned {
            (job, Event::Planned(state.meta.settings.strategy.name.clone()))
        } else if let Some(job) = Job::rewrite_first(runs, is_due_member) {
            (job, Event::CompoundGc)
        } else if matches!(finding, Finding::Unfinished) {
            return Ok(Choice::LookAgain);
        } else if caller != Caller::Close && tree.is_damage_due() {
            return damage::read_again(tree, &state).map(|()| Choice::LookAgain);
        } else {
            return Ok(Choice::Nothing);
        };
        context.note(event);
        Ok(Choice::Job(state.into(), job))
    }

    fn find_garbage(&mut self, state: &TableState) -> Finding {
        self.garbage.update(&state.meta.runs, &state.meta.blob_files, state.purge_time);
        self.garbage.look(&state.meta.runs, state.purge_time, |number| {
            let file = state.version.files().find(|file| file.info.number == number)?;
            Some((file.clone(), state.purge(&BTreeSet::from([number]))))
        })
    }
}

/// Drops the files in which everything has expired or been deleted for good.
fn job_for_dead_files(state: &TableState) -> Option<Job> {
    if state.files().all(|file| file.last_death > state.purge_time) {
        return None;
    }
    let purge = state.purge(&BTreeSet::new());
    let job = Job::drop_dead(state.files().filter(|file| purge.can_drop_file(file)));
    (!job.files.is_empty()).then_some(job)
}
