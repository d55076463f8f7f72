//! Brings the stamps back to the present, after the clock has come back from a leap.
//!
//! Stamps must rise, so those of a leap would keep all later ones in the future. A caller's true timestamp
//! would then lose to every write that the engine stamps. So the next commit first rewrites what was
//! written during the leap. Each table keeps its contents throughout, and a crash only repeats the work.

use super::Store;
use crate::error::{ErrorKind, Result};
use crate::storage::compaction::JobRunner;
use crate::storage::context::{Event, report};
use crate::storage::rewrite::{Expiries, Restamp};
use crate::storage::version_set::VersionEdit;

impl Store {
    /// The caller holds no lock of the kernel's but a transaction's.
    #[inline(never)]
    pub fn restamp_if_needed(&self) -> Result<()> {
        let stamps = &self.context.stamps;
        let is_needed = || stamps.needs_restamp(&stamps.begin_commit());
        if !is_needed() {
            return self.versions.store_time_if_back();
        }
        // Every commit waits here, and the first has done the work.
        let restamp = |runner: &JobRunner<'_>| {
            if is_needed() { self.restamp(runner, Expiries::Kept) } else { Ok(()) }
        };
        match self.without_jobs(restamp) {
            Err(error) if error.kind() == ErrorKind::Corruption => {
                report!(self.context, error, "stamps stay in the future until a repair: {error}");
                stamps.give_up_restamping();
                Ok(())
            }
            other => other,
        }
    }

    /// Sets the time back to the clock's, and with it the stamps and the times to live.
    pub fn reset_time(&self) -> Result<()> {
        self.without_jobs(|runner| {
            // Nothing of the old time may stay in the log, where a replay would find it.
            self.flush()?;
            self.clock().reset();
            self.restamp(runner, Expiries::Restarted)
        })
    }

    fn without_jobs(&self, work: impl FnOnce(&JobRunner<'_>) -> Result<()>) -> Result<()> {
        self.ingester.exclusively(|| self.compactor.exclusively(work))
    }

    fn restamp(&self, runner: &JobRunner<'_>, expiries: Expiries) -> Result<()> {
        let stamps = &self.context.stamps;
        let mut paused = self.pipeline.pause_when_healthy()?;
        let restamp =
            Restamp { present: stamps.clock.now_with_stamp().1, last: stamps.last(), expiries };
        paused.freeze_whole_log();
        drop(paused);
        self.flusher.flush_frozen()?;
        self.trees().iter().try_for_each(|tree| runner.restamp(tree, restamp))?;
        self.versions.delete_obsolete_files();

        let paused = self.pipeline.pause();
        let lowered = restamp.last.min(restamp.present);
        // If the clock has leapt again, commits have gone on from the old stamps, and the last one must stay.
        if stamps.move_last(restamp.last, lowered) {
            let stored = self.versions.log_and_apply(&VersionEdit::default());
            stored.inspect_err(|_| _ = stamps.move_last(lowered, restamp.last))?;
        }
        drop(paused);
        self.context.note(Event::Restamp);
        report!(self.context, warn, "the clock is back, and the writes of its leap are restamped");
        Ok(())
    }
}
