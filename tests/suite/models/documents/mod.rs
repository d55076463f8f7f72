//! `Documents`: what a write stores, and what it refuses.

mod finds;
mod random;

use widerow::models::{Documents, Json, Match, Pipeline, json};
use widerow::sim::{Crash, Machine};
use widerow::{ErrorKind, Options, Result, Table};

use crate::fixture::{Fixture, assert_refused};

fn all_of(pipeline: Pipeline) -> Vec<(String, Json)> {
    pipeline.map(Result::unwrap).collect()
}

#[test]
fn an_index_whose_build_a_crash_has_cut_is_kept_up_and_then_finished() {
    for seed in 0..8 {
        let machine = Machine::new(seed);
        let open = || {
            let db = machine.open(Options::new()).unwrap();
            (Documents::open(&db, "numbers").unwrap(), db)
        };
        let (numbers, db) = open();
        (0..600).for_each(|n| numbers.put(&format!("{n:03}"), &json!({"rest": n % 10})).unwrap());
        db.sync().unwrap();
        machine.crash_after(1 + seed as u32, Crash::Kill);
        assert!(numbers.create_index("rest").is_err());

        let (numbers, _) = open();
        ["000", "599"].iter().for_each(|id| numbers.set(id, "rest", 3).unwrap());
        let count = || numbers.find(Match::equal("rest", 3)).unwrap().count();
        assert_eq!(count(), 62);
        numbers.create_index("rest").unwrap();
        assert_eq!(count(), 62);
    }
}

#[test]
fn a_nested_field_changes_without_a_rewrite_of_the_rest() {
    let fixture = Fixture::new();
    let people = Documents::open(&fixture.db, "people").unwrap();
    let essay = "word ".repeat(10_000);
    people.put("ada", &json!({"about": {"essay": essay, "home": {"city": "London"}}})).unwrap();
    let before = fixture.db.stats().total.writes.user_bytes;
    people.set("ada", "about.home.city", "Ockham").unwrap();
    people.set("ada", r"about.sites.ada\.example.visits", 1).unwrap();
    assert!(fixture.db.stats().total.writes.user_bytes - before < 200);
    let about = json!({"essay": essay, "home": {"city": "Ockham"}, "sites": {"ada.example": {"visits": 1}}});
    assert_eq!(people.get("ada").unwrap(), Some(json!({"about": about})));
}

#[test]
fn what_is_no_document_or_no_place_in_one_is_refused_and_changes_nothing() {
    let fixture = Fixture::new();
    let (documents, whole) =
        (Documents::open(&fixture.db, "d").unwrap(), json!({"n": 1, "list": [1]}));
    documents.put("1", &whole).unwrap();
    let deep = (0..200).fold(json!(1), |inner, _| json!({"in": inner}));
    assert_refused(documents.put("1", &json!([1])), ErrorKind::InvalidInput, "not a JSON object");
    assert_refused(documents.put("1", &deep), ErrorKind::InvalidInput, "128 deep");
    assert_refused(
        documents.set("1", &".".repeat(100_000), 1),
        ErrorKind::InvalidInput,
        "128 steps",
    );
    assert_refused(documents.set("1", "n.m", 1), ErrorKind::InvalidInput, "n.m");
    assert_refused(documents.set("1", "list.2", 1), ErrorKind::InvalidInput, "from 0 to 1");
    assert_refused(documents.set("2", "n", 1), ErrorKind::NotFound, "\"2\"");
    assert_eq!(documents.get("1").unwrap(), Some(whole));
}

#[test]
fn a_document_that_has_lost_a_row_says_so_and_can_be_put_again() {
    let fixture = Fixture::new();
    let (documents, whole) =
        (Documents::open(&fixture.db, "d").unwrap(), json!({"list": [{"a": 1}, 2]}));
    documents.put("1", &whole).unwrap();
    let rows: Table<String, Vec<u8>, String> = fixture.db.table("d").open().unwrap();
    for (key, _) in rows.partition("1").map(Result::unwrap).take(3) {
        rows.delete("1", key).unwrap();
        assert_refused(documents.get("1"), ErrorKind::Corruption, "do not fit together");
        documents.put("1", &whole).unwrap();
        assert_eq!(documents.get("1").unwrap().as_ref(), Some(&whole));
    }
}
