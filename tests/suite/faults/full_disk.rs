//! A disk that really is full. A SIGBUS would end the test's process, and so fail it.

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;
use std::time::Duration;

use widerow::{Durability, ErrorKind, Options, Result};

use super::journal::{COMMITS_PER_MEMTABLE, Counts, Journal, WRITERS, on_each_writer, small};
use super::mount::{FileSystem, Mount};
use crate::fixture::{assert_refused, wait_until};

type Work = fn(&Journal) -> Result<()>;

/// What to do while there is room, what then needs more, and the file that it needs it for.
const STAGES: [(Work, Work, &str); 5] = [
    (|journal| journal.db.flush(), |journal| journal.extend(1), ".log"),
    // These commits first fill the segment that was mapped while there was room.
    (|journal| journal.extend(1), |journal| journal.extend(100_000), ".log"),
    // Too few to have the background make a spare segment, whose room could come free later.
    (|journal| journal.extend(10), |journal| journal.db.flush(), ".sst"),
    (|journal| journal.db.flush(), |journal| journal.db.compact(), ".sst"),
    (|journal| journal.db.flush(), |journal| journal.db.drop_table("recent"), "manifest"),
];

fn fill_at_each_stage(mount: Mount) {
    let (options, directory) = (Options::new().memory_budget(16 << 20), mount.path("db"));
    for memory_maps in [true, false] {
        let options = options.clone().memory_maps(memory_maps);
        for (prepare, needs_room, file) in STAGES {
            let journal = Journal::open(&options, &directory);
            prepare(&journal).and_then(|()| journal.db.settle()).unwrap();
            let ballast = mount.fill();
            assert_refused(needs_room(&journal), ErrorKind::StorageFull, file);
            let before = journal.audit();
            drop(ballast);

            journal.extend(WRITERS as i64).and_then(|()| journal.db.compact()).unwrap();
            assert_eq!(journal.db.stats().background_error, None);
            drop(journal);
            assert_eq!(Journal::open(&options, &directory).audit(), before.map(|count| count + 1));
        }
    }
}

fn close_and_recover_without_room(mount: Mount) {
    let directory = mount.path("unclosed");
    let journal = Journal::open(&small(), &directory);
    journal.extend(COMMITS_PER_MEMTABLE + 50).and_then(|()| journal.db.settle()).unwrap();
    let (before, ballast) = (journal.audit(), mount.fill());
    assert_refused(journal.db.close(), ErrorKind::StorageFull, "unclosed");
    drop(journal);

    let journal = Journal::open(&small(), &directory);
    assert_eq!(journal.audit(), before);
    assert_refused(journal.extend(1), ErrorKind::StorageFull, "unclosed");
    drop(ballast);
    journal.extend(WRITERS as i64).and_then(|()| journal.db.close()).unwrap();
    assert_eq!(Journal::open(&small(), &directory).audit(), before.map(|count| count + 1));
}

/// The disk fills and empties under four writers, at whatever the background is doing.
fn fill_under_load(mount: Mount) {
    let journal = Journal::open(&small(), &mount.path("db"));
    let (committed, refusals): ([AtomicI64; WRITERS], AtomicI64) = Default::default();
    let counts = || -> Counts { committed.each_ref().map(|count| count.load(Relaxed)) };
    let done = AtomicBool::new(false);
    let write = |writer: usize| {
        while !done.load(Relaxed) {
            let durability = if writer == 0 { Durability::Sync } else { Durability::Process };
            match journal.append(writer, durability) {
                Ok(count) => committed[writer].store(count, Relaxed),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
                    refusals.fetch_add(1, Relaxed);
                    thread::sleep(Duration::from_millis(1));
                }
            }
        }
    };
    let fill_and_free = || {
        for _ in 0..10 {
            let (refused, ballast) = (refusals.load(Relaxed), mount.fill());
            wait_until("writes are refused", || {
                // What a flush or a compaction has freed is taken too.
                ballast.top_up();
                refusals.load(Relaxed) > refused + 10
            });
            let before = journal.audit();
            drop(ballast);
            wait_until("writes resume", || {
                counts().iter().zip(before).all(|(&now, before)| now > before + 20)
            });
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| on_each_writer(write));
        let outcome = scope.spawn(fill_and_free).join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    journal.db.close().unwrap();
    assert_eq!(Journal::open(&small(), &mount.path("db")).audit(), counts());
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_tmpfs_refuses_the_log_a_flush_a_compaction_and_the_manifest_in_turn() {
    FileSystem::Tmpfs.run(fill_at_each_stage);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_ext4_refuses_the_log_a_flush_a_compaction_and_the_manifest_in_turn() {
    FileSystem::Ext4.run(fill_at_each_stage);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_disk_can_be_closed_recovered_and_read() {
    FileSystem::Ext4.run(close_and_recover_without_room);
}

/// The copy shares the log's blocks, so a write to one that it has already needs a new one.
#[test]
#[ignore = "needs root, to mount a file system"]
fn a_full_xfs_is_an_error_even_after_the_live_log_was_copied() {
    FileSystem::Xfs.run(|mount| {
        let journal = Journal::open(&Options::new(), &mount.path("db"));
        journal.extend(1).unwrap();
        let mut copy = Command::new("cp");
        copy.args(["-r", "--reflink=always"]).args([mount.path("db"), mount.path("copy")]);
        assert!(copy.status().unwrap().success());
        let ballast = mount.fill();
        assert_refused(journal.extend(100_000), ErrorKind::StorageFull, ".log");
        let before = journal.audit();
        drop(ballast);
        journal.extend(WRITERS as i64).unwrap();
        assert_eq!(journal.audit(), before.map(|count| count + 1));
    });
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_tmpfs() {
    FileSystem::Tmpfs.run(fill_under_load);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_ext4() {
    FileSystem::Ext4.run(fill_under_load);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_xfs() {
    FileSystem::Xfs.run(fill_under_load);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_btrfs() {
    FileSystem::Btrfs.run(fill_under_load);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_overlay() {
    FileSystem::Overlay(&FileSystem::Ext4).run(fill_under_load);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn writers_outlast_a_full_xfs_without_reflinks() {
    FileSystem::XfsWithoutReflinks.run(fill_under_load);
}

fn is_log_mapped(mount: &Mount) -> bool {
    let journal = Journal::open(&Options::new(), &mount.path("db"));
    journal.extend(1).unwrap();
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().any(|line| line.ends_with(".log"))
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn the_log_is_mapped_on_an_overlay_that_cannot_share_blocks() {
    FileSystem::Overlay(&FileSystem::Ext4).run(|mount| assert!(is_log_mapped(&mount)));
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn the_log_is_not_mapped_on_an_overlay_that_can_share_blocks() {
    FileSystem::Overlay(&FileSystem::Xfs).run(|mount| assert!(!is_log_mapped(&mount)));
}
