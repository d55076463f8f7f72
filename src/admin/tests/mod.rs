//! Damage that takes the crate's insides to make: files whose checksums hold though their contents
//! are wrong.

mod failing;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Report, directory_at, repair, verify};
use crate::codec::placed_checksum;
use crate::storage::raw::manifest::{self, ManifestState, PendingManifest, Run};
use crate::{Compression, Db, ErrorKind, Table};

const ROWS: i32 = 300;
// The kinds of blocks.
const ROW_BLOCK: u8 = 0xf5;
const ROW_INDEX: u8 = 0xf6;
const FILTER: u8 = 0xf9;
const LAYOUT: u8 = 0xfb;

fn table(db: &Db) -> Table<i32, (), String> {
    db.table("t").partition_key("k").compression(Compression::Never).open().unwrap()
}

/// A closed database whose rows lie in `files` SSTables that overlap.
fn database(files: i32) -> TempDir {
    database_of_width(files, 100)
}

/// Only wide rows have checksums of their own.
fn database_of_width(files: i32, width: usize) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for file in 0..files {
        let db = Db::open(directory.path()).unwrap();
        let keys = (0..ROWS).filter(|k| k % files == file);
        keys.for_each(|k| table(&db).put(k, (), &format!("row {k:<width$}")).unwrap());
    }
    directory
}

fn rows_in(path: &Path) -> u64 {
    let table = table(&Db::open(path).unwrap());
    let found = (0..ROWS).filter(|k| table.get(k, ()).unwrap().is_some()).count();
    assert_eq!(table.scan().map(Result::unwrap).count(), found);
    found as u64
}

/// Expects one problem, and repairs it.
#[track_caller]
fn mend(path: &Path, problem: &str) -> Report {
    let report = repair(path, |_| {}).unwrap();
    assert!(matches!(&report.damage[..], [only] if only.problem.contains(problem)), "{report}");
    assert_eq!(verify(path, |_| {}).unwrap().damage, []);
    assert_eq!(rows_in(path) + report.lost_rows, ROWS as u64);
    report
}

/// Edits the payload of the first block of a kind in the only SSTable, and renews its checksum.
fn forge(path: &Path, kind: u8, edit: impl FnOnce(&mut [u8])) {
    let directory = directory_at(path).unwrap();
    let (catalog, _) = manifest::read(&directory).unwrap();
    let (name, _) = catalog.files().next().unwrap();
    let (mut bytes, mut start) = (fs::read(directory.path_of(name)).unwrap(), 0);
    let end_of = |bytes: &[u8], start: usize| {
        start + 11 + u32::from_le_bytes(bytes[start + 3..][..4].try_into().unwrap()) as usize
    };
    while bytes[start + 2] != kind {
        start = end_of(&bytes, start) + 4;
    }
    let end = end_of(&bytes, start);
    edit(&mut bytes[start + 11..end]);
    let crc = placed_checksum(name.number().unwrap().0, start as u64, &bytes[start..end]);
    bytes[end..][..4].copy_from_slice(&crc.to_le_bytes());
    fs::write(directory.path_of(name), bytes).unwrap();
}

fn edit_catalog(path: &Path, edit: impl FnOnce(&mut ManifestState)) {
    let directory = directory_at(path).unwrap();
    let (mut catalog, _) = manifest::read(&directory).unwrap();
    edit(&mut catalog);
    PendingManifest::write(&directory, &catalog).unwrap().publish().unwrap();
}

fn runs(catalog: &mut ManifestState) -> &mut Vec<Run> {
    &mut catalog.tables.values_mut().next().unwrap().runs
}

#[test]
fn a_wrong_index_filter_or_layout_is_found_and_costs_no_row() {
    let flip_last: fn(&mut [u8]) = |payload| *payload.last_mut().unwrap() ^= 1;
    for (kind, edit, problem) in [
        (ROW_INDEX, flip_last, "an index does not match"),
        (FILTER, |payload| payload[..64].fill(0), "the filter hides a key"),
        (LAYOUT, flip_last, "the footer does not match"),
    ] {
        let directory = database(1);
        forge(directory.path(), kind, edit);
        assert_eq!(mend(directory.path(), problem).lost_rows, 0);
    }
}

#[test]
fn a_row_that_is_out_of_order_or_breaks_its_schema_costs_only_itself() {
    let invalid_text: fn(&mut [u8]) = |payload| *payload.last_mut().unwrap() = 0xff;
    let repeated_key: fn(&mut [u8]) = |payload| {
        let heads = 3 + usize::from(payload[2]);
        payload.copy_within(heads..heads + 4, heads + 4);
    };
    for (edit, problem) in [(invalid_text, "does not decode"), (repeated_key, "out of order")] {
        let directory = database_of_width(1, 3);
        forge(directory.path(), ROW_BLOCK, edit);
        assert_eq!(mend(directory.path(), problem).lost_rows, 1);
    }
}

#[test]
fn wrong_facts_in_the_manifest_are_found_and_put_right() {
    let directory = database(1);
    edit_catalog(directory.path(), |catalog| {
        let file = Arc::make_mut(&mut runs(catalog)[0].files[0]);
        file.end.clone_from(&file.start);
    });
    mend(directory.path(), "not what the manifest says");
}

#[test]
fn files_of_a_run_that_overlap_are_found_and_parted() {
    let directory = database(2);
    edit_catalog(directory.path(), |catalog| {
        let second = runs(catalog).remove(1);
        runs(catalog)[0].files.extend(second.files);
    });
    mend(directory.path(), "files overlap");
}

#[test]
fn a_manifest_that_contradicts_itself_is_not_gone_by() {
    let directory = database(1);
    edit_catalog(directory.path(), |catalog| catalog.last_file.0 = 0);
    let found = verify(directory.path(), |_| {}).unwrap();
    assert_eq!(found.damage[0].problem, "it contradicts itself");
    assert_eq!(repair(directory.path(), |_| {}).unwrap_err().kind(), ErrorKind::Corruption);
}
