//! Writes points, and keeps their rollups current.
//!
//! A new point is added to its buckets. An overwritten one may have been a minimum or a maximum, so its
//! finest bucket is counted again from its points, and each wider one from the buckets within it. That
//! needs all points of the bucket, so they expire together, at an instant that the bucket keeps.

use std::collections::BTreeMap;

use super::{Bucket, Expiry, Summary, Tables, invalid, start_of};
use crate::{Batch, Result, Timestamp, Transaction};

/// What a write makes of a point or a bucket.
#[derive(Clone, Copy)]
struct Changed {
    at: i64,
    whole: Summary,
    /// `None` if something in it was overwritten.
    added: Option<Summary>,
}

/// One call's change to a series.
pub(super) struct Append<'a> {
    pub tables: &'a Tables,
    pub series: &'a str,
    pub transaction: &'a Transaction<'a>,
    pub batch: &'a mut Batch,
}

impl Append<'_> {
    pub fn write(&mut self, values: &BTreeMap<Timestamp, f64>) -> Result<()> {
        let Tables { points, widths, .. } = self.tables;
        if widths.is_empty() {
            return values
                .iter()
                .try_for_each(|(at, &value)| self.put_point(at.0, value, self.end_after(at.0)));
        }
        let old =
            self.transaction.read(points)?.get_many(values.keys().map(|at| (self.series, at)))?;
        let point = |((at, &value), old): ((&Timestamp, _), Option<f64>)| {
            let whole = Summary::of(value);
            Changed { at: at.0, whole, added: old.is_none().then_some(whole) }
        };
        let (mut changed, mut finer) = (Vec::from_iter(values.iter().zip(old).map(point)), None);
        for &width in widths {
            let buckets = changed.chunk_by(|a, b| start_of(a.at, width) == start_of(b.at, width));
            changed =
                buckets.map(|parts| self.roll_up(parts, finer, width)).collect::<Result<_>>()?;
            finer = Some(width);
        }
        Ok(())
    }

    /// Writes the bucket around `parts`, which are buckets of the width `finer` or else points to write.
    fn roll_up(&mut self, parts: &[Changed], finer: Option<i64>, width: i64) -> Result<Changed> {
        let Self { tables, series, transaction, .. } = *self;
        let (key, at) = ((series, width), start_of(parts[0].at, width));
        let stored = transaction.read(&tables.buckets)?.get(key, Timestamp(at))?;
        let added = parts.iter().try_fold(Summary::EMPTY, |sum, part| Some(sum.and(part.added?)));
        let whole = match added {
            Some(added) => stored.as_ref().map_or(added, |stored| stored.summary().and(added)),
            None => {
                let mut all = BTreeMap::new();
                tables.summaries(&transaction, series, finer, at..at + width, |at, part| {
                    _ = all.insert(at, part)
                })?;
                all.extend(parts.iter().map(|part| (part.at, part.whole)));
                all.into_values().fold(Summary::EMPTY, Summary::and)
            }
        };
        let mut points_expire = None;
        if finer.is_none() {
            points_expire =
                stored.map_or(self.end_after(at + width), |stored| stored.points_expire);
            parts
                .iter()
                .try_for_each(|part| self.put_point(part.at, part.whole.sum, points_expire))?;
        }
        let Summary { count, sum, min, max } = whole;
        let bucket = Bucket { count, sum, min, max, points_expire };
        self.batch.put(&tables.buckets, key, Timestamp(at), &bucket)?;
        Ok(Changed { at, whole, added })
    }

    /// When points expire whose retention runs from `millis`, or from now if that is later.
    fn end_after(&self, millis: i64) -> Option<Timestamp> {
        let kept = i64::try_from(self.tables.retention?.as_micros().div_ceil(1000)).ok()?;
        Some(Timestamp(millis.max(self.transaction.now().0).saturating_add(kept)))
    }

    fn put_point(&mut self, at: i64, value: f64, end: Option<Timestamp>) -> Result<()> {
        let (series, now) = (self.series, self.transaction.now());
        if end.is_some_and(|end| end <= now) {
            let why = "the other points of its bucket have expired, so its rollups are final";
            return Err(invalid(format_args!(
                "the point of {series:?} at {at} ms is too late: {why}"
            )));
        }
        let expiry = end.map_or(Expiry::Never, Expiry::At);
        expiry.put(self.batch, now, &self.tables.points, series, Timestamp(at), &value)
    }
}
