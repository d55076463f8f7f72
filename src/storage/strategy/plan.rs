//! What a strategy is asked, and what it answers.

use std::any::Any;

use super::{Action, Fifo, FileInfo, Job, Run};
use crate::error::{Error, Result};

/// The level of the run that a manual compaction leaves, and the deepest that
/// [`Leveled`](super::Leveled) uses.
pub const LAST_LEVEL: u8 = 15;

/// Decides which of a table's files to merge next. The [module](crate::compaction) has an example.
///
/// A table stores only its strategy's name and parameters. So after a reopen, a table with a
/// strategy of your own is not merged until
/// [`TableBuilder::compaction`](crate::TableBuilder::compaction) supplies that again.
pub trait Strategy: Any + Send + Sync {
    /// A short name, for statistics and the manifest. A table refuses a strategy of your own that
    /// has the name of a built-in one, or one that begins with `widerow`, as later ones will.
    fn name(&self) -> &str;

    /// The numbers that configure it, which the table stores beside the name.
    fn parameters(&self) -> Vec<u64> {
        Vec::new()
    }

    /// The next job for a table of this shape. Running its jobs must lead to a shape for which it
    /// has none.
    ///
    /// It is called after each change of files and as time passes, from any thread, and not every
    /// job is run. So it should be a quick, pure function.
    ///
    /// If it panics, or its job breaks a rule of [`Job`], no file changes.
    /// [`Db::settle`](crate::Db::settle) returns the error, and the background tries again later.
    fn plan(&self, shape: &Shape<'_>) -> Plan;
}

/// What a strategy sees of a table: its files, and what they have cost reads.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Shape<'a> {
    /// Its sorted runs, in the order in which they were made.
    pub runs: &'a [Run],
    /// The plain bytes at which a merge starts a new file. A full memtable makes about one.
    pub file_bytes: u64,
    /// The database's time, in milliseconds since 1970.
    pub now_millis: i64,
    /// For each of `runs`, the bytes that reads have touched because it is a run apart, and that
    /// merging it into another would have spared. The count starts again when the run takes in a
    /// new file, and when the database is opened.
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

/// A strategy's answer. The default has no job and no debt.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub(crate) job: Option<Job>,
    pub(crate) debt_bytes: u64,
}

impl Plan {
    /// The next job, if any, and the plain bytes by which the table is past the shape that the
    /// strategy wants. Writers slow down gradually once that debt exceeds several memtables, so
    /// report only what your jobs will pay off. With 0 they never wait for compaction.
    pub fn new(job: Option<Job>, debt_bytes: u64) -> Self {
        Self { job, debt_bytes }
    }

    /// Refuses a job that is unsound, or that is not for `strategy` to propose.
    pub(crate) fn check(&self, strategy: &dyn Strategy, runs: &[Run]) -> Result<()> {
        let Some(job) = &self.job else { return Ok(()) };
        if job.action == Action::Discard && strategy.name() != Fifo::NAME {
            return Err(Error::invalid("its job discards files, which only Fifo itself may"));
        }
        job.check(runs)
    }
}
