//! Chooses the next compaction, from the strategies' plans and from the engine's own reasons. One job
//! runs at a time.

mod damage;
mod dropped_columns;
mod runner;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

pub(crate) use dropped_columns::{job_for_dropped_columns, older_than_a_drop};
pub(crate) use runner::{JobRunner, QUICK_JOB_BYTES};

use super::context::{Context, Event};
use super::garbage::{Finding, GarbagePicker};
use super::lsm_tree::LsmTree;
use super::strategy::{Action, Job};
use super::version_set::{TableState, VersionSet};
use super::wal::TableId;
use crate::error::Result;
use crate::threading::{AtomicBool, Mutex, rank};

/// While a strategy always has work, garbage gets one job in this many. So do the other tables.
const FAIR_SHARE: u64 = 8;

/// Putting the tables in order costs a look at each. So one order serves a job for each so many tables.
const TABLES_PER_JOB: usize = 64;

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

pub(crate) struct Compactor {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    /// Held through a job.
    scheduler: Mutex<rank::Compaction, Scheduler>,
}

#[derive(Default)]
struct Scheduler {
    searches: u64,
    /// The tables in which the last search has not yet looked, and how many more jobs it may give.
    queue: VecDeque<Arc<LsmTree>>,
    jobs_left: usize,
    tables: BTreeMap<TableId, TableScheduler>,
}

#[derive(Default)]
struct TableScheduler {
    planned_jobs: u64,
    garbage: GarbagePicker,
}

impl Compactor {
    pub fn new(context: Arc<Context>, versions: Arc<VersionSet>) -> Self {
        Self { context, versions, scheduler: Mutex::default() }
    }

    fn runner<'a>(&'a self, cancelled: &'a AtomicBool) -> JobRunner<'a> {
        JobRunner { context: &self.context, versions: &self.versions, cancelled }
    }

    /// Lets `work` run jobs of its own, while no other runs.
    pub fn exclusively<T>(&self, work: impl FnOnce(&JobRunner<'_>) -> T) -> T {
        let _scheduler = self.scheduler.lock();
        work(&self.runner(&self.context.is_closed))
    }

    /// Runs one job, mostly for the table deepest in debt that has one. Returns whether there was any.
    pub fn compact_once(&self, caller: Caller) -> Result<bool> {
        let never = AtomicBool::new(false);
        let cancelled = if caller == Caller::Close { &never } else { &self.context.is_closed };
        let runner = self.runner(cancelled);
        let mut scheduler = self.scheduler.lock();
        let mut worked = scheduler.run_next(&runner, caller);
        if matches!(worked, Ok(false)) {
            scheduler.search(self.versions.trees());
            worked = scheduler.run_next(&runner, caller);
        }
        self.versions.delete_obsolete_files();
        worked
    }
}

impl Scheduler {
    fn search(&mut self, mut trees: Vec<Arc<LsmTree>>) {
        self.tables.retain(|id, _| trees.binary_search_by_key(id, |tree| tree.id).is_ok());
        self.searches += 1;
        if self.searches.is_multiple_of(FAIR_SHARE) && !trees.is_empty() {
            let first = self.searches / FAIR_SHARE % trees.len() as u64;
            trees.rotate_left(first as usize);
        } else {
            trees.sort_by_cached_key(|tree| std::cmp::Reverse(tree.debt()));
        }
        (self.jobs_left, self.queue) = (trees.len().div_ceil(TABLES_PER_JOB), trees.into());
    }

    /// Runs a job of the first table in the queue that has one.
    fn run_next(&mut self, runner: &JobRunner<'_>, caller: Caller) -> Result<bool> {
        while let Some(tree) = self.queue.front().filter(|_| self.jobs_left > 0) {
            if caller == Caller::Settle {
                tree.end_backoff();
            }
            if caller != Caller::Background || !tree.is_backing_off() {
                let worked = self.tables.entry(tree.id).or_default().compact(runner, tree, caller);
                if !matches!(worked, Ok(false)) {
                    tree.set_job_error(runner.context, worked.as_ref().err());
                    self.jobs_left -= 1;
                    return worked;
                }
            }
            self.queue.pop_front();
        }
        Ok(false)
    }
}

impl TableScheduler {
    /// Every reason to compact a table is here, in the order of precedence. Returns whether more may be due.
    fn compact(&mut self, runner: &JobRunner<'_>, tree: &LsmTree, caller: Caller) -> Result<bool> {
        let context = runner.context;
        let Some(state) = runner.versions.table_state(tree)? else { return Ok(false) };
        if runner.drop_dead_files(tree, &state)? {
            return Ok(true);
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
        } else {
            let is_unfinished = matches!(finding, Finding::Unfinished);
            return match !is_unfinished && caller != Caller::Close && tree.is_damage_due() {
                true => damage::read_again(tree, &state).map(|()| true),
                false => Ok(is_unfinished),
            };
        };
        context.note(event);
        runner.run(tree, state, &job).map(|()| true).inspect_err(|error| {
            // If this fails too, the whole table backs off.
            tree.blame(runner.isolate_damage(tree, &job, error).unwrap_or_default());
        })
    }

    fn find_garbage(&mut self, state: &TableState) -> Finding {
        self.garbage.update(&state.meta.runs, &state.meta.blob_files, state.purge_time);
        self.garbage.look(&state.meta.runs, state.purge_time, |number| {
            let file = state.version.files().find(|file| file.info.number == number)?;
            Some((file.clone(), state.purge(&BTreeSet::from([number]))))
        })
    }
}
