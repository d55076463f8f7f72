//! Makes commits durable, and replaces what a failed write or sync has left in doubt.

use std::sync::atomic::Ordering::Acquire;

use super::Engine;
use super::commit::Writer;
use crate::error::Result;
use crate::threading::MutexGuard;

impl Engine {
    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        drop(self.lock_sound_writer()?);
        self.log.sync(self.log.appended())
    }

    /// The background's sync, which also lets the sync marker survive a power cut.
    pub(super) fn sync_with_marker(&self) {
        if self.log.sync(self.log.appended()).is_ok() {
            self.status.sync_marker();
        }
    }

    /// The commit lock, once the log and the manifest on disk can be trusted.
    #[inline]
    pub(super) fn lock_sound_writer(&self) -> Result<MutexGuard<'_, Writer>> {
        self.check_open()?;
        loop {
            let writer = self.writer.lock();
            self.check_writable()?;
            if !self.log.has_failed() && !self.manifest_in_doubt.load(Acquire) {
                return Ok(writer);
            }
            self.replace_doubtful(writer)?;
        }
    }

    /// Replaces what a failed write or sync left in doubt: the log, by flushing all that it holds,
    /// and the manifest, by writing it again.
    #[cold]
    fn replace_doubtful(&self, mut writer: MutexGuard<'_, Writer>) -> Result<()> {
        if !self.log.has_failed() {
            let mut ledger = self.ledger.lock();
            let catalog = ledger.catalog.clone();
            return self.publish(&mut ledger, catalog, |_, _| {});
        }
        self.freeze(&mut writer);
        drop(writer);
        self.flush_frozen()?;
        let writer = self.writer.lock();
        if writer.segments.is_empty() && self.frozen.lock().is_empty() {
            self.log.set_failure(None);
        }
        Ok(())
    }
}
