//! Brings the stamps back to the present, after the clock has come back from a leap.
//!
//! Stamps must rise, so those of a leap would keep all later ones in the future. A caller's true timestamp
//! would then lose to every write that the engine stamps. So the next commit first rewrites what was
//! written during the leap. Each table keeps its contents throughout, and a crash only repeats the work.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::compact::runs_where;
use super::{Deed, Engine, Tree};
use crate::clock::TOLERANCE_MILLIS;
use crate::compaction::{Expiries, Inputs, Job, Restamp, Target, rewrite};
use crate::error::{ErrorKind, Result};
use crate::time::{Millis, Stamp};

impl Engine {
    #[inline(always)]
    pub(super) fn needs_restamp(&self, last: Stamp, now: Millis) -> bool {
        last > Stamp::first_of((now.0 + 2 * TOLERANCE_MILLIS) * 1000)
            && !self.cannot_restamp.load(Acquire)
    }

    /// The caller holds no lock of the engine's but a transaction's.
    #[inline(never)]
    pub fn restamp_if_needed(&self) -> Result<()> {
        let is_needed =
            || self.needs_restamp(Stamp(self.last_stamp.load(Acquire)), self.clock.now());
        if !is_needed() {
            return self.store_time_if_back();
        }
        let _no_load = self.loading.write();
        let _compacting = self.compacting.lock();
        // Every commit waits here, and the first has done the work.
        match is_needed().then(|| self.restamp(Expiries::Kept)) {
            Some(Err(error)) if error.kind() == ErrorKind::Corruption => {
                tracing::error!("stamps stay ahead of the clock until a repair: {error}");
                self.cannot_restamp.store(true, Release);
                Ok(())
            }
            other => other.unwrap_or(Ok(())),
        }
    }

    /// A leap that stayed in the manifest would seem to have held, if the clock leapt again while the
    /// database was closed.
    pub(super) fn store_time_if_back(&self) -> Result<()> {
        let mut ledger = self.ledger.lock();
        if ledger.catalog.time.now <= self.clock.now() {
            return Ok(());
        }
        let catalog = ledger.catalog.clone();
        self.publish(&mut ledger, catalog, |_, _| {})
    }

    /// Sets the time back to the clock's, and with it the stamps and the times to live.
    pub fn reset_time(&self) -> Result<()> {
        let _no_load = self.loading.write();
        let _compacting = self.compacting.lock();
        // Nothing of the old time may stay in the log, where a replay would find it.
        self.flush()?;
        self.clock.reset();
        self.restamp(Expiries::Restarted)
    }

    fn restamp(&self, expiries: Expiries) -> Result<()> {
        let mut writer = self.lock_sound_writer()?;
        let last = Stamp(self.last_stamp.load(Acquire));
        let restamp = Restamp { present: self.clock.now_with_stamp().1, last, expiries };
        self.freeze_with_spare(&mut writer);
        drop(writer);
        self.flush_frozen()?;
        self.trees().iter().try_for_each(|tree| self.restamp_table(tree, restamp))?;
        self.sweep();

        let _writer = self.writer.lock();
        // If the clock has leapt again, commits have gone on from the old stamps.
        let lowered = last.min(restamp.present);
        if self.move_last_stamp(last, lowered) {
            let mut ledger = self.ledger.lock();
            let catalog = ledger.catalog.clone();
            let published = self.publish(&mut ledger, catalog, |_, _| {});
            published.inspect_err(|_| _ = self.move_last_stamp(lowered, last))?;
        }
        self.note(Deed::Restamp);
        tracing::warn!(
            "the clock has come back, and what was written while it was ahead is restamped"
        );
        Ok(())
    }

    /// Returns whether the last stamp was still `from`.
    fn move_last_stamp(&self, from: Stamp, to: Stamp) -> bool {
        let mut lowered_by = self.lowered_by.lock();
        let has_moved = self.last_stamp.compare_exchange(from.0, to.0, Release, Acquire).is_ok();
        if has_moved && !planted!(ListOrderAfterLeap) {
            *lowered_by = lowered_by.saturating_add(from.0 - to.0);
        }
        has_moved
    }

    /// As [`present_stamp`](Self::present_stamp), but no restamp lowers it. It orders the items of lists, whose
    /// places a restamp cannot rewrite.
    #[cfg(feature = "cql")]
    pub fn monotonic_stamp(&self) -> Stamp {
        let lowered_by = self.lowered_by.lock();
        Stamp(self.present_stamp().0.saturating_add(*lowered_by))
    }

    /// It is installed in one step, since an input that stayed would win over the output.
    fn restamp_table(&self, tree: &Tree, restamp: Restamp) -> Result<()> {
        let Some(state) = self.state_of(tree)? else { return Ok(()) };
        let files = state.runs.iter().flat_map(|run| run.files());
        let job =
            Job::merge(files.filter(|file| restamp.concerns(file)), Target::NewRun { level: 0 });
        if job.files.is_empty() {
            return Ok(());
        }
        let destination = self.destination_in(&state, self.compresses(&state, 0), &self.closed);
        let inputs = runs_where(&state.view, &job.numbers(), true);
        let mut purge = state.into_purge(&job.numbers());
        purge.restamp = Some(restamp);
        let outputs = rewrite(Inputs::Runs(&inputs), &purge, &destination)?;
        self.install_job(tree, &job, &outputs)
    }
}
