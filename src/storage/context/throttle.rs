//! Back-pressure. The further the background falls behind, the longer writers pause for each byte,
//! so their rate sags to what the disk can take instead of running into a wall.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::stats::StallStats;
use crate::threading::{AtomicBool, AtomicU64};

/// While one memtable set is flushed, pressure rises from this fill of the next one.
const FILL_WITHOUT_PRESSURE: f64 = 0.75;
/// Pressure from debt rises between these two, in memtable sets.
const DEBT_WITHOUT_PRESSURE: f64 = 8.0;
const DEBT_AT_FULL_PRESSURE: f64 = 32.0;
/// At full pressure a byte costs its writer this many times what it costs a flush.
const MAX_SLOWDOWN: f64 = 32.0;
const SHORTEST_PAUSE_NANOS: f64 = 250_000.0;
const LONGEST_PAUSE_NANOS: f64 = 1e9;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Reason {
    Flush,
    Compaction,
}

#[derive(Default)]
pub(crate) struct Throttle {
    write_buffer_bytes: usize,

    flush_pending: AtomicBool,
    /// Of all tables.
    debt: AtomicU64,
    /// What the last large flush took for each byte, which scales the pauses to the machine.
    picos_per_byte: AtomicU64,
    stalled_nanos: [AtomicU64; 2],
}

impl Throttle {
    pub fn new(write_buffer_bytes: usize, earlier: StallStats) -> Self {
        let throttle = Self { write_buffer_bytes, picos_per_byte: 2000.into(), ..Self::default() };
        throttle.count_stall(Reason::Flush, earlier.flush);
        throttle.count_stall(Reason::Compaction, earlier.compaction);
        throttle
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
        if bytes >= self.write_buffer_bytes / 2 {
            self.picos_per_byte.store((took.as_secs_f64() * 1e12 / bytes as f64) as u64, Relaxed);
        }
    }

    /// Charges a commit of `bytes` to `owed`, and returns a pause once that is worth sleeping for.
    /// `memory` is what the memtable set that takes the writes holds.
    #[inline]
    pub fn pause(&self, owed: &mut f64, bytes: usize, memory: usize) -> Option<(Reason, Duration)> {
        let in_buffers = |bytes: f64| bytes / self.write_buffer_bytes as f64;
        let debt = in_buffers(self.debt.load(Relaxed) as f64);
        let fill = if self.flush_pending.load(Relaxed) { in_buffers(memory as f64) } else { 0.0 };
        if debt <= DEBT_WITHOUT_PRESSURE && fill <= FILL_WITHOUT_PRESSURE {
            return None;
        }
        let by_debt =
            (debt - DEBT_WITHOUT_PRESSURE) / (DEBT_AT_FULL_PRESSURE - DEBT_WITHOUT_PRESSURE);
        let by_fill = (fill - FILL_WITHOUT_PRESSURE) / (1.0 - FILL_WITHOUT_PRESSURE);
        let reason = if by_debt > by_fill { Reason::Compaction } else { Reason::Flush };
        let pressure = by_debt.max(by_fill);
        let slowdown = pressure.min(1.0) / (1.0 - pressure).max(1.0 / MAX_SLOWDOWN);
        *owed += slowdown * bytes as f64 * self.picos_per_byte.load(Relaxed) as f64 / 1000.0;
        let nanos = (*owed >= SHORTEST_PAUSE_NANOS).then(|| std::mem::take(owed))?;
        Some((reason, Duration::from_nanos(nanos.min(LONGEST_PAUSE_NANOS) as u64)))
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

    fn pause_for_one_mib(debt_in_sets: u64) -> Duration {
        let throttle = Throttle::new(MIB, StallStats::default());
        throttle.set_debt(&AtomicU64::new(0), debt_in_sets * MIB as u64);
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
