//! Gets of many keys at once.

use widerow::ErrorKind;

use crate::fixture::{Fixture, Texts, assert_refused};

fn text(c: i32) -> String {
    format!("{c:100}")
}

#[test]
fn rows_come_in_the_order_of_any_number_of_keys_and_count_as_gets() {
    let mut fixture = Fixture::new();
    let t = fixture.texts();
    (0..5_000).for_each(|c| t.put("a", c, &text(c)).unwrap());
    t.delete_range("a", 1_000..2_000).unwrap();
    let expected = |&c: &i32| matches!(c, 0..1_000 | 2_000..5_000).then(|| text(c));
    fixture.everywhere(|db| {
        let t: Texts = db.table("t").open().unwrap();
        let (mut random, reads) = (fastrand::Rng::with_seed(1), || db.stats().total.reads.reads);
        for count in [0, 1, 15, 16, 17, 32, 1_000] {
            let keys: Vec<_> = (0..count).map(|_| random.i32(-500..5_500)).collect();
            let before = reads();
            let rows = t.get_many(keys.iter().map(|&c| ("a", c))).unwrap();
            assert_eq!(rows, Vec::from_iter(keys.iter().map(expected)));
            assert_eq!(reads() - before, count);
        }
    });
}

#[test]
fn all_keys_are_read_as_of_the_call_or_of_the_snapshot() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    t.put("a", 0, &text(-2)).unwrap();
    let snapshot = fixture.db.snapshot().unwrap();
    t.put("a", 0, &text(-1)).unwrap();
    let keys = || {
        (0..40).map(|turn| {
            t.put("a", 0, &text(turn)).unwrap();
            if turn == 20 {
                fixture.db.compact().unwrap();
            }
            ("a", 0)
        })
    };
    assert_eq!(t.get_many(keys()).unwrap(), vec![Some(text(-1)); 40]);
    assert_eq!(t.at(&snapshot).unwrap().get_many(keys()).unwrap(), vec![Some(text(-2)); 40]);
}

#[test]
fn a_bad_key_a_dropped_table_and_a_closed_database_fail_the_whole_call() {
    let fixture = Fixture::new();
    let (t, long) = (fixture.texts(), "k".repeat(70_000));
    assert_refused(t.get_many([("a", 0), (&long, 0)]), ErrorKind::TooLarge, "table t");
    fixture.db.drop_table("t").unwrap();
    assert_refused(t.get_many([("a", 0)]), ErrorKind::NotFound, "dropped");
    fixture.db.close().unwrap();
    assert_refused(t.get_many([("a", 0)]), ErrorKind::Closed, "closed");
}
