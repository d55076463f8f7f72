//! A clock that was wrong for a while leaves no lasting harm.

use std::time::Duration;

use widerow::admin::RepairOptions;
use widerow::{Db, Options, Timestamp};

use crate::fixture::{Fixture, Texts, assert_rows, fill};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const YEAR: Duration = Duration::from_hours(365 * 24);
const SINCE_1970: Duration = Duration::from_secs(1_800_000_000);
const START: Timestamp = Timestamp(1_800_000_000_000);

/// Row 1 lies in a file and row 2 in memory, and both live for a day.
fn with_two_rows() -> Fixture {
    let fixture = Fixture::new();
    let t = fixture.texts().using_ttl(24 * HOUR);
    fill(&t, "a", [1]);
    fixture.db.flush().unwrap();
    fill(&t, "a", [2]);
    fixture
}

fn timestamped(fixture: &Fixture) -> Texts {
    fixture.builder("t").caller_timestamps(HOUR).open().unwrap()
}

fn micros(time: Timestamp) -> i64 {
    time.0 * 1000
}

#[test]
fn a_read_under_a_wrong_clock_stores_no_time() {
    let mut fixture = with_two_rows();
    fixture.db.close().unwrap();
    // Had the first of these been stored, the second would show that the leap has held.
    for ahead in [YEAR, YEAR + 2 * HOUR] {
        fixture.clock.advance(ahead);
        fixture.reopen();
        assert_rows(&fixture.texts(), "a", &[]);
        fixture.db.close().unwrap();
        fixture.clock.rewind(ahead);
    }
    fixture.reopen();
    assert_eq!(fixture.db.now(), START);
    fixture.expect_everywhere("a", &[1, 2]);
}

#[test]
fn a_leap_hides_rows_and_purges_none_and_they_come_back_with_the_clock() {
    let endings: [fn(&mut Fixture); 3] = [|_| {}, Fixture::reopen, Fixture::crash];
    for ending in endings {
        let mut fixture = with_two_rows();
        fixture.clock.advance(YEAR);
        assert_rows(&fixture.texts(), "a", &[]);
        fill(&fixture.texts(), "a", [3]);
        fixture.pass(59 * MINUTE);
        fixture.db.flush().and_then(|()| fixture.db.settle()).unwrap();
        ending(&mut fixture);

        fixture.clock.rewind(YEAR);
        assert_eq!(fixture.db.stats().clock_lag, Duration::ZERO);
        fill(&fixture.texts().using_ttl(SECOND), "a", [4]);
        fixture.clock.advance(SECOND);
        fixture.expect_everywhere("a", &[1, 2, 3]);
    }
}

#[test]
fn a_backup_under_a_wrong_clock_keeps_the_rows_and_not_the_time() {
    let mut fixture = with_two_rows();
    let copy = tempfile::tempdir().unwrap();
    fixture.clock.advance(YEAR);
    fixture.db.backup(copy.path()).unwrap();
    fixture.clock.rewind(YEAR);
    fixture.move_to(copy);
    assert_eq!(fixture.db.now(), START);
    fixture.expect_everywhere("a", &[1, 2]);
}

#[test]
fn a_leap_is_purged_by_once_it_has_held_for_an_hour_or_a_compaction_is_asked_for() {
    let confirmations: [fn(&Fixture); 2] =
        [|fixture| fixture.pass(HOUR), |fixture| fixture.db.compact().unwrap()];
    for confirm in confirmations {
        let fixture = with_two_rows();
        let bytes = || {
            fixture.db.flush().and_then(|()| fixture.db.settle()).unwrap();
            fixture.db.stats().total.space.sstable_bytes
        };
        fixture.clock.advance(YEAR);
        assert!(bytes() > 0);
        confirm(&fixture);
        assert_eq!(bytes(), 0);
    }
}

#[test]
fn programs_that_each_run_briefly_still_purge() {
    let mut fixture = with_two_rows();
    for day in 0..4 {
        fixture.db.close().unwrap();
        fixture.clock.advance(24 * HOUR);
        fixture.reopen();
        fill(&fixture.builder("other").open().unwrap(), "a", [day]);
    }
    fixture.db.settle().unwrap();
    assert_eq!(fixture.db.stats().tables[1].usage.space.sstable_bytes, 0);
}

#[test]
fn true_timestamps_win_over_what_was_written_during_a_leap() {
    for crashes in [false, true] {
        let mut fixture = Fixture::new();
        fill(&timestamped(&fixture), "a", 0..10);
        fixture.db.flush().unwrap();
        fixture.clock.advance(YEAR);
        let t = timestamped(&fixture);
        t.delete_range("a", 2..).unwrap();
        fill(&t, "a", [3, 4, 5]);
        t.put("a", 6, &"large".repeat(2000)).unwrap();
        fixture.db.flush().unwrap();
        t.delete("a", 4).unwrap();
        fixture.clock.rewind(YEAR - SECOND);
        if crashes {
            fixture.crash();
        }

        let t = timestamped(&fixture);
        assert!(t.compare_and_set("a", 7, None, Some(&"first".into())).unwrap());
        assert_rows(&t, "a", &[0, 1, 3, 5, 6, 7]);
        fixture.clock.advance(SECOND);
        let by_client = t.using_timestamp(micros(fixture.db.now()));
        [3, 7].into_iter().for_each(|c| by_client.delete("a", c).unwrap());
        fill(&by_client, "a", [8]);
        fixture.expect_everywhere("a", &[0, 1, 5, 6, 8]);
        assert_eq!(fixture.texts().get("a", 6).unwrap(), Some("large".repeat(2000)));
    }
}

#[test]
fn a_clock_that_falls_to_1970_shortens_no_life_and_stops_no_expiry() {
    for reopens in [false, true] {
        let mut fixture = with_two_rows();
        fixture.clock.rewind(SINCE_1970);
        if reopens {
            fixture.reopen();
        }
        fill(&fixture.texts().using_ttl(HOUR), "a", [3]);
        fixture.pass(2 * HOUR);
        fill(&fixture.texts().using_ttl(HOUR), "a", [4]);
        assert_rows(&fixture.texts(), "a", &[1, 2, 4]);
        assert_eq!(fixture.db.stats().clock_lag, SINCE_1970);

        fixture.clock.advance(SINCE_1970 + HOUR - SECOND);
        assert_rows(&fixture.texts(), "a", &[1, 2, 4]);
        fixture.clock.advance(SECOND);
        fixture.expect_everywhere("a", &[1, 2]);
    }
}

#[test]
fn after_a_small_step_back_new_writes_win_and_time_waits_for_the_clock() {
    let mut fixture = with_two_rows();
    fixture.clock.rewind(10 * MINUTE);
    fixture.reopen();
    fixture.texts().put("a", 1, &"later".into()).unwrap();
    fixture.pass(10 * MINUTE);
    assert_eq!((fixture.db.now(), fixture.db.stats().clock_lag), (START, Duration::ZERO));
    fixture.db.compact().unwrap();
    assert_eq!(fixture.texts().get("a", 1).unwrap().as_deref(), Some("later"));
}

#[test]
fn a_repair_resets_a_time_that_was_trusted_wrongly() {
    let fixture = Fixture::new();
    let path = fixture.path();
    let t = timestamped(&fixture);
    fixture.clock.advance(100 * YEAR);
    fixture.db.compact().unwrap();
    fill(&t.using_ttl(HOUR), "a", [1]);
    fill(&t.using_ttl(HOUR).using_timestamp(5), "a", [2]);
    fill(&t, "a", [3]);
    fixture.db.close().unwrap();
    let lag = || Options::new().read_only(true).open(path).unwrap().stats().clock_lag;
    assert!(lag() > 50 * YEAR);

    let report = RepairOptions::new().reset_time(true).repair(path, |_| {}).unwrap();
    assert!(report.damage.is_empty() && report.notes[0].contains("seconds ahead"), "{report}");
    assert_eq!(lag(), Duration::ZERO);
    let db = Db::open(path).unwrap();
    let t: Texts = db.table("t").open().unwrap();
    for c in [1, 2] {
        let expiry = t.get_with("a", c, |row| row.expiry("value").unwrap()).unwrap().flatten();
        let left = Duration::from_millis((expiry.unwrap().0 - db.now().0) as u64);
        assert!(HOUR / 2 < left && left <= HOUR, "{left:?}");
    }
    t.using_timestamp(micros(db.now()) + 1000).delete("a", 3).unwrap();
    assert_rows(&t, "a", &[1, 2]);
}

#[cfg(feature = "cql")]
#[test]
fn an_index_and_a_view_agree_with_their_table_after_a_leap_has_come_back() {
    let fixture = Fixture::new();
    let run = |statement: &str| -> Vec<String> {
        fixture.db.execute(statement).unwrap().map(|row| row.unwrap().to_json()).collect()
    };
    run("CREATE TABLE t (k int PRIMARY KEY, v int) WITH default_time_to_live = 86400");
    run("CREATE MATERIALIZED VIEW by_v AS SELECT * FROM t \
         WHERE v IS NOT NULL AND k IS NOT NULL PRIMARY KEY (v, k)");
    run("INSERT INTO t (k, v) VALUES (1, 10)");
    run("INSERT INTO t (k, v) VALUES (2, 20)");
    fixture.clock.advance(YEAR);
    run("CREATE INDEX ON t (v)");
    run("DELETE FROM t WHERE k = 1");
    fixture.clock.rewind(YEAR);
    for query in ["SELECT k FROM by_v", "SELECT k FROM t WHERE v >= 10"] {
        assert_eq!(run(query), [r#"{"k": 2}"#], "{query}");
    }
    fixture.clock.advance(24 * HOUR);
    assert!(run("SELECT k FROM by_v").is_empty());
}

#[test]
fn a_second_leap_does_not_make_the_first_one_hold() {
    let fixture = Fixture::new();
    fill(&fixture.texts().using_ttl(24 * HOUR), "a", [1]);
    fixture.db.flush().unwrap();
    for leap in [YEAR, 2 * HOUR] {
        fixture.clock.advance(leap);
        fixture.db.settle().unwrap();
    }
    fixture.clock.rewind(YEAR + 2 * HOUR);
    assert!(fixture.texts().get("a", 1).unwrap().is_some());
}

#[test]
fn an_open_that_only_sees_the_clock_come_back_remembers_that() {
    let mut fixture = Fixture::new();
    fill(&fixture.texts().using_ttl(24 * HOUR), "a", [1]);
    for _ in 0..2 {
        fixture.db.close().unwrap();
        fixture.clock.advance(YEAR + 2 * HOUR);
        fixture.reopen();
        fill(&fixture.texts(), "b", [1]);
        fixture.db.close().unwrap();
        fixture.clock.rewind(YEAR);
        fixture.reopen();
        assert!(fixture.texts().get("a", 1).unwrap().is_some());
    }
}

#[test]
fn the_first_timestamp_after_a_leap_wins_though_it_was_taken_before_its_write() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").caller_timestamps(HOUR).open().unwrap();
    fill(&t, "a", [0]);
    fixture.clock.advance(YEAR);
    fill(&t, "a", [1]);
    fixture.clock.rewind(YEAR - 10 * SECOND);
    let micros = fixture.db.now().0 * 1000 - 5000;
    t.using_timestamp(micros).delete("a", 1).unwrap();
    assert_eq!(t.get("a", 1).unwrap(), None);
}
