//! The clock seam, and the two kinds of time: stamps order writes, milliseconds end them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Where a database gets the time. Supply your own to test expiry without waiting.
///
/// If this clock runs back, the database's own time stands still, and nothing more expires until the
/// clock has caught up. That holds across a close too. After a crash, the time may go back as far as
/// the last commit that survives, since reads store nothing.
pub trait Clock: Send + Sync {
    /// The current time.
    fn now(&self) -> SystemTime;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// Decides which of two writes to a cell wins: 54 bits of microseconds, then a 10-bit tick.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp(pub i64);

impl Stamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);
    /// The furthest from 1970 that a timestamp may lie, either way.
    pub const MAX_MICROS: i64 = (1 << 53) - 2;
    const TICK_BITS: u32 = 10;

    /// A caller's timestamp takes the top tick, so it wins over our own writes of that microsecond.
    pub fn from_caller(micros: i64) -> Option<Self> {
        let top_tick = (1 << Self::TICK_BITS) - 1;
        (-Self::MAX_MICROS..=Self::MAX_MICROS)
            .contains(&micros)
            .then_some(Self(micros << Self::TICK_BITS | top_tick))
    }

    #[inline]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    #[inline]
    pub fn millis(self) -> Millis {
        Millis((self.0 >> Self::TICK_BITS) / 1000)
    }

    /// The microseconds and the tick.
    #[cfg(feature = "cql")]
    pub fn parts(self) -> (i64, i64) {
        (self.0 >> Self::TICK_BITS, self.0 & ((1 << Self::TICK_BITS) - 1))
    }
}

/// The lowest and highest stamp among some writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StampRange {
    pub oldest: Stamp,
    pub newest: Stamp,
}

impl Default for StampRange {
    fn default() -> Self {
        Self { oldest: Stamp::MAX, newest: Stamp::MIN }
    }
}

impl StampRange {
    #[inline]
    pub fn include(&mut self, stamp: Stamp) {
        self.oldest = self.oldest.min(stamp);
        self.newest = self.newest.max(stamp);
    }
}

/// An instant in milliseconds since 1970: when a cell expires, or when it was deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Millis(pub i64);

impl Millis {
    pub const NEVER: Self = Self(i64::MAX);

    /// Rounds up, so that no time to live becomes zero.
    pub fn count(span: Duration) -> i64 {
        span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
    }

    /// The whole seconds from `now` until this, rounded up. `None` if it never comes.
    #[cfg(feature = "cql")]
    pub fn seconds_after(self, now: Self) -> Option<i64> {
        (self != Self::NEVER).then(|| self.0.saturating_sub(now.0).saturating_add(999) / 1000)
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(Self::count(span)))
    }
}

/// A [`Clock`] that never runs back.
pub(crate) struct SteadyClock {
    clock: Arc<dyn Clock>,
    high_water: AtomicI64,
}

impl SteadyClock {
    pub fn new(clock: Arc<dyn Clock>, high_water: Millis) -> Self {
        Self { clock, high_water: high_water.0.into() }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.raise(Millis(self.micros() / 1000))
    }

    /// The time, and the first stamp that belongs to it.
    #[inline]
    pub fn now_with_stamp(&self) -> (Millis, Stamp) {
        let micros = self.micros();
        let now = self.raise(Millis(micros / 1000));
        let micros = micros.max(now.0.saturating_mul(1000)).min(Stamp::MAX_MICROS);
        (now, Stamp(micros << Stamp::TICK_BITS))
    }

    /// The latest time that was handed out.
    pub fn high_water(&self) -> Millis {
        Millis(self.high_water.load(Relaxed))
    }

    /// Moves the time up to `seen`, and returns the time.
    #[inline]
    pub fn raise(&self, seen: Millis) -> Millis {
        // Loading first keeps readers from fighting over the cache line.
        let high_water = self.high_water();
        if seen <= high_water {
            return high_water;
        }
        Millis(self.high_water.fetch_max(seen.0, Relaxed)).max(seen)
    }

    #[inline]
    fn micros(&self) -> i64 {
        // A clock gone wild must still leave stamps to hand out.
        const LATEST: u64 = Stamp::MAX_MICROS as u64 / 8 * 7;
        let since_epoch = self.clock.now().duration_since(UNIX_EPOCH).unwrap_or_default();
        (since_epoch.as_secs().min(LATEST / 1_000_000) * 1_000_000
            + u64::from(since_epoch.subsec_micros())) as i64
    }
}
