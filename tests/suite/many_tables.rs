//! The small SSTables of many tables share compound files. The crash fuzzer has those too.

use std::fs;
use std::path::Path;

use widerow::compaction::Leveled;
use widerow::{Compression, Db, ErrorKind, Options, admin};

use crate::fixture::{Fixture, Texts, files_ending};

const TABLES: usize = 40;

fn value(table: usize, c: i32) -> String {
    format!("value {c} of table {table}.")
}

fn open(db: &Db, table: usize) -> Texts {
    let builder = db.table(&format!("t{table}")).partition_key("p").clustering_key("c");
    builder
        .compression(Compression::Never)
        .compaction(Leveled::default().follows_reads(false))
        .open()
        .unwrap()
}

/// Each table has so many rows, each from another flush.
fn with_rows(rows: i32) -> Fixture {
    let fixture = Fixture::with(Options::new());
    let tables = Vec::from_iter((0..TABLES).map(|table| open(&fixture.db, table)));
    for c in 0..rows {
        tables.iter().enumerate().for_each(|(n, table)| table.put("a", c, &value(n, c)).unwrap());
        fixture.db.flush().unwrap();
    }
    fixture.db.settle().unwrap();
    fixture
}

#[track_caller]
fn assert_tables(db: &Db, tables: impl IntoIterator<Item = usize>, rows: i32) {
    for table in tables {
        let found: Vec<_> = open(db, table).partition("a").map(Result::unwrap).collect();
        assert_eq!(found, Vec::from_iter((0..rows).map(|c| (c, value(table, c)))));
    }
}

fn position_of(text: &str, bytes: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}

fn is_on_disk(directory: &Path, text: &str) -> bool {
    let files = files_ending(directory, "sst");
    files.iter().any(|file| position_of(text, &fs::read(file).unwrap()).is_some())
}

#[test]
fn a_flush_of_many_small_tables_writes_one_file_and_their_merges_few() {
    assert_eq!(files_ending(with_rows(3).path(), "sst").len(), 3);
    let mut fixture = with_rows(12);
    let (stats, files) = (fixture.db.stats(), files_ending(fixture.path(), "sst"));
    assert!(stats.tables.iter().all(|table| table.usage.writes.compaction_bytes > 0));
    assert!(files.len() < TABLES, "{files:?}");
    let on_disk: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    assert_eq!(stats.total.space.sstable_bytes + stats.total.space.pinned_bytes, on_disk);
    fixture.everywhere(|db| assert_tables(db, 0..TABLES, 12));
}

#[test]
fn what_is_dropped_truncated_or_compacted_away_leaves_the_shared_files() {
    let erasures: [fn(&Db); 3] = [
        |db| db.drop_table("t0").unwrap(),
        |db| open(db, 0).truncate().unwrap(),
        |db| open(db, 0).delete_partition("a").and_then(|()| open(db, 0).compact()).unwrap(),
    ];
    for erase in erasures {
        let mut fixture = with_rows(2);
        assert!(is_on_disk(fixture.path(), "of table 0."));
        erase(&fixture.db);
        let copy = tempfile::tempdir().unwrap();
        fixture.db.backup(copy.path()).unwrap();
        assert!(!is_on_disk(copy.path(), "of table 0."));
        assert_tables(&Db::open(copy.path()).unwrap(), 1..TABLES, 2);

        fixture.crash();
        fixture.db.settle().unwrap();
        assert!(!is_on_disk(fixture.path(), "of table 0."));
        assert_eq!(fixture.db.stats().total.space.pinned_bytes, 0);
        assert_tables(&fixture.db, 1..TABLES, 2);
    }
}

#[test]
fn one_quiet_table_does_not_keep_the_space_of_the_others() {
    let fixture = with_rows(1);
    let first = files_ending(fixture.path(), "sst").remove(0);
    for c in 1..4 {
        (1..TABLES)
            .for_each(|table| open(&fixture.db, table).put("a", c, &value(table, c)).unwrap());
        fixture.db.flush().unwrap();
    }
    fixture.db.settle().unwrap();
    assert!(!first.exists());
    assert_tables(&fixture.db, [0], 1);
}

#[test]
fn a_backup_links_a_compound_file_once_whatever_follows_its_last_member() {
    let (fixture, copy) = (with_rows(1), tempfile::tempdir().unwrap());
    let path = files_ending(fixture.path(), "sst").remove(0);
    let len = path.metadata().unwrap().len();
    fs::File::options().write(true).open(path).unwrap().set_len(len + 10).unwrap();
    assert_eq!(admin::verify(fixture.path(), |_| {}).unwrap().damage, []);
    assert_eq!(fixture.db.backup(copy.path()).unwrap().linked_bytes, len);
    assert_tables(&Db::open(copy.path()).unwrap(), 0..TABLES, 1);
}

#[test]
fn damage_to_a_compound_file_costs_only_the_members_that_it_strikes() {
    let last = TABLES - 1;
    for truncates in [false, true] {
        let mut fixture = with_rows(1);
        fixture.db.close().unwrap();
        let file = files_ending(fixture.path(), "sst").remove(0);
        let mut bytes = fs::read(&file).unwrap();
        let at = position_of(&value(last, 0), &bytes).unwrap();
        if truncates {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1
        }
        fs::write(&file, &bytes).unwrap();

        fixture.reopen();
        assert_eq!(open(&fixture.db, last).get("a", 0).unwrap_err().kind(), ErrorKind::Corruption);
        assert_tables(&fixture.db, 0..last, 1);
        fixture.db.close().unwrap();

        let report = admin::repair(fixture.path(), |_| {}).unwrap();
        assert!(report.damage.iter().all(|damage| damage.table == Some(format!("t{last}"))));
        assert_eq!((report.lost_rows, report.rows), (1, last as u64));
        assert_eq!(
            fs::read(report.originals.unwrap().join(file.file_name().unwrap())).unwrap(),
            bytes
        );
        assert_eq!(admin::verify(fixture.path(), |_| {}).unwrap().damage, []);
        fixture.reopen();
        assert_tables(&fixture.db, [last], 0);
        fixture.everywhere(|db| assert_tables(db, 0..last, 1));
    }
}

#[cfg(feature = "cql")]
#[test]
fn a_compound_file_is_inspected_and_verified_with_or_without_a_manifest() {
    let fixture = with_rows(1);
    fixture.db.close().unwrap();
    let file = files_ending(fixture.path(), "sst").remove(0);
    for has_manifest in [true, false] {
        if !has_manifest {
            for name in ["widerow.manifest", "widerow.manifest.copy"] {
                fs::remove_file(fixture.path().join(name)).unwrap();
            }
        }
        let mut text = String::new();
        let print = |line: &str| {
            text += line;
            Ok::<_, widerow::Error>(())
        };
        assert_eq!(admin::inspect(&file, print).unwrap(), 0);
        assert_eq!(text.matches("block of the footer").count(), TABLES, "{text}");
        assert_eq!(text.contains("an SSTable of table t7"), has_manifest);
        let report = admin::verify(fixture.path(), |_| {}).unwrap();
        assert_eq!(report.rows, TABLES as u64);
        assert!(report.damage.iter().all(|damage| !damage.file.ends_with("sst")));
    }
}
