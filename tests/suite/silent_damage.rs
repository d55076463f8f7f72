//! Damage must not pass unseen into a write or a backup, and work that fails on it must say so.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use widerow::{Db, ErrorKind, Options, Result, Table};

use crate::fixture::{Fixture, STRATEGIES, assert_refused, files_ending, fill};

/// Flips a bit of the first SSTable's first `bytes`, in place, so that a mapping shows it.
fn rot(directory: &Path, bytes: &[u8]) {
    let path = &files_ending(directory, "sst")[0];
    let at = fs::read(path).unwrap().windows(bytes.len()).position(|own| own == bytes).unwrap();
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .write_all_at(&[bytes[0] ^ 1], at as u64)
        .unwrap();
}

#[test]
fn rot_after_a_first_read_fails_each_read_that_feeds_a_write() {
    const BALANCE: i64 = 0x1122_3344_5566_7788;
    type Balances = Table<String, i32, i64>;
    let writes: [fn(&Db, &Balances) -> Result<()>; 5] = [
        |_, t| t.increment("a", 1, "value", 1).map(drop),
        |_, t| t.compare_and_set("a", 1, Some(&BALANCE), None).map(drop),
        |_, t| t.update("a", 1).only_if("value", BALANCE).set("value", 0).commit(),
        |db, t| db.transaction()?.read(t)?.get("a", 1).map(drop),
        |db, t| db.transaction()?.read(t)?.partition("a").next().unwrap().map(drop),
    ];
    for write in writes {
        let fixture = Fixture::new();
        let t: Balances = fixture.builder("t").open().unwrap();
        t.put("a", 1, &BALANCE).and_then(|()| fixture.db.flush()).unwrap();
        assert_eq!(t.get("a", 1).unwrap(), Some(BALANCE));
        rot(fixture.path(), &BALANCE.to_be_bytes());
        assert_refused(write(&fixture.db, &t), ErrorKind::Corruption, "checksum");
    }
}

#[test]
fn a_damaged_database_is_not_backed_up_even_by_links() {
    let fixture = Fixture::new();
    fixture.texts().put("a", 1, &"precious".into()).and_then(|()| fixture.db.flush()).unwrap();
    rot(fixture.path(), b"precious");
    let copy = tempfile::tempdir().unwrap();
    let source = fixture.path().display().to_string();
    assert_refused(fixture.db.backup(copy.path()), ErrorKind::Corruption, &source);
    assert!(files_ending(copy.path(), "sst").is_empty());
}

#[test]
fn a_failing_compaction_shows_in_other_processes_until_it_succeeds() {
    let fixture = Fixture::new();
    let seen =
        || Options::new().read_only(true).open(fixture.path()).unwrap().stats().background_error;
    let t = STRATEGIES[0](fixture.builder("t")).open().unwrap();
    t.put("a", 1, &"precious".to_owned()).and_then(|()| fixture.db.flush()).unwrap();
    assert_eq!(seen(), None);
    rot(fixture.path(), b"precious");
    for _ in 0..2 {
        fill(&t, "a", 0..3);
        fixture.db.flush().unwrap();
    }
    assert_refused(fixture.db.settle(), ErrorKind::Corruption, "checksum");
    assert!(seen().is_some_and(|error| error.contains("checksum")));

    rot(fixture.path(), b"qrecious");
    fixture.db.settle().unwrap();
    assert_eq!(seen(), None);
}
