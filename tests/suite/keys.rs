//! Keys are distinct and ordered as their values are.

use std::fmt::Debug;

use widerow::{AsKey, Date, Db, ErrorKind, Key, Row, Scan, Table, Timestamp, Type, Uuid, Value};

use crate::fixture::{Fixture, STRATEGIES, Strategy, Texts, assert_refused, fill};

/// Asserts that `ascending` are in that order as partition keys and as clustering keys, either way.
fn assert_ordered<K: Key + AsKey<K> + Clone + PartialEq + Debug>(ascending: &[K]) {
    STRATEGIES.into_iter().for_each(|strategy| assert_ordered_under(strategy, ascending));
}

fn assert_ordered_under<K: Key + AsKey<K> + Clone + PartialEq + Debug>(
    strategy: Strategy,
    ascending: &[K],
) {
    let mut fixture = Fixture::new();
    let up: Table<K, K, ()> = strategy(fixture.builder("up")).open().unwrap();
    let down = fixture.db.table("down").partition_key("p").clustering_key_desc("c");
    let down: Table<i32, K, ()> = strategy(down).open().unwrap();
    let mut shuffled = ascending.to_vec();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for p in &shuffled {
        shuffled.iter().for_each(|c| up.put(p.clone(), c.clone(), &()).unwrap());
        down.put(0, p.clone(), &()).unwrap();
    }
    let pairs = ascending.iter().flat_map(|p| ascending.iter().map(|c| (p.clone(), c.clone(), ())));
    let pairs: Vec<_> = pairs.collect();
    fixture.everywhere(|db| {
        let up: Table<K, K, ()> = db.table("up").open().unwrap();
        let down: Table<i32, K, ()> = db.table("down").open().unwrap();
        assert_eq!(up.scan().map(Result::unwrap).collect::<Vec<_>>(), pairs);
        assert!(up.scan().rev().map(Result::unwrap).eq(pairs.iter().rev().cloned()));
        assert!(pairs.iter().all(|(p, c, ())| up.get(p.clone(), c.clone()).unwrap().is_some()));
        for (position, key) in ascending.iter().enumerate() {
            let from_key = down.partition(0).range(key.clone()..).rev();
            assert_eq!(
                from_key.map(|row| row.unwrap().0).collect::<Vec<_>>(),
                ascending[position..]
            );
        }
    });
}

#[test]
fn text_and_blobs_may_be_empty_and_hold_any_byte() {
    assert_ordered(&["", "\0", "a", "a\0", "a\0b", "a\u{1}", "ab", "é"].map(String::from));
    assert_ordered(&[vec![], vec![0u8], vec![0, 0], vec![1], vec![0xff], vec![0xff, 0xff]]);
}

#[test]
fn numbers_and_times_sort_by_value() {
    assert_ordered(&[i64::MIN, -256, -1, 0, 1, 255, i64::MAX]);
    assert_ordered(&[0, 255, 256, 1 << 63, u64::MAX]);
    assert_ordered(&[f64::NEG_INFINITY, -1.5, -f64::MIN_POSITIVE, 0.0, 2.5, f64::INFINITY]);
    assert_ordered(&[-1, 0, 1].map(Timestamp));
    assert_ordered(&[i32::MIN, 0, i32::MAX].map(Date));
}

#[test]
fn the_columns_of_a_compound_key_do_not_run_together() {
    let pairs = [("", "abc"), ("a", "bc"), ("ab", "c"), ("abc", "")];
    let pairs = pairs.map(|(a, b)| (a.to_owned(), b.to_owned()));
    let mut fixture = Fixture::new();
    let table = |db: &Db| -> Table<(String, String), (String, String), ()> {
        let partitioned = db.table("pairs").partition_key("a").partition_key("b");
        partitioned.clustering_key("c").clustering_key("d").open().unwrap()
    };
    let rows = pairs.iter().flat_map(|p| pairs.iter().map(|c| (p.clone(), c.clone(), ())));
    rows.clone().rev().for_each(|(p, c, ())| table(&fixture.db).put(p, c, &()).unwrap());
    fixture.everywhere(|db| {
        assert!(table(db).scan().map(Result::unwrap).eq(rows.clone()));
        assert!(table(db).scan().rev().map(Result::unwrap).eq(rows.clone().rev()));
        assert!(rows.clone().all(|(p, c, ())| table(db).get(p, c).unwrap().is_some()));
    });
}

#[test]
fn an_empty_value_is_not_a_null() {
    Fixture::under_each_strategy(|mut fixture, t: Texts| {
        t.put("a", 1, &String::new()).unwrap();
        t.update("a", 2).insert().remove("value").commit().unwrap();
        fixture.everywhere(|db| {
            let t: Table<String, i32> = db.table("t").open().unwrap();
            let rows = [(1, Row::new().with("value", "")), (2, Row::new())];
            assert!(t.partition("a").map(Result::unwrap).eq(rows.clone()));
            assert!(rows.into_iter().all(|(c, row)| t.get("a", c).unwrap() == Some(row)));
        });
    });
}

#[test]
fn the_first_columns_of_a_clustering_key_name_a_range_in_mixed_directions() {
    let fixture = Fixture::new();
    let days: Table<String, (i32, i32), ()> =
        fixture.builder("days").clustering_key_desc("day").open().unwrap();
    for year in 2023..=2026 {
        (1..=3).for_each(|day| days.put("a", (year, day), &()).unwrap());
    }
    let keys = |scan: widerow::Scan<_, _, ()>| scan.map(|row| row.unwrap().0).collect::<Vec<_>>();
    assert_eq!(keys(days.partition("a").prefix((2024,))), [(2024, 3), (2024, 2), (2024, 1)]);
    assert_eq!(keys(days.partition("a").range((2024, 2)..=(2024, 9))), [(2024, 3), (2024, 2)]);
    assert_eq!(days.partition("a").range((2024,)..(2026,)).count(), 6);
}

#[test]
fn a_scan_from_both_ends_gives_each_row_once() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", [0, 2, 4]);
    fixture.db.flush().unwrap();
    fill(&t, "a", [1, 3]);
    let mut scan = t.partition("a").map(|row| row.unwrap().0);
    let taken = [scan.next(), scan.next_back(), scan.next_back(), scan.next(), scan.next()];
    assert_eq!(taken, [0, 4, 3, 1, 2].map(Some));
    assert_eq!((scan.next_back(), scan.next()), (None, None));
}

#[test]
fn a_range_of_partitions_is_read_typed_or_untyped() {
    let fixture = Fixture::new();
    ["a", "b", "c", "d"].iter().for_each(|partition| fill(&fixture.texts(), partition, 0..2));
    let typed = fixture.texts().partitions("b".."d").map(|row| row.unwrap().0);
    assert_eq!(typed.collect::<Vec<_>>(), ["b", "b", "c", "c"]);
    let untyped: Table = fixture.db.table("t").open().unwrap();
    let (partition, clustering, _) = untyped.partitions(..="b").next_back().unwrap().unwrap();
    assert_eq!((partition, clustering), (vec![Value::from("b")], vec![Value::from(1)]));
}

#[test]
fn pages_go_on_from_any_key_whichever_way_its_columns_run() {
    let mut fixture = Fixture::new();
    let table =
        fixture.db.table("t").partition_key("p").clustering_key_desc("at").clustering_key("id");
    let table: Table<i8, (i8, String), ()> = table.open().unwrap();
    let keys = [i8::MAX, 0, i8::MIN].into_iter().flat_map(|at| ["", "a", "ab"].map(|id| (at, id)));
    let keys: Vec<_> = keys.map(|(at, id)| (at, id.to_owned())).collect();
    for p in [0, 1, i8::MAX] {
        keys.iter().for_each(|key| table.put(p, key, &()).unwrap());
    }
    fixture.everywhere(|db| {
        let table: Table<i8, (i8, String), ()> = db.table("t").open().unwrap();
        let keys_of = |scan: Scan<_, _, _>| Vec::from_iter(scan.map(|row| row.unwrap().0));
        for p in [0, 1, i8::MAX] {
            for (at, key) in keys.iter().enumerate() {
                assert_eq!(keys_of(table.partition(p).after(key)), keys[at + 1..]);
                assert_eq!(keys_of(table.partition(p).before(key)), keys[..at]);
            }
            assert_eq!(keys_of(table.partition(p).after((0, "aa")).before((i8::MIN,))), keys[5..6]);
            assert_eq!(keys_of(table.partition(p).after((0,))), keys[6..]);
        }
    });

    let flat: Table<i8, (), ()> = fixture.db.table("flat").partition_key("p").open().unwrap();
    (0..3).for_each(|p| flat.put(p, (), &()).unwrap());
    assert_eq!(flat.partition(1).after(()).count() + flat.partition(1).before(()).count(), 0);
}

#[test]
fn a_timestamp_knows_its_day() {
    let days = [-86_400_001, -1, 0, 86_399_999, i64::MAX].map(|millis| Timestamp(millis).date().0);
    assert_eq!(days, [-2, -1, 0, 0, i32::MAX]);
}

/// Of version 7, which begins with its time.
fn uuid_at(millis: u128) -> Uuid {
    Uuid::from_u128(millis << 80 | 0x7000_8000 << 48 | 1)
}

#[test]
fn uuids_sort_as_they_do_in_rust() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut uuids = Vec::from_iter(
        (0..12).map(|version| Uuid::from_u128(rng.u128(..) & !(0xf << 76) | version << 76)),
    );
    uuids.sort();
    assert_ordered(&uuids);

    let fixture = Fixture::new();
    let t: Table<i32, Uuid, ()> = fixture.builder("t").column("c", Type::Uuid).open().unwrap();
    (1..=10).for_each(|millis| t.put(0, uuid_at(millis), &()).unwrap());
    t.delete_range(0, ..=Uuid::from_u128((4 << 80) - 1)).unwrap();
    let t: Table<i32, Uuid, ()> = fixture.builder("t").column("c", Type::Uuid).open().unwrap();
    assert!(t.partition(0).map(|row| row.unwrap().0).eq((4..=10).map(uuid_at)));
}

#[test]
fn where_uuids_sort_as_in_cassandra_a_bound_must_be_a_valid_one() {
    let fixture = Fixture::new();
    let t: Table<i32, Uuid, ()> = fixture.builder("t").token_order().open().unwrap();
    (1..=10).for_each(|millis| t.put(0, uuid_at(millis), &()).unwrap());
    let cutoff = Uuid::from_u128((4 << 80) - 1);
    assert_refused(t.delete_range(0, ..=cutoff), ErrorKind::InvalidInput, "no valid");
    assert_refused(
        t.partition(0).range(cutoff..).next().unwrap(),
        ErrorKind::InvalidInput,
        "no valid",
    );
    t.delete_range(0, Uuid::nil()..=uuid_at(3)).unwrap();
    assert_eq!(t.partition(0).count(), 7);
}

#[test]
fn a_prefix_may_end_within_the_last_text_of_a_key() {
    let fixture = Fixture::new();
    let names = ["use", "user", "user:", "user:\0", "user:1", "user:\u{10ffff}", "user;"];
    for is_descending in [false, true] {
        let builder =
            fixture.db.table(&is_descending.to_string()).partition_key("p").clustering_key("a");
        let builder = if is_descending {
            builder.clustering_key_desc("b")
        } else {
            builder.clustering_key("b")
        };
        let t: Table<i32, (String, String), ()> = builder.open().unwrap();
        names
            .iter()
            .for_each(|name| ["x", "xy"].iter().for_each(|a| t.put(0, (*a, *name), &()).unwrap()));
        let mut found: Vec<_> =
            t.partition(0).prefix(("x", "user:")).map(|row| row.unwrap().0.1).collect();
        found.sort();
        assert_eq!(found, names[2..6]);
        assert_eq!(t.partition(0).prefix(("x",)).count(), names.len());
    }
    let t: Table<i32, String, ()> = fixture.builder("t").open().unwrap();
    names.iter().for_each(|name| t.put(0, *name, &()).unwrap());
    assert_eq!([t.partition(0).prefix("user:").count(), t.partition(0).prefix("").count()], [4, 7]);
}
