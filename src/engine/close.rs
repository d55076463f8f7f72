//! Closes a database, so that the next open finds no log and few files.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{Engine, Workers};
use crate::error::{ErrorKind, Result};
use crate::threading::AtomicBool;
use crate::vfs::FileName;

/// A program that only ever runs briefly leaves no time for background work. So closing runs the
/// jobs that are quick, and any job once a table has this many runs.
const TOO_MANY_RUNS: usize = 16;
pub(super) const QUICK_JOB_BYTES: u64 = 8 << 20;
const MAX_JOBS: usize = 64;

impl Engine {
    /// After an error the directory is released all the same, and the next open replays the log.
    pub fn close(&self, workers: &mut Workers) -> Result<()> {
        let writer = self.writer.lock();
        if self.closed.swap(true, AcqRel) || self.config.read_only {
            return Ok(());
        }
        drop(writer);
        workers.stop(self);
        // Loads see that it is closed, remove their files and make no more.
        drop(self.loading.write());
        let result =
            if self.broken.load(Acquire) { self.check_writable() } else { self.put_in_order() };
        if result.is_err() {
            _ = self.log.sync(self.log.appended());
        }
        let _idle = (self.compacting.lock(), self.flushing.lock());
        self.sweep();
        self.recycled.lock().take();
        // A failure stays for `widerow stats` to see, and a log that stays needs its marker.
        if result.is_ok() && !self.status.has_failure() {
            self.directory.discard(FileName::Status);
        }
        self.directory.release();
        self.ledger.lock().lock = None;
        result
    }

    fn put_in_order(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.freeze_with_spare(&mut writer);
        drop(writer);
        self.flush_frozen()?;

        // Every commit is safe by now, so a compaction that fails is left to the next open.
        let never = AtomicBool::new(false);
        for _ in 0..MAX_JOBS {
            let worked = self.compact_once(&never, |_, runs, job| {
                job.is_none_or(|job| {
                    job.plain_bytes() <= QUICK_JOB_BYTES || runs.len() >= TOO_MANY_RUNS
                })
            });
            if !worked.unwrap_or(false) {
                break;
            }
        }
        self.store_time_if_back()?;
        self.store_read_counters()
    }

    fn store_read_counters(&self) -> Result<()> {
        let mut ledger = self.ledger.lock();
        let in_doubt = self.manifest_in_doubt.load(Acquire);
        let mut tables = ledger.catalog.tables.values().zip(ledger.trees.values());
        if !in_doubt && tables.all(|(table, tree)| table.totals.reads == tree.reads.total()) {
            return Ok(());
        }
        let catalog = ledger.catalog.clone();
        // Reads store no time, so one under a wrong clock leaves no trace of that.
        let time = catalog.time;
        match self.publish_as_of(time, &mut ledger, catalog, |_, _| {}) {
            // A program that only read should not fail for want of room to count its reads.
            Err(error) if error.kind() == ErrorKind::StorageFull && !in_doubt => Ok(()),
            other => other,
        }
    }
}
