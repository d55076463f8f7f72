//! What a database has written, read and kept, and the three amplifications that follow.

mod counters;

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

pub(crate) use counters::ReadCounters;
use serde::{Deserialize, Serialize};

/// A database's counters. The totals are kept across restarts.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// All tables, dropped ones too, and the files that they share.
    pub total: Usage,
    /// Each table, by name.
    pub tables: Vec<TableStats>,
    /// The memory in use, out of the budget.
    pub memory: MemoryStats,
    /// How long writers have been held back.
    pub stalls: StallStats,
    /// Why background work last failed, until it succeeds again. A read-only open gives the writer's.
    pub background_error: Option<String>,
    /// How far the [`Clock`](crate::Clock) is behind the database's time. It is zero unless the clock
    /// has fallen back.
    pub clock_lag: Duration,
}

impl Stats {
    /// The amplifications of the whole database.
    pub fn amplification(&self) -> Amplification {
        self.total.amplification()
    }
}

/// One table's counters and the shape of its files.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TableStats {
    /// The table's name.
    pub name: String,
    /// The name of its compaction strategy.
    pub strategy: String,
    /// Its sorted runs, by level.
    pub runs: Vec<RunStats>,
    /// Its large rows, which lie outside the runs.
    pub apart: ApartStats,
    /// What the bytes of its column blocks are spent on: the key, each column in order, and then the rest.
    pub columns: Vec<ColumnStats>,
    /// The bytes by which compaction is behind, as the strategy sees it.
    pub debt_bytes: u64,
    /// The part of its write counters that is only in the log, so that a power cut may take it back.
    pub unflushed: WriteStats,
    /// Its counters.
    pub usage: Usage,
}

/// One column of a table, in the blocks that store rows as columns.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ColumnStats {
    /// Its name. The columns of a key are stored together, and commas join their names. `(times)` are the times of
    /// writing and of expiry, `(dynamic)` the cells of a dynamic table, `(dropped)` those of dropped columns, and
    /// `(rows)` the rows that did not fit the columns of their block.
    pub name: String,
    /// Its size on disk.
    pub bytes: u64,
    /// How most of those bytes are encoded: `constant`, `integer`, `decimal`, `dictionary`, `symbols`, `split` or `plain`.
    pub encoding: &'static str,
}

/// A sorted run: files whose keys do not overlap.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct RunStats {
    /// The level that the strategy gave it. A flush makes a run on level 0.
    pub level: u8,
    /// How many files it has.
    pub files: usize,
    /// Their size on disk.
    pub bytes: u64,
}

/// The blob files, in which a table [keeps large rows apart](crate::TableBuilder::rows_apart).
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct ApartStats {
    /// How many there are.
    pub files: usize,
    /// Their size on disk, which is part of [`SpaceStats::sstable_bytes`].
    pub bytes: u64,
    /// The rows in them that compaction has found to be dead, before compression. They await reclaiming.
    pub unclaimed_bytes: u64,
}

/// The counters of a table or of a database.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Bytes written, by cause.
    pub writes: WriteStats,
    /// The work that reads did.
    pub reads: ReadStats,
    /// Bytes on disk.
    pub space: SpaceStats,
}

impl Usage {
    /// The three ratios. Each is 0 while there is nothing to divide by.
    pub fn amplification(&self) -> Amplification {
        Amplification {
            write: ratio(self.writes.file_bytes(), self.writes.user_bytes),
            read: ratio(self.reads.bytes_touched, self.reads.bytes_returned),
            space: ratio(self.space.disk_bytes, self.space.live_bytes),
            space_measure: self.space.measure,
        }
    }
}

/// Counters come from disk, so they may hold anything.
pub(crate) fn sum(counters: impl IntoIterator<Item = u64>) -> u64 {
    counters.into_iter().fold(0, u64::saturating_add)
}

fn ratio(cost: u64, use_: u64) -> f64 {
    if use_ == 0 { 0.0 } else { cost as f64 / use_ as f64 }
}

/// How many bytes the engine spends for each byte of the user's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Amplification {
    /// Bytes written to files ÷ user bytes written.
    pub write: f64,
    /// Bytes touched ÷ user bytes returned.
    pub read: f64,
    /// Bytes on disk ÷ live user bytes.
    pub space: f64,
    /// How the live bytes were found.
    pub space_measure: Measure,
}

impl fmt::Display for Amplification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { write, read, space, space_measure } = self;
        write!(f, "write {write:.2}, read {read:.2}, space {space:.2} ({space_measure})")
    }
}

/// Defines a struct of counters that add up field by field. The manifest stores them, so a new field
/// is a new format.
macro_rules! counters {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field = self.$field.saturating_add(other.$field);)*
            }
        }
    };
}

counters! {
    /// Bytes written, by cause.
    WriteStats {
        /// What users wrote: the key once for each mutation, plus the values, uncompressed.
        user_bytes,
        /// To the write-ahead log.
        log_bytes,
        /// To SSTables, from memtables.
        flush_bytes,
        /// To SSTables, from other SSTables.
        compaction_bytes,
        /// By bulk loads: their SSTables, and the rows that they spilled while sorting.
        load_bytes,
        /// To the manifest and its mirror, which belong to no single table.
        manifest_bytes,
    }
}

impl WriteStats {
    /// All bytes written to files.
    pub fn file_bytes(&self) -> u64 {
        let Self { log_bytes, flush_bytes, compaction_bytes, load_bytes, manifest_bytes, .. } =
            *self;
        sum([log_bytes, flush_bytes, compaction_bytes, load_bytes, manifest_bytes])
    }

    /// Write amplification as RocksDB reports it: without the log, and per byte flushed or loaded.
    pub fn amplification_per_flushed_byte(&self) -> f64 {
        let entered = sum([self.flush_bytes, self.load_bytes]);
        ratio(sum([entered, self.compaction_bytes]), entered)
    }

    /// Write amplification as Pebble reports it: with the log, and per byte logged or loaded.
    pub fn amplification_per_logged_byte(&self) -> f64 {
        let entered = sum([self.log_bytes, self.load_bytes]);
        ratio(sum([entered, self.flush_bytes, self.compaction_bytes]), entered)
    }
}

counters! {
    /// The work that gets and scans did.
    ReadStats {
        /// Gets and scans.
        reads,
        /// Sorted runs whose filters or blocks were looked at.
        runs_consulted,
        /// Questions to a bloom filter.
        filter_probes,
        /// Those where it said "maybe", and a get then found nothing.
        false_positives,
        /// Blocks of rows that were searched or walked, cached or not.
        blocks,
        /// The uncompressed size of those blocks, plus the rows read from memtables.
        bytes_touched,
        /// The keys and values of the rows returned.
        bytes_returned,
        /// Rows that were read, and found deleted or expired.
        dead_rows_skipped,
    }
}

impl ReadStats {
    /// Blocks touched by the average read.
    pub fn blocks_per_read(&self) -> f64 {
        ratio(self.blocks, self.reads)
    }
}

/// Bytes on disk, against the bytes that users can still read.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct SpaceStats {
    /// The sum of the next four.
    pub disk_bytes: u64,
    /// Current SSTables, blob files included.
    pub sstable_bytes: u64,
    /// Replaced SSTables that a snapshot or a scan still reads. In the total, also those that share a file with
    /// current ones.
    pub pinned_bytes: u64,
    /// For a table, its commits that await a flush. For a database, the log's files, which are
    /// allocated ahead.
    pub log_bytes: u64,
    /// The manifest, its mirror and the status file, which belong to no single table.
    pub manifest_bytes: u64,
    /// The most that has been on disk, a compaction's inputs and outputs together.
    pub peak_disk_bytes: u64,
    /// The keys and values of the rows that a read would return, uncompressed.
    pub live_bytes: u64,
    /// Likewise, those that are still stored though overwritten or deleted, and the keys of tombstones.
    pub shadowed_bytes: u64,
    /// Likewise, those that are still stored though expired.
    pub expired_bytes: u64,
    /// How the last three were found.
    pub measure: Measure,
}

/// How live bytes were found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    /// From a few hundred rows of each table.
    #[default]
    Estimated,
    /// By reading every row.
    Exact,
    /// From a sample of which some rows could not be read.
    Incomplete,
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Estimated => "estimated",
            Self::Exact => "exact",
            Self::Incomplete => "incomplete",
        })
    }
}

/// The memory that counts against the budget.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct MemoryStats {
    /// The budget.
    pub budget_bytes: u64,
    /// Writes that await a flush.
    pub memtable_bytes: u64,
    /// Cached blocks of rows, indexes and filters, and what each open SSTable keeps.
    pub cache_bytes: u64,
}

/// Time that writers were held back, by reason.
// The manifest stores it, so a new field is a new format.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StallStats {
    /// Memtables filled faster than they were flushed.
    pub flush: Duration,
    /// Compaction was in debt.
    pub compaction: Duration,
}
