//! Backups, on the real file system.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use widerow::{Db, ErrorKind};

use crate::fixture::{Fixture, Texts, assert_refused, assert_rows, files_ending, files_of, fill};

fn texts(db: &Db, name: &str) -> Texts {
    db.table(name).open().unwrap()
}

/// Rows 0 to 99 in an SSTable. In the log, rows 100 to 109, and the deletion of those below 50.
fn with_rows_in_both_places() -> Fixture {
    let fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", 0..100);
    fixture.db.flush().unwrap();
    fill(&t, "a", 100..110);
    t.delete_range("a", ..50).unwrap();
    fixture
}

fn flip_a_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    bytes[100] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn backups_during_unsynced_batches_hold_every_acknowledged_one_and_no_half() {
    let (fixture, acknowledged) = (Fixture::new(), AtomicI32::new(0));
    let (t, u): (_, Texts) = (fixture.texts(), fixture.builder("u").open().unwrap());
    // Each batch overwrites one of so many pairs of rows, so that the copies stay small.
    const PAIRS: i32 = 2_000;
    let value = |batch: i32| format!("{batch:100}");
    let check = |round: usize| {
        let (dest, before) = (tempfile::tempdir().unwrap(), acknowledged.load(SeqCst));
        let view = || fixture.options.clone().read_only(true).open(fixture.path()).unwrap();
        let source = if round.is_multiple_of(2) { fixture.db.clone() } else { view() };
        source.backup(dest.path()).unwrap();
        assert_eq!(widerow::admin::verify(dest.path(), drop).unwrap().damage, []);
        let copy = fixture.options.open(dest.path()).unwrap();
        let [t, u] = ["t", "u"].map(|name| {
            let table = texts(&copy, name);
            Vec::from_iter(
                table.partition("a").map(|row| row.unwrap().1.trim().parse::<i32>().unwrap()),
            )
        });
        assert!(t == u, "half a batch");
        let last = t.iter().copied().max().unwrap_or(0);
        assert!(last >= before, "batch {before} was acknowledged, and the copy ends at {last}");
        let mut prefix = Vec::from_iter((last - PAIRS).max(0) + 1..=last);
        prefix.sort_by_key(|batch| batch % PAIRS);
        assert!(t == prefix, "a batch before {last} is missing");
    };
    thread::scope(|scope| {
        let backups = scope.spawn(|| (0..100).for_each(check));
        for n in (1..).take_while(|_| !backups.is_finished()) {
            let mut batch = fixture.db.batch();
            batch.put(&t, "a", n % PAIRS, &value(n)).unwrap();
            batch.put(&u, "a", n % PAIRS, &value(n)).unwrap();
            batch.commit().unwrap();
            acknowledged.store(n, SeqCst);
        }
    });
    assert!(fixture.db.stats().total.writes.compaction_bytes > 0);
}

#[test]
fn a_copy_and_its_original_share_files_and_then_go_their_own_ways() {
    let (mut fixture, parent) = (with_rows_in_both_places(), tempfile::tempdir().unwrap());
    let dest = parent.path().join("not/there/yet");
    let (made, original) = (fixture.db.backup(&dest).unwrap(), fixture.db.stats().total);
    assert_eq!(made.linked_bytes, original.space.sstable_bytes);
    let sizes = files_of(&dest).into_iter().map(|file| file.metadata().unwrap().len());
    assert_eq!(made.linked_bytes + made.written_bytes, sizes.sum::<u64>());
    assert!(files_ending(&dest, "log").is_empty());

    let copy = fixture.options.open(&dest).unwrap();
    assert_eq!(copy.stats().total.writes.user_bytes, original.writes.user_bytes);
    texts(&copy, "t").delete_range("a", 105..).unwrap();
    copy.compact().unwrap();
    fill(&fixture.texts(), "a", [110]);
    fixture.expect_everywhere("a", &Vec::from_iter(50..=110));
    assert_rows(&texts(&copy, "t"), "a", &Vec::from_iter(50..105));
}

#[test]
fn rows_in_a_copy_expire_when_they_would_have() {
    let (fixture, dest) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (t, second) = (fixture.texts(), Duration::from_secs(1));
    (1..=3_i32).for_each(|c| fill(&t.using_ttl(second * c.cast_unsigned()), "a", [c]));
    fixture.clock.advance(second);
    fixture.db.backup(dest.path()).unwrap();
    fixture.clock.rewind(second);
    let copy = texts(&fixture.options.open(dest.path()).unwrap(), "t");
    assert_rows(&copy, "a", &[2, 3]);
    fixture.clock.advance(2 * second);
    assert_rows(&copy, "a", &[3]);
}

#[test]
fn a_view_whose_files_have_been_removed_is_copied_from_what_it_holds() {
    for memory_maps in [true, false] {
        let (fixture, dest) = (with_rows_in_both_places(), tempfile::tempdir().unwrap());
        let options = fixture.options.clone().read_only(true).memory_maps(memory_maps);
        let view = options.open(fixture.path()).unwrap();
        fixture.db.drop_table("t").unwrap();
        assert_eq!(view.backup(dest.path()).unwrap().linked_bytes, 0);
        let copy = fixture.options.open(dest.path()).unwrap();
        assert_rows(&texts(&copy, "t"), "a", &Vec::from_iter(50..110));
    }
}

#[test]
fn rot_in_a_file_that_is_copied_fails_the_backup_and_nothing_is_left() {
    let (fixture, dest) = (with_rows_in_both_places(), tempfile::tempdir().unwrap());
    let file = files_ending(fixture.path(), "sst").remove(0);
    flip_a_bit(&file);
    let view = fixture.options.clone().read_only(true).open(fixture.path()).unwrap();
    fixture.db.drop_table("t").unwrap();
    let damage = format!("{} is damaged", file.display());
    assert_refused(view.backup(dest.path()), ErrorKind::Corruption, &damage);
    assert_eq!(files_of(dest.path()), [dest.path().join("widerow.lock")]);
    fixture.db.backup(dest.path()).unwrap();
}

#[test]
fn a_file_of_the_wrong_length_is_not_linked() {
    let (fixture, dest) = (with_rows_in_both_places(), tempfile::tempdir().unwrap());
    fs::write(files_ending(fixture.path(), "sst").remove(0), "short").unwrap();
    assert_refused(fixture.db.backup(dest.path()), ErrorKind::Corruption, "bytes long");
}

#[test]
fn a_destination_that_holds_anything_is_refused_and_left_alone() {
    let (fixture, dest) = (with_rows_in_both_places(), tempfile::tempdir().unwrap());
    let notes = dest.path().join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    assert_refused(fixture.db.backup(dest.path()), ErrorKind::AlreadyExists, "holds notes.txt");
    assert_refused(fixture.db.backup(&notes), ErrorKind::NotADatabase, "not a directory");
    assert_eq!(files_of(dest.path()), [notes]);

    assert_refused(fixture.db.backup(fixture.path()), ErrorKind::AlreadyExists, "new or empty");
    assert_rows(&fixture.texts(), "a", &Vec::from_iter(50..110));
    fixture.db.close().unwrap();
    assert_refused(fixture.db.backup(dest.path().join("new")), ErrorKind::Closed, "closed");
}
