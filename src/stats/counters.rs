//! Read counters. A thread has a shard to itself, so that counting takes no locked instruction.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::ReadStats;

const COUNTERS: usize = size_of::<ReadStats>() / size_of::<u64>();
const SHARDS: usize = u64::BITS as usize;
/// For the threads beyond the others' number, and for those that are ending.
const SHARED: usize = SHARDS - 1;

/// A bit for each shard that a thread owns, in the counters of all tables.
static OWNED: AtomicU64 = AtomicU64::new(0);

/// A thread's shard, which it gives back when it ends.
struct Lease(usize);

impl Lease {
    fn take() -> Self {
        let first_free = |owned: u64| owned.trailing_ones() as usize;
        let claim = |owned| (first_free(owned) < SHARED).then(|| owned | 1 << first_free(owned));
        Self(OWNED.fetch_update(Acquire, Relaxed, claim).map_or(SHARED, first_free))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        OWNED.fetch_and(!(1 << self.0), Release);
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Shard([AtomicU64; COUNTERS]);

pub(crate) struct ReadCounters([Shard; SHARDS]);

impl Default for ReadCounters {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Shard::default()))
    }
}

#[inline]
fn fields(stats: &mut ReadStats) -> [&mut u64; COUNTERS] {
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
        thread_local!(static LEASE: Lease = Lease::take());
        let shard = LEASE.try_with(|lease| lease.0).unwrap_or(SHARED);
        for (counter, &mut amount) in self.0[shard].0.iter().zip(fields(&mut stats)) {
            match shard {
                SHARED => _ = counter.fetch_add(amount, Relaxed),
                _ => counter.store(counter.load(Relaxed).saturating_add(amount), Relaxed),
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
