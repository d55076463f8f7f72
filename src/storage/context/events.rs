//! Tells what the background does, and where it fails: to `tracing`, the statistics and other processes.

use std::sync::atomic::Ordering::Release;

use super::Context;
use crate::error::{Error, ErrorKind};
use crate::storage::wal::TableId;

/// Emits a `tracing` event of some level that names the database.
macro_rules! report {
    ($context:expr, $level:ident, $($fields:tt)*) => {
        $crate::threading::rank::outside(|| tracing::$level!(database = %$context.directory.path().display(), $($fields)*))
    };
}
pub(crate) use report;

/// A kind of work that the engine has begun. The crash fuzzer counts them, to know what it has reached.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    /// A job of the strategy that has this name.
    Planned(String),
    TombstoneCompaction,
    BlobGc,
    CompoundGc,
    /// Small jobs of several tables share a change of the manifest.
    JobsTogether,
    /// A merge has freed some of its inputs before its end.
    IncrementalInstall,
    ParallelSubcompactions,
    GarbageFlush,
    Restamp,
    /// A load has spilled more runs than one merge takes.
    MergePass,
    /// A commit is written as SSTables, for what it changes in indexes and views.
    LargeCommit,
}

/// What can fail in the background. Of several failures, the first in this order is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Flush,
    Panic,
    Compaction(TableId),
}

impl Context {
    pub fn note(&self, event: Event) {
        report!(self, trace, ?event);
        #[cfg(feature = "sim")]
        self.seen.lock().insert(event);
    }

    /// The kinds of event since the last call.
    #[cfg(feature = "sim")]
    pub fn take_events(&self) -> std::collections::BTreeSet<Event> {
        std::mem::take(&mut *self.seen.lock())
    }

    pub fn background_error(&self) -> Option<String> {
        self.errors.lock().values().next().map(Error::to_string)
    }

    /// Records that some work fails, or with `None` that it no longer does.
    pub fn set_background_error(&self, source: Source, error: Option<&Error>) {
        // Two reports must not overtake each other, so the lock is held until the end.
        let mut errors = self.errors.lock();
        match error {
            // A close has cancelled the work, and the status file may be another process's by now.
            Some(error) if error.kind() == ErrorKind::Closed => return,
            Some(error) => _ = errors.insert(source, error.clone()),
            None => _ = errors.remove(&source),
        }
        let first = errors.values().next().map(Error::to_string);
        match (self.status.set_failure(first.as_deref()), first) {
            (true, Some(error)) => report!(self, error, "background work is failing: {error}"),
            (true, None) => report!(self, info, "background work succeeds again"),
            (false, _) => {}
        }
    }

    pub fn note_panic(&self) {
        self.has_panicked.store(true, Release);
        self.set_background_error(Source::Panic, self.check_no_panic().as_ref().err());
    }
}
