//! Runs one job, and installs what it writes.
//!
//! A large merge is installed one subcompaction after the other, so that the inputs that it has passed give
//! their disk back. Between two of them some rows are stored twice, which the rule for merging allows.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::dropped_columns::older_than_a_drop;
use crate::error::Result;
use crate::storage::context::{Context, Event, report};
use crate::storage::garbage::BlobGcPolicy;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::manifest::Run;
use crate::storage::read::SortedRun;
use crate::storage::rewrite::{
    self, Inputs, OutputOptions, Purge, Restamp, Subcompaction, rewrite,
};
use crate::storage::sstable::{FileInfo, bytes_of};
use crate::storage::strategy::{Action, Job, LAST_LEVEL, Target, discards};
use crate::storage::version_set::{
    TableEdit, TableState, VersionEdit, VersionSet, uncompressed_bytes,
};
use crate::threading::{AtomicBool, Instant};

/// What a close may spend on one job.
pub(super) const QUICK_JOB_BYTES: u64 = 8 << 20;
/// Each subcompaction costs a change of the manifest.
const MOST_SUBCOMPACTIONS: u64 = 8;
const LEAST_FILES_PER_SUBCOMPACTION: u64 = 4;

/// Only the [`Compactor`](super::Compactor) makes one, for one job of a table at a time. So a job's inputs stay in place unless
/// the table is truncated or dropped.
pub(crate) struct JobRunner<'a> {
    pub(super) context: &'a Context,
    pub(super) versions: &'a VersionSet,
    pub(super) cancelled: &'a AtomicBool,
}

/// All that a merge needs of its table.
struct Merging<'a> {
    options: OutputOptions<'a>,
    part: Subcompaction,
    inputs: Vec<SortedRun>,
    purge: Purge,
}

impl JobRunner<'_> {
    /// Runs the job that `choose` gives for the table as it is now, and returns whether there was one.
    pub fn run_chosen(
        &self,
        tree: &LsmTree,
        choose: impl FnOnce(&TableState) -> Option<Job>,
    ) -> Result<bool> {
        let Some(state) = self.versions.table_state(tree)? else { return Ok(false) };
        let Some(job) = choose(&state) else { return Ok(false) };
        self.run(tree, state, &job)?;
        self.versions.delete_obsolete_files();
        Ok(true)
    }

    /// Merges all of a table's files into one run. Under FIFO, which must know the oldest rows from
    /// the newest, it rewrites each run by itself.
    pub fn compact_fully(&self, tree: &LsmTree) -> Result<()> {
        self.context.stamps.clock.trust();
        let Some(meta) = self.versions.table_state(tree)?.map(|state| state.meta) else {
            return Ok(());
        };
        let together = if discards(&meta.settings.strategy) { 1 } else { usize::MAX };
        for runs in meta.runs.chunks(together) {
            let job = Job::merge(runs.iter().flat_map(Run::files), Target::new_run(LAST_LEVEL));
            self.run_chosen(tree, |_| Some(job))?;
        }
        // Rows that expire meanwhile leave garbage in the new blob files, which it must not chase.
        let last_file = self.context.last_file_number();
        let blob_gc = |state: &TableState| {
            let usage = state.blob_usage().up_to(last_file);
            usage.thorough_job(&state.meta.runs, self.blob_gc_policy(state))
        };
        while self.run_chosen(tree, blob_gc)? {}
        Ok(())
    }

    /// It is installed in one step, since an input that stayed would win over the output.
    pub fn restamp(&self, tree: &LsmTree, restamp: Restamp) -> Result<()> {
        let Some(state) = self.versions.table_state(tree)? else { return Ok(()) };
        let job =
            Job::merge(state.files().filter(|file| restamp.concerns(file)), Target::new_run(0));
        if job.files.is_empty() {
            return Ok(());
        }
        let plain_room = state.plain_room(self.context, &job.files);
        let options = state.output_options(self.context, plain_room, self.cancelled);
        let numbers = job.numbers();
        let inputs = state.version.runs_with(|file| numbers.contains(&file));
        let mut purge = state.into_purge(&numbers);
        purge.restamp = Some(restamp);
        self.install(tree, &job, &rewrite(Inputs::Runs(&inputs), &purge, &options)?)
    }

    pub(super) fn blob_gc_policy(&self, state: &TableState) -> BlobGcPolicy {
        let mut policy = BlobGcPolicy::new(state.has_blobs(), self.context.config.sizes.file_bytes);
        if self.context.is_closed.load(Acquire) {
            policy.most_copied = policy.most_copied.min(QUICK_JOB_BYTES);
        }
        policy
    }

    pub(super) fn run(&self, tree: &LsmTree, state: TableState, job: &Job) -> Result<()> {
        let start = Instant::now();
        match self.unread_outputs(&state, job) {
            Some(outputs) => self.install(tree, job, outputs)?,
            None => self.merge(tree, state, job)?,
        }
        let bytes = bytes_of(&job.files);
        let took = start.elapsed();
        report!(self.context, debug, table = tree.name, ?job.action, bytes, ?took, "compacted");
        Ok(())
    }

    /// Runs small jobs of several tables, which share their files and one change of the manifest. After an error none
    /// has been run.
    pub(super) fn run_together(&self, jobs: &[(&LsmTree, &TableState, &Job)]) -> Result<()> {
        let start = Instant::now();
        let jobs = jobs
            .iter()
            .map(|&(tree, state, job)| (tree, state, job, self.unread_outputs(state, job)));
        let jobs = Vec::from_iter(jobs);
        let written = self.context.destination(0).write_each(
            &jobs,
            |(_, _, job, _)| job.bytes_to_read(),
            |(_, state, job, unread), compound| {
                if unread.is_some() {
                    return Ok(Vec::new());
                }
                let Merging { options, part, inputs, purge } = self.begin_merge(state, job);
                let options = OutputOptions { compound, ..options };
                part.rewrite(Inputs::Runs(&inputs), &purge, &options).map(|(files, _)| files)
            },
        )?;
        let tables = jobs.iter().zip(&written).map(|(&(tree, _, job, unread), written)| {
            (tree, TableEdit::Compact { job, outputs: unread.unwrap_or(written) })
        });
        self.context.note(Event::JobsTogether);
        self.versions
            .log_and_apply(&VersionEdit { tables: tables.collect(), ..VersionEdit::default() })?;
        jobs.iter().for_each(|(tree, ..)| self.versions.update_debt(tree));
        report!(self.context, debug, tables = jobs.len(), took = ?start.elapsed(), "compacted");
        Ok(())
    }

    /// The outputs of a job that writes nothing.
    fn unread_outputs<'j>(&self, state: &TableState, job: &'j Job) -> Option<&'j [Arc<FileInfo>]> {
        match job.action {
            Action::Discard | Action::DropDead => Some(&[]),
            Action::Move => Some(&job.files[..]).filter(|files| {
                uncompressed_bytes(*files) <= state.plain_room(self.context, files)
            }),
            Action::Merge | Action::TombstoneCompaction => None,
        }
    }

    fn begin_merge(&self, state: &TableState, job: &Job) -> Merging<'_> {
        let plain_room = state.plain_room(self.context, &job.files);
        let mut options = state.output_options(self.context, plain_room, self.cancelled);
        options.boundaries.extend(job.boundaries(&state.meta.runs).into_iter().map(Vec::from));
        let mut relocated = state.blob_usage().relocated(&job.files, self.blob_gc_policy(state));
        relocated.extend(&job.relocated);
        relocated.extend(older_than_a_drop(&state.meta));
        let numbers = job.numbers();
        let inputs = state.version.runs_with(|file| numbers.contains(&file));
        let mut purge = state.purge(&numbers);
        purge.compacts_tombstones = job.action == Action::TombstoneCompaction;
        Merging {
            options,
            part: Subcompaction { relocated, ..Subcompaction::whole() },
            inputs,
            purge,
        }
    }

    fn merge(&self, tree: &LsmTree, state: TableState, job: &Job) -> Result<()> {
        let Merging { ref options, mut part, mut inputs, purge } = self.begin_merge(&state, job);
        // It would keep the inputs on disk after the merge has passed them.
        drop(state);
        let files = match job.target {
            // Until the end the outputs overlap inputs, so only a run of their own can take them early.
            Target::NewRun { .. } => job.plain_bytes() / options.file_bytes / MOST_SUBCOMPACTIONS,
            Target::Run(_) => u64::MAX,
        };
        part.files = files.max(LEAST_FILES_PER_SUBCOMPACTION);
        // The inputs that are still needed, and those that the merge has passed and the table still has.
        let mut needed = job.clone();
        let mut passed = Vec::new();
        // The table has the first so many of the outputs.
        let mut installed = 0;
        let compresses = options.plain_room.load(Relaxed) < job.plain_bytes()
            || job.files.iter().any(|file| file.is_packed());
        let mut outputs = Vec::new();
        loop {
            // Only compression makes a merge wait for the processor, so only then do more threads help. The parts are
            // the same whatever cores are free, and with them the files.
            let threads = self.context.config.most_threads.max(2);
            // Each part would spend the last of the plain room by itself.
            let most = match options.plain_room.load(Relaxed) {
                0 => threads,
                room => (room / options.file_bytes).min(threads as u64) as usize,
            };
            let split =
                || rewrite::ParallelSubcompactions::of(&part, &inputs, options.file_bytes, most);
            let merged = match (compresses && most > 1).then(split).flatten() {
                Some(parallel) => {
                    self.context.note(Event::ParallelSubcompactions);
                    parallel.rewrite(
                        &inputs,
                        &purge,
                        options,
                        &self.context.cores.take_free(most - 1),
                    )
                }
                None => part.rewrite(Inputs::Runs(&inputs), &purge, options),
            };
            let (written, next) =
                merged.inspect_err(|_| self.context.discard(&outputs[installed..]))?;
            outputs.extend(written);
            let ahead =
                |run: &SortedRun| Some(SortedRun::new(run.within(next.as_ref()?, None).into()));
            inputs = inputs.iter().filter_map(ahead).collect();
            passed.extend(match &next {
                Some(key) => needed.take_passed(key, job, &purge),
                None => std::mem::take(&mut needed.files),
            });
            // What is installed stays if the merge then fails, perhaps for want of disk. So it must free enough.
            let is_worthwhile = 2 * bytes_of(&passed) >= bytes_of(&outputs[installed..]);
            if !passed.is_empty() && (is_worthwhile || next.is_none()) {
                let replaced = Job::merge(passed.iter().chain(&outputs[..installed]), job.target);
                self.install(tree, &replaced, &outputs)?;
                installed = outputs.len();
                passed.clear();
            }
            let Some(key) = next else { return Ok(()) };
            if installed > 0 {
                self.context.note(Event::IncrementalInstall);
            }
            part.start = key;
            self.versions.delete_obsolete_files();
        }
    }

    pub fn install(&self, tree: &LsmTree, job: &Job, outputs: &[Arc<FileInfo>]) -> Result<()> {
        #[cfg(planted)]
        let _scope = crate::planted::Bug::InputsRemovedEarly.scope();
        self.versions.log_and_apply(&VersionEdit::of(tree, TableEdit::Compact { job, outputs }))?;
        self.versions.update_debt(tree);
        Ok(())
    }
}
