//! Read counters. Each thread has its own, so that counting takes no locked instruction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use thread_local::ThreadLocal;

use super::ReadStats;

/// Written by one thread, and read by any. When that thread ends, another takes it over.
#[derive(Default)]
#[repr(align(64))]
struct Shard([AtomicU64; 8]);

#[derive(Default)]
pub(crate) struct ReadCounters(ThreadLocal<Shard>);

#[inline]
fn fields(stats: &mut ReadStats) -> [&mut u64; 8] {
    let ReadStats {
        reads,
        runs_consulted,
        filter_probes,
        false_positives,
        blocks,
        bytes_touched,
        bytes_returned,
        dead_rows_skipped,
    } = stats;
    [
        reads,
        runs_consulted,
        filter_probes,
        false_positives,
        blocks,
        bytes_touched,
        bytes_returned,
        dead_rows_skipped,
    ]
}

impl ReadCounters {
    #[inline]
    pub fn add(&self, mut stats: ReadStats) {
        for (counter, &mut amount) in self.0.get_or_default().0.iter().zip(fields(&mut stats)) {
            counter.store(counter.load(Relaxed).saturating_add(amount), Relaxed);
        }
    }

    pub fn total(&self) -> ReadStats {
        let mut total = ReadStats::default();
        for shard in &self.0 {
            for (counter, sum) in shard.0.iter().zip(fields(&mut total)) {
                *sum = sum.saturating_add(counter.load(Relaxed));
            }
        }
        total
    }
}
