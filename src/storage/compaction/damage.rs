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
    /// Gives each input of a failed job that cannot be read a run of its own, and returns their numbers.
    pub(super) fn isolate_damage(
        &self,
        tree: &LsmTree,
        job: &Job,
        error: &Error,
    ) -> Result<BTreeSet<FileNumber>> {
        let is_of_disk =
            |error: &Error| matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io);
        // FIFO must see every file, or it would discard newer rows than it keeps.
        let state = self.versions.table_state(tree)?;
        let Some(state) =
            state.filter(|state| is_of_disk(error) && !discards(&state.meta.settings.strategy))
        else {
            return Ok(BTreeSet::new());
        };
        let (inputs, mut damaged) = (job.numbers(), BTreeSet::new());
        for run in &state.version.runs {
            for file in run.files.iter().filter(|file| inputs.contains(&file.info.number)) {
                self.context.check_open()?;
                if read_whole(file).is_err_and(|error| is_of_disk(&error)) {
                    damaged.insert(file.info.number);
                    if run.files.len() > 1 {
                        let apart = Job::relocate([&file.info], Target::new_run(0));
                        self.install(tree, &apart, &apart.files)?;
                    }
                }
            }
        }
        Ok(damaged)
    }
}
