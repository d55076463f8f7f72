//! Numbers over time. A series is a partition of points, and for each rollup a partition of buckets.
//!
//! A new point is added to its buckets. An overwritten one may have been a minimum or a maximum, so its
//! finest bucket is counted again from its points, and each wider one from the buckets within it. That
//! needs all points of the bucket, so they expire together, at an instant that the bucket keeps.

use std::collections::BTreeMap;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::scope::view;
use super::{Expiry, Scope, Summary, invalid, settings};
use crate::compaction::TimeWindow;
use crate::{Batch, Compression, Db, ErrorKind, Result, Table, Timestamp, Transaction};

/// For times and widths. It is 285,000 years, and leaves room for sums of them.
const MAX_MILLIS: i64 = 1 << 53;
/// Expired points stay on disk until their whole window has expired.
const WINDOWS_PER_RETENTION: u32 = 20;

/// Series of numbers under text names, with rollups that are always current and outlive the points.
///
/// ```
/// use std::time::Duration;
/// use widerow::{Timestamp, models::TimeSeries};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let (hour, month) = (Duration::from_hours(1), Duration::from_hours(30 * 24));
/// let cpu = TimeSeries::open(&db, "cpu", Some(month), &[hour])?;
/// cpu.append("web-1", Timestamp(60_000), 0.25)?;
/// cpu.append("web-1", Timestamp(120_000), 0.75)?;
///
/// let (start, summary) = cpu.aggregate("web-1", .., hour)?[0];
/// assert_eq!((start, summary.count, summary.mean()), (Timestamp(0), 2, 0.5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TimeSeries<S = Db> {
    tables: Arc<Tables>,
    scope: S,
}

struct Tables {
    points: Table<String, Timestamp, f64>,
    buckets: Table<(String, i64), Timestamp, Bucket>,
    retention: Option<Duration>,
    /// In milliseconds. Each is a multiple of the one before.
    widths: Vec<i64>,
}

view!(TimeSeries, points);

#[derive(Serialize, Deserialize)]
struct Bucket {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    /// Only in the finest rollup.
    points_expire: Option<Timestamp>,
}

impl Bucket {
    fn summary(&self) -> Summary {
        Summary { count: self.count, sum: self.sum, min: self.min, max: self.max }
    }
}

/// What a write makes of a point or a bucket.
#[derive(Clone, Copy)]
struct Changed {
    at: i64,
    whole: Summary,
    /// `None` if something in it was overwritten.
    added: Option<Summary>,
}

impl TimeSeries {
    /// Opens the view, and creates it if it is missing.
    ///
    /// Points are kept for `retention` after their time, or after they came if that is later. Rollups
    /// are kept for ever. Each of their widths must be a multiple of the next smaller one, and they
    /// cannot change once the view exists.
    pub fn open(
        db: &Db,
        name: &str,
        retention: Option<Duration>,
        rollups: &[Duration],
    ) -> Result<Self> {
        let mut widths =
            rollups.iter().map(|&width| millis_of(width)).collect::<Result<Vec<_>>>()?;
        widths.sort_unstable();
        widths.dedup();
        if let Some([fine, wide]) = widths.array_windows().find(|[fine, wide]| wide % fine != 0) {
            return Err(invalid(format_args!(
                "a rollup of {wide} ms is no multiple of that of {fine} ms"
            )));
        }
        if retention == Some(Duration::ZERO) {
            return Err(invalid("a retention of zero keeps nothing; None keeps all"));
        }
        let points = db.table(name).partition_key("series").clustering_key("at").open()?;
        let buckets = db.table(&format!("{name}_rollups")).partition_key("series");
        let buckets = buckets.partition_key("width").clustering_key("start").open()?;
        settings::fix(db, name, "rollups of", format!("{widths:?} ms"))?;
        tune(db, name, retention)?;
        Ok(Self {
            tables: Arc::new(Tables { points, buckets, retention, widths }),
            scope: db.clone(),
        })
    }
}

impl<S: Scope> TimeSeries<S> {
    /// Writes a point, which may be late or take the place of another.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the value is not finite, or if the points of
    /// its bucket have expired: nothing could then tell whether the rollups have counted it already.
    pub fn append(&self, series: &str, at: Timestamp, value: f64) -> Result<()> {
        self.append_many(series, [(at, value)])
    }

    /// As [`append`](Self::append) for each point, all or none, and much quicker.
    pub fn append_many(
        &self,
        series: &str,
        points: impl IntoIterator<Item = (Timestamp, f64)>,
    ) -> Result<()> {
        let mut values = BTreeMap::new();
        for (at, value) in points {
            if !value.is_finite() || !(-MAX_MILLIS..=MAX_MILLIS).contains(&at.0) {
                let limits = "a value must be finite, and a time within 2^53 ms of 1970";
                return Err(invalid(format_args!(
                    "{series:?} cannot take {value} at {} ms: {limits}",
                    at.0
                )));
            }
            values.insert(at, value);
        }
        let tables = &*self.tables;
        self.scope.change(|transaction, batch| {
            Append { tables, series, transaction, batch }.write(&values)
        })
    }

    /// Removes a series, with its rollups.
    pub fn delete(&self, series: &str) -> Result<()> {
        let Tables { points, buckets, widths, .. } = &*self.tables;
        self.scope.change(|_, batch| {
            batch.delete_partition(points, series)?;
            widths.iter().try_for_each(|&width| batch.delete_partition(buckets, (series, width)))
        })
    }

    /// The points that are still kept, oldest first; `rev` reads the other way.
    pub fn points<B: RangeBounds<Timestamp>>(
        &self,
        series: &str,
        times: B,
    ) -> Result<impl DoubleEndedIterator<Item = Result<(Timestamp, f64)>> + use<B, S>> {
        Ok(self.scope.read(&self.tables.points)?.partition(series).range(times))
    }

    /// The start and the summary of each bucket that overlaps `times` and has any points. Buckets are
    /// whole, and begin at multiples of `width` from 1970.
    ///
    /// It reads the widest rollup of which `width` is a multiple. Without one, it reads the points that
    /// are still kept.
    pub fn aggregate(
        &self,
        series: &str,
        times: impl RangeBounds<Timestamp>,
        width: Duration,
    ) -> Result<Vec<(Timestamp, Summary)>> {
        let width = millis_of(width)?;
        let source = self.tables.widths.iter().copied().rfind(|rollup| width % rollup == 0);
        let mut buckets = Vec::<(Timestamp, Summary)>::new();
        self.tables.summaries(
            &self.scope,
            (series, source),
            widened(times, width),
            |at, part| {
                let start = Timestamp(start_of(at, width));
                match buckets.last_mut() {
                    Some((last, summary)) if *last == start => *summary = summary.and(part),
                    _ => buckets.push((start, part)),
                }
            },
        )?;
        Ok(buckets)
    }
}

impl Tables {
    /// Shows `visit` the buckets of one rollup, or without a width the points.
    fn summaries(
        &self,
        scope: &impl Scope,
        (series, width): (&str, Option<i64>),
        times: Range<i64>,
        mut visit: impl FnMut(i64, Summary),
    ) -> Result<()> {
        let times = Timestamp(times.start)..Timestamp(times.end);
        match width {
            Some(width) => (scope.read(&self.buckets)?.partition((series, width)).range(times))
                .try_for_each(|row| row.map(|(at, bucket)| visit(at.0, bucket.summary()))),
            None => (scope.read(&self.points)?.partition(series).range(times))
                .try_for_each(|row| row.map(|(at, value)| visit(at.0, Summary::of(value)))),
        }
    }
}

/// One call's change to a series.
struct Append<'a> {
    tables: &'a Tables,
    series: &'a str,
    transaction: &'a Transaction<'a>,
    batch: &'a mut Batch,
}

impl Append<'_> {
    fn write(&mut self, values: &BTreeMap<Timestamp, f64>) -> Result<()> {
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
        let (Self { tables, series, transaction, .. }, at) = (&*self, start_of(parts[0].at, width));
        let (tables, key) = (*tables, (*series, width));
        let stored = transaction.read(&tables.buckets)?.get(key, Timestamp(at))?;
        let added = parts.iter().try_fold(Summary::EMPTY, |sum, part| Some(sum.and(part.added?)));
        let whole = match added {
            Some(added) => stored.as_ref().map_or(added, |stored| stored.summary().and(added)),
            None => {
                let mut all = BTreeMap::new();
                tables.summaries(transaction, (series, finer), at..at + width, |at, part| {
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
        expiry.put((self.batch, now), &self.tables.points, (series, Timestamp(at)), &value)
    }
}

/// It bears only on writes, so a database that is read-only does without.
fn tune(db: &Db, name: &str, retention: Option<Duration>) -> Result<()> {
    let mut points = db.table(name).compression(Compression::Always);
    if let Some(kept) = retention {
        points = points.compaction(TimeWindow::default().window(kept / WINDOWS_PER_RETENTION));
    }
    match points.open::<String, Timestamp, f64>() {
        Err(error) if error.kind() != ErrorKind::ReadOnly => Err(error),
        _ => Ok(()),
    }
}

fn millis_of(width: Duration) -> Result<i64> {
    let millis =
        i64::try_from(width.as_millis()).ok().filter(|millis| (1..=MAX_MILLIS).contains(millis));
    millis.filter(|_| width.subsec_nanos().is_multiple_of(1_000_000)).ok_or_else(|| {
        invalid(format_args!(
            "a bucket of {width:?} is no whole number of milliseconds from 1 to 2^53"
        ))
    })
}

fn start_of(millis: i64, width: i64) -> i64 {
    millis.saturating_sub(millis.rem_euclid(width))
}

/// The whole buckets that overlap `times`.
fn widened(times: impl RangeBounds<Timestamp>, width: i64) -> Range<i64> {
    let inside = |bound: Bound<&Timestamp>, inward: i64| match bound {
        Bound::Included(at) => at.0,
        Bound::Excluded(at) => at.0.saturating_add(inward),
        Bound::Unbounded => -inward * MAX_MILLIS,
    };
    let first = inside(times.start_bound(), 1).max(-MAX_MILLIS);
    let last = inside(times.end_bound(), -1).min(MAX_MILLIS);
    if first <= last { start_of(first, width)..start_of(last, width) + width } else { 0..0 }
}
