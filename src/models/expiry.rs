//! When a value expires.

use std::time::{Duration, SystemTime};

use crate::{AsKey, Batch, Key, Result, RowType, Table, Timestamp};

/// When a value expires, to the millisecond. A `Duration`, a [`Timestamp`] or a `SystemTime` may be
/// passed for one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expiry {
    /// It stays.
    #[default]
    Never,
    /// So long from now. Zero is at once.
    After(Duration),
    /// At this instant, or at once if that has passed.
    At(Timestamp),
}

impl Expiry {
    /// From memcached's number: 0 is never, up to 30 days is seconds from now, more is a Unix time, and
    /// a negative one is at once.
    pub fn memcached(seconds: i64) -> Self {
        const THIRTY_DAYS: i64 = 30 * 24 * 60 * 60;
        match seconds {
            ..0 => Self::After(Duration::ZERO),
            0 => Self::Never,
            1..=THIRTY_DAYS => Self::After(Duration::from_secs(seconds.unsigned_abs())),
            _ => Self::At(Timestamp(seconds.saturating_mul(1000))),
        }
    }

    /// `None` is for ever.
    pub(super) fn left_at(self, now: Timestamp) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::After(left) => Some(left),
            Self::At(end) => Some(Duration::from_millis(end.max(now).0.abs_diff(now.0))),
        }
    }

    /// Puts a row that expires so, in a transaction that began at `now`.
    pub(super) fn put<P: Key, C: Key, R: RowType>(
        self,
        batch: &mut Batch,
        now: Timestamp,
        table: &Table<P, C, R>,
        partition: impl AsKey<P>,
        clustering: impl AsKey<C>,
        row: &R,
    ) -> Result<()> {
        match self.left_at(now) {
            Some(Duration::ZERO) => batch.delete(table, partition, clustering),
            left => batch.put(
                &table.using_ttl(left.unwrap_or(crate::FOREVER)),
                partition,
                clustering,
                row,
            ),
        }
    }
}

impl From<Duration> for Expiry {
    fn from(left: Duration) -> Self {
        Self::After(left)
    }
}

impl From<Timestamp> for Expiry {
    fn from(end: Timestamp) -> Self {
        Self::At(end)
    }
}

impl From<SystemTime> for Expiry {
    fn from(end: SystemTime) -> Self {
        Self::At(end.into())
    }
}
