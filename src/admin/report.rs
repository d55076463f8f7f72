//! What a verification or a repair has found.

use std::ops::Bound;
use std::path::PathBuf;

use crate::value::{Timestamp, Value};
use crate::vfs::{FileName, SalvageReader};

/// What [`verify`](super::verify) or [`repair`](super::repair) has found. It prints for people.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Empty if the database is healthy.
    pub damage: Vec<Damage>,
    /// What is no damage, and still worth knowing.
    pub notes: Vec<String>,
    /// How many files were checked.
    pub files: u64,
    /// How many bytes were read.
    pub bytes: u64,
    /// The intact rows in SSTables. A row counts once for each file that has a version of it.
    pub rows: u64,
    /// The rows in SSTables that cannot be read, counted likewise.
    pub lost_rows: u64,
    /// The intact commits in the log, up to a tear.
    pub commits: u64,
    /// The intact commits past a tear. The next open sets them aside, unless a repair
    /// [past the tear](super::RepairOptions::past_tear) comes first.
    pub stranded_commits: u64,
    /// Whether the manifest and its mirror are both lost, so that a repair would refuse.
    pub beyond_repair: bool,
    /// Where a repair has kept the files that it replaced, and a log with stranded commits. `None` if
    /// it found nothing to do.
    pub originals: Option<PathBuf>,
}

/// One damaged place.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Damage {
    /// The file's name in the database's directory.
    pub file: String,
    /// Where in the file the damaged block or record begins.
    pub offset: u64,
    /// What is wrong there.
    pub problem: String,
    /// The table that an SSTable belongs to.
    pub table: Option<String>,
    /// What no repair can bring back. Empty if it can mend the file whole, and also if both manifests
    /// are lost, so that nothing is known of what the file should hold.
    pub losses: Vec<Loss>,
}

/// What damage has taken.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// What one SSTable held of some rows: values, and deletes of cells and of single rows.
    #[non_exhaustive]
    Rows {
        /// Where the rows lay.
        keys: Keys,
        /// Whether older values or deleted rows may show again there, from other files.
        uncovers: bool,
    },
    /// Deletes of ranges and of partitions.
    #[non_exhaustive]
    RangeDeletes {
        /// Where the ranges lay.
        keys: Keys,
        /// Whether the rows that they deleted may show again.
        uncovers: bool,
    },
    /// Whole commits of the log. Which keys they wrote is lost with them.
    #[non_exhaustive]
    Commits {
        /// The number of the first.
        first: u64,
        /// The number of the last. `None` if the log's end is gone: then there may have been any
        /// number of them, or none.
        last: Option<u64>,
        /// When the intact commit before them was made, if the log has one.
        after: Option<Timestamp>,
        /// When the intact commit after them was made, if the log has one.
        before: Option<Timestamp>,
    },
}

/// A range of a table's keys, in the order in which a scan gives them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Keys {
    /// Where it begins.
    pub start: Bound<Prefix>,
    /// Where it ends.
    pub end: Bound<Prefix>,
}

/// The names and values of a key's columns, the partition's first. With only its first columns, it
/// stands for all keys that begin with them.
pub type Prefix = Vec<(String, Value)>;

/// How far the check of the SSTables has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The size of the files that are done.
    pub done_bytes: u64,
    /// The size of all.
    pub total_bytes: u64,
}

impl Report {
    /// Whether the damage has taken rows, deletes or commits, which no repair can bring back.
    pub fn has_losses(&self) -> bool {
        self.lost_rows > 0 || self.damage.iter().any(|damage| !damage.losses.is_empty())
    }

    pub(super) fn count_file(&mut self, remains: &SalvageReader) {
        self.files += 1;
        self.bytes += remains.bytes.len() as u64;
    }
}

impl Damage {
    pub(super) fn new(file: FileName, offset: u64, problem: impl Into<String>) -> Self {
        let (file, problem) = (file.to_string(), problem.into());
        Self { file, offset, problem, table: None, losses: Vec::new() }
    }
}
