//! A database is the directory that was opened, it has one writer, and it is no more open than it was made.

#![allow(unsafe_code, reason = "only libc can fork")]

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use widerow::{Db, ErrorKind, Options, admin};

use crate::faults::process::isolated;
use crate::fixture::{Texts, assert_refused, assert_rows, files_ending, files_of, fill};

fn texts(db: &Db) -> Texts {
    db.table("t").partition_key("p").clustering_key("c").open().unwrap()
}

/// Makes or opens a database, adds a row and closes it.
fn add_row(path: &Path, c: i32) {
    fill(&texts(&Db::open(path).unwrap()), "a", [c]);
}

fn assert_holds(path: &Path, rows: &[i32]) {
    assert_rows(&texts(&Options::new().read_only(true).open(path).unwrap()), "a", rows);
}

fn mode_of(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

fn set_modes(directory: &Path, own: u32, of_files: u32) {
    fs::set_permissions(directory, Permissions::from_mode(own)).unwrap();
    for file in files_of(directory) {
        fs::set_permissions(file, Permissions::from_mode(of_files)).unwrap();
    }
}

#[test]
fn a_writer_stays_with_its_directory_when_a_link_is_repointed_or_the_directory_renamed() {
    let home = tempfile::tempdir().unwrap();
    let [first, second, moved, link] =
        ["first", "second", "moved", "link"].map(|name| home.path().join(name));
    add_row(&first, 1);
    add_row(&second, 9);
    symlink(&first, &link).unwrap();
    let db = Options::new().memory_maps(false).open(&link).unwrap();
    fs::remove_file(&link).and_then(|()| symlink(&second, &link)).unwrap();
    fill(&texts(&db), "a", [2]);
    db.flush().unwrap();
    fs::rename(&first, &moved).and_then(|()| fs::rename(&second, &first)).unwrap();
    fill(&texts(&db), "a", [3]);
    db.compact().and_then(|()| db.close()).unwrap();
    assert_holds(&moved, &[1, 2, 3]);
    assert_holds(&first, &[9]);
}

#[test]
fn removing_the_lock_file_lets_no_second_writer_in() {
    let directory = tempfile::tempdir().unwrap();
    let _db = Db::open(directory.path()).unwrap();
    fs::remove_file(directory.path().join("widerow.lock")).unwrap();
    assert_refused(Db::open(directory.path()), ErrorKind::InUse, "in use");
    assert_refused(admin::repair(directory.path(), |_| {}), ErrorKind::InUse, "in use");
}

#[test]
fn a_writer_of_release_0_1_and_one_of_today_exclude_each_other() {
    let directory = tempfile::tempdir().unwrap();
    let db = Db::open(directory.path()).unwrap();
    // This is all that release 0.1 locks.
    let old_writer = File::open(directory.path().join("widerow.lock")).unwrap();
    assert!(old_writer.try_lock().is_err());
    db.close().unwrap();
    old_writer.try_lock().unwrap();
    assert_refused(Db::open(directory.path()), ErrorKind::InUse, "in use");
    old_writer.unlock().unwrap();
    Db::open(directory.path()).unwrap();
}

/// Runs `child` in a forked process, which ends with it. Returns a call that waits for it to succeed.
fn fork(child: impl FnOnce()) -> impl FnOnce() {
    // SAFETY: the test is alone in its process, and the child ends without returning to the harness.
    match unsafe { libc::fork() } {
        0 => {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(outcome.is_err().into()) }
        }
        id => move || {
            let mut status = -1;
            // SAFETY: `status` outlives the call.
            unsafe { libc::waitpid(id, &raw mut status, 0) };
            assert_eq!(status, 0);
        },
    }
}

#[test]
fn a_forked_child_can_neither_write_nor_unlock_its_parents_database() {
    isolated(&[], || {
        let directory = tempfile::tempdir().unwrap();
        let mut db = Some(Db::open(directory.path()).unwrap());
        fill(&texts(db.as_ref().unwrap()), "a", [1]);
        let mut table = db.as_ref().map(texts);
        fork(|| {
            let put = table.take().unwrap().put("a", 7, &String::new());
            assert_refused(put, ErrorKind::Closed, "forked");
            drop(db.take());
            assert_holds(directory.path(), &[1]);
        })();
        assert_refused(Db::open(directory.path()), ErrorKind::InUse, "in use");
        fill(&table.unwrap(), "a", [2]);
        assert_holds(directory.path(), &[1, 2]);
    });
}

#[test]
fn an_idle_child_does_not_keep_a_dead_parents_database_in_use() {
    isolated(&[], || {
        let directory = tempfile::tempdir().unwrap();
        let (mut idle, wake) = io::pipe().unwrap();
        let (mut started, has_started) = io::pipe().unwrap();
        let mut pipes = Some((wake, has_started));
        fork(|| {
            let db = Db::open(directory.path()).unwrap();
            fill(&texts(&db), "a", [1]);
            _ = fork(|| {
                pipes.take();
                _ = idle.read(&mut [0]);
            });
            std::mem::forget(db);
        })();
        let (_wake, has_started) = pipes.unwrap();
        drop(has_started);
        assert_eq!(started.read(&mut [0]).unwrap(), 0);
        add_row(directory.path(), 2);
        assert_holds(directory.path(), &[1, 2]);
    });
}

#[test]
fn a_new_database_is_private_and_new_files_take_the_manifests_mode() {
    let home = tempfile::tempdir().unwrap();
    let path = &home.path().join("db");
    add_row(path, 1);
    assert_eq!(mode_of(path), 0o700);
    assert!(files_of(path).iter().all(|file| mode_of(file) == 0o600));

    set_modes(path, 0o770, 0o660);
    let db = Db::open(path).unwrap();
    fill(&texts(&db), "a", [2]);
    db.compact().unwrap();
    fill(&texts(&db), "a", [3]);
    assert!(files_of(path).iter().all(|file| mode_of(file) == 0o660));
}

#[test]
fn a_backup_is_private_whatever_shelters_its_source() {
    let home = tempfile::tempdir().unwrap();
    let [path, new, empty] = ["db", "new", "empty"].map(|name| home.path().join(name));
    add_row(&path, 1);
    set_modes(&path, 0o755, 0o644);
    fs::create_dir(&empty).unwrap();
    set_modes(&empty, 0o755, 0);
    for copy in [new, empty] {
        assert!(Db::open(&path).unwrap().backup(&copy).unwrap().linked_bytes > 0);
        assert_eq!([mode_of(&copy), mode_of(&copy.join("widerow.manifest"))], [0o700, 0o600]);
    }
}

#[test]
fn what_root_writes_repairs_or_copies_stays_the_owners() {
    const NOBODY: u32 = 65_534;
    let home = tempfile::tempdir().unwrap();
    let [path, copy] = ["db", "copy"].map(|name| home.path().join(name));
    fs::create_dir(&path).unwrap();
    if chown(&path, Some(NOBODY), Some(NOBODY)).is_err() {
        return println!("SKIPPED: only root can give a directory away");
    }
    add_row(&path, 1);
    Db::open(&path).unwrap().backup(&copy).unwrap();
    fs::remove_file(&files_ending(&path, "sst")[0]).unwrap();
    let aside = admin::repair(&path, |_| {}).unwrap().originals.unwrap();
    for file in
        [&path, &copy, &aside].into_iter().flat_map(|path| files_of(path)).chain([copy.clone()])
    {
        let found = fs::metadata(&file).unwrap();
        assert_eq!([found.uid(), found.gid()], [NOBODY; 2], "{file:?}");
    }
}
