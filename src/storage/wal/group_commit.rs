//! Tracks how much of the log is durable, and lets one sync serve every thread that waits.
//!
//! A failed sync is never retried: the kernel may have dropped the pages and would report success
//! the second time. The log stays failed until its commits are safe in SSTables.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{Segment, Sequence, StatusWriter, SyncMarker};
use crate::error::{Error, Result};
use crate::threading::{AtomicBool, AtomicU64, Condvar, Mutex, MutexGuard, rank};
use crate::vfs::{File, FileNumber};

#[derive(Default)]
pub(crate) struct GroupCommit {
    appended: AtomicU64,
    durable: AtomicU64,
    /// Mirrors `State::failure`, for the commit path.
    failed: AtomicBool,
    state: Mutex<rank::LogSync, State>,
    sync_ended: Condvar,
    status: Arc<StatusWriter>,
}

#[derive(Default)]
struct State {
    /// Segments that may hold commits which are not durable, oldest first.
    unsynced: Vec<(FileNumber, Arc<File>)>,
    syncing: bool,
    failure: Option<Error>,
}

impl GroupCommit {
    pub fn new(durable: Sequence, status: Arc<StatusWriter>) -> Self {
        Self { appended: durable.0.into(), durable: durable.0.into(), status, ..Self::default() }
    }

    #[inline]
    pub fn appended(&self) -> Sequence {
        Sequence(self.appended.load(Acquire))
    }

    #[inline]
    pub fn durable(&self) -> Sequence {
        Sequence(self.durable.load(Acquire))
    }

    /// Call before the first append to `segment`.
    pub fn begin_segment(&self, segment: &Segment) {
        let unsynced = &mut self.state.lock().unsynced;
        unsynced.retain(|_| !planted!(OldLogForgotten));
        unsynced.push((segment.info.number, segment.file.clone()));
    }

    #[inline]
    pub fn note_appended(&self, sequence: Sequence) {
        self.appended.store(sequence.0, Release);
    }

    /// The commits up to `sequence` are in SSTables, and the segments `retired` are not needed.
    pub fn note_flushed(&self, sequence: Sequence, retired: &[FileNumber]) {
        self.durable.fetch_max(sequence.0, Release);
        self.state.lock().unsynced.retain(|(number, _)| !retired.contains(number));
    }

    /// Returns once the commits up to `sequence` are durable.
    pub fn sync(&self, sequence: Sequence) -> Result<()> {
        let mut state = self.state.lock();
        while self.durable() < sequence {
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            if state.syncing {
                self.sync_ended.wait(&mut state);
            } else {
                state = self.sync_for_all(state);
            }
        }
        Ok(())
    }

    fn sync_for_all(&self, mut state: MutexGuard<'_, State>) -> MutexGuard<'_, State> {
        let covered = self.appended();
        let segments = state.unsynced.clone();
        state.syncing = true;
        drop(state);
        if planted!(SyncRetried) {
            _ = segments.iter().try_for_each(|(_, file)| file.sync());
        }
        let result = segments.iter().try_for_each(|(_, file)| file.sync());
        let newest = segments.last().map(|&(number, _)| number);
        if let (Ok(()), Some(segment)) = (&result, newest) {
            self.status.write_marker(SyncMarker { segment, sequence: covered.0 });
        }
        let mut state = self.state.lock();
        state.syncing = false;
        match result {
            Ok(()) => {
                self.durable.fetch_max(covered.0, Release);
                state.unsynced.retain(|&(number, _)| Some(number) >= newest);
            }
            Err(error) => {
                state.failure = Some(error);
                self.failed.store(true, Release);
            }
        }
        self.sync_ended.notify_all();
        state
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Acquire)
    }

    /// Stops trusting the log after a failed append, or with `None` trusts it again.
    pub fn set_failure(&self, failure: Option<Error>) {
        let mut state = self.state.lock();
        self.failed.store(failure.is_some(), Release);
        state.failure = failure;
    }
}
