//! What a strategy is asked, and what it answers.

use super::{FileInfo, Job, Run};

/// The level of the run that a manual compaction leaves, and the deepest that [`Leveled`](super::Leveled) uses.
pub const LAST_LEVEL: u8 = 15;

/// Decides which of a table's files to merge next.
///
/// A table stores its strategy's name. If that is not a built-in one, the table is not compacted
/// after a reopen until [`TableBuilder::compaction`](crate::TableBuilder::compaction) supplies it again.
pub trait Strategy: Send + Sync + 'static {
    /// A short name, for statistics and the manifest.
    fn name(&self) -> &str;

    /// The numbers that configure it, which the table stores beside the name.
    fn parameters(&self) -> Vec<u64> {
        Vec::new()
    }

    /// Called after each change of files and as time passes, and not every job is run, so this should
    /// be a quick, pure function. Applying its jobs must lead to a shape for which it has none.
    fn plan(&self, shape: &Shape<'_>) -> Plan;
}

/// A table's files.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Shape<'a> {
    /// Its sorted runs, in the order in which they were made.
    pub runs: &'a [Run],
    /// The plain bytes at which a merge starts a new file. A full memtable makes about one.
    pub file_bytes: u64,
    /// The database's time, in milliseconds since 1970.
    pub now_millis: i64,
    /// For each run, the bytes that reads have touched since it was made, or since the database was
    /// opened, because it was a run apart. Merging it into another would have spared them.
    pub tolls: &'a [u64],
}

impl<'a> Shape<'a> {
    /// Of a table that nobody has read, in 1970.
    pub(crate) fn new(runs: &'a [Run], file_bytes: u64) -> Self {
        Self { runs, file_bytes, now_millis: 0, tolls: &[] }
    }
}

impl FileInfo {
    /// The timestamp of its latest write, in milliseconds since 1970.
    pub fn newest_millis(&self) -> i64 {
        self.newest.millis().0
    }
}

/// A strategy's answer.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub(crate) job: Option<Job>,
    pub(crate) debt_bytes: u64,
}

impl Plan {
    /// The next job, if any, and the plain bytes by which the table is past the shape that the
    /// strategy wants. Writers slow down gradually once that debt exceeds several memtables.
    pub fn new(job: Option<Job>, debt_bytes: u64) -> Self {
        Self { job, debt_bytes }
    }
}
