//! Work does not grow with what it does not touch. These tests count it, and time nothing.

use widerow::{Db, Table};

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
