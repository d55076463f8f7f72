//! One table's memtables and files, and how a read finds a row among them.
//!
//! A [`Version`] is immutable and shared. A flush or a compaction publishes a new one, so no reader
//! waits for either, and whoever holds the old version keeps its memtables and files alive.

mod dead_rows;
mod get;
mod merge;
mod query;
mod run;
mod scan;
mod space_estimate;
#[cfg(feature = "cql")]
mod split_points;

use std::sync::Arc;

pub(crate) use get::GETS_AT_ONCE;
pub(crate) use merge::Merge;
pub(crate) use query::Query;
pub(crate) use run::{SortedRun, Tombstones, plain_bytes};
pub(crate) use scan::Cursor;
use smallvec::SmallVec;
pub(crate) use space_estimate::{KeyBytes, SpaceEstimate, spread};

use crate::stats::ReadCounters;
use crate::storage::memtable::{Memtable, MemtableSnapshot};
use crate::storage::sstable::{Purpose, SectionUsage, SsTable};
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;

#[derive(Clone, Default)]
pub(crate) struct Version {
    /// Newest first. The first takes the writes; the others await their flush.
    pub memtables: Vec<Arc<Memtable>>,
    /// Those with the highest stamps first, so that a get can usually stop early.
    pub runs: Vec<SortedRun>,
    /// Shared by all versions of the table.
    pub reads: Arc<ReadCounters>,
    /// Rises with each flush, job, load and truncation that changes this table.
    pub number: u64,
}

impl Version {
    pub fn newest(&self) -> Stamp {
        let in_memory = self.memtables.iter().map(|memtable| memtable.newest());
        in_memory.chain(self.runs.first().map(|run| run.newest)).max().unwrap_or(Stamp::MIN)
    }

    /// Those of its runs, without the blob files.
    pub fn files(&self) -> impl Iterator<Item = &Arc<SsTable>> {
        self.runs.iter().flat_map(|run| run.files.iter())
    }

    /// Its runs, with only the files that `is_wanted` picks.
    pub fn runs_with(&self, is_wanted: impl Fn(FileNumber) -> bool) -> Vec<SortedRun> {
        let wanted = |run: &SortedRun| {
            run.files.iter().filter(|file| is_wanted(file.info.number)).cloned().collect()
        };
        let runs = self.runs.iter().map(|run| SortedRun::new(wanted(run)));
        runs.filter(|run| !run.files.is_empty()).collect()
    }

    /// Whether any cell may have a time to live.
    pub fn may_expire(&self) -> bool {
        self.runs.iter().any(|run| run.may_expire)
            || self.memtables.iter().any(|own| own.may_expire())
    }
}

/// A table as of one instant: what a snapshot or a scan holds.
#[derive(Clone)]
pub(crate) struct ReadState {
    pub(super) version: Arc<Version>,
    /// One for each memtable.
    pub(super) snapshots: SmallVec<[MemtableSnapshot; 2]>,
    pub(super) now: Millis,
    /// What its reader's gets and scans are for.
    pub(super) purpose: Purpose,
}

impl ReadState {
    pub(super) fn new(version: Arc<Version>, now: Millis) -> Self {
        let snapshots = version.memtables.iter().map(|memtable| memtable.snapshot()).collect();
        Self { snapshots, version, now, purpose: Purpose::Query }
    }

    /// Its scans read few columns, and so check and copy no others.
    pub fn for_projection(self) -> Self {
        Self { purpose: Purpose::Projection, ..self }
    }

    /// What the column blocks of its files spend their bytes on. A file that cannot be opened is left out.
    pub fn column_usage(&self) -> impl Iterator<Item = &SectionUsage> {
        self.version.files().flat_map(|file| file.usage().unwrap_or_default())
    }

    pub(super) fn memtables(&self) -> impl Iterator<Item = (&Memtable, &MemtableSnapshot)> + Clone {
        self.version.memtables.iter().map(Arc::as_ref).zip(&self.snapshots)
    }
}
