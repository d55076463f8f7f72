//! Runs one job, and installs what it writes.
//!
//! A large merge is installed stretch by stretch, so that the inputs that it has passed give their
//! disk back. Between two stretches some rows are stored twice, which the rule for merging allows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::close::QUICK_JOB_BYTES;
use super::compact::{TableState, runs_where};
use super::dropped_columns::older_than_a_drop;
use super::{Deed, Engine, Tree};
use crate::compaction::reclaim::Terms;
use crate::compaction::{
    Action, Destination, Halves, Inputs, Job, Stretch, Target, discards, rewrite_stretch,
};
use crate::error::Result;
use crate::manifest::{Compression, Run, Settings, TableEntry};
use crate::sstable::{FileInfo, Format};
use crate::threading::AtomicBool;
use crate::tree::SortedRun;

/// Up to this size a table is likely to stay in the page cache, where plain blocks are read in place.
const GENERATIONS_KEPT_PLAIN: u64 = 16;
/// A table is being read if its runs' tolls are this part of a job's bytes.
const HOT_PART: u64 = 8;
/// Each stretch costs a change of the manifest.
const MOST_STRETCHES: u64 = 8;
const LEAST_FILES_PER_STRETCH: u64 = 4;

impl Engine {
    pub(super) fn run_job(
        &self,
        tree: &Tree,
        state: TableState,
        job: &Job,
        cancelled: &AtomicBool,
    ) -> Result<()> {
        // Or an opener with a larger budget, such as the program, would undo the compression.
        let stays_compressed = state.settings.compression == Compression::Cold
            && job.files.iter().any(|file| file.compressed);
        let compress = stays_compressed || self.compresses(&state, 0);
        match job.action {
            Action::Discard => return self.install_job(tree, job, &[]),
            Action::Move if job.files.iter().all(|file| file.compressed || !compress) => {
                return self.install_job(tree, job, &job.files);
            }
            Action::Move | Action::Merge | Action::Scrub => {}
        }
        let destination = Destination {
            is_hot: tree.tolls.lock().of(&state.runs).iter().sum::<u64>()
                >= job.plain_bytes() / HOT_PART,
            boundaries: job.boundaries(&state.runs).into_iter().map(Vec::from).collect(),
            ..self.destination_in(&state, compress, cancelled)
        };
        self.merge(tree, state, job, &destination)
    }

    /// Whether files that are to live long are compressed, once the table has grown by `new_bytes`.
    pub(super) fn compresses(&self, state: &TableState, new_bytes: u64) -> bool {
        match state.settings.compression {
            Compression::Never => false,
            Compression::Cold => {
                let limit = self.config.sizes.generation_bytes as u64 * GENERATIONS_KEPT_PLAIN;
                state.runs.iter().map(Run::plain_bytes).sum::<u64>() + new_bytes > limit
            }
            Compression::Always => true,
        }
    }

    pub(super) fn terms_of_vacating(&self, state: &TableState) -> Terms {
        let keeps_apart = apart_bytes(&state.settings).is_some();
        let mut terms = Terms::new(keeps_apart, self.config.sizes.file_bytes);
        if self.closed.load(Acquire) {
            terms.most_copied = terms.most_copied.min(QUICK_JOB_BYTES);
        }
        terms
    }

    fn merge(
        &self,
        tree: &Tree,
        state: TableState,
        job: &Job,
        destination: &Destination<'_>,
    ) -> Result<()> {
        let mut vacated = state.claims().to_vacate(&job.files, self.terms_of_vacating(&state));
        vacated.extend(&job.vacated);
        vacated.extend(older_than_a_drop(&state.value_files, &state.settings));
        let numbers = job.numbers();
        let (mut inputs, purge) =
            (runs_where(&state.view, &numbers, true), state.into_purge(&numbers));
        let files = match job.target {
            // Until the end, the outputs overlap inputs, so they need a run of their own.
            Target::NewRun { .. } => job.plain_bytes() / destination.file_bytes / MOST_STRETCHES,
            Target::Run(_) => u64::MAX,
        };
        let mut stretch = Stretch {
            files: files.max(LEAST_FILES_PER_STRETCH),
            scrubs: job.action == Action::Scrub,
            vacated,
            ..Stretch::whole()
        };
        // The inputs that the table still has, and the outputs, of which it has the first ones.
        let (mut rest, mut outputs, mut installed) = (job.clone(), Vec::new(), 0);
        let mut done = Vec::new();
        loop {
            // Compression is what makes a merge wait for the processor.
            let halves = destination
                .format
                .compress
                .then(|| Halves::of(&stretch, &inputs, destination.file_bytes));
            let merged = match halves.flatten() {
                Some(halves) => {
                    self.note(Deed::Halves);
                    halves.rewrite(&inputs, &purge, destination, self.config.threads)
                }
                None => rewrite_stretch(Inputs::Runs(&inputs), &stretch, &purge, destination),
            };
            let (written, next) =
                merged.inspect_err(|_| self.discard_unused(&outputs[installed..]))?;
            outputs.extend(written);
            let ahead =
                |run: &SortedRun| Some(SortedRun::new(run.within(next.as_ref()?, None).into()));
            inputs = inputs.iter().filter_map(ahead).collect();
            done.extend(match &next {
                Some(key) => rest.take_passed(key, job, &purge),
                None => std::mem::take(&mut rest.files),
            });
            // What is installed stays if the merge then fails, perhaps for want of disk.
            let is_worthwhile = 2 * bytes_of(&done) >= bytes_of(&outputs[installed..]);
            if !done.is_empty() && (is_worthwhile || next.is_none()) {
                let step = Job::merge(done.iter().chain(&outputs[..installed]), job.target);
                self.install_job(tree, &step, &outputs)?;
                installed = outputs.len();
                done.clear();
            }
            let Some(key) = next else { return Ok(()) };
            if installed > 0 {
                self.note(Deed::Stretch);
            }
            stretch.start = key;
            self.sweep();
        }
    }

    pub(super) fn install_job(
        &self,
        tree: &Tree,
        job: &Job,
        outputs: &[Arc<FileInfo>],
    ) -> Result<()> {
        let inputs = job.numbers();
        let written: Vec<_> =
            outputs.iter().filter(|file| !inputs.contains(&file.number)).cloned().collect();
        let mut ledger = self.ledger.lock();
        let mut next = ledger.catalog.clone();
        let may_go = |table: &&mut TableEntry| {
            job.action != Action::Discard || discards(&table.settings.strategy)
        };
        let table = next.tables.get_mut(&tree.id).filter(may_go);
        let Some(table) =
            table.filter(|table| table.files().any(|file| inputs.contains(&file.number)))
        else {
            // The table was truncated or dropped meanwhile, or has left FIFO.
            self.discard_unused(&written);
            return Ok(());
        };
        table.value_files.extend(written.iter().filter(|file| file.is_value_file).cloned());
        let in_run: Vec<_> = outputs.iter().filter(|file| !file.is_value_file).cloned().collect();
        job.apply(&mut table.runs, &in_run);
        table.totals.writes.compaction_bytes += written.iter().map(|file| file.bytes).sum::<u64>();
        #[cfg(planted)]
        let _scope = crate::planted::Bug::InputsRemovedEarly.scope();
        self.publish(&mut ledger, next, |_, _| {})?;
        drop(ledger);
        self.update_debt(tree);
        Ok(())
    }

    /// Value files live long from the start, so they are compressed as compactions' files would be.
    pub(super) fn destination_in<'a>(
        &'a self,
        state: &TableState,
        compress: bool,
        cancelled: &'a AtomicBool,
    ) -> Destination<'a> {
        let apart = state.value_files.iter().map(|file| file.plain_bytes).sum();
        Destination {
            compress_value_files: compress || self.compresses(state, apart),
            ..self.destination(&state.settings, compress, cancelled)
        }
    }

    pub(super) fn destination<'a>(
        &'a self,
        settings: &Settings,
        compress: bool,
        cancelled: &'a AtomicBool,
    ) -> Destination<'a> {
        Destination {
            directory: &self.directory,
            next_number: Box::new(|| self.next_file_number()),
            format: Format {
                block_bytes: self.config.sizes.block_bytes,
                compress,
                filter: settings.filter,
            },
            file_bytes: self.config.sizes.file_bytes,
            apart_bytes: apart_bytes(settings).map_or(usize::MAX, |bytes| bytes as usize),
            compress_value_files: compress,
            is_hot: false,
            is_awaited: false,
            dropped_columns: settings.dropped_columns.len(),
            boundaries: Vec::new(),
            cancelled,
        }
    }
}

/// FIFO writes each row once anyway, and must know its files' true sizes.
fn apart_bytes(settings: &Settings) -> Option<u32> {
    settings.apart_bytes.filter(|_| !discards(&settings.strategy))
}

fn bytes_of(files: &[Arc<FileInfo>]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}
