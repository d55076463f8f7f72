//! tests/data/format-1 is a database that holds every feature of format version 1, as a crash left it, and
//! btree-1 is the same for the lab's B-tree. Both must open whole for ever.
//!
//! Each part is written twice: once to SSTables, and once more to the log. The files were made as below. That is
//! not to be done again: a new format gets a new directory.
//!
//! ```sh
//! WIDEROW_REWRITE_FORMAT=1 cargo test --test suite format::
//! ```

mod cql;
mod files;
mod models;
mod tables;

use std::fs;
use std::path::Path;
use std::time::Duration;

use widerow::lab::BTreeOptions;
use widerow::{Db, Options, admin};

use crate::fixture::{Fixture, Texts, copy_of, files_ending, files_of};

const HOUR: Duration = Duration::from_hours(1);
/// From the making of the tables to the writes, so that some cells have expired.
const SETTING_UP: Duration = Duration::from_mins(1);

/// Some cells live for an hour.
#[derive(Clone, Copy, PartialEq)]
enum Opened {
    AtOnce,
    AnHourLater,
}

fn texts(db: &Db, name: &str) -> Texts {
    db.table(name).open().unwrap()
}

/// The stored directory of this name. `write` makes it anew, if that was asked for.
fn stored(name: &str, write: impl FnOnce() -> tempfile::TempDir) -> tempfile::TempDir {
    let stored = Path::new("tests/data").join(name);
    if std::env::var_os("WIDEROW_REWRITE_FORMAT").is_some() {
        let written = write();
        _ = fs::remove_dir_all(&stored);
        fs::create_dir_all(&stored).unwrap();
        for file in files_of(written.path()) {
            fs::copy(&file, stored.join(file.file_name().unwrap())).unwrap();
        }
    }
    copy_of(&stored)
}

fn write_database() -> tempfile::TempDir {
    let fixture = Fixture::with(Options::new().memory_budget(4 << 20));
    let db = &fixture.db;
    let parts: [&dyn Fn(i32); 4] = [
        &files::create(&fixture),
        &tables::create(&fixture),
        &cql::create(db),
        &models::create(db),
    ];
    fixture.clock.advance(SETTING_UP);
    db.compact().unwrap();
    parts.iter().for_each(|write| write(0));
    db.flush().unwrap();
    parts.iter().for_each(|write| write(1));
    // For the background sync, and the empty record that tells of it.
    std::thread::sleep(Duration::from_secs(2));
    fixture.remains()
}

#[test]
fn a_database_in_format_version_1_opens_whole() {
    let (mut fixture, stored) = (Fixture::with(Options::new()), stored("format-1", write_database));
    assert!(files_ending(stored.path(), "log").len() >= 2);
    let report = admin::verify(stored.path(), |_| {}).unwrap();
    assert!(report.damage.is_empty() && report.commits > 0, "{report}");
    fixture.clock.advance(SETTING_UP);
    files::assert_shape(&fixture.options.clone().read_only(true).open(stored.path()).unwrap());
    fixture.move_to(copy_of(stored.path()));
    files::assert_settings_are_kept(&fixture.db);

    for opened in [Opened::AtOnce, Opened::AnHourLater] {
        fixture.move_to(copy_of(stored.path()));
        fixture.everywhere(|db| {
            files::assert_whole(db, opened);
            tables::assert_whole(db, opened);
            cql::assert_whole(db, opened);
            models::assert_whole(db, opened);
        });
        fixture.clock.advance(HOUR);
    }
}

#[test]
fn a_column_that_was_dropped_in_format_1_reaches_no_backup() {
    // A cell whose column has no name is printed with its number.
    let has_dropped_cell = |directory: &Path| {
        let mut has_it = false;
        for file in [files_ending(directory, "sst"), files_ending(directory, "log")].concat() {
            let note = |line: &str| {
                has_it |= line.contains('#') && line.contains("04:05:06");
                Ok::<_, widerow::Error>(())
            };
            admin::inspect(file, note).unwrap();
        }
        has_it
    };
    let (fixture, stored) = (Fixture::new(), stored("format-1", write_database));
    assert!(has_dropped_cell(stored.path()));
    let backup = tempfile::tempdir().unwrap();
    fixture
        .options
        .clone()
        .read_only(true)
        .open(stored.path())
        .unwrap()
        .backup(backup.path())
        .unwrap();
    assert!(!has_dropped_cell(backup.path()));
}

#[test]
fn a_btree_in_its_first_format_opens_whole() {
    // The last ones overflow their pages.
    let value = |key: u8| vec![key; if key < 198 { 50 } else { 9000 }];
    let stored = stored("btree-1", || {
        let directory = tempfile::tempdir().unwrap();
        let mut tree = BTreeOptions::new().open(directory.path()).unwrap();
        (0..199).for_each(|key| tree.put(&[key], &value(key)).unwrap());
        tree.checkpoint().unwrap();
        tree.put(&[199], &value(199)).unwrap();
        tree.delete(&[0]).unwrap();
        tree.delete_range(&[1][..]..&[10][..]).unwrap();
        copy_of(directory.path())
    });
    let mut tree = BTreeOptions::new().open(stored.path()).unwrap();
    for key in 0..200 {
        assert_eq!(tree.get(&[key]).unwrap().map(Vec::from), (key >= 10).then(|| value(key)));
    }
}
