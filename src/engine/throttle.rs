//! Back-pressure. The further the background falls behind, the longer writers pause for each byte,
//! so their rate sags to what the disk can take instead of running into a wall.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::stats::StallStats;
use crate::threading::{AtomicBool, AtomicU64, thread};

/// While one generation is flushed, pressure rises from this fill of the next one.
const FILL_WITHOUT_PRESSURE: f64 = 0.75;
/// Pressure from debt rises between these two, in generations.
const DEBT_WITHOUT_PRESSURE: f64 = 8.0;
const DEBT_AT_FULL_PRESSURE: f64 = 32.0;
/// At full pressure a byte costs its writer this many times what it costs a flush.
const MAX_SLOWDOWN: f64 = 32.0;
const SHORTEST_PAUSE_NANOS: f64 = 250_000.0;
const LONGEST_PAUSE_NANOS: f64 = 1e9;

#[derive(Debug, Clone, Copy)]
pub(super) enum Reason {
    Flush,
    Compaction,
}

pub(super) struct Throttle {
    generation_bytes: usize,
    /// Up to these there is no pressure.
    easy_debt: u64,
    easy_memory: usize,
    flush_pending: AtomicBool,
    /// Of all tables.
    debt: AtomicU64,
    /// What the last large flush took for each byte, which scales the pauses to the machine.
    picos_per_byte: AtomicU64,
    stalled_nanos: [AtomicU64; 2],
}

impl Throttle {
    pub fn new(generation_bytes: usize, earlier: StallStats) -> Self {
        let (flush_pending, debt) = Default::default();
        let stalled_nanos =
            [earlier.flush, earlier.compaction].map(|time| AtomicU64::new(time.as_nanos() as u64));
        Self {
            generation_bytes,
            easy_debt: (DEBT_WITHOUT_PRESSURE * generation_bytes as f64) as u64,
            easy_memory: (FILL_WITHOUT_PRESSURE * generation_bytes as f64) as usize,
            flush_pending,
            debt,
            picos_per_byte: AtomicU64::new(2000),
            stalled_nanos,
        }
    }

    pub fn set_flush_pending(&self, pending: bool) {
        self.flush_pending.store(pending, Relaxed);
    }

    /// Sets one table's share of the debt.
    pub fn set_debt(&self, share: &AtomicU64, bytes: u64) {
        // Capped, so that no strategy can overflow the sum.
        let bytes = bytes.min(1 << 50);
        self.debt.fetch_add(bytes, Relaxed);
        self.debt.fetch_sub(share.swap(bytes, Relaxed), Relaxed);
    }

    pub fn note_flush(&self, bytes: usize, took: Duration) {
        if bytes >= self.generation_bytes / 2 {
            self.picos_per_byte.store((took.as_secs_f64() * 1e12 / bytes as f64) as u64, Relaxed);
        }
    }

    /// Charges a commit of `bytes` to `owed`, and returns a pause once that is worth sleeping for.
    /// `memory` is what the generation that takes the writes holds.
    #[inline(always)]
    pub fn pause(&self, owed: &mut f64, bytes: usize, memory: usize) -> Option<(Reason, Duration)> {
        let debt = self.debt.load(Relaxed);
        let memory = if self.flush_pending.load(Relaxed) { memory } else { 0 };
        if debt <= self.easy_debt && memory <= self.easy_memory {
            return None;
        }
        let [debt, fill] =
            [debt as f64, memory as f64].map(|bytes| bytes / self.generation_bytes as f64);
        self.pause_under_pressure(owed, bytes, debt, fill)
    }

    fn pause_under_pressure(
        &self,
        owed: &mut f64,
        bytes: usize,
        debt: f64,
        fill: f64,
    ) -> Option<(Reason, Duration)> {
        let by_debt =
            (debt - DEBT_WITHOUT_PRESSURE) / (DEBT_AT_FULL_PRESSURE - DEBT_WITHOUT_PRESSURE);
        let by_fill = (fill - FILL_WITHOUT_PRESSURE) / (1.0 - FILL_WITHOUT_PRESSURE);
        let (reason, pressure) = if by_debt > by_fill {
            (Reason::Compaction, by_debt)
        } else {
            (Reason::Flush, by_fill)
        };
        let slowdown = pressure.min(1.0) / (1.0 - pressure).max(1.0 / MAX_SLOWDOWN);
        *owed += slowdown * bytes as f64 * self.picos_per_byte.load(Relaxed) as f64 / 1000.0;
        (*owed >= SHORTEST_PAUSE_NANOS).then(|| {
            (reason, Duration::from_nanos(std::mem::take(owed).min(LONGEST_PAUSE_NANOS) as u64))
        })
    }

    pub fn sleep(&self, (reason, pause): (Reason, Duration)) {
        thread::sleep(pause);
        self.count_stall(reason, pause);
    }

    pub fn count_stall(&self, reason: Reason, time: Duration) {
        self.stalled_nanos[reason as usize].fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn stalls(&self) -> StallStats {
        let [flush, compaction] =
            self.stalled_nanos.each_ref().map(|nanos| Duration::from_nanos(nanos.load(Relaxed)));
        StallStats { flush, compaction }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn pause_for_one_mib(debt_in_generations: u64) -> Duration {
        let throttle = Throttle::new(MIB, StallStats::default());
        throttle.set_debt(&AtomicU64::new(0), debt_in_generations * MIB as u64);
        throttle.pause(&mut 0.0, MIB, 0).map_or(Duration::ZERO, |(_, pause)| pause)
    }

    #[test]
    fn pauses_begin_short_grow_with_the_debt_and_stay_finite() {
        assert_eq!(pause_for_one_mib(8), Duration::ZERO);
        let pauses: Vec<_> = (11..=32).map(pause_for_one_mib).collect();
        assert!(pauses[0] < Duration::from_millis(1));
        assert!(pauses.is_sorted_by(|a, b| a < b && *b < *a * 3));
        assert_eq!(pause_for_one_mib(1_000_000), pause_for_one_mib(32));
    }

    #[test]
    fn a_full_memtable_slows_writers_only_while_a_flush_is_pending() {
        let throttle = Throttle::new(MIB, StallStats::default());
        assert!(throttle.pause(&mut 0.0, MIB, MIB - 100).is_none());
        throttle.set_flush_pending(true);
        assert!(throttle.pause(&mut 0.0, MIB, MIB / 2).is_none());
        assert!(matches!(throttle.pause(&mut 0.0, MIB, MIB - 100), Some((Reason::Flush, _))));
    }
}
