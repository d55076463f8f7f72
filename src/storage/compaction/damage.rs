//! Finds the files that made a job fail, so that the rest of their table can be compacted without them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::JobRunner;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{Direction, Fragmenter, KeyRange};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::read::{Merge, SortedRun, Tombstones};
use crate::storage::sstable::{Purpose, SsTable};
use crate::storage::strategy::{Job, Target, discards};
use crate::storage::version_set::TableState;
use crate::vfs::FileNumber;

/// Reads all that a merge might, the rows behind its blob references too.
fn read_whole(file: &Arc<SsTable>) -> Result<()> {
    let (runs, all) = ([SortedRun::new([file.clone()].into())], KeyRange::default());
    let sources = Tombstones::of(std::iter::empty(), &runs, &all, Purpose::Rewrite);
    let mut tombstones = Fragmenter::new(sources, &[]);
    while tombstones.next()?.is_some() {}
    let way = (Direction::Forward, Purpose::Rewrite);
    let mut rows = Merge::new(std::iter::empty(), &runs, &all, way)?;
    while rows.advance()? {
        rows.resolve_blob()?;
    }
    Ok(())
}

/// Lets jobs have the damaged files again, if all can be read by now.
pub(super) fn read_again(tree: &LsmTree, state: &TableState) -> Result<()> {
    let damaged = tree.damaged_files();
    let mut files = state.version.files().filter(|file| damaged.contains(&file.info.number));
    let read = files.try_for_each(read_whole);
    match read {
        Ok(()) => tree.forget_damage(),
        Err(_) => tree.blame(damaged.clone()),
    }
    read
}

impl JobRunner<'_> {
    /// Runs a job, and lays its failure on the inputs that cannot be read.
    pub(super) fn run_or_blame(&self, tree: &LsmTree, state: TableState, job: &Job) -> Result<()> {
        self.run(tree, state, job).inspect_err(|error| {
            // If this fails too, the whole table backs off.
            tree.blame(self.isolate_damage(tree, job, error).unwrap_or_default());
        })
    }

    /// Gives each input of a failed job that cannot be read a run of its own, and returns their numbers.
    fn isolate_damage(
        &self,
        tree: &LsmTree,
        job: &Job,
        error: &Error,
    ) -> Result<BTreeSet<FileNumber>> {
        let is_of_disk = matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io);
        // FIFO merges nothing, and tells the oldest rows by their runs.
        let Some(state) = self
            .versions
            .table_state(tree)?
            .filter(|state| is_of_disk && !discards(&state.meta.settings.strategy))
        else {
            return Ok(BTreeSet::new());
        };
        let (inputs, mut damaged) = (job.numbers(), Vec::new());
        for run in &state.version.runs {
            for file in run.files.iter().filter(|file| inputs.contains(&file.info.number)) {
                self.context.check_open()?;
                if read_whole(file).is_err_and(|own| own.kind() == error.kind()) {
                    damaged.push((&file.info, run.files.len() > 1));
                }
            }
        }
        // A bad sector lies in one file. A want of descriptors or of permission fails them all.
        if error.kind() == ErrorKind::Io && damaged.len() > 1 {
            damaged.clear();
        }
        for &(file, _) in damaged.iter().filter(|(_, has_neighbours)| *has_neighbours) {
            let apart = Job::relocate([file], Target::new_run(0));
            self.install(tree, &apart, &apart.files)?;
        }
        Ok(damaged.into_iter().map(|(file, _)| file.number).collect())
    }
}
