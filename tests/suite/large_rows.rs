//! Large rows are kept apart from compaction, and their space comes back.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use widerow::admin::{self, Loss};
use widerow::compaction::Leveled;
use widerow::stats::TableStats;
use widerow::{Clock, Compression, Db, ErrorKind, Options, Row, Table, Type};

use crate::fixture::{ALL_STRATEGIES, Fixture, Texts, assert_refused, files_ending};

const VALUE_BYTES: u64 = 10_000;

fn value(c: i32, edition: i32) -> String {
    format!("row {c:05} {edition:09} ").repeat(VALUE_BYTES as usize / 20)
}

/// Settles between puts, so that the background's timing does not decide the figures.
fn write(db: &Db, t: &Texts, rows: impl IntoIterator<Item = i32>, edition: i32) {
    for c in rows {
        t.put("p", c, &value(c, edition)).unwrap();
        db.settle().unwrap();
    }
}

fn shuffled(rows: i32, seed: u64) -> Vec<i32> {
    let mut rows: Vec<_> = (0..rows).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut rows);
    rows
}

fn stats(db: &Db) -> TableStats {
    db.stats().tables.remove(0)
}

fn bytes_on_disk(fixture: &Fixture) -> u64 {
    files_ending(fixture.path(), "sst").iter().map(|file| fs::metadata(file).unwrap().len()).sum()
}

#[track_caller]
fn assert_holds(t: &Texts, rows: impl IntoIterator<Item = i32>, edition: i32) {
    let expected: Vec<_> = rows.into_iter().map(|c| (c, value(c, edition))).collect();
    assert!(t.partition("p").map(Result::unwrap).eq(expected.iter().cloned()));
    assert!(t.partition("p").rev().map(Result::unwrap).eq(expected.iter().rev().cloned()));
    assert!(expected.iter().all(|(c, value)| t.get("p", *c).unwrap().as_ref() == Some(value)));
}

fn plain_texts(fixture: &Fixture) -> Texts {
    fixture.builder("t").compression(widerow::Compression::Never).open().unwrap()
}

#[test]
fn compactions_copy_next_to_nothing_of_rows_that_are_kept_apart() {
    let copied_per_byte = |apart| {
        let mut fixture = Fixture::new();
        let t = fixture
            .builder("t")
            .rows_apart(apart)
            .compression(Compression::Never)
            .compaction(Leveled::default().follows_reads(false))
            .open()
            .unwrap();
        write(&fixture.db, &t, shuffled(400, 1), 0);
        let writes = stats(&fixture.db).usage.writes;
        fixture.everywhere(|db| assert_holds(&db.table("t").open().unwrap(), 0..400, 0));
        writes.compaction_bytes as f64 / writes.user_bytes as f64
    };
    assert!(copied_per_byte(Some(4096)) < 0.03);
    assert!(copied_per_byte(None) > 1.0);
}

#[test]
fn overwritten_rows_give_their_space_back_by_themselves_and_all_of_it_on_request() {
    let (fixture, live) = (Fixture::new(), 300 * VALUE_BYTES);
    let t = plain_texts(&fixture);
    write(&fixture.db, &t, 0..300, 0);
    let mut random = fastrand::Rng::with_seed(1);
    write(&fixture.db, &t, (0..1500).map(|_| random.i32(0..300)), 0);
    let TableStats { apart, usage, .. } = stats(&fixture.db);
    assert_eq!(usage.space.sstable_bytes, bytes_on_disk(&fixture));
    assert!(apart.bytes < 2 * live && apart.unclaimed_bytes > 0, "{apart:?}");
    assert!(usage.writes.compaction_bytes < usage.writes.user_bytes);

    t.compact().unwrap();
    assert_eq!(stats(&fixture.db).apart.unclaimed_bytes, 0);
    assert!(bytes_on_disk(&fixture) < live + live / 20);
    assert_holds(&t, 0..300, 0);
}

#[test]
fn deleted_and_expired_rows_give_their_space_back_under_every_strategy() {
    for strategy in ALL_STRATEGIES {
        let fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        let brief = t.using_ttl(Duration::from_secs(60));
        for c in shuffled(120, 2) {
            write(&fixture.db, if c % 2 == 0 { &brief } else { &t }, [c], 0);
        }
        t.delete_range("p", 20..).unwrap();
        fixture.db.flush().unwrap();
        fixture.clock.advance(Duration::from_hours(2));
        fixture.db.settle().unwrap();
        assert!(bytes_on_disk(&fixture) < 25 * VALUE_BYTES, "{:?}", stats(&fixture.db));
        assert_holds(&t, (1..20).step_by(2), 0);
    }
}

#[test]
fn a_snapshot_keeps_its_value_files_and_a_backup_has_them() {
    let fixture = Fixture::new();
    let t = plain_texts(&fixture);
    write(&fixture.db, &t, 0..60, 0);
    let (copy, snapshot) = (tempfile::tempdir().unwrap(), fixture.db.snapshot().unwrap());
    fixture.db.backup(copy.path()).unwrap();
    write(&fixture.db, &t, 0..60, 1);
    t.compact().unwrap();

    let old = t.at(&snapshot).unwrap();
    assert!((0..60).all(|c| old.get("p", c).unwrap() == Some(value(c, 0))));
    assert!(stats(&fixture.db).usage.space.pinned_bytes > 50 * VALUE_BYTES);
    drop((old, snapshot));
    assert_eq!(stats(&fixture.db).usage.space.pinned_bytes, 0);
    assert!(bytes_on_disk(&fixture) < 63 * VALUE_BYTES);
    assert_eq!(admin::verify(copy.path(), |_| {}).unwrap().rows, 60);
    assert_holds(&Db::open(copy.path()).unwrap().table("t").open().unwrap(), 0..60, 0);
}

#[test]
fn cells_of_a_large_row_are_updated_and_removed_one_by_one() {
    let mut fixture = Fixture::new();
    let builder = fixture.builder("t").column("p", Type::Text).column("c", Type::Int);
    let t: Table = builder.open().unwrap();
    let row = Row::new().with("kept", value(1, 0)).with("removed", value(2, 0)).with("count", 1);
    t.put("p", 0, &row).unwrap();
    fixture.db.flush().unwrap();
    t.update("p", 0).set("count", 2).remove("removed").commit().unwrap();
    fixture.everywhere(|db| {
        let t: Table = db.table("t").open().unwrap();
        let expected = Row::new().with("kept", value(1, 0)).with("count", 2);
        assert_eq!(t.partition("p").next().unwrap().unwrap().1, expected);
        assert_eq!(t.get("p", 0).unwrap(), Some(expected));
    });
    assert!((VALUE_BYTES..2 * VALUE_BYTES).contains(&stats(&fixture.db).apart.bytes));
}

#[test]
fn a_program_that_stores_one_large_row_each_time_it_runs_leaves_few_files() {
    let mut fixture = Fixture::with(widerow::Options::new());
    for c in 0..60 {
        fixture.texts().put("p", c, &value(c, 0)).unwrap();
        fixture.reopen();
    }
    assert!(files_ending(fixture.path(), "sst").len() <= 12);
    assert_holds(&fixture.texts(), 0..60, 0);
}

#[test]
fn a_table_that_stops_keeping_rows_apart_takes_them_back() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    write(&fixture.db, &t, 0..200, 0);
    assert!(stats(&fixture.db).apart.files > 4);
    let t: Texts = fixture.builder("t").rows_apart(None).open().unwrap();
    t.compact().unwrap();
    assert_eq!(stats(&fixture.db).apart.files, 0);
    assert_holds(&t, 0..200, 0);
}

#[test]
fn rot_in_a_value_file_fails_one_row_and_a_repair_loses_only_that() {
    let fixture = Fixture::new();
    write(&fixture.db, &fixture.texts(), 0..20, 0);
    fixture.db.close().unwrap();
    let size = |file: &_| fs::metadata(file).unwrap().len();
    let file = files_ending(fixture.path(), "sst").into_iter().max_by_key(size).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(9).position(|bytes| bytes == b"row 00007").unwrap();
    bytes[at] ^= 1;
    fs::write(&file, bytes).unwrap();

    let open = || -> Texts { Db::open(fixture.path()).unwrap().table("t").open().unwrap() };
    let name = file.file_name().unwrap().to_str().unwrap();
    assert_refused(open().get("p", 7), ErrorKind::Corruption, name);
    assert_eq!(open().get("p", 8).unwrap(), Some(value(8, 0)));

    let report = admin::repair(fixture.path(), |_| {}).unwrap();
    assert!(matches!(report.damage[0].losses[..], [Loss::Rows { .. }]), "{report}");
    assert_eq!((report.damage.len(), report.lost_rows), (1, 1));
    assert_eq!(admin::verify(fixture.path(), |_| {}).unwrap().damage, []);
    assert_holds(&open(), (0..20).filter(|&c| c != 7), 0);
}

#[test]
fn a_few_large_rows_among_many_small_ones_are_counted_and_give_their_space_back() {
    for expire in [true, false] {
        let fixture = Fixture::with(Options::new());
        let (t, large) = (plain_texts(&fixture), (777..20_000).step_by(1_999));
        let brief = if expire { t.using_ttl(Duration::from_secs(100)) } else { t.clone() };
        (0..20_000).for_each(|c| t.put("p", c, &"small".to_owned()).unwrap());
        large.clone().for_each(|c| brief.put("p", c, &"x".repeat(1 << 20)).unwrap());
        fixture.db.flush().and_then(|()| fixture.db.settle()).unwrap();
        let live = stats(&fixture.db).usage.space.live_bytes;
        assert!((10 << 20..11 << 20).contains(&live), "{live}");

        large.filter(|_| !expire).for_each(|c| t.delete("p", c).unwrap());
        fixture.pass(Duration::from_secs(1_000));
        fixture.db.flush().and_then(|()| fixture.db.settle()).unwrap();
        assert!(bytes_on_disk(&fixture) < 1 << 20, "{}", bytes_on_disk(&fixture));
        assert_eq!(t.partition("p").count(), 20_000 - 10);
    }
}

/// Each reading finds it a second later.
struct HastyClock(AtomicU64);

impl Clock for HastyClock {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.0.fetch_add(1, Relaxed))
    }
}

#[test]
fn a_full_compaction_does_not_chase_the_rows_that_expire_meanwhile() {
    let directory = tempfile::tempdir().unwrap();
    let clock = Arc::new(HastyClock(1_800_000_000.into()));
    let db = Options::new().clock(clock).open(directory.path()).unwrap();
    let t: Texts = db.table("t").partition_key("p").clustering_key("c").open().unwrap();
    let t = t.using_ttl(Duration::from_secs(300));
    (0..300).for_each(|c| t.put("p", c, &value(c, 0)).unwrap());
    db.compact().unwrap();
    let writes = db.stats().total.writes;
    assert!(writes.compaction_bytes < 3 * writes.user_bytes, "{writes:?}");
}

#[test]
fn a_get_does_not_read_a_large_row_that_has_expired() {
    let fixture = Fixture::new();
    let t = plain_texts(&fixture);
    write(&fixture.db, &t, 1..20, 0);
    write(&fixture.db, &t.using_ttl(Duration::from_secs(1)), [0], 0);
    fixture.db.flush().unwrap();
    fixture.clock.advance(Duration::from_secs(2));
    assert_eq!(t.get("p", 0).unwrap(), None);
    assert!(stats(&fixture.db).usage.reads.bytes_touched < VALUE_BYTES);
}
