//! Instants, days, times of day and durations.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

pub(crate) const MILLIS_PER_DAY: i64 = 86_400_000;

/// An instant, in milliseconds since 1970-01-01 00:00 UTC.
///
/// [`Db::now`](crate::Db::now) gives one. With the feature `cql`, it and [`Date`] print and parse as in CQL.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename = "widerow::Timestamp")]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// What serde calls it, which tells it from any other newtype.
    pub(crate) const SERDE_NAME: &str = "widerow::Timestamp";

    /// Its day in UTC, or the nearest that a [`Date`] can hold.
    pub fn date(self) -> Date {
        Date(self.0.div_euclid(MILLIS_PER_DAY).clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let millis = |span: std::time::Duration| span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(time.duration_since(UNIX_EPOCH).map_or_else(|early| -millis(early.duration()), millis))
    }
}

/// A day, counted from 1970-01-01.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename = "widerow::Date")]
pub struct Date(pub i32);

impl Date {
    pub(crate) const SERDE_NAME: &str = "widerow::Date";
}

/// A time of day, in nanoseconds since midnight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub(crate) fn is_valid(self) -> bool {
        (0..86_400_000_000_000).contains(&self.0)
    }
}

/// CQL's `duration`. Months and days vary in length, so the three are kept apart. None may be
/// positive while another is negative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Period {
    /// A year counts as twelve.
    pub months: i32,
    /// A week counts as seven.
    pub days: i32,
    /// The hours and all smaller units.
    pub nanoseconds: i64,
}

impl Period {
    pub(crate) fn parts(self) -> [i64; 3] {
        [self.months.into(), self.days.into(), self.nanoseconds]
    }

    pub(crate) fn is_negative(self) -> bool {
        self.parts().iter().any(|&part| part < 0)
    }

    pub(crate) fn is_valid(self) -> bool {
        !self.is_negative() || self.parts().iter().all(|&part| part <= 0)
    }
}
