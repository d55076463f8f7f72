//! Decides which table is compacted next. Several threads may compact at once, each for other tables.

mod choice;
mod damage;
mod dropped_columns;
mod runner;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub(crate) use choice::Caller;
use choice::{Choice, FAIR_SHARE, TableScheduler};
#[cfg(feature = "cql")]
pub(crate) use dropped_columns::job_for_dropped_columns;
pub(crate) use dropped_columns::{has_dropped_columns, older_than_a_drop};
pub(crate) use runner::JobRunner;

use super::context::Context;
use super::lsm_tree::LsmTree;
use super::strategy::Job;
use super::version_set::{TableState, VersionSet};
use super::wal::TableId;
use crate::error::Result;
use crate::threading::{AtomicBool, Mutex, RwLock, rank};

/// Putting the tables in order costs a look at each. So one order serves a job for each so many tables.
const TABLES_PER_JOB: usize = 64;

/// Small jobs are slow for their bytes, so a close runs only such a share of them at once.
const CLOSING_SHARE: u64 = 8;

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

/// A table that one thread has taken from the scheduler.
struct Claim {
    tree: Arc<LsmTree>,
    table: TableScheduler,
    /// How many tables the last search has found.
    table_count: usize,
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

    /// Runs a job of the first table in the queue that has one. Among many tables, small jobs are run together.
    fn run_next(&self, runner: &JobRunner<'_>, caller: Caller, on_job: &dyn Fn()) -> Result<bool> {
        let sizes = self.context.config.sizes.compound;
        let most_bytes = sizes.file_bytes / if caller == Caller::Close { CLOSING_SHARE } else { 1 };
        let (mut small, mut bytes) = (Vec::new(), 0);
        let other = loop {
            let next = (bytes <= most_bytes).then(|| self.scheduler.lock().claim());
            let Some(mut claim) = next.flatten() else { break None };
            match claim.table.choose(runner, &claim.tree, caller) {
                Ok(Choice::Nothing) => self.scheduler.lock().release(claim),
                Ok(Choice::Job(state, job))
                    if claim.table_count >= sizes.least_members
                        && job.bytes_to_read() <= sizes.member_bytes =>
                {
                    bytes += job.bytes_to_read();
                    small.push((claim, *state, job));
                }
                choice => break Some((claim, choice)),
            }
        };
        if small.is_empty() && other.is_none() {
            return Ok(false);
        }
        let is_beside_others = |(claim, choice): &(Claim, _)| {
            claim.table_count > 1 && matches!(choice, Ok(Choice::Job(..)))
        };
        if !small.is_empty() || other.as_ref().is_some_and(is_beside_others) {
            on_job();
        }
        let mut result = self.run_small(runner, small);
        let again = other.as_ref().map(|(claim, _)| claim.tree.clone());
        if let Some((claim, choice)) = other {
            let own = match choice {
                Ok(Choice::Job(state, job)) => runner.run_or_blame(&claim.tree, *state, &job),
                no_job => no_job.map(drop),
            };
            result = result.and(self.finish(claim, own));
        }
        let mut scheduler = self.scheduler.lock();
        scheduler.jobs_left = scheduler.jobs_left.saturating_sub(1);
        if let Some(tree) = again {
            scheduler.queue.push_front(tree);
        }
        result.map(|()| true)
    }

    /// If they fail together, each runs by itself, which shows whose fault it is.
    fn run_small(&self, runner: &JobRunner<'_>, jobs: Vec<(Claim, TableState, Job)>) -> Result<()> {
        let together =
            Vec::from_iter(jobs.iter().map(|(claim, state, job)| (&*claim.tree, state, job)));
        let have_run = jobs.len() > 1 && runner.run_together(&together).is_ok();
        let mut result = Ok(());
        for (claim, state, job) in jobs {
            let own = if have_run { Ok(()) } else { runner.run_or_blame(&claim.tree, state, &job) };
            result = result.and(self.finish(claim, own));
        }
        result
    }

    fn finish(&self, claim: Claim, result: Result<()>) -> Result<()> {
        claim.tree.set_job_error(&self.context, result.as_ref().err());
        self.scheduler.lock().release(claim);
        result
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
    fn claim(&mut self) -> Option<Claim> {
        while self.jobs_left > 0 {
            let tree = self.queue.pop_front()?;
            if let Some(table) =
                self.tables.entry(tree.id).or_insert_with(|| Some(TableScheduler::default())).take()
            {
                return Some(Claim { tree, table, table_count: self.table_count });
            }
        }
        None
    }

    fn release(&mut self, claim: Claim) {
        self.tables.insert(claim.tree.id, Some(claim.table));
    }
}
