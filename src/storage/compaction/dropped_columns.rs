//! Removes the values of dropped columns from the disk.
//!
//! Every new file leaves them out. An older file that the strategy does not merge is rewritten by itself,
//! and a backup rewrites it in place of linking it.

use std::collections::BTreeSet;

use crate::storage::manifest::TableMeta;
use crate::storage::sstable::FileInfo;
use crate::storage::strategy::{Job, Target};
use crate::vfs::FileNumber;

/// The blob files that were written before a column was dropped.
pub(crate) fn older_than_a_drop(table: &TableMeta) -> BTreeSet<FileNumber> {
    let dropped = table.settings.dropped_columns.len();
    let older = table.blob_files.iter().filter(|file| file.dropped_columns < dropped);
    older.map(|file| file.number).collect()
}

/// Rewrites a file that may hold a dropped column, or that refers to a blob file which may.
pub(crate) fn job_for_dropped_columns(table: &TableMeta) -> Option<Job> {
    let dropped = table.settings.dropped_columns.len();
    let old = older_than_a_drop(table);
    let has_old_blobs = |file: &FileInfo| file.blob_refs.keys().any(|number| old.contains(number));
    let is_due = |file: &FileInfo| file.dropped_columns < dropped || has_old_blobs(file);
    table.runs.iter().enumerate().find_map(|(position, run)| {
        Some(Job::merge([run.files.iter().find(|file| is_due(file))?], Target::Run(position)))
    })
}
