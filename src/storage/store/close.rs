//! Closes a database, so that the next open finds no log and few files.

use std::sync::atomic::Ordering::AcqRel;

use super::{Store, Workers};
use crate::error::Result;
use crate::storage::compaction::Caller;
use crate::vfs::FileName;

const MAX_JOBS: usize = 64;

impl Store {
    /// After an error the directory is released all the same, and the next open replays the log.
    pub fn close(&self, workers: &mut Workers) -> Result<()> {
        let context = &*self.context;
        let paused = self.pipeline.pause();
        if context.is_closed.swap(true, AcqRel) || context.config.read_only {
            return Ok(());
        }
        drop(paused);
        workers.stop(context);
        // Loads see that it is closed, remove their files and make no more.
        self.ingester.exclusively(|| ());
        let result = context.check_no_panic().and_then(|()| self.put_in_order());
        if result.is_err() {
            _ = context.log.sync(context.log.appended());
        }
        drop(self.flusher.take_recycled());
        let release = || {
            self.versions.delete_obsolete_files();
            // A failure stays for `widerow stats` to see, and a log that stays needs its sync marker.
            if result.is_ok() && !context.status.has_failure() {
                context.directory.discard(FileName::Status);
            }
            self.versions.release();
        };
        self.compactor.exclusively(|_| self.flusher.exclusively(release));
        result
    }

    fn put_in_order(&self) -> Result<()> {
        self.pipeline.pause().freeze_whole_log();
        self.flusher.flush_frozen()?;
        // Every commit is safe by now, so a compaction that fails is left to the next open.
        _ = (0..MAX_JOBS)
            .all(|_| self.compactor.compact_once(Caller::Close, &|| ()).unwrap_or(false));
        self.versions.store_time_if_back()?;
        self.versions.write_last_checkpoint()
    }
}
