//! Chooses the next compaction, from the strategies' plans and from the engine's own reasons. Several threads
//! may do so at once, each for another table.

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
use crate::threading::{AtomicBool, Mutex, RwLock, rank};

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
    /// Shared by the threads that are looking for a job or running one.
    running: RwLock<rank::Compaction, ()>,
    scheduler: Mutex<rank::CompactionQueue, Scheduler>,
}

#[derive(Default)]
struct Scheduler {
    searches: u64,
    /// The tables in which the last search has not yet looked, and how many more jobs it may give.
    queue: VecDeque<Arc<LsmTree>>,
    jobs_left: usize,
    table_count: usize,
    /// `None` while a thread has it.
    tables: BTreeMap<TableId, Option<TableScheduler>>,
}

#[derive(Default)]
struct TableScheduler {
    planned_jobs: u64,
    garbage: GarbagePicker,
}

impl Compactor {
    pub fn new(context: Arc<Context>, versions: Arc<VersionSet>) -> Self {
        Self { context, versions, running: RwLock::default(), scheduler: Mutex::default() }
    }

    fn runner<'a>(&'a self, cancelled: &'a AtomicBool) -> JobRunner<'a> {
        JobRunner { context: &self.context, versions: &self.versions, cancelled }
    }

    /// Lets `work` run jobs of its own, while no other runs.
    pub fn exclusively<T>(&self, work: impl FnOnce(&JobRunner<'_>) -> T) -> T {
        let _alone = self.running.write();
        let _own_core = self.context.cores.take();
        work(&self.runner(&self.context.is_closed))
    }

    /// Runs one job, mostly for the table deepest in debt that has one. Returns whether there was any. `on_job` is
    /// called before a job that others could go on beside.
    pub fn compact_once(&self, caller: Caller, on_job: &dyn Fn()) -> Result<bool> {
        let never = AtomicBool::new(false);
        let cancelled = if caller == Caller::Close { &never } else { &self.context.is_closed };
        let runner = self.runner(cancelled);
        // The background has taken its own, since a helper starts only if one is free.
        let _own_core = (caller != Caller::Background).then(|| self.context.cores.take());
        let look = || {
            let mut worked = self.run_next(&runner, caller, on_job);
            if matches!(worked, Ok(false)) {
                let trees = self.versions.trees();
                self.scheduler.lock().search(trees);
                worked = self.run_next(&runner, caller, on_job);
            }
            self.versions.delete_obsolete_files();
            worked
        };
        let shared = self.running.read();
        let mut worked = look();
        drop(shared);
        // A table that another thread had has been passed over, which only the background may leave at that.
        if caller != Caller::Background && matches!(worked, Ok(false)) {
            let _alone = self.running.write();
            worked = look();
        }
        worked
    }

    /// Runs a job of the first table in the queue that has one.
    fn run_next(&self, runner: &JobRunner<'_>, caller: Caller, on_job: &dyn Fn()) -> Result<bool> {
        loop {
            let mut scheduler = self.scheduler.lock();
            let Some((tree, mut table)) = scheduler.claim() else { return Ok(false) };
            let on_job = if scheduler.table_count > 1 { on_job } else { &|| () };
            drop(scheduler);
            if caller == Caller::Settle {
                tree.end_backoff();
            }
            let worked = match caller == Caller::Background && tree.is_backing_off() {
                true => Ok(false),
                false => table.compact(runner, &tree, caller, on_job),
            };
            let has_worked = !matches!(worked, Ok(false));
            if has_worked {
                tree.set_job_error(runner.context, worked.as_ref().err());
            }
            let mut scheduler = self.scheduler.lock();
            scheduler.tables.insert(tree.id, Some(table));
            if has_worked {
                scheduler.jobs_left = scheduler.jobs_left.saturating_sub(1);
                scheduler.queue.push_front(tree);
                return worked;
            }
        }
    }
}

impl Scheduler {
    fn search(&mut self, mut trees: Vec<Arc<LsmTree>>) {
        self.tables.retain(|id, table| {
            table.is_none() || trees.binary_search_by_key(id, |tree| tree.id).is_ok()
        });
        (self.searches, self.table_count) = (self.searches + 1, trees.len());
        if self.searches.is_multiple_of(FAIR_SHARE) && !trees.is_empty() {
            let first = self.searches / FAIR_SHARE % trees.len() as u64;
            trees.rotate_left(first as usize);
        } else {
            trees.sort_by_cached_key(|tree| std::cmp::Reverse(tree.debt()));
        }
        (self.jobs_left, self.queue) = (trees.len().div_ceil(TABLES_PER_JOB), trees.into());
    }

    /// Takes the next table that no other thread has.
    fn claim(&mut self) -> Option<(Arc<LsmTree>, TableScheduler)> {
        while self.jobs_left > 0 {
            let tree = self.queue.pop_front()?;
            if let Some(table) =
                self.tables.entry(tree.id).or_insert_with(|| Some(TableScheduler::default())).take()
            {
                return Some((tree, table));
            }
        }
        None
    }
}

impl TableScheduler {
    /// Every reason to compact a table is here, in the order of precedence. Returns whether more may be due.
    fn compact(
        &mut self,
        runner: &JobRunner<'_>,
        tree: &LsmTree,
        caller: Caller,
        on_job: &dyn Fn(),
    ) -> Result<bool> {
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
        on_job();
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
