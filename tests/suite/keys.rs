//! Keys are distinct and ordered as their values are.

use std::fmt::Debug;

use widerow::{AsKey, Date, Key, Table, Timestamp, Value};

use crate::fixture::{Fixture, fill};

/// Asserts that `ascending` are in that order as partition keys and as clustering keys, either way.
fn assert_ordered<K: Key + AsKey<K> + Clone + PartialEq + Debug>(ascending: &[K]) {
    let mut fixture = Fixture::new();
    let up: Table<K, K, ()> = fixture.builder("up").open().unwrap();
    let down: Table<i32, K, ()> =
        fixture.db.table("down").partition_key("p").clustering_key_desc("c").open().unwrap();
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
    let fixture = Fixture::new();
    let pairs: Table<(String, String), (), i32> =
        fixture.db.table("pairs").partition_key("a").partition_key("b").open().unwrap();
    pairs.put(("ab", "c"), (), &1).unwrap();
    pairs.put(("a", "bc"), (), &2).unwrap();
    assert_eq!(pairs.scan().map(|row| row.unwrap().2).collect::<Vec<_>>(), [2, 1]);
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
