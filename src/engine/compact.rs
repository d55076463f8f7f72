//! Asks the strategies and the triggers for jobs, one at a time.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Deed, Engine, Tree};
use crate::compaction::reclaim::Claims;
use crate::compaction::{Action, Finding, Job, LAST_LEVEL, Plan, Purge, Shape, Target, discards};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Run, Settings};
use crate::sstable::FileInfo;
use crate::threading::AtomicBool;
use crate::time::{Millis, Stamp};
use crate::tree::{SortedRun, View};
use crate::vfs::FileNumber;

/// The longest that a table rests after a failed compaction, in ticks of the background thread.
const LONGEST_REST: u32 = 64;
/// While a strategy always has work, the triggers get one turn in this many. So do the other tables.
const TURNS: u64 = 8;

/// A table at the start of a flush or a compaction.
pub(super) struct TableState {
    pub settings: Settings,
    pub runs: Vec<Run>,
    pub value_files: Vec<Arc<FileInfo>>,
    pub view: View,
    next_stamp: Stamp,
    /// A load is on its way, with rows that may be older than some in the files.
    awaits_load: bool,
    /// The time up to which expired cells may be purged.
    now: Millis,
    /// The time that stamps and deletions are made by. It is later than `now` after a leap of the clock.
    untrusted_now: Millis,
}

impl TableState {
    /// A file that is discarded might be one that hides rows of the load.
    fn allows(&self, job: &Job) -> bool {
        !(self.awaits_load && job.action == Action::Discard)
    }

    pub fn claims(&self) -> Claims {
        Claims::of(&self.runs, &self.value_files)
    }

    /// The rule for a job that reads the files `inputs`, or a memtable that is not in the view.
    pub fn into_purge(self, inputs: &BTreeSet<FileNumber>) -> Purge {
        let purge = self.purge(inputs);
        purge.recheck_filters();
        purge
    }

    fn purge(&self, inputs: &BTreeSet<FileNumber>) -> Purge {
        let newest_input = runs_where(&self.view, inputs, true)
            .iter()
            .map(|run| run.newest)
            .max()
            .unwrap_or(Stamp::MAX);
        let runs = runs_where(&self.view, inputs, false);
        // A long job should not keep alive the memtables that have no bearing on it.
        let memtables = self.view.memtables.iter().cloned().map(|memtable| {
            let oldest = memtable.mark().row_stamps.oldest;
            (memtable, oldest)
        });
        Purge {
            now: self.now,
            // Without a grace, no wrong clock can make a tombstone go too soon.
            died_by: self.settings.grace.map_or(self.untrusted_now, |grace| self.now.before(grace)),
            dropped_columns: self.settings.dropped_columns.clone(),
            restamp: None,
            next_stamp: self.next_stamp,
            memtables: memtables.filter(|&(_, oldest)| oldest <= newest_input).collect(),
            runs,
        }
    }
}

/// The view's runs, with only the files that are in `numbers`, or only those that are not.
pub(super) fn runs_where(
    view: &View,
    numbers: &BTreeSet<FileNumber>,
    listed: bool,
) -> Vec<SortedRun> {
    let runs = view.runs.iter().map(|run| {
        SortedRun::new(
            run.files
                .iter()
                .filter(|file| numbers.contains(&file.info.number) == listed)
                .cloned()
                .collect(),
        )
    });
    runs.filter(|run| !run.files.is_empty()).collect()
}

/// A table's last failed compaction. Trying again at once would only fill the disk again.
pub(super) struct Setback {
    pub error: Error,
    rest: u32,
    ticks_left: u32,
}

impl Engine {
    /// Returns once no flush or compaction is due.
    pub fn settle(&self) -> Result<()> {
        self.check_writable()?;
        self.flush_frozen()?;
        let compact = || -> Result<()> {
            while self.compact_once(&self.closed, |_, _, _| true)? {}
            Ok(())
        };
        compact()?;
        self.freeze_dead_weight();
        self.flush_frozen()?;
        compact()
    }

    /// Merges all of a table's files into one run. Under FIFO, which must know the oldest rows from
    /// the newest, it rewrites each run by itself.
    pub fn compact_fully(&self, tree: &Tree) -> Result<()> {
        self.check_open()?;
        let compacting = self.compacting.lock();
        self.clock.trust();
        let TableState { settings, runs, .. } =
            self.state_of(tree)?.ok_or_else(|| tree.dropped_error())?;
        let together = if discards(&settings.strategy) { 1 } else { usize::MAX };
        for runs in runs.chunks(together) {
            let files = runs.iter().flat_map(Run::files);
            let job = Job::merge(files, Target::NewRun { level: LAST_LEVEL });
            let state = self.state_of(tree)?.ok_or_else(|| tree.dropped_error())?;
            self.run_job(tree, state, &job, &self.closed)?;
        }
        self.sweep();
        // Rows that expire meanwhile leave new holes, which it must not chase.
        let last_file = FileNumber(self.last_file.load(Relaxed));
        while self.reclaim_a_file(tree, last_file)? {
            self.sweep();
        }
        drop(compacting);
        Ok(())
    }

    /// Returns whether there was a value file to vacate, up to `last_file`.
    fn reclaim_a_file(&self, tree: &Tree, last_file: FileNumber) -> Result<bool> {
        let state = self.state_of(tree)?.ok_or_else(|| tree.dropped_error())?;
        let terms = self.terms_of_vacating(&state);
        let job = state.claims().up_to(last_file).thorough_job(&state.runs, terms);
        let Some(job) = job else { return Ok(false) };
        self.run_job(tree, state, &job, &self.closed).map(|()| true)
    }

    /// One step of the background thread. It leaves alone the tables that are resting.
    pub(super) fn compact_in_background(&self) -> Result<bool> {
        let is_ready = |tree: &Tree| {
            tree.setback.lock().as_ref().is_none_or(|setback| setback.ticks_left == 0)
        };
        self.compact_once(&self.closed, |tree, _, _| is_ready(tree))
    }

    pub(super) fn shorten_rests(&self) {
        for tree in self.trees() {
            if let Some(setback) = &mut *tree.setback.lock() {
                setback.ticks_left = setback.ticks_left.saturating_sub(1);
            }
        }
    }

    /// Runs one job that `accept` takes, mostly for the table deepest in debt that has one. Returns whether
    /// there was any.
    pub(super) fn compact_once(
        &self,
        cancelled: &AtomicBool,
        accept: impl Fn(&Tree, &[Run], Option<&Job>) -> bool,
    ) -> Result<bool> {
        let (mut searches, mut trees) = (self.compacting.lock(), self.trees());
        *searches += 1;
        if searches.is_multiple_of(TURNS) && !trees.is_empty() {
            let first = *searches / TURNS % trees.len() as u64;
            trees.rotate_left(first as usize);
        } else {
            trees.sort_by_cached_key(|tree| std::cmp::Reverse(tree.debt.load(Relaxed)));
        }
        for tree in trees {
            let worked = self.compact_table(&tree, cancelled, |runs, job| accept(&tree, runs, job));
            let mut setback = tree.setback.lock();
            match &worked {
                Ok(false) => continue,
                Ok(true) => *setback = None,
                // A close has cancelled it, which is no failure to report.
                Err(error) if error.kind() == ErrorKind::Closed => {}
                Err(error) => {
                    let rest = setback.as_ref().map_or(1, |last| (2 * last.rest).min(LONGEST_REST));
                    *setback = Some(Setback { error: error.clone(), rest, ticks_left: rest });
                }
            }
            drop(setback);
            self.report_background_error();
            self.sweep();
            return worked;
        }
        self.sweep();
        Ok(false)
    }

    fn compact_table(
        &self,
        tree: &Tree,
        cancelled: &AtomicBool,
        accept: impl Fn(&[Run], Option<&Job>) -> bool,
    ) -> Result<bool> {
        let Some(state) = self.state_of(tree)?.filter(|state| accept(&state.runs, None)) else {
            return Ok(false);
        };
        if state.runs.iter().flat_map(Run::files).any(|file| file.last_death <= state.now)
            && self.drop_dead_files(tree)?
        {
            return Ok(true);
        }
        tree.tolls.lock().charge(&state.runs, tree.reads.total(), self.config.sizes.block_bytes);
        let planned = self.plan(tree, &state.runs)?.job.or_else(|| state.job_for_dropped_columns());
        let planned = planned.filter(|job| state.allows(job) && accept(&state.runs, Some(job)));
        let is_triggers_turn =
            planned.is_none() || tree.turns.fetch_add(1, Relaxed) % TURNS == TURNS - 1;
        // A close must be quick, and the triggers would have to read before they could say.
        let (finding, reclaim) = match is_triggers_turn && !self.closed.load(Acquire) {
            true => {
                let terms = self.terms_of_vacating(&state);
                (self.ask_triggers(tree, &state), state.claims().job(&state.runs, terms))
            }
            false => (Finding::Nothing, None),
        };
        let (job, deed) = match (finding, planned) {
            (Finding::Scrub { job, is_for_reads: true }, _) => (job, Deed::ScrubForReads),
            (Finding::Scrub { job, .. }, _) => (job, Deed::Scrub),
            _ if let Some(job) = reclaim => (job, Deed::Reclaim),
            (_, Some(job)) => {
                let name = tree.strategy.lock().as_ref().map(|strategy| strategy.name().to_owned());
                (job, Deed::Planned(name.unwrap_or_default()))
            }
            (finding, None) => return Ok(matches!(finding, Finding::Unfinished)),
        };
        self.note(deed);
        self.run_job(tree, state, &job, cancelled).map(|()| true)
    }

    /// Runs one job of a strategy that is not the table's, and nothing else.
    #[cfg(feature = "sim")]
    pub fn run_next_job(
        &self,
        tree: &Tree,
        strategy: &dyn crate::compaction::Strategy,
    ) -> Result<()> {
        let _compacting = self.compacting.lock();
        let state = self.state_of(tree)?.ok_or_else(|| tree.dropped_error())?;
        let plan = strategy.plan(&Shape::new(&state.runs, self.config.sizes.file_bytes));
        let Some(job) = plan.job.filter(|job| state.allows(job)) else { return Ok(()) };
        job.check(&state.runs)?;
        self.run_job(tree, state, &job, &self.closed).map(|()| self.sweep())
    }

    fn ask_triggers(&self, tree: &Tree, state: &TableState) -> Finding {
        let mut triggers = tree.triggers.lock();
        triggers.follow(&state.runs, &state.value_files, state.now);
        self.dead_weight.count_skipped(triggers.charge_crawls(&state.view));
        triggers.look(&state.runs, state.now, |number| {
            let mut files = state.view.runs.iter().flat_map(|run| run.files.iter());
            let file = files.find(|file| file.info.number == number)?;
            Some((file.clone(), state.purge(&BTreeSet::from([number]))))
        })
    }

    /// Drops, unread, the files in which everything has expired or been deleted for good.
    fn drop_dead_files(&self, tree: &Tree) -> Result<bool> {
        let Some(state) = self.state_of(tree)? else { return Ok(false) };
        let runs = state.runs.clone();
        let purge = state.purge(&BTreeSet::new());
        let dead: Vec<_> =
            runs.iter().flat_map(Run::files).filter(|file| purge.can_drop_file(file)).collect();
        if dead.is_empty() {
            return Ok(false);
        }
        self.install_job(tree, &Job::merge(dead, Target::NewRun { level: 0 }), &[]).map(|()| true)
    }

    /// The strategy's plan, checked. Also notes the debt.
    fn plan(&self, tree: &Tree, runs: &[Run]) -> Result<Plan> {
        let Some(strategy) = tree.strategy.lock().clone() else { return Ok(Plan::default()) };
        let (tolls, now_millis) = (&tree.tolls.lock().of(runs), self.clock.now().0);
        let shape = Shape { tolls, now_millis, ..Shape::new(runs, self.config.sizes.file_bytes) };
        let plan = catch_unwind(AssertUnwindSafe(|| strategy.plan(&shape)))
            .map_err(|_| Error::invalid("it panicked"))
            .and_then(|plan| plan.check(&*strategy, runs).map(|()| plan))
            .map_err(|error| {
                error.within(format_args!(
                    "the strategy {} of table {}",
                    strategy.name(),
                    tree.name
                ))
            });
        self.throttle.set_debt(&tree.debt, plan.as_ref().map_or(0, |plan| plan.debt_bytes));
        plan
    }

    pub(super) fn update_debt(&self, tree: &Tree) {
        let runs = self.ledger.lock().catalog.tables.get(&tree.id).map(|table| table.runs.clone());
        // The compaction thread reports a strategy's faults.
        _ = self.plan(tree, &runs.unwrap_or_default());
    }

    /// `None` if the table has been dropped.
    pub(super) fn state_of(&self, tree: &Tree) -> Result<Option<TableState>> {
        // In this order and before the view, so that every write below both is in the view.
        let next_stamp = Stamp(self.last_stamp.load(Acquire)).next();
        let floor = tree.arrival.floor();
        let ledger = self.ledger.lock();
        if ledger.lock.is_none() {
            return Err(self.closed_error());
        }
        Ok(ledger.catalog.tables.get(&tree.id).map(|table| TableState {
            settings: table.settings.clone(),
            runs: table.runs.clone(),
            value_files: table.value_files.clone(),
            view: View::clone(&tree.view.load()),
            next_stamp: floor
                .filter(|_| !planted!(PurgeIgnoresLoad))
                .map_or(next_stamp, |floor| floor.min(next_stamp)),
            awaits_load: floor.is_some(),
            now: self.purge_time(),
            untrusted_now: self.clock.now(),
        }))
    }
}
