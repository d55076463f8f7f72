//! The amplification counters say what really happened.

use std::time::Duration;

use widerow::stats::Measure;
use widerow::{Compression, Filter, Options};

use crate::fixture::{Fixture, STRATEGIES, Texts, files_ending, files_of, fill};

/// A key of "a" and an int, and a value from `fill`.
const ROW_BYTES: u64 = 1 + 4 + 100;

fn bytes_of(files: Vec<std::path::PathBuf>) -> u64 {
    files.iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn bytes_written_and_kept_equal_the_files_and_outlive_the_process() {
    let mut fixture = Fixture::with(Options::new());
    fill(&fixture.texts(), "a", 0..1_000);
    fixture.db.flush().unwrap();
    let flushed = bytes_of(files_ending(fixture.path(), "sst"));
    fixture.db.compact().unwrap();
    let compacted = bytes_of(files_ending(fixture.path(), "sst"));
    assert_eq!(fixture.texts().partition("a").take(10).count(), 10);
    fixture.reopen();

    let total = fixture.db.exact_stats().unwrap().total;
    assert_eq!((total.writes.flush_bytes, total.writes.compaction_bytes), (flushed, compacted));
    assert_eq!(
        (total.writes.user_bytes, total.space.live_bytes),
        (1_000 * ROW_BYTES, 1_000 * ROW_BYTES)
    );
    assert_eq!((total.reads.reads, total.reads.bytes_returned), (1, 10 * ROW_BYTES));
    assert_eq!(total.space.disk_bytes, bytes_of(files_of(fixture.path())));
    assert!(total.space.peak_disk_bytes >= flushed + compacted);
}

#[test]
fn recovery_counts_no_write_twice() {
    let mut fixture = Fixture::new();
    fill(&fixture.texts(), "a", 0..5_000);
    let before = fixture.db.stats().total.writes;
    fixture.crash();
    let after = fixture.db.stats().total.writes;
    assert_eq!((after.user_bytes, after.log_bytes), (before.user_bytes, before.log_bytes));
}

#[test]
fn the_estimate_of_live_bytes_sees_overwrites_and_deletes() {
    Fixture::under_each_strategy(|fixture, t| {
        (0..3).for_each(|_| fill(&t, "a", 0..10_000));
        t.delete_range("a", ..5_000).unwrap();
        let estimate = fixture.db.stats().total.space;
        assert_eq!(estimate.measure, Measure::Estimated);
        assert!(
            estimate.live_bytes.abs_diff(5_000 * ROW_BYTES) < 1_000 * ROW_BYTES,
            "{estimate:?}"
        );
    });
}

#[test]
fn stored_bytes_are_live_shadowed_or_expired() {
    let fixture = Fixture::with(Options::new());
    let t = fixture.texts();
    fill(&t, "a", 0..10_000);
    fixture.db.flush().unwrap();
    fill(&t, "a", 0..2_000);
    (2_000..2_100).for_each(|c| t.delete("a", c).unwrap());
    fill(&t.using_ttl(Duration::from_secs(1)), "b", 0..1_000);
    fixture.clock.advance(Duration::from_secs(1));

    let [exact, estimate] = [fixture.db.exact_stats().unwrap(), fixture.db.stats()]
        .map(|stats| stats.tables[0].usage.space)
        .map(|space| [space.live_bytes, space.shadowed_bytes, space.expired_bytes]);
    let tombstones = 100 * (1 + 4);
    assert_eq!(exact, [9_900 * ROW_BYTES, 2_100 * ROW_BYTES + tombstones, 1_000 * ROW_BYTES]);
    let is_near = |(exact, estimate): (u64, u64)| exact.abs_diff(estimate) < exact / 10;
    assert!(exact.into_iter().zip(estimate).all(is_near), "{estimate:?}");

    fixture.db.compact().unwrap();
    let space = fixture.db.exact_stats().unwrap().total.space;
    assert_eq!([space.live_bytes, space.shadowed_bytes, space.expired_bytes], [exact[0], 0, 0]);
}

#[test]
fn a_read_only_open_sees_the_files_that_a_snapshot_of_the_writer_pins() {
    let fixture = Fixture::with(Options::new());
    fill(&fixture.texts(), "a", 0..1_000);
    fixture.db.flush().unwrap();
    let flushed = bytes_of(files_ending(fixture.path(), "sst"));
    let look = || Options::new().read_only(true).open(fixture.path()).unwrap().stats();

    let snapshot = fixture.db.snapshot().unwrap();
    fixture.db.compact().unwrap();
    fixture.db.compact().unwrap();
    fixture.db.settle().unwrap();
    assert_eq!(look().tables[0].usage.space.pinned_bytes, flushed);
    assert_eq!(look().total.space.disk_bytes, bytes_of(files_of(fixture.path())));
    drop(snapshot);
    assert_eq!(fixture.db.stats().total.space.pinned_bytes, 0);
    assert_eq!(look().total.space.pinned_bytes, 0);
}

#[test]
fn leveled_writes_more_than_size_tiered_and_keeps_fewer_runs() {
    let strategies: [crate::fixture::Strategy; 2] =
        [STRATEGIES[0], |table| table.compaction(widerow::compaction::SizeTiered::default())];
    let [leveled, tiered] = strategies.map(|strategy| {
        let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
        let t: Texts =
            strategy(fixture.builder("t")).compression(Compression::Never).open().unwrap();
        for _ in 0..47 {
            fill(&t, "a", (0..1_000).map(|_| random.i32(..)));
            fixture.db.flush().unwrap();
            fixture.db.settle().unwrap();
        }
        fixture.db.stats().tables.remove(0)
    });
    assert!(leveled.usage.amplification().write > tiered.usage.amplification().write);
    assert!(leveled.runs.len() < tiered.runs.len());
}

#[test]
fn ten_bits_of_either_filter_let_about_one_miss_in_a_hundred_through() {
    for filter in [Filter::Blocked(10), Filter::Classic(10)] {
        let fixture = Fixture::with(Options::new());
        let t: Texts =
            fixture.builder("t").filter(filter).compression(Compression::Never).open().unwrap();
        fill(&t, "a", (0..=40_000).step_by(2));
        fixture.db.flush().unwrap();
        assert!((1..40_000).step_by(2).all(|c| t.get("a", c).unwrap().is_none()));
        let reads = fixture.db.stats().total.reads;
        assert_eq!(reads.filter_probes, 20_000);
        // Each costs a block, and about one in eighty a second, where a shortcut misleads.
        assert!((0..10).contains(&(reads.blocks - reads.false_positives)), "{reads:?}");
        assert!((100..300).contains(&reads.false_positives), "{filter:?}: {reads:?}");
    }
}

#[test]
fn the_newest_rows_of_a_time_series_are_read_from_the_newest_file_alone() {
    let fixture = Fixture::with(Options::new());
    let t = fixture.texts();
    for hour in 0..3 {
        ["a", "b", "c"].iter().for_each(|series| fill(&t, series, hour * 60..(hour + 1) * 60));
        fixture.db.flush().unwrap();
    }
    assert_eq!(t.partition("b").rev().take(50).count(), 50);
    assert_eq!(fixture.db.stats().total.reads.runs_consulted, 1);
}
