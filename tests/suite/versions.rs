//! Programs with different versions of a struct, on one table.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use widerow::{FOREVER, Row, Table, Type};

use crate::fixture::Fixture;

const MINUTE: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Older {
    name: String,
    nick: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Newer {
    name: String,
    nick: Option<String>,
    age: i32,
}

fn older(name: &str) -> Older {
    Older { name: name.into(), nick: None }
}

fn newer(name: &str, nick: Option<&str>) -> Newer {
    Newer { name: name.into(), nick: nick.map(Into::into), age: 36 }
}

/// The older handle is opened before the table gains its column, or after, or the table is dynamic.
fn both(way: u8, fixture: &Fixture) -> (Table<i32, i32, Older>, Table<i32, i32, Newer>) {
    if way == 2 {
        let _: Table<i32, i32> = fixture.builder("t").open().unwrap();
    }
    let early = (way == 0).then(|| fixture.builder("t").open().unwrap());
    let new = fixture.builder("t").open().unwrap();
    (early.unwrap_or_else(|| fixture.builder("t").open().unwrap()), new)
}

#[test]
fn each_kind_of_put_keeps_the_columns_that_its_struct_lacks() {
    for way in 0..3 {
        let mut fixture = Fixture::new();
        let (old, new) = both(way, &fixture);
        (0..5).for_each(|c| new.put(0, c, &newer("ada", Some("a"))).unwrap());
        fixture.db.flush().unwrap();

        old.put(0, 0, &older("bob")).unwrap();
        let mut batch = fixture.db.batch();
        batch.put(&old, 0, 1, &older("bob")).unwrap();
        batch.commit().unwrap();
        let seen = old.get(0, 2).unwrap();
        assert!(old.compare_and_set(0, 2, seen.as_ref(), Some(&older("bob"))).unwrap());
        let transaction = fixture.db.transaction().unwrap();
        transaction.write(|batch| batch.put(&old, 0, 3, &older("bob"))).unwrap();
        transaction.commit().unwrap();
        let mut load = old.load().unwrap();
        load.put(0, 4, &older("bob")).unwrap();
        load.commit().unwrap();

        fixture.everywhere(|db| {
            let new: Table<i32, i32, Newer> = db.table("t").open().unwrap();
            let rows: Vec<_> = new.partition(0).map(|row| row.unwrap().1).collect();
            assert_eq!(rows, vec![newer("bob", None); 5], "way {way}");
        });
    }
}

#[test]
fn a_put_keeps_a_column_that_was_added_after_it_was_staged() {
    let fixture = Fixture::new();
    let old: Table<i32, i32, Older> = fixture.builder("t").open().unwrap();
    let (mut batch, mut load) = (fixture.db.batch(), old.load().unwrap());
    batch.put(&old, 0, 0, &older("bob")).unwrap();
    load.put(0, 1, &older("bob")).unwrap();

    let new: Table<i32, i32, Newer> = fixture.builder("t").open().unwrap();
    (0..2).for_each(|c| new.put(0, c, &newer("ada", Some("a"))).unwrap());
    batch.commit().unwrap();
    load.commit().unwrap();
    assert_eq!([0, 1].map(|c| new.get(0, c).unwrap().unwrap()), [0, 1].map(|_| newer("bob", None)));
}

#[test]
fn a_single_value_or_a_set_of_keys_keeps_the_other_columns_too() {
    let fixture = Fixture::new();
    let values: Table<i32, i32, i32> = fixture.builder("t").open().unwrap();
    let keys: Table<i32, i32, ()> = fixture.builder("t").open().unwrap();
    let all: Table<i32, i32> = fixture.builder("t").column("region", Type::Text).open().unwrap();
    all.put(0, 0, &Row::new().with("value", 1).with("region", "eu")).unwrap();
    values.put(0, 0, &2).unwrap();
    keys.put(0, 0, &()).unwrap();
    assert_eq!(all.get(0, 0).unwrap(), Some(Row::new().with("value", 2).with("region", "eu")));
}

#[test]
fn erasing_them_is_asked_for_by_name() {
    let fixture = Fixture::new();
    let (old, new) = both(1, &fixture);
    let all: Table<i32, i32> = fixture.db.table("t").open().unwrap();
    (0..2).for_each(|c| new.put(0, c, &newer("ada", None)).unwrap());
    old.replacing().put(0, 0, &older("bob")).unwrap();
    assert_eq!(all.get(0, 0).unwrap(), Some(Row::new().with("name", "bob")));
    assert!(old.replacing().compare_and_set(0, 1, Some(&older("ada")), None).unwrap());
    assert_eq!(all.get(0, 1).unwrap(), None);
}

#[test]
fn the_columns_that_are_kept_expire_with_the_row() {
    // The lives of the first put and of the second, which comes a minute later.
    for (first, second) in [
        (2 * MINUTE, 5 * MINUTE),
        (FOREVER, 5 * MINUTE),
        (9 * MINUTE, 5 * MINUTE),
        (2 * MINUTE, FOREVER),
    ] {
        let mut fixture = Fixture::new();
        let (old, new) = both(1, &fixture);
        (0..2).for_each(|c| new.using_ttl(first).put(0, c, &newer("ada", None)).unwrap());
        fixture.pass(MINUTE);
        old.using_ttl(second).put(0, 0, &older("bob")).unwrap();
        let mut load = old.using_ttl(second).load().unwrap();
        load.put(0, 1, &older("bob")).unwrap();
        load.commit().unwrap();

        for (minutes, rows) in [(4, 2), (1, if second == FOREVER { 2 } else { 0 })] {
            fixture.pass(minutes * MINUTE);
            fixture.everywhere(|db| {
                let new: Table<i32, i32, Newer> = db.table("t").open().unwrap();
                let found: Vec<_> = new.partition(0).map(|row| row.unwrap().1).collect();
                assert_eq!(found, vec![newer("bob", None); rows], "{first:?}, then {second:?}");
            });
        }
    }
}

#[test]
fn a_field_that_was_renamed_with_an_alias_stays_one_column() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "name")]
        title: String,
    }

    let fixture = Fixture::new();
    let old: Table<i32, i32, Older> = fixture.builder("t").open().unwrap();
    let new: Table<i32, i32, Renamed> = fixture.builder("t").open().unwrap();
    new.put(0, 0, &Renamed { title: "a".into() }).unwrap();
    assert_eq!(old.get(0, 0).unwrap(), Some(older("a")));
    old.put(0, 0, &older("b")).unwrap();
    new.update(0, 0).only_if("title", "b").set("title", "c").commit().unwrap();
    assert_eq!(new.get(0, 0).unwrap(), Some(Renamed { title: "c".into() }));
    assert!(new.schema().column("title").is_none());
}

#[test]
fn where_a_field_and_its_alias_both_have_a_column_the_newer_value_counts() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "hits")]
        visits: Option<i64>,
    }

    let fixture = Fixture::new();
    let all: Table<i32, i32> = fixture.builder("t").open().unwrap();
    let new: Table<i32, i32, Renamed> = fixture.builder("t").open().unwrap();
    let visits = || new.get(0, 0).unwrap().unwrap().visits;
    new.put(0, 0, &Renamed { visits: Some(1) }).unwrap();
    all.update(0, 0).set("hits", 7_i64).commit().unwrap();
    assert_eq!(visits(), Some(7));
    assert_eq!((new.increment(0, 0, "visits", 1).unwrap(), visits()), (8, Some(8)));
    new.update(0, 0).remove("visits").commit().unwrap();
    assert_eq!(visits(), None);
}
