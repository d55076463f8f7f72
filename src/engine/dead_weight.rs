//! Flushes the memtables before they are full, if they and their log keep dead data.
//!
//! A busy database flushes soon anyway. In a quiet one expired rows would stay in the log for good,
//! and deletes would never reach the files of their victims.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Deed, Engine};
use crate::compaction::Forecast;
use crate::threading::{AtomicI64, AtomicU64, Mutex};
use crate::time::{Millis, Stamp};

/// How often a generation is sampled, and how long without a commit makes it idle.
const LOOK_MILLIS: i64 = 10_000;
/// Skipping a dead row costs a scan about as much as this many bytes of memory cost a flush.
const BYTES_PER_SKIPPED_ROW: usize = 32;

/// What is known of the generation that takes the writes.
#[derive(Default)]
pub(super) struct DeadWeight {
    /// Held from a look to its freeze, so that `settle` cannot return between the two.
    looking: Mutex<()>,
    last_look: AtomicI64,
    skipped_rows: AtomicU64,
}

impl DeadWeight {
    pub fn begin_generation(&self, now: Millis) {
        self.last_look.store(now.0, Relaxed);
        self.skipped_rows.store(0, Relaxed);
    }

    pub fn count_skipped(&self, rows: u64) {
        self.skipped_rows.fetch_add(rows, Relaxed);
    }
}

impl Engine {
    /// Freezes the memtables if a flush would pay, and returns whether it did.
    pub(super) fn freeze_dead_weight(&self) -> bool {
        let _looking = self.dead_weight.looking.lock();
        if !self.frozen.lock().is_empty() || !(self.is_crawled() || self.holds_dead_data()) {
            return false;
        }
        let mut writer = self.writer.lock();
        // A commit may have frozen them meanwhile, and a third generation would pass the budget.
        if !self.frozen.lock().is_empty() {
            return false;
        }
        self.note(Deed::EarlyFlush);
        self.freeze_with_spare(&mut writer);
        !self.frozen.lock().is_empty()
    }

    fn is_crawled(&self) -> bool {
        let skipped = self.dead_weight.skipped_rows.load(Relaxed);
        // Even a small flush costs several syncs.
        let price = || self.writer.lock().memory.max(self.config.sizes.generation_bytes / 8);
        skipped > 0 && skipped >= (price() / BYTES_PER_SKIPPED_ROW) as u64
    }

    fn holds_dead_data(&self) -> bool {
        let now = self.clock.now();
        if (now.0 - self.dead_weight.last_look.load(Relaxed)).abs() < LOOK_MILLIS {
            return false;
        }
        self.dead_weight.last_look.store(now.0, Relaxed);
        let (mut forecast, mut has_deletes) = (Forecast::default(), false);
        for tree in self.trees() {
            if let Some(memtable) = tree.view.load_full().memtables.first() {
                // The flush reports a row that cannot be parsed.
                has_deletes |= forecast.add_memtable(memtable).unwrap_or(true);
            }
        }
        let is_idle = Stamp(self.last_stamp.load(Acquire)).millis().0 <= now.0 - LOOK_MILLIS;
        has_deletes && is_idle || forecast.due(Millis::NEVER) <= self.purge_time()
    }
}
