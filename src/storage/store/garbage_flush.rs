//! Freezes the memtables before they are full, if they and their log keep dead data.
//!
//! A busy database flushes soon anyway. In a quiet one expired rows would stay in the log for good,
//! and deletes would never reach the files of the rows that they hide.

use crate::storage::context::{Context, Event};
use crate::storage::flush::Flusher;
use crate::storage::garbage::GarbageEstimate;
use crate::storage::write::WritePipeline;
use crate::threading::{Mutex, rank};
use crate::time::Millis;

/// How often the memtables are sampled, and how long without a commit makes a database idle.
const LOOK_MILLIS: i64 = 10_000;

#[derive(Default)]
pub(super) struct GarbageFlush {
    /// Held from a look to its freeze, so that `settle` cannot return between the two.
    last_look: Mutex<rank::GarbageFlush, Millis>,
}

impl GarbageFlush {
    pub fn look(&self, context: &Context, pipeline: &WritePipeline, flusher: &Flusher) {
        let mut last_look = self.last_look.lock();
        let now = context.stamps.clock.now();
        let is_recent = |time: Millis| (now.0 - time.0).abs() < LOOK_MILLIS;
        let paused = pipeline.pause();
        if is_recent(*last_look) || is_recent(paused.last_freeze()) || !flusher.is_idle() {
            return;
        }
        let trees: Vec<_> = paused.trees().cloned().collect();
        drop(paused);
        *last_look = now;
        let mut estimate = GarbageEstimate::default();
        let mut has_deletes = false;
        for tree in trees {
            if let Some(memtable) = tree.version.load_full().memtables.first() {
                // The flush reports a row that cannot be parsed.
                has_deletes |= estimate.add_memtable(memtable).unwrap_or(true);
            }
        }
        let is_idle = context.stamps.last().millis().0 <= now.0 - LOOK_MILLIS;
        if has_deletes && is_idle || estimate.due(Millis::NEVER) <= context.stamps.purge_time() {
            let mut paused = pipeline.pause();
            // A commit may have frozen them meanwhile, and a third set would pass the memory budget.
            if flusher.is_idle() {
                context.note(Event::GarbageFlush);
                paused.freeze_whole_log();
            }
        }
    }
}
