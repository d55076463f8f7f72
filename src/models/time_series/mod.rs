//! Numbers over time. A series is a partition of points, and for each rollup a partition of buckets.

mod append;
mod summary;

use std::collections::BTreeMap;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use append::Append;
use serde::{Deserialize, Serialize};
pub use summary::Summary;

use super::scope::view;
use super::{Expiry, Scope, invalid, opening};
use crate::compaction::TimeWindow;
use crate::{ColumnBatch, Compression, Db, Result, Table, Timestamp};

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

impl TimeSeries {
    /// Opens the view, and creates it if it is missing.
    ///
    /// Points are kept for `retention`, or with `None` for ever. It runs from the end of their finest
    /// bucket, or from when its first point came if that is later. Without rollups, each point is a
    /// bucket of its own. `rollups` are the widths of the buckets, which are kept for ever.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a retention of zero, and unless each width is a
    /// whole number of milliseconds and a multiple of the next smaller one.
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if the view was made with other rollups.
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
        let (points, [buckets, settings]) = opening::tables(db, name, ["rollups", "settings"])?;
        let points = points.partition_key("series").clustering_key("at").open()?;
        let buckets = buckets.partition_key("series").partition_key("width");
        let buckets = buckets.clustering_key("start").open()?;
        let listed = Vec::from_iter(widths.iter().map(i64::to_string)).join(", ");
        opening::fix_setting(db, name, settings, "rollups of", &format!("[{listed}] ms"))?;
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
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless `width` is a whole number of milliseconds.
    pub fn aggregate(
        &self,
        series: &str,
        times: impl RangeBounds<Timestamp>,
        width: Duration,
    ) -> Result<Vec<(Timestamp, Summary)>> {
        let width = millis_of(width)?;
        let source = self.tables.widths.iter().copied().rfind(|rollup| width % rollup == 0);
        let mut buckets = Vec::<(Timestamp, Summary)>::new();
        let times = widened(times, width);
        self.tables.summaries(&self.scope, series, source, times, |at, part| {
            let start = Timestamp(start_of(at, width));
            match buckets.last_mut() {
                Some((last, summary)) if *last == start => *summary = summary.and(part),
                _ => buckets.push((start, part)),
            }
        })?;
        Ok(buckets)
    }
}

impl Tables {
    /// Shows `visit` the buckets of one rollup, or without a width the points.
    fn summaries(
        &self,
        scope: &impl Scope,
        series: &str,
        width: Option<i64>,
        times: Range<i64>,
        mut visit: impl FnMut(i64, Summary),
    ) -> Result<()> {
        let times = Timestamp(times.start)..Timestamp(times.end);
        match width {
            Some(width) => (scope.read(&self.buckets)?.partition((series, width)).range(times))
                .try_for_each(|row| row.map(|(at, bucket)| visit(at.0, bucket.summary()))),
            None => {
                let mut points = scope
                    .read(&self.points)?
                    .partition(series)
                    .range(times)
                    .columns(["at", "value"])?;
                while let Some([times, values]) = points.next_batch()?.map(ColumnBatch::columns) {
                    let (Some(times), Some(values), None) =
                        (times.integers(), values.doubles(), values.nulls())
                    else {
                        return Err(invalid(format_args!("a point of {series:?} has no value")));
                    };
                    times
                        .iter()
                        .zip(values)
                        .for_each(|(&at, &value)| visit(at, Summary::of(value)));
                }
                Ok(())
            }
        }
    }
}

/// Sets how the points are compressed and compacted. A database that is read-only does without.
fn tune(db: &Db, name: &str, retention: Option<Duration>) -> Result<()> {
    let mut points = db.table(name).compression(Compression::Always);
    if let Some(kept) = retention {
        points = points.compaction(TimeWindow::default().window(kept / WINDOWS_PER_RETENTION));
    }
    points.open::<String, Timestamp, f64>().map(drop)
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
