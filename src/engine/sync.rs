//! Makes commits durable, and replaces what a failed write or sync has left in doubt.

use std::sync::atomic::Ordering::Acquire;

use super::Engine;
use super::commit::Writer;
use crate::error::Result;
use crate::threading::MutexGuard;
use crate::wal::Record;

impl Engine {
    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        drop(self.lock_sound_writer()?);
        self.log.sync(self.log.appended())
    }

    /// Syncs the log, and then says so in it, by an empty record. Or, if no commit came to say it, rot
    /// in the synced ones would pass for a torn tail.
    pub(super) fn sync_and_witness(&self) -> Result<()> {
        self.log.sync(self.log.appended())?;
        let mut writer = self.writer.lock();
        self.check_writable()?;
        let (last, durable) = (self.log.appended(), self.log.durable());
        // Without segments, a flush is on its way.
        let is_needed = last != writer.witness && !writer.segments.is_empty();
        if is_needed && !self.log.has_failed() && !self.manifest_in_doubt.load(Acquire) {
            self.append(&mut writer, &mut Record::default(), self.config.durability)?;
            if durable == last {
                writer.witness = last.next();
            }
        }
        Ok(())
    }

    /// The commit lock, once the log and the manifest on disk can be trusted.
    #[inline]
    pub(super) fn lock_sound_writer(&self) -> Result<MutexGuard<'_, Writer>> {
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
        MutexGuard::unlocked(&mut writer, || self.flush_frozen())?;
        if writer.segments.is_empty() && self.frozen.lock().is_empty() {
            self.log.set_failure(None);
        }
        Ok(())
    }
}
