//! Removes the values of dropped columns from the disk.
//!
//! Every new file leaves them out. An older file that the strategy does not merge is rewritten by itself,
//! and a backup rewrites it in place of linking it.

use std::sync::Arc;

use super::Engine;
use super::compact::TableState;
use crate::compaction::{Job, Target};
use crate::manifest::{Run, Settings};
use crate::sstable::FileInfo;
use crate::vfs::FileNumber;

/// The files among these that were written before a column was dropped.
pub(super) fn older_than_a_drop<'a>(
    files: &'a [Arc<FileInfo>],
    settings: &Settings,
) -> impl Iterator<Item = FileNumber> + use<'a> {
    let dropped = settings.dropped_columns.len();
    files.iter().filter(move |file| file.dropped_columns < dropped).map(|file| file.number)
}

/// A job for each file that may hold a dropped column, or that has tickets into a value file which may.
pub(super) fn jobs_for_dropped_columns<'a>(
    runs: &'a [Run],
    value_files: &[Arc<FileInfo>],
    settings: &Settings,
) -> impl Iterator<Item = Job> + use<'a> {
    let dropped = settings.dropped_columns.len();
    let old_value_files: Vec<_> = older_than_a_drop(value_files, settings).collect();
    let files =
        runs.iter().enumerate().flat_map(|(at, run)| run.files.iter().map(move |file| (at, file)));
    files
        .filter(move |(_, file)| {
            file.dropped_columns < dropped
                || old_value_files.iter().any(|old| file.claims.contains_key(old))
        })
        .map(|(at, file)| Job::merge([file], Target::Run(at)))
}

impl TableState {
    pub fn job_for_dropped_columns(&self) -> Option<Job> {
        jobs_for_dropped_columns(&self.runs, &self.value_files, &self.settings).next()
    }
}

impl Engine {
    /// Returns once no memtable and no file of the table has a cell of a dropped column.
    #[cfg(feature = "cql")]
    pub fn purge_dropped_columns(&self, tree: &super::Tree) -> crate::error::Result<()> {
        if !planted!(DroppedCellsStayInMemory) {
            self.flush()?;
        }
        let _compacting = self.compacting.lock();
        while let Some(state) = self.state_of(tree)?
            && let Some(job) = state.job_for_dropped_columns()
        {
            self.run_job(tree, state, &job, &self.closed)?;
            self.sweep();
        }
        Ok(())
    }
}
