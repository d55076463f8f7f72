//! What was deleted or overwritten stays so, whatever flushes and compactions do.

use std::ops::Bound::{Excluded, Included};
use std::time::Duration;

use widerow::{ErrorKind, Table};

use crate::fixture::{Fixture, PIECEMEAL, STRATEGIES, Texts, assert_refused, assert_rows, fill};

const DAY: Duration = Duration::from_hours(24);

fn delete_a_partition_row_by_row(rows: i32) {
    Fixture::under_each_strategy(|mut fixture, t| {
        fill(&t, "a", 0..rows);
        fill(&t, "b", 0..rows);
        (0..rows).for_each(|c| t.delete("b", c).unwrap());
        fixture.expect_partitions_everywhere(&[("a", &(0..rows).collect::<Vec<_>>()), ("b", &[])]);
    });
}

#[test]
fn a_full_compaction_revives_no_deleted_row() {
    delete_a_partition_row_by_row(20_000);
}

#[test]
#[ignore = "slow"]
fn a_full_compaction_revives_none_of_two_hundred_thousand_deleted_rows() {
    delete_a_partition_row_by_row(200_000);
}

#[test]
fn each_snapshot_keeps_its_own_version_of_a_row_that_is_overwritten_and_deleted() {
    Fixture::under_each_strategy(|fixture, t| {
        let (value, mut snapshots) = (|version: i32| format!("{version:500}"), Vec::new());
        for version in 0..5_000 {
            t.put("a", 1, &value(version)).unwrap();
            snapshots
                .extend((version % 100 == 0).then(|| (version, fixture.db.snapshot().unwrap())));
        }
        t.delete("a", 1).unwrap();
        fill(&t, "b", 0..10_000);
        fixture.db.compact().unwrap();
        assert_rows(&t, "a", &[]);
        for (version, snapshot) in snapshots {
            assert_eq!(t.at(&snapshot).unwrap().get("a", 1).unwrap(), Some(value(version)));
        }
    });
}

#[test]
fn a_file_of_nothing_but_range_deletes_still_deletes() {
    Fixture::under_each_strategy(|mut fixture, t| {
        fill(&t, "a", [1]);
        fixture.db.compact().unwrap();
        t.delete_range("a", 10..20).unwrap();
        let before = t.at(&fixture.db.snapshot().unwrap()).unwrap();
        t.delete_range("a", 0..10).unwrap();
        fixture.db.flush().unwrap();
        assert_eq!(before.partition("a").count(), 1);
        assert_eq!(t.partition("a").count(), 0);
        let flushed = fixture.remains();
        fixture.db.compact().unwrap();
        assert_eq!((before.partition("a").count(), t.partition("a").count()), (1, 0));
        fixture.move_to(flushed);
        fixture.expect_everywhere("a", &[]);
    });
}

#[test]
fn a_range_delete_spares_a_later_write_inside_it() {
    for strategy in STRATEGIES.into_iter().chain([PIECEMEAL]) {
        let mut fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        fill(&t, "a", 0..10_000);
        let snapshot = fixture.db.snapshot().unwrap();
        t.delete_range("a", 100..9_000).unwrap();
        fill(&t, "a", [8_000]);
        fill(&t, "b", 0..10_000);
        assert_eq!(t.at(&snapshot).unwrap().partition("a").count(), 10_000);
        let expected: Vec<_> = (0..100).chain([8_000]).chain(9_000..10_000).collect();
        fixture.expect_everywhere("a", &expected);
    }
}

#[test]
fn overlapping_range_deletes_read_alike_in_both_directions() {
    Fixture::under_each_strategy(|mut fixture, t| {
        fill(&t, "a", 0..=12);
        t.delete_range("a", 2..=4).unwrap();
        t.delete_range::<i32>("a", (Excluded(7), Included(10))).unwrap();
        t.delete_range::<i32>("a", (Excluded(1), Included(2))).unwrap();
        fixture.everywhere(|db| {
            let t: Texts = db.table("t").open().unwrap();
            assert_rows(&t, "a", &[0, 1, 5, 6, 7, 11, 12]);
            assert!(t.partition("a").rev().take(3).map(|row| row.unwrap().0).eq([12, 11, 7]));
        });
    });
}

#[test]
fn a_partition_delete_spares_its_neighbours_and_later_writes() {
    Fixture::under_each_strategy(|mut fixture, t| {
        ["", "a", "a\0", "ab"].iter().for_each(|partition| fill(&t, partition, 0..3));
        t.delete_partition("a").unwrap();
        fill(&t, "a", [1]);
        fixture.expect_everywhere("a", &[1]);
        assert_eq!(fixture.texts().scan().count(), 10);
    });
}

#[test]
fn a_tombstone_hides_an_older_write_that_arrives_after_it() {
    for strategy in STRATEGIES {
        let mut fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t").caller_timestamps(DAY)).open().unwrap();
        t.using_timestamp(200).delete("a", 1).unwrap();
        t.using_timestamp(200).delete_range("a", 5..).unwrap();
        fixture.db.compact().unwrap();
        fill(&t.using_timestamp(100), "a", [1, 2, 7]);
        fixture.expect_everywhere("a", &[2]);
    }
}

#[test]
fn a_tombstone_outlasts_its_grace_while_its_victim_is_in_a_memtable() {
    let mut fixture = Fixture::new();
    let t: Texts = fixture.builder("t").caller_timestamps(DAY).open().unwrap();
    t.using_timestamp(200).delete("a", 1).unwrap();
    t.using_timestamp(200).delete_range("a", 5..).unwrap();
    fixture.db.flush().unwrap();
    fill(&t.using_timestamp(100), "a", [1, 2, 7]);
    fixture.clock.advance(2 * DAY);
    let t: Texts = PIECEMEAL(fixture.builder("t")).open().unwrap();
    fixture.db.settle().unwrap();
    assert!(fixture.db.stats().total.writes.compaction_bytes > 0);
    assert_rows(&t, "a", &[2]);
    fixture.expect_everywhere("a", &[2]);
}

#[test]
fn a_table_refuses_timestamps_unless_it_keeps_tombstones_for_them() {
    let refused = Fixture::new().texts().using_timestamp(1).delete("a", 1);
    assert_refused(refused, ErrorKind::InvalidInput, "caller_timestamps");
}

#[test]
fn a_delete_wins_a_tie_with_a_write_that_expires_in_either_order() {
    for (strategy, order) in STRATEGIES.into_iter().flat_map(|s| [(s, [0, 1]), (s, [1, 0])]) {
        let mut fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).caller_timestamps(DAY).open().unwrap();
        let t = t.using_timestamp(50);
        for step in order {
            let update = t.update("a", 1);
            let update = if step == 0 { update.remove("value") } else { update.set("value", "x") };
            update.ttl(DAY).commit().unwrap();
            fixture.db.flush().unwrap();
        }
        fixture.expect_everywhere("a", &[]);
    }
}

#[test]
fn recovery_does_not_undo_a_truncate() {
    Fixture::under_each_strategy(|mut fixture, t| {
        fill(&t, "a", 0..3_000);
        t.truncate().unwrap();
        fill(&t, "a", [7]);
        fixture.expect_everywhere("a", &[7]);
    });
}

#[test]
fn a_new_table_of_an_old_name_inherits_no_rows_and_no_handles() {
    let mut fixture = Fixture::new();
    let old = fixture.texts();
    fill(&old, "a", 0..3_000);
    fixture.db.drop_table("t").unwrap();
    fill(&fixture.texts(), "a", [7]);
    assert_refused(old.get("a", 7), ErrorKind::NotFound, "dropped");
    assert_refused(old.put("a", 8, &String::new()), ErrorKind::NotFound, "dropped");
    fixture.expect_everywhere("a", &[7]);
}

#[test]
fn a_compaction_does_not_rob_a_snapshot() {
    Fixture::under_each_strategy(|fixture, t| {
        let counts: Table<String, i32, i64> = fixture.builder("counts").open().unwrap();
        t.put("a", 1, &"old".into()).unwrap();
        counts.increment("a", 1, "value", 1).unwrap();
        fixture.db.flush().unwrap();
        let then = fixture.db.snapshot().unwrap();
        t.delete("a", 1).unwrap();
        counts.increment("a", 1, "value", 5).unwrap();
        fixture.db.compact().unwrap();

        assert_eq!(t.at(&then).unwrap().get("a", 1).unwrap().as_deref(), Some("old"));
        assert_eq!(counts.at(&then).unwrap().get("a", 1).unwrap(), Some(1));
        assert_eq!((t.get("a", 1).unwrap(), counts.get("a", 1).unwrap()), (None, Some(6)));
    });
}
