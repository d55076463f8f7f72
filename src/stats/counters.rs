//! Read counters that many threads add to without sharing a cache line.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::ReadStats;

const SHARDS: usize = 8;

#[derive(Default)]
#[repr(align(64))]
struct Shard([AtomicU64; 8]);

#[derive(Default)]
pub(crate) struct ReadCounters([Shard; SHARDS]);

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
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        let shard = &self.0[SHARD.with(|shard| *shard)];
        for (counter, &mut amount) in shard.0.iter().zip(fields(&mut stats)) {
            if amount != 0 {
                counter.fetch_add(amount, Relaxed);
            }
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
