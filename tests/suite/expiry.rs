//! Time to live.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use widerow::{ErrorKind, FOREVER, Row, Table};

use crate::fixture::{Fixture, PIECEMEAL, STRATEGIES, Texts, assert_refused, fill};

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn a_row_lives_to_its_last_millisecond_and_no_longer() {
    let mut fixture = Fixture::new();
    let t: Texts = fixture.builder("t").default_ttl(SECOND).open().unwrap();
    fill(&t, "a", [1]);
    fill(&t.using_ttl(2 * SECOND), "a", [2]);
    fill(&t.using_ttl(FOREVER), "a", [3]);
    fixture.clock.advance(SECOND - MILLISECOND);
    fixture.expect_everywhere("a", &[1, 2, 3]);
    fixture.clock.advance(MILLISECOND);
    fixture.expect_everywhere("a", &[2, 3]);
    fixture.clock.advance(1_000_000 * SECOND);
    fixture.expect_everywhere("a", &[3]);
}

#[test]
fn one_cell_expires_and_the_rest_of_its_row_stays() {
    let mut fixture = Fixture::new();
    let users: Table<String, i32> = fixture.builder("users").open().unwrap();
    users.update("ada", 0).set("city", "London").commit().unwrap();
    users.update("ada", 0).set("token", "c0ffee").ttl(SECOND).commit().unwrap();
    fixture.clock.advance(SECOND);
    fixture.everywhere(|db| {
        let users: Table<String, i32> = db.table("users").open().unwrap();
        assert_eq!(users.get("ada", 0).unwrap(), Some(Row::new().with("city", "London")));
    });
}

#[test]
fn an_expired_value_does_not_uncover_the_one_before_it_and_an_earlier_snapshot_keeps_it() {
    for strategy in STRATEGIES.into_iter().chain([PIECEMEAL]) {
        let mut fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        t.put("a", 1, &"old".into()).unwrap();
        fixture.db.compact().unwrap();
        t.update("a", 1).set("value", "new").ttl(2 * SECOND).commit().unwrap();
        let before = t.at(&fixture.db.snapshot().unwrap()).unwrap();
        fixture.clock.advance(3 * SECOND);
        assert_eq!(before.get("a", 1).unwrap().as_deref(), Some("new"));
        fixture.expect_everywhere("a", &[]);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Session {
    user: String,
    hits: i64,
}

#[test]
fn a_row_that_was_put_expires_whole_however_it_is_edited() {
    // The table's default may be missing, shorter than the row's life, or longer.
    for default in [FOREVER, 2 * SECOND, 60 * SECOND] {
        let mut fixture = Fixture::new();
        let t: Table<i32, i32, Session> = fixture.builder("t").default_ttl(default).open().unwrap();
        let (brief, first) = (t.using_ttl(10 * SECOND), Session { user: "ada".into(), hits: 0 });
        (0..5).for_each(|c| brief.put(0, c, &first).unwrap());
        fixture.db.flush().unwrap();
        fixture.pass(SECOND);

        t.update(0, 0).set("hits", 1).commit().unwrap();
        t.increment(0, 1, "hits", 1).unwrap();
        t.update(0, 2).only_if("user", "ada").set("hits", 1).insert().commit().unwrap();
        let transaction = fixture.db.transaction().unwrap();
        transaction.write(|batch| batch.update(t.update(0, 3).set("hits", 1))).unwrap();
        transaction.commit().unwrap();
        let (mut load, mut batch) = (t.using_ttl(9 * SECOND).load().unwrap(), fixture.db.batch());
        load.put(0, 5, &first).unwrap();
        [4, 5].into_iter().for_each(|c| load.update(t.update(0, c).set("hits", 1)).unwrap());
        load.commit().unwrap();
        batch.put(&t.using_ttl(9 * SECOND), 0, 6, &first).unwrap();
        batch.update(t.update(0, 6).set("hits", 1)).unwrap();
        batch.commit().unwrap();

        for (time, rows) in [(9 * SECOND - MILLISECOND, 7), (MILLISECOND, 0)] {
            fixture.pass(time);
            fixture.everywhere(|db| {
                let t: Table<i32, i32, Session> = db.table("t").open().unwrap();
                let found: Vec<_> = t.partition(0).map(|row| row.unwrap().1).collect();
                assert_eq!(found, vec![Session { hits: 1, ..first.clone() }; rows], "{default:?}");
            });
        }
    }
}

#[test]
fn a_single_value_expires_when_its_put_said_and_one_that_was_never_put_is_renewed() {
    let fixture = Fixture::new();
    let t: Table<i32, i32, i64> = fixture.builder("t").default_ttl(10 * SECOND).open().unwrap();
    let rows = || t.partition(0).map(Result::unwrap).collect::<Vec<_>>();
    [0, 2, 3, 4].into_iter().for_each(|c| t.put(0, c, &1).unwrap());
    t.increment(0, 1, "value", 1).unwrap();
    fixture.pass(5 * SECOND);
    [0, 1].into_iter().for_each(|c| _ = t.increment(0, c, "value", 1).unwrap());
    t.update(0, 2).remove("value").commit().unwrap();
    t.update(0, 3).set("value", 2).ttl(SECOND).commit().unwrap();
    t.using_ttl(SECOND).increment(0, 4, "value", 1).unwrap();
    fixture.pass(SECOND);
    assert_eq!(rows(), [(0, 2), (1, 2)]);
    fixture.pass(4 * SECOND);
    assert_eq!(rows(), [(1, 2)]);
}

#[test]
fn a_time_to_live_of_zero_is_refused_and_deletes_still_work() {
    let fixture = Fixture::new();
    let (t, value) = (fixture.texts(), String::new());
    let over = t.using_ttl(Duration::ZERO);
    assert_refused(over.put("a", 1, &value), ErrorKind::InvalidInput, "FOREVER");
    assert_refused(over.load().unwrap().put("a", 1, &value), ErrorKind::InvalidInput, "FOREVER");
    let update = t.update("a", 1).set("value", "").ttl(Duration::ZERO);
    assert_refused(update.commit(), ErrorKind::InvalidInput, "FOREVER");
    fill(&t, "a", [1]);
    over.delete("a", 1).unwrap();
    assert_eq!(t.get("a", 1).unwrap(), None);
}

#[test]
fn a_handles_time_to_live_lets_no_edit_outlive_its_row() {
    let fixture = Fixture::new();
    let t: Table<i32, i32, Session> = fixture.builder("t").open().unwrap();
    let all: Table<i32, i32> = fixture.builder("t").open().unwrap();
    let brief = t.using_ttl(10 * SECOND);
    (0..3).for_each(|c| brief.put(0, c, &Session { user: "ada".into(), hits: 0 }).unwrap());
    fixture.pass(5 * SECOND);
    brief.increment(0, 0, "hits", 1).unwrap();
    t.using_ttl(SECOND).increment(0, 1, "hits", 1).unwrap();
    t.update(0, 2).increment("hits", 1).ttl(10 * SECOND).commit().unwrap();
    let cells = || {
        all.partition(0).map(|row| row.map(|(c, row)| (c, row.len())).unwrap()).collect::<Vec<_>>()
    };
    fixture.pass(SECOND);
    assert_eq!(cells(), [(0, 2), (1, 1), (2, 2)]);
    fixture.pass(4 * SECOND);
    assert_eq!(cells(), [(2, 1)]);
}
