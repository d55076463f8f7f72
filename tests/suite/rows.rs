//! Rows as structs and as maps, and columns that come later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use widerow::{Date, ErrorKind, Row, Table, Timestamp, Type, Uuid, Value};

use crate::fixture::{Fixture, assert_refused, files_ending};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Plan {
    Free,
    Paid { seats: u8 },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Everything {
    flag: bool,
    small: i8,
    huge: u64,
    ratio: f32,
    text: String,
    bytes: Vec<u8>,
    at: Timestamp,
    day: Date,
    id: Uuid,
    plan: Plan,
    tags: Vec<String>,
    scores: BTreeMap<String, f64>,
    note: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Before {
    name: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct After {
    age: Option<i32>,
    name: String,
}

#[test]
fn a_struct_of_every_kind_of_field_comes_back_equal() {
    let full = Everything {
        flag: true,
        small: -128,
        huge: u64::MAX,
        ratio: 0.1,
        text: "añil".into(),
        bytes: vec![0, 255],
        at: Timestamp(-1),
        day: Date(20_000),
        id: Uuid::from_u128(7),
        plan: Plan::Paid { seats: 3 },
        tags: vec!["x".into()],
        scores: [("a".into(), 1.5)].into(),
        note: Some(String::new()),
    };
    let (text, bytes, tags, scores, note) = Default::default();
    let empty = Everything { text, bytes, tags, scores, note, plan: Plan::Free, ..full.clone() };
    let mut fixture = Fixture::new();
    let t: Table<String, i32, Everything> = fixture.builder("t").open().unwrap();
    t.put("a", 1, &full).unwrap();
    t.put("a", 2, &empty).unwrap();
    fixture.everywhere(|db| {
        let t: Table<String, i32, Everything> = db.table("t").open().unwrap();
        let rows: Vec<_> = t.partition("a").map(|row| row.unwrap().1).collect();
        assert_eq!(rows, [full.clone(), empty.clone()]);
    });
    let types = ["huge", "at", "id", "tags"]
        .map(|name| t.schema().column(name).unwrap().value_type().clone());
    assert_eq!(types, [Type::Varint, Type::Timestamp, Type::Uuid, Type::Blob]);
}

#[test]
fn a_new_column_rewrites_nothing_and_old_handles_go_on() {
    let mut fixture = Fixture::new();
    let before: Table<String, i32, Before> = fixture.builder("t").open().unwrap();
    before.put("a", 1, &Before { name: "ada".into() }).unwrap();
    fixture.db.flush().unwrap();
    let files = files_ending(fixture.path(), "sst");

    let after: Table<String, i32, After> = fixture.builder("t").open().unwrap();
    after.put("a", 2, &After { age: Some(36), name: "bob".into() }).unwrap();
    assert_eq!(files_ending(fixture.path(), "sst"), files);
    assert_eq!(before.get("a", 2).unwrap(), Some(Before { name: "bob".into() }));
    fixture.everywhere(|db| {
        let after: Table<String, i32, After> = db.table("t").open().unwrap();
        let ages: Vec<_> = after.partition("a").map(|row| row.unwrap().1.age).collect();
        assert_eq!(ages, [None, Some(36)]);
    });
}

#[test]
fn a_put_replaces_a_row_and_an_update_changes_only_its_cells() {
    let mut fixture = Fixture::new();
    let t: Table<String, i32, After> = fixture.builder("t").open().unwrap();
    (1..=3).for_each(|c| t.put("a", c, &After { age: Some(1), name: "ada".into() }).unwrap());
    fixture.db.flush().unwrap();
    t.put("a", 1, &After { age: None, name: "put".into() }).unwrap();
    t.update("a", 2).set("name", "set").commit().unwrap();
    t.update("a", 3).remove("age").commit().unwrap();
    fixture.everywhere(|db| {
        let t: Table<String, i32, After> = db.table("t").open().unwrap();
        let rows: Vec<_> = t.partition("a").map(|row| row.unwrap().1).collect();
        let expected = [(None, "put"), (Some(1), "set"), (None, "ada")];
        assert_eq!(rows, expected.map(|(age, name)| After { age, name: name.into() }));
    });
}

#[test]
fn each_row_of_a_dynamic_table_has_its_own_names_and_types() {
    let mut fixture = Fixture::new();
    let t: Table<String, i32> = fixture.builder("t").open().unwrap();
    let wide = (0..1_000).fold(Row::new(), |row, n| row.with(format!("sensor {n}"), n));
    let rows = [Row::new().with("x", 1).with("y", ""), Row::new().with("x", 0.5), Row::new(), wide];
    (0..).zip(&rows).for_each(|(c, row)| t.put("a", c, row).unwrap());
    fixture.everywhere(|db| {
        let t: Table<String, i32> = db.table("t").open().unwrap();
        assert_eq!(t.partition("a").map(|row| row.unwrap().1).collect::<Vec<_>>(), rows);
    });
}

#[test]
fn a_row_that_does_not_fit_the_struct_names_the_field_and_the_scan_goes_on() {
    let fixture = Fixture::new();
    let t: Table<String, i32, After> = fixture.builder("t").open().unwrap();
    t.update("a", 1).set("age", 1).commit().unwrap();
    t.update("a", 2).set("name", "bob").commit().unwrap();
    let mut scan = t.partition("a");
    assert_refused(scan.next().unwrap(), ErrorKind::SchemaMismatch, "name");
    assert_eq!(scan.next().unwrap().unwrap().0, 2);
    let age = t.get_with("a", 1, |row| row.get("age").unwrap().map(Value::from)).unwrap();
    assert_eq!(age, Some(Some(Value::Int(1))));
}

#[test]
fn compare_and_set_erases_no_value_that_it_could_not_compare() {
    #[derive(PartialEq, Serialize, Deserialize)]
    struct Older {
        value: i32,
    }

    let fixture = Fixture::new();
    let older: Table<i32, i32, Older> = fixture.builder("t").open().unwrap();
    let single: Table<i32, i32, i32> = fixture.builder("t").open().unwrap();
    let newer: Table<i32, i32> = fixture.builder("t").column("region", Type::Text).open().unwrap();
    let row = Row::new().with("value", 1).with("region", "eu");
    newer.put(0, 0, &row).unwrap();
    let by_struct = || older.compare_and_set(0, 0, Some(&Older { value: 1 }), None);
    assert_refused(by_struct(), ErrorKind::SchemaMismatch, "region");
    assert_refused(
        single.compare_and_set(0, 0, Some(&1), None),
        ErrorKind::SchemaMismatch,
        "region",
    );
    assert_eq!(newer.get(0, 0).unwrap(), Some(row));

    newer.update(0, 0).remove("region").commit().unwrap();
    assert!(by_struct().unwrap());
}

#[test]
fn a_counter_does_not_wrap() {
    let fixture = Fixture::new();
    let counters = fixture.builder("t").column("value", Type::Counter);
    let counters: Table<i32, i32, i64> = counters.open().unwrap();
    assert_eq!(counters.increment(0, 0, "value", i64::MAX).unwrap(), i64::MAX);
    assert_refused(counters.increment(0, 0, "value", 1), ErrorKind::InvalidInput, "overflows");
    assert_eq!(counters.get(0, 0).unwrap(), Some(i64::MAX));
}
