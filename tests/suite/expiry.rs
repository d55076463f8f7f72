//! Time to live, and clocks that misbehave.

use std::time::Duration;

use widerow::{Row, Table};

use crate::fixture::{Fixture, PIECEMEAL, STRATEGIES, Texts, assert_rows, fill};

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn a_row_lives_to_its_last_millisecond_and_no_longer() {
    let mut fixture = Fixture::new();
    let t: Texts = fixture.builder("t").default_ttl(SECOND).open().unwrap();
    fill(&t, "a", [1]);
    fill(&t.using_ttl(2 * SECOND), "a", [2]);
    fill(&t.using_ttl(Duration::ZERO), "a", [3]);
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

#[test]
fn after_the_clock_steps_back_new_writes_win_and_the_expired_stay_gone() {
    let mut fixture = Fixture::new();
    fill(&fixture.texts(), "a", [1]);
    fill(&fixture.texts().using_ttl(SECOND), "a", [2]);
    fixture.db.flush().unwrap();
    fixture.clock.advance(2 * SECOND);
    assert_rows(&fixture.texts(), "a", &[1]);
    fixture.db.close().unwrap();
    fixture.clock.rewind(3600 * SECOND);
    fixture.reopen();

    fixture.texts().put("a", 1, &"later".into()).unwrap();
    fixture.expect_everywhere("a", &[1]);
    assert_eq!(fixture.texts().get("a", 1).unwrap().as_deref(), Some("later"));
}

#[test]
fn after_a_jump_of_ten_years_and_back_time_stands_still() {
    let (mut fixture, ten_years) = (Fixture::new(), 10 * 365 * 86_400 * SECOND);
    let expiring = fixture.texts().using_ttl(SECOND);
    fill(&expiring, "a", [1]);
    fixture.clock.advance(ten_years);
    assert_rows(&expiring, "a", &[]);
    fixture.clock.rewind(ten_years);
    fill(&expiring, "a", [2]);
    fixture.clock.advance(60 * SECOND);
    fixture.expect_everywhere("a", &[2]);
}
