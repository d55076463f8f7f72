//! Removes the values of dropped columns from the disk.
//!
//! Every new file leaves them out. An older file that the strategy does not merge is rewritten by itself,
//! and a backup rewrites it in place of linking it.

use std::collections::BTreeSet;

use crate::storage::manifest::TableMeta;
use crate::storage::sstable::FileInfo;
use crate::storage::strategy::Job;
use crate::vfs::FileNumber;

/// The blob files that were written before a column was dropped.
pub(crate) fn older_than_a_drop(table: &TableMeta) -> BTreeSet<FileNumber> {
    let dropped = table.settings.dropped_columns.len();
    let older = table.blob_files.iter().filter(|file| file.dropped_columns < dropped);
    older.map(|file| file.number).collect()
}

/// Picks the files that may hold a dropped column, or that refer to a blob file which may.
pub(crate) fn has_dropped_columns(table: &TableMeta) -> impl Fn(&FileInfo) -> bool + use<> {
    let (dropped, old) = (table.settings.dropped_columns.len(), older_than_a_drop(table));
    move |file| file.dropped_columns < dropped || file.blob_refs.keys().any(|own| old.contains(own))
}

pub(crate) fn job_for_dropped_columns(table: &TableMeta) -> Option<Job> {
    Job::rewrite_first(&table.runs, has_dropped_columns(table))
}
