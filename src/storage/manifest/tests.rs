//! What a crash may leave of a manifest's end, and what only rot can.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::records::without_tail;
use crate::{Db, ErrorKind, Options, Table, admin};

const MANIFEST: &str = "widerow.manifest";
const MIRROR: &str = "widerow.manifest.copy";

fn create(db: &Db, name: &str) {
    let _: Table<i32, (), i32> = db.table(name).partition_key("p").open().unwrap();
}

/// The bytes of a live manifest with the tables `a` and `b`, and then with `c` too.
fn before_and_after_a_change() -> [Vec<u8>; 2] {
    let directory = tempfile::tempdir().unwrap();
    let db = Db::open(directory.path()).unwrap();
    create(&db, "a");
    ["b", "c"].map(|name| {
        create(&db, name);
        fs::read(directory.path().join(MANIFEST)).unwrap()
    })
}

fn database(manifest: &[u8], mirror: &[u8]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(MANIFEST), manifest).unwrap();
    fs::write(directory.path().join(MIRROR), mirror).unwrap();
    directory
}

fn tables_in(path: &Path, is_read_only: bool) -> Result<String, ErrorKind> {
    let db = Options::new().read_only(is_read_only).open(path).map_err(|error| error.kind())?;
    Ok(db.table_names().concat())
}

fn damaged_files(path: &Path) -> Vec<String> {
    admin::verify(path, |_| ()).unwrap().damage.into_iter().map(|damage| damage.file).collect()
}

#[test]
fn a_change_that_a_crash_cut_short_is_whole_or_absent() {
    let [before, after] = before_and_after_a_change();
    assert!(after.starts_with(&before));
    for written in (before.len()..after.len() - 4).step_by(7) {
        let cut = |len: usize| [&after[..len], &vec![0; after.len() - len]].concat();
        for (manifest, mirror, tables) in
            [(cut(written), cut(before.len()), "ab"), (after.clone(), cut(written), "abc")]
        {
            let directory = database(&manifest, &mirror);
            assert_eq!(damaged_files(directory.path()), [""; 0]);
            for is_read_only in [true, false] {
                assert_eq!(tables_in(directory.path(), is_read_only).as_deref(), Ok(tables));
            }
            assert_eq!(fs::read(directory.path().join(MIRROR)).unwrap(), without_tail(&manifest));
        }
    }
}

#[test]
fn rot_in_any_change_is_damage_that_the_mirror_repairs() {
    let [before, after] = before_and_after_a_change();
    let flipped = (0..after.len()).step_by(11).map(|at| {
        let mut bytes = after.clone();
        bytes[at] ^= 1;
        bytes
    });
    for rotten in flipped.chain([before]) {
        let directory = database(&rotten, &after);
        for is_read_only in [true, false] {
            assert_eq!(tables_in(directory.path(), is_read_only), Err(ErrorKind::Corruption));
        }
        assert_eq!(damaged_files(directory.path()), [MANIFEST]);
        admin::repair(directory.path(), |_| ()).unwrap();
        assert_eq!(tables_in(directory.path(), false).as_deref(), Ok("abc"));
    }
}

#[test]
fn rot_before_the_last_change_of_the_mirror_is_reported_and_costs_nothing() {
    let [before, after] = before_and_after_a_change();
    let mut rotten = after.clone();
    rotten[before.len() - 10] ^= 1;
    let directory = database(&after, &rotten);
    assert_eq!(damaged_files(directory.path()), [MIRROR]);
    assert_eq!(tables_in(directory.path(), false).as_deref(), Ok("abc"));
}

#[test]
fn rot_before_the_last_change_is_refused_even_without_a_mirror() {
    let [before, mut after] = before_and_after_a_change();
    after[before.len() - 10] ^= 1;
    let directory = database(&after, &[]);
    assert_eq!(tables_in(directory.path(), false), Err(ErrorKind::Corruption));
}

#[test]
fn a_manifest_with_changes_ends_in_the_checksum_that_every_release_looks_for() {
    for bytes in before_and_after_a_change() {
        let (covered, crc) = bytes.split_last_chunk().unwrap();
        assert_eq!(crc32fast::hash(covered).to_le_bytes(), *crc);
    }
}
