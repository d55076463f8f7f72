//! Finds the files that are so rich in expired or deleted data that each is worth rewriting by itself.
//!
//! Metadata says which files may have changed for the worse, and only those are sampled. Nothing here
//! is stored: after an open, each file that may hold dead data is looked at once more.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::GarbageEstimate;
use crate::storage::manifest::Run;
use crate::storage::rewrite::Purge;
use crate::storage::sstable::{FileInfo, SsTable};
use crate::storage::strategy::{Job, may_hide};
use crate::time::Millis;
use crate::vfs::FileNumber;

/// A file is sampled again once new tombstones may have deleted this share of it.
const SHARE_WORTH_A_LOOK: f64 = 1.0 / 16.0;
/// How many whole files a file's range tombstones are suspected of deleting.
const FILES_DELETED_BY_RANGES: f64 = 4.0;
/// One search samples no more files than this, so that the strategy's jobs need not wait long.
const MAX_LOOKS_PER_SEARCH: usize = 16;
/// After a sample or a tombstone compaction has failed.
const RETRY_MILLIS: i64 = 60_000;

struct FileGarbage {
    file: Arc<FileInfo>,
    next_look: Millis,
    /// The share of it that tombstones may have deleted since the last look.
    deleted_share: f64,
}

pub(crate) enum Finding {
    Job(Job),
    /// There are more files to look at.
    Unfinished,
    Nothing,
}

#[derive(Default)]
pub(crate) struct GarbagePicker {
    files: BTreeMap<FileNumber, FileGarbage>,
}

impl GarbagePicker {
    /// Takes note of the files that have come and gone.
    pub fn update(&mut self, runs: &[Run], blob_files: &[Arc<FileInfo>], now: Millis) {
        let files = || runs.iter().flat_map(Run::files);
        let is_known = |file: &Arc<FileInfo>| self.files.contains_key(&file.number);
        if files().count() == self.files.len() && files().all(is_known) {
            return;
        }
        let mut gone = std::mem::take(&mut self.files);
        let mut new = Vec::new();
        for file in files() {
            let garbage = gone.remove(&file.number).unwrap_or_else(|| {
                new.push(file.number);
                FileGarbage { file: file.clone(), next_look: file.first_death, deleted_share: 0.0 }
            });
            self.files.insert(file.number, garbage);
        }
        new.sort_unstable();
        let is_new = |file: &FileInfo| new.binary_search(&file.number).is_ok();

        let blob_files = blob_files.iter().map(|file| (file.number, &**file)).collect();
        for deleter in files().filter(|file| file.tombstones > 0) {
            let by_ranges =
                if deleter.range_tombstones > 0 { FILES_DELETED_BY_RANGES } else { 0.0 };
            for overlapped in runs.iter().map(|run| run.overlapping(deleter.keys())) {
                let covered_files = overlapped.iter().filter(|file| may_hide(deleter, file));
                for covered in covered_files.filter(|file| is_new(file) || is_new(deleter)) {
                    let by_rows = deleter.tombstones as f64 * share_of_a_row(covered, &blob_files);
                    let share = (by_ranges + by_rows) / overlapped.len() as f64;
                    self.files.entry(covered.number).and_modify(|own| own.deleted_share += share);
                }
            }
        }
        // Tombstones may have been waiting for the rows of a file that is gone.
        for FileGarbage { file: covered, .. } in gone.values() {
            let overlapping = runs.iter().flat_map(|run| run.overlapping(covered.keys()));
            for file in overlapping.filter(|own| own.first_death <= now && may_hide(own, covered)) {
                self.files.entry(file.number).and_modify(|garbage| garbage.next_look = now);
            }
        }
    }

    /// Looks at the files that are due. `open` gives a file, and the rule for a job that takes just it.
    pub fn look(
        &mut self,
        runs: &[Run],
        now: Millis,
        open: impl Fn(FileNumber) -> Option<(Arc<SsTable>, Purge)>,
    ) -> Finding {
        let mut due = Vec::from_iter(self.files.values_mut());
        due.retain(|own| own.next_look <= now || own.deleted_share >= SHARE_WORTH_A_LOOK);
        // A tombstone can go only after the rows that it hides. With the oldest files first, it is rewritten once.
        due.sort_by_key(|garbage| garbage.file.newest);
        let unfinished = due.len() > MAX_LOOKS_PER_SEARCH;
        let retry = Millis(now.0 + RETRY_MILLIS);
        for garbage in due.into_iter().take(MAX_LOOKS_PER_SEARCH) {
            let estimate = open(garbage.file.number)
                .and_then(|(file, purge)| GarbageEstimate::of_file(&file, &purge).ok());
            let time = estimate.map_or(retry, |estimate| estimate.due(garbage.file.last_death));
            garbage.next_look = if time <= now { retry } else { time };
            garbage.deleted_share = 0.0;
            let holds = |run: &Run| run.overlapping(garbage.file.keys()).contains(&garbage.file);
            if let Some(run) = runs.iter().position(holds).filter(|_| time <= now) {
                return Finding::Job(Job::compact_tombstones(&garbage.file, run));
            }
        }
        if unfinished { Finding::Unfinished } else { Finding::Nothing }
    }
}

/// How much of a file a tombstone deletes. Where rows are kept apart, it may well hit one of those.
fn share_of_a_row(file: &FileInfo, blob_files: &BTreeMap<FileNumber, &FileInfo>) -> f64 {
    let referenced = file.blob_refs.keys().filter_map(|number| blob_files.get(number));
    let large_row = referenced.map(|values| values.plain_bytes / values.rows.max(1)).max();
    let bytes = file.plain_bytes + file.blob_refs.values().sum::<u64>();
    (large_row.unwrap_or(0) as f64 / bytes.max(1) as f64).max(1.0 / file.rows.max(1) as f64)
}
