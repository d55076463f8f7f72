//! Work does not grow with what it does not touch. These tests count it, and time nothing.

use widerow::{Db, Options, Table};

use crate::fixture::{Fixture, NEVER};

type Numbers = Table<i32, i32, i32>;

fn manifest_bytes_for(db: &Db, work: impl FnOnce()) -> u64 {
    let before = db.stats().total.writes.manifest_bytes;
    work();
    db.stats().total.writes.manifest_bytes - before
}

#[test]
fn a_new_table_costs_the_manifest_the_same_however_many_there_are() {
    let fixture = Fixture::new();
    let create = |n| _ = fixture.builder(&format!("t{n}")).open::<i32, i32, i32>().unwrap();
    let bytes = manifest_bytes_for(&fixture.db, || (0..600).for_each(create));
    assert!(bytes < 600 * 1000, "{bytes} bytes");
}

#[test]
fn a_flush_costs_the_manifest_the_same_however_many_files_its_table_has() {
    let mut fixture = Fixture::new();
    let t: Numbers = NEVER(fixture.builder("t")).open().unwrap();
    let flush = |c| t.put(0, c, &c).and_then(|()| fixture.db.flush()).unwrap();
    let bytes = manifest_bytes_for(&fixture.db, || (0..200).for_each(flush));
    assert!(bytes < 200 * 1500, "{bytes} bytes");
    fixture.everywhere(|db| {
        let t: Numbers = db.table("t").open().unwrap();
        assert!(t.partition(0).map(|row| row.unwrap().1).eq(0..200));
    });
}

#[cfg(feature = "cql")]
#[test]
fn recovery_under_a_smaller_budget_flushes_as_it_goes_and_keeps_what_hides_later_commits() {
    let fixture = Fixture::with(Options::new());
    fixture
        .db
        .execute("CREATE TABLE t (p int PRIMARY KEY, v text) WITH gc_grace_seconds = 0")
        .unwrap();
    fixture.db.execute("DELETE FROM t WHERE p = -1").unwrap();
    let insert = fixture.db.prepare("INSERT INTO t (p, v) VALUES (?, ?)").unwrap();
    (0..25_000).for_each(|p| _ = insert.execute((p, "x".repeat(1000))).unwrap());
    fixture.db.execute("INSERT INTO t (p, v) VALUES (-1, 'deleted') USING TIMESTAMP 1").unwrap();
    assert_eq!(fixture.db.stats().total.writes.flush_bytes, 0);

    let (remains, clock) = (fixture.remains(), fixture.clock.clone());
    clock.advance(std::time::Duration::from_secs(5));
    let changes = |budget| {
        let copy = crate::fixture::copy_of(remains.path());
        let db =
            Options::new().clock(clock.clone()).memory_budget(budget).open(copy.path()).unwrap();
        assert_eq!(db.execute("SELECT p FROM t").unwrap().count(), 25_000);
        db.stats().total.writes.manifest_bytes
    };
    assert!(changes(4 << 20) > changes(256 << 20));
}
