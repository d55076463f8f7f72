//! The two kinds of time: stamps order writes, milliseconds end them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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

    /// The first stamp of a microsecond.
    #[inline]
    pub fn first_of(micros: i64) -> Self {
        Self(micros.min(Self::MAX_MICROS) << Self::TICK_BITS)
    }

    /// Whether it may be a caller's. The engine's own stamps reach the top tick only by chance.
    pub fn has_top_tick(self) -> bool {
        self.0.trailing_ones() >= Self::TICK_BITS
    }

    #[inline]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    #[inline]
    pub fn millis(self) -> Millis {
        Millis((self.0 >> Self::TICK_BITS) / 1000)
    }

    #[inline]
    pub fn from_parts(micros: i64, tick: i64) -> Self {
        Self(micros << Self::TICK_BITS | tick)
    }

    /// The microseconds and the tick.
    #[inline]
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
