//! Expired and deleted data goes unasked, under every strategy. `settle` only waits for what the
//! background would do by itself.

use std::time::Duration;

use widerow::compaction::{Job, Plan, Run, Shape, Strategy, Target};
use widerow::{Compression, Options};

use crate::fixture::{
    ALL_STRATEGIES, Fixture, NEVER, STRATEGIES, Texts, files_of, fill, wait_until,
};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

fn settled_bytes(fixture: &Fixture) -> u64 {
    fixture.db.settle().unwrap();
    let space = fixture.db.stats().total.space;
    space.sstable_bytes + space.log_bytes
}

fn compacted_bytes(fixture: &Fixture) -> u64 {
    fixture.db.settle().unwrap();
    fixture.db.stats().total.writes.compaction_bytes
}

/// A table that only the triggers compact.
fn neglected(fixture: &Fixture) -> Texts {
    NEVER(fixture.builder("t")).compression(Compression::Never).open().unwrap()
}

#[test]
fn expired_data_levels_off_and_then_gives_all_its_disk_back() {
    const LIVE_BYTES: u64 = 60 * 100 * 140;
    for strategy in ALL_STRATEGIES {
        let fixture = Fixture::new();
        let t = strategy(fixture.builder("t").default_ttl(60 * SECOND));
        let t: Texts = t.compression(Compression::Never).open().unwrap();
        let mut most = 0;
        for second in 0..600 {
            fill(&t, &format!("series {}", second % 7), second * 100..(second + 1) * 100);
            fixture.pass(SECOND);
            if second % 10 == 0 {
                fixture.db.settle().unwrap();
                most = most.max(fixture.db.stats().total.space.sstable_bytes);
            }
        }
        assert!((LIVE_BYTES / 2..2 * LIVE_BYTES).contains(&most), "{most}");
        // The last rows are still in the log.
        fixture.pass(75 * SECOND);
        assert_eq!(settled_bytes(&fixture), 0);
    }
}

#[test]
fn the_background_empties_an_idle_database_by_itself() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").default_ttl(60 * SECOND).open().unwrap();
    fill(&t, "a", 0..5_000);
    fixture.pass(75 * SECOND);
    // The lock, the manifest, its mirror and the status file.
    wait_until("the files and the log are gone", || files_of(fixture.path()).len() == 4);
}

#[test]
fn expired_rows_among_lasting_ones_go_at_once_if_many_and_within_an_hour_if_few() {
    for (one_in, wait) in [(2, Duration::ZERO), (10, HOUR)] {
        let fixture = Fixture::new();
        let (t, mut random) = (neglected(&fixture), fastrand::Rng::with_seed(1));
        let (brief, lasting): (Vec<_>, Vec<_>) = (0..1_000).partition(|_| random.u8(..one_in) == 0);
        fill(&t.using_ttl(60 * SECOND), "a", brief);
        fill(&t, "a", lasting.iter().copied());
        fixture.db.flush().unwrap();
        let before = settled_bytes(&fixture);
        fixture.pass(60 * SECOND + wait - SECOND);
        assert_eq!(settled_bytes(&fixture), before);
        fixture.pass(SECOND);
        assert!(settled_bytes(&fixture) < before * (lasting.len() as u64 + 20) / 1_000);
        assert!(t.partition("a").map(|row| row.unwrap().0).eq(lasting));
    }
}

#[test]
fn deletes_give_back_the_disk_of_their_victims_and_then_their_own() {
    let deletes: [fn(&Texts); 2] = [
        |t| (1..10_000).for_each(|c| t.delete("a", c).unwrap()),
        |t| t.delete_range("a", 1..).unwrap(),
    ];
    for (strategy, delete) in ALL_STRATEGIES.into_iter().flat_map(|s| deletes.map(|d| (s, d))) {
        let mut fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        fill(&t, "a", 0..10_000);
        fixture.db.flush().unwrap();
        assert!(settled_bytes(&fixture) > 30_000);
        delete(&t);
        fixture.pass(10 * SECOND);
        assert!(settled_bytes(&fixture) < 2_000, "{:?}", fixture.db.stats().tables);
        fixture.expect_everywhere("a", &[0]);
    }
}

#[test]
fn tombstones_in_their_grace_are_left_alone_however_often_they_are_read() {
    let mut fixture = Fixture::new();
    let t: Texts = NEVER(fixture.builder("t")).caller_timestamps(HOUR).open().unwrap();
    fill(&t, "a", 0..=5_000);
    fixture.db.flush().unwrap();
    (0..5_000).for_each(|c| t.delete("a", c).unwrap());
    fixture.db.flush().unwrap();
    let once = compacted_bytes(&fixture);
    assert!(settled_bytes(&fixture) < 200_000, "the victims are gone");
    for _ in 0..5 {
        fixture.reopen();
        let t: Texts = NEVER(fixture.builder("t")).open().unwrap();
        // Each starts before the gap that the last one left.
        for start in (0..5).rev().map(|fifth| 1_000 * fifth) {
            let read = || assert_eq!(t.partition("a").range(start..).count(), 1);
            assert!(fixture.dead_rows_skipped_by(read) >= 1_000);
        }
        fixture.pass(HOUR / 6);
        assert_eq!(compacted_bytes(&fixture), once);
    }
    // To the last open, the time since the last write was a leap, which must hold for an hour.
    fixture.pass(HOUR);
    assert!(settled_bytes(&fixture) < 2_000);
}

/// The late row keeps the expired file from being dropped unread, but not from going.
#[test]
fn a_late_row_does_not_keep_an_expired_file_on_disk() {
    let mut fixture = Fixture::new();
    let t: Texts =
        NEVER(fixture.builder("t")).caller_timestamps(Duration::from_millis(1)).open().unwrap();
    fill(&t.using_ttl(60 * SECOND), "a", (0..2_000).step_by(2));
    fixture.db.flush().unwrap();
    fill(&t.using_timestamp(1), "a", [500, 501]);
    fixture.db.flush().unwrap();
    fixture.pass(61 * SECOND);
    assert!(settled_bytes(&fixture) < 2_000);
    fixture.expect_everywhere("a", &[501]);
}

fn kill_all_but_the_last_and_ask_for_the_first(rows: i32, options: &Options) {
    let kills: [fn(&Texts, i32); 3] = [
        |t, last| t.delete_range("a", ..last).unwrap(),
        |t, last| (0..last).for_each(|c| t.delete("a", c).unwrap()),
        |_, _| {},
    ];
    for (strategy, (way, kill)) in
        STRATEGIES.into_iter().flat_map(|s| kills.into_iter().enumerate().map(move |k| (s, k)))
    {
        let fixture = Fixture::with(options.clone());
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        fill(&t.using_ttl(if way == 2 { SECOND } else { widerow::FOREVER }), "a", 0..rows);
        fill(&t, "a", [rows]);
        kill(&t, rows);
        fixture.pass(SECOND);
        if way == 0 {
            // A few rows for each run, and the memtable's, since it holds the newer row too.
            let first = fixture.skipped_before(&t, rows);
            assert!(first < 100 + fixture.db.stats().memory.memtable_bytes / 100, "{first}");
        }
        wait_until("the read is cheap", || fixture.skipped_before(&t, rows) < 100);
    }
}

#[test]
fn reads_that_step_over_dead_rows_become_cheap_unaided() {
    kill_all_but_the_last_and_ask_for_the_first(20_000, &Options::new().memory_budget(1 << 20));
}

#[test]
#[ignore = "writes a million rows, six times"]
fn reads_that_step_over_a_million_dead_rows_become_cheap_unaided() {
    kill_all_but_the_last_and_ask_for_the_first(1_000_000, &Options::new());
}

#[test]
fn a_large_merge_frees_its_inputs_as_it_goes() {
    let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let t = neglected(&fixture);
    // Two layers of many files, each over all keys.
    fill(&t, "a", (0..60_000).map(|c| 2 * c));
    fixture.db.flush().unwrap();
    fill(&t, "a", (0..60_000).map(|c| 2 * c + 1));
    (0..100).for_each(|_| t.delete("a", random.i32(0..120_000)).unwrap());
    fixture.db.flush().unwrap();
    let (before, rows) = (settled_bytes(&fixture), t.scan().count());
    fixture.db.compact().unwrap();
    let table = fixture.db.stats().tables.remove(0);
    assert_eq!((table.runs.len(), t.scan().count()), (1, rows));
    assert!(table.usage.space.peak_disk_bytes < before * 5 / 4, "{before}: {table:?}");
}

#[test]
fn a_table_that_is_always_in_debt_does_not_starve_another() {
    struct Restless;

    impl Strategy for Restless {
        fn name(&self) -> &str {
            "restless"
        }

        fn plan(&self, shape: &Shape<'_>) -> Plan {
            let files = shape.runs.iter().flat_map(Run::files);
            let job = Job::merge(files, Target::new_run(1));
            Plan::new((!shape.runs.is_empty()).then_some(job), 1)
        }
    }

    let fixture = Fixture::new();
    let busy: Texts = fixture.builder("busy").compaction(Restless).open().unwrap();
    fill(&busy, "a", [1]);
    fill(&neglected(&fixture).using_ttl(SECOND), "a", 0..100);
    fixture.db.flush().unwrap();
    let runs = || fixture.db.stats().tables[1].runs.len();
    assert_eq!(runs(), 1);
    fixture.pass(HOUR);
    wait_until("the expired file is gone", || runs() == 0);
}
