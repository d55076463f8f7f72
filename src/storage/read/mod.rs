//! One table's memtables and files, and how a read finds a row among them.
//!
//! A [`Version`] is immutable and shared. A flush or a compaction publishes a new one, so no reader
//! waits for either, and whoever holds the old version keeps its memtables and files alive.

mod dead_rows;
mod get;
mod merge;
mod query;
mod read_set;
mod run;
mod scan;
mod selected;
mod space_estimate;
#[cfg(feature = "cql")]
mod split_points;

use std::sync::Arc;

pub(crate) use get::GETS_AT_ONCE;
pub(crate) use merge::Merge;
pub(crate) use query::Query;
pub(crate) use read_set::ReadSet;
pub(crate) use run::{SortedRun, Tombstones, plain_bytes};
pub(crate) use scan::Cursor;
pub(crate) use selected::Select;
use smallvec::SmallVec;
pub(crate) use space_estimate::{KeyBytes, SpaceEstimate, spread};

use crate::stats::ReadCounters;

use crate::storage::memtable::{Memtable, MemtableSnapshot};
use crate::storage::sstable::{Purpose, SectionUsage, SsTable};
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ReadSizes {
    /// What one table's dead ranges may take, beside the memory budget.
    pub dead_range_bytes: usize,
    /// From this size on, a read of some cells takes only those from a row.
    pub wide_row_bytes: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Version {
    /// Newest first. The first takes the writes; the others await their flush.
    pub memtables: Vec<Arc<Memtable>>,
    /// Those with the highest stamps first, so that a get can usually stop early.
    pub runs: Vec<SortedRun>,
    /// Shared by all versions of the table.
    pub reads: Arc<ReadCounters>,
    /// Rises with each change of the files that may show a row which was dead.
    pub revivals: u64,
    pub sizes: ReadSizes,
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
    /// Where a transaction notes what it reads.
    pub(super) read_set: Option<Arc<ReadSet>>,
}

impl ReadState {
    pub(super) fn new(version: Arc<Version>, now: Millis) -> Self {
        let snapshots = version.memtables.iter().map(|memtable| memtable.snapshot()).collect();
        Self { snapshots, version, now, purpose: Purpose::Query, read_set: None }
    }

    /// Whether `version` holds just what this does.
    pub(super) fn is_as(&self, version: &Arc<Version>) -> bool {
        Arc::ptr_eq(&self.version, version)
            && self.memtables().all(|(memtable, snapshot)| memtable.writes() == snapshot.writes)
    }

    /// The same, so that it does not keep alive an active memtable that is still to be filled.
    pub(super) fn without_empty_memtable(mut self) -> Self {
        if self.version.memtables.first().is_some_and(|active| active.bytes() == 0) {
            self.snapshots.remove(0);
            Arc::make_mut(&mut self.version).memtables.remove(0);
        }
        self
    }

    /// The same, under a memtable of writes that nobody else sees.
    pub(super) fn under(mut self, memtable: Arc<Memtable>) -> Self {
        self.snapshots.insert(0, memtable.snapshot());
        Arc::make_mut(&mut self.version).memtables.insert(0, memtable);
        self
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
