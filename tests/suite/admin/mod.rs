//! `verify`, `repair` and `inspect`, on the real file system.

#[cfg(feature = "cql")]
mod inspect;
mod lengths;
mod repair;
mod strays;
mod tear;
mod value_files;
mod verify;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use widerow::admin::{self, Loss, Report};
use widerow::{Db, Durability, Options};

use crate::fixture::{Fixture, Texts, files_ending, files_of};

fn verify(path: &Path) -> Report {
    admin::verify(path, |_| {}).unwrap()
}

/// Repairs, and checks all that holds of every repair.
#[track_caller]
fn repair(directory: &Path) -> Report {
    let (foreseen, before) = (verify(directory), contents(directory));
    let report = admin::repair(directory, |_| {}).unwrap();
    assert_eq!(report.damage, foreseen.damage);
    assert_eq!(verify(directory).damage, []);

    let (originals, after) = (report.originals.as_ref().unwrap(), contents(directory));
    for (path, bytes) in before.iter().filter(|&(path, bytes)| after.get(path) != Some(bytes)) {
        assert_eq!(&fs::read(originals.join(path.file_name().unwrap())).ok(), bytes, "{path:?}");
    }
    assert_eq!(fs::read_to_string(originals.join("report.txt")).unwrap(), format!("{report}\n"));
    report
}

fn losses(report: &Report) -> Vec<Loss> {
    report.damage.iter().flat_map(|damage| damage.losses.clone()).collect()
}

fn rows(keys: impl IntoIterator<Item = i32>) -> Vec<(i32, String)> {
    keys.into_iter().map(|c| (c, value(c))).collect()
}

fn value(c: i32) -> String {
    format!("value {c:04}{:90}", "")
}

/// A closed database with the rows `0..rows` of partition `a` in one plain SSTable.
fn closed_with(rows: i32) -> (Fixture, PathBuf) {
    let options = Options::new().memory_budget(1 << 20).sync_interval(Duration::from_hours(1));
    let fixture = Fixture::with(options);
    let t = fixture.plain_texts();
    (0..rows).for_each(|c| t.put("a", c, &value(c)).unwrap());
    fixture.db.close().unwrap();
    let sstable = files_ending(fixture.path(), "sst").remove(0);
    (fixture, sstable)
}

/// What a crash leaves of the synced commits that `write` makes.
fn crashed_after(write: impl FnOnce(&Fixture, &Texts)) -> TempDir {
    let options =
        Options::new().durability(Durability::Sync).sync_interval(Duration::from_hours(1));
    let fixture = Fixture::with(options);
    write(&fixture, &fixture.texts());
    fixture.remains()
}

fn change(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Flips a bit of `text` in the newest log or SSTable that holds it, and returns the place.
fn spoil(directory: &Path, text: &str) -> (PathBuf, u64) {
    let find = |file: PathBuf| {
        let bytes = fs::read(&file).ok()?;
        Some((file, bytes.windows(text.len()).position(|bytes| bytes == text.as_bytes())?))
    };
    let (file, offset) = files_of(directory).into_iter().rev().find_map(find).unwrap();
    change(&file, |bytes| bytes[offset] ^= 1);
    (file, offset as u64)
}

/// Each file's bytes, and the names of directories.
fn contents(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    files_of(directory).into_iter().map(|path| (path.clone(), fs::read(path).ok())).collect()
}

fn rows_in(directory: &Path, table: &str) -> Vec<(i32, String)> {
    let table: Texts = Db::open(directory).unwrap().table(table).open().unwrap();
    table.partition("a").map(Result::unwrap).collect()
}
