//! `TimeSeries`: its rollups and its retention.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::time::{Duration, UNIX_EPOCH};

use widerow::models::{Scope, TimeSeries};
use widerow::{Clock, Db, ErrorKind, Result, Timestamp};

use super::real_data::csv_rows;
use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused, files_ending};

const HOUR: Duration = Duration::from_hours(1);
const MONTH: Duration = Duration::from_hours(30 * 24);
const RETENTION: i64 = 3_000;
const ROLLUPS: [i64; 3] = [100, 400, 2_000];
const SERIES: [&str; 2] = ["a", "ab"];

fn millis(count: i64) -> Duration {
    Duration::from_millis(count as u64)
}

/// The start, count, sum, minimum and maximum of each bucket.
type Buckets = Vec<(i64, u64, [f64; 3])>;

fn summarize(points: impl IntoIterator<Item = (i64, f64)>, width: i64) -> Buckets {
    let mut buckets = BTreeMap::<i64, Vec<f64>>::new();
    points.into_iter().for_each(|(at, value)| {
        buckets.entry(at.div_euclid(width) * width).or_default().push(value)
    });
    let summary = |(start, values): (i64, Vec<f64>)| {
        let fold = |join: fn(f64, f64) -> f64| values.iter().copied().reduce(join).unwrap();
        (start, values.len() as u64, [fold(|a, b| a + b), fold(f64::min), fold(f64::max)])
    };
    buckets.into_iter().map(summary).collect()
}

fn aggregate(
    view: &TimeSeries<impl Scope>,
    series: &str,
    times: impl RangeBounds<Timestamp>,
    width: i64,
) -> Result<Buckets> {
    let buckets = view.aggregate(series, times, millis(width))?.into_iter();
    Ok(buckets.map(|(start, all)| (start.0, all.count, [all.sum, all.min, all.max])).collect())
}

/// Each point that was ever written, and when it expires.
#[derive(Clone, Default)]
struct History([BTreeMap<i64, (f64, i64)>; 2]);

impl History {
    fn buckets(&self, which: usize, width: i64, now: i64) -> Buckets {
        let is_rolled_up = width % ROLLUPS[0] == 0;
        let points = self.0[which].iter().filter(|(_, (_, end))| is_rolled_up || *end > now);
        summarize(points.map(|(&at, &(value, _))| (at, value)), width)
    }

    fn call(&mut self, view: &TimeSeries<impl Scope>, Dice { rng, now }: Dice<'_>) -> Result<()> {
        let which = rng.usize(..2);
        let near = pick(rng, &[now, now, now, now - 600, now - 4_000, now + 900, 0]);
        let (series, mut any_time) = (SERIES[which], || (near + rng.i64(-300..100)) / 25 * 25);
        let (times, (start, end)) = ([(); 6].map(|()| any_time()), (any_time(), any_time() + 200));
        match rng.u8(..40) {
            0 => {
                self.0[which].clear();
                view.delete(series)?;
            }
            1..28 => {
                // Small whole numbers, whose sums are exact in any order.
                let count = pick(rng, &[1, 1, 6]);
                let points = Vec::from_iter(
                    times[..count].iter().map(|&at| (Timestamp(at), f64::from(rng.i8(..)))),
                );
                let mut after = self.0[which].clone();
                let mut is_too_late = false;
                for &(Timestamp(at), value) in &points {
                    let bucket = Self::bucket_around(at);
                    let shared = after.range(bucket.clone()).next().map(|(_, point)| point.1);
                    let end = shared.unwrap_or(bucket.end.max(now) + RETENTION);
                    is_too_late |= end <= now;
                    after.insert(at, (value, end));
                }
                if is_too_late {
                    assert_refused(
                        view.append_many(series, points),
                        ErrorKind::InvalidInput,
                        "too late",
                    );
                    return Ok(());
                }
                self.0[which] = after;
                view.append_many(series, points)?;
            }
            _ => {
                let width = pick(rng, &[1, 30, 100, 300, 400, 2_000, 4_000]);
                let mut expected = self.buckets(which, width, now);
                expected.retain(|&(at, ..)| start < end && at < end && at + width > start);
                assert_eq!(
                    aggregate(view, series, Timestamp(start)..Timestamp(end), width)?,
                    expected
                );
            }
        }
        Ok(())
    }

    fn bucket_around(at: i64) -> Range<i64> {
        let start = at.div_euclid(ROLLUPS[0]) * ROLLUPS[0];
        start..start + ROLLUPS[0]
    }
}

impl Model for History {
    type View = TimeSeries;

    fn open(db: &Db) -> Result<Self::View> {
        TimeSeries::open(db, "v", Some(millis(RETENTION)), &ROLLUPS.map(millis))
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, db: &Db) -> bool {
        let mut cases = [1].iter().chain(&ROLLUPS).flat_map(|&width| [(0, width), (1, width)]);
        cases.all(|(which, width)| {
            aggregate(view, SERIES[which], .., width).unwrap()
                == self.buckets(which, width, db.now().0)
        })
    }
}

#[test]
fn rollups_equal_a_count_of_every_point_late_overwritten_and_expired_ones_too() {
    trial::run::<History>(20);
}

/// From `2014-02-14 14:30:00`, in a year that is no leap year.
fn millis_of(text: &str) -> i64 {
    const DAYS_BEFORE: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let parts =
        Vec::from_iter(text.split(['-', ' ', ':']).map(|part| part.parse::<i64>().unwrap()));
    let [year, month, day, hour, minute, second] = parts[..] else { panic!("{text}") };
    let days = (year - 1970) * 365 + (year - 1969) / 4 + DAYS_BEFORE[month as usize - 1] + day - 1;
    (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000
}

#[test]
fn real_metrics_played_in_their_own_time_keep_their_hours_and_lose_their_points_after_thirty_days()
{
    let Some(rows) = csv_rows("nab_cloudwatch.csv") else { return };
    let mut rows = Vec::from_iter(
        rows.iter()
            .map(|[series, at, value]| (millis_of(at), &**series, value.parse::<f64>().unwrap())),
    );
    rows.sort_by_key(|row| row.0);
    let mut fixture = Fixture::new();
    // A database's time never runs back, so this one is new.
    fixture
        .clock
        .rewind(fixture.clock.now().duration_since(UNIX_EPOCH).unwrap() - millis(rows[0].0));
    fixture.move_to(tempfile::tempdir().unwrap());
    let metrics =
        TimeSeries::open(&fixture.db, "metrics", Some(MONTH), &[HOUR, 24 * HOUR]).unwrap();
    let mut model = BTreeMap::<&str, BTreeMap<i64, f64>>::new();
    for &(at, series, value) in &rows {
        fixture.clock.advance(millis(at - fixture.db.now().0));
        metrics.append(series, Timestamp(at), value).unwrap();
        model.entry(series).or_default().insert(at, value);
    }
    assert_eq!(model.values().map(BTreeMap::len).sum::<usize>(), 67_718);

    let (hour, now, mut kept) = (HOUR.as_millis() as i64, fixture.db.now().0, 0);
    for (series, points) in model {
        for width in [hour, 6 * hour, 24 * hour] {
            let (found, expected) =
                (aggregate(&metrics, series, .., width).unwrap(), summarize(points.clone(), width));
            assert_eq!(found.len(), expected.len());
            for ((at, count, [sum, min, max]), right) in found.into_iter().zip(expected) {
                assert_eq!((at, count, min, max), (right.0, right.1, right.2[1], right.2[2]));
                assert!((sum - right.2[0]).abs() <= 1e-12 * sum.abs(), "{series} at {at}");
            }
        }
        let is_kept = |at: i64| (at / hour + 1) * hour + MONTH.as_millis() as i64 > now;
        let expected = Vec::from_iter(points.into_iter().filter(|point| is_kept(point.0)));
        let found = metrics
            .points(series, ..)
            .unwrap()
            .map(Result::unwrap)
            .map(|(at, value)| (at.0, value));
        assert_eq!(Vec::from_iter(found), expected);
        kept += expected.len();
    }
    assert!((20_000..40_000).contains(&kept), "{kept}");
}

#[test]
fn history_that_is_loaded_late_lies_compressed_and_retention_then_frees_its_disk_unaided() {
    const POINTS: i64 = 50_000;
    for rollups in [&[][..], &[24 * HOUR]] {
        let fixture = Fixture::new();
        let metrics = TimeSeries::open(&fixture.db, "metrics", Some(MONTH), rollups).unwrap();
        metrics
            .append_many("cpu", (0..POINTS).map(|n| (Timestamp(n * 60_000), (n % 7) as f64)))
            .unwrap();
        fixture.db.flush().unwrap();
        let bytes = || -> u64 {
            fixture.db.settle().unwrap();
            files_ending(fixture.path(), "sst")
                .iter()
                .map(|file| file.metadata().unwrap().len())
                .sum()
        };
        let full = bytes();
        println!("{} bytes for each point", full as f64 / POINTS as f64);
        // Uncompressed, a point's time, stamp, expiry and value are 32 bytes.
        assert!(full < POINTS as u64, "{full}");

        fixture.pass(MONTH - millis(1));
        assert_eq!((metrics.points("cpu", ..).unwrap().count() as i64, bytes()), (POINTS, full));
        fixture.clock.advance(millis(1));
        assert!(metrics.points("cpu", ..).unwrap().next().is_none() && bytes() < 2_000);
        let days = metrics.aggregate("cpu", .., 24 * HOUR).unwrap();
        assert_eq!(
            days.iter().map(|day| day.1.count).sum::<u64>(),
            POINTS as u64 * rollups.len() as u64
        );
    }
}

#[test]
fn what_a_rollup_could_not_keep_right_is_refused() {
    let fixture = Fixture::new();
    let open = |retention, rollups: &[Duration]| {
        TimeSeries::open(&fixture.db, "metrics", retention, rollups)
    };
    assert_refused(open(None, &[2 * HOUR, 3 * HOUR]), ErrorKind::InvalidInput, "multiple");
    assert_refused(open(Some(Duration::ZERO), &[]), ErrorKind::InvalidInput, "retention");
    for width in [Duration::ZERO, Duration::from_micros(1_500), Duration::MAX] {
        assert_refused(open(None, &[width]), ErrorKind::InvalidInput, "milliseconds");
    }
    let metrics = open(Some(Duration::MAX), &[HOUR]).unwrap();
    assert_refused(open(None, &[HOUR, 2 * HOUR]), ErrorKind::SchemaMismatch, "[3600000] ms");
    for (at, value) in [(0, f64::NAN), (0, f64::INFINITY), (i64::MIN, 1.0), (i64::MAX, 1.0)] {
        let points = [(Timestamp(5), 1.0), (Timestamp(at), value)];
        assert_refused(metrics.append_many("cpu", points), ErrorKind::InvalidInput, "cannot take");
    }
    metrics.append_many("cpu", [-1 << 53, 1 << 53].map(|at| (Timestamp(at), 1.0))).unwrap();
    for width in [1, 3_600_000, 1 << 53] {
        assert_eq!(
            aggregate(&metrics, "cpu", Timestamp(i64::MIN)..=Timestamp(i64::MAX), width)
                .unwrap()
                .len(),
            2
        );
    }
}
