//! One table's memtables and files, and how a read finds a row among them.
//!
//! A [`View`] is immutable and shared. A flush or a compaction publishes a new one, so no reader
//! waits for either, and whoever holds the old view keeps its memtables and files alive.

mod census;
mod crawls;
#[cfg(feature = "cql")]
mod cuts;
mod dead_rows;
mod get;
mod merge;
mod run;
mod scan;

use std::sync::Arc;

pub(crate) use census::{Census, KeyBytes, spread};
pub(crate) use crawls::Crawl;
use crawls::Crawls;
pub(crate) use get::Lookup;
pub(crate) use merge::Merge;
pub(crate) use run::{SortedRun, SpansOf};
pub(crate) use scan::Cursor;
use smallvec::SmallVec;

use crate::memtable::{Mark, Memtable};
use crate::sstable::Purpose;
use crate::time::{Millis, Stamp};

#[derive(Clone, Default)]
pub(crate) struct View {
    /// Newest first. The first takes the writes; the others await their flush.
    pub memtables: Vec<Arc<Memtable>>,
    /// Those with the highest stamps first, so that a get can usually stop early.
    pub runs: Vec<SortedRun>,
    /// Shared by all views of the table.
    pub crawls: Arc<Crawls>,
    /// Rises with each flush, job, load and truncation that changes this table.
    pub number: u64,
}

impl View {
    pub fn newest(&self) -> Stamp {
        let in_memory = self.memtables.iter().map(|memtable| memtable.newest());
        in_memory.chain(self.runs.first().map(|run| run.newest)).max().unwrap_or(Stamp::MIN)
    }

    /// Whether any cell may have a time to live.
    pub fn may_expire(&self) -> bool {
        self.runs.iter().any(|run| run.may_expire)
            || self.memtables.iter().any(|own| own.may_expire())
    }
}

/// A table as of one instant: what a snapshot or a scan holds.
#[derive(Clone)]
pub(crate) struct Moment {
    pub view: Arc<View>,
    /// One for each memtable.
    pub marks: SmallVec<[Mark; 2]>,
    pub now: Millis,
    /// What its reader's gets and scans are for.
    pub purpose: Purpose,
}

impl Moment {
    pub fn new(view: Arc<View>, now: Millis) -> Self {
        let marks = view.memtables.iter().map(|memtable| memtable.mark()).collect();
        Self { marks, view, now, purpose: Purpose::Query }
    }

    pub fn memtables(&self) -> impl Iterator<Item = (&Memtable, &Mark)> + Clone {
        self.view.memtables.iter().map(Arc::as_ref).zip(&self.marks)
    }
}
