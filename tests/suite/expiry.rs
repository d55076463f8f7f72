//! Time to live.

use std::time::Duration;

use widerow::{Row, Table};

use crate::fixture::{Fixture, PIECEMEAL, STRATEGIES, Texts, fill};

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn a_row_lives_to_its_last_millisecond_and_no_longer() {
    let mut fixture = Fixture::new();
    let t: Texts = fixture.builder("t").default_ttl(SECOND).open().unwrap();
    fill(&t, "a", [1]);
    fill(&t.using_ttl(2 * SECOND), "a", [2]);
    fill(&t.using_ttl(widerow::FOREVER), "a", [3]);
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
