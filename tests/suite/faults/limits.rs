//! A process at its limits: few descriptors or none, and files that may not grow.

use std::fs::File;

use rustix::process::Resource;
use widerow::{Durability, ErrorKind, Options};

use super::journal::{COMMITS_PER_MEMTABLE, Journal, assert_holds, small};
use super::process::{isolated, limit};
use crate::fixture::{Fixture, NEVER, Texts, assert_refused, assert_rows, files_ending, fill};

/// Makes a write past the limit fail, where it would end the process.
const IGNORING_XFSZ: &[&str] = &["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"];

/// A table in which each of `files` rows has a file of its own.
fn scattered(memory_maps: bool, files: i32) -> (Fixture, Texts) {
    let fixture = Fixture::with(small().memory_maps(memory_maps));
    let t: Texts = NEVER(fixture.builder("t")).open().unwrap();
    for c in 0..files {
        fill(&t, "a", [c]);
        fixture.db.flush().unwrap();
    }
    assert_eq!(files_ending(fixture.path(), "sst").len(), files as usize);
    (fixture, t)
}

fn scan_and_compact_many_files(descriptors: u64, files: i32) {
    isolated(&[], || {
        limit(Resource::Nofile, Some(descriptors));
        for memory_maps in [true, false] {
            let (mut fixture, t) = scattered(memory_maps, files);
            assert_rows(&t, "a", &(0..files).collect::<Vec<_>>());
            fill(&t, "a", [files]);
            fixture.db.compact().unwrap();
            fixture.reopen();
            assert_rows(&fixture.texts(), "a", &(0..=files).collect::<Vec<_>>());
        }
    });
}

#[test]
fn sixteen_descriptors_serve_many_more_files() {
    scan_and_compact_many_files(16, 50);
}

#[test]
#[ignore = "slow"]
fn sixty_four_descriptors_serve_two_thousand_files() {
    scan_and_compact_many_files(64, 2_000);
}

#[test]
fn without_descriptors_calls_fail_cleanly_and_work_again_once_some_are_free() {
    isolated(&[], || {
        limit(Resource::Nofile, Some(64));
        for memory_maps in [true, false] {
            let mut fixture = Fixture::with(small().memory_maps(memory_maps));
            Journal::of(fixture.db.clone()).unwrap().extend(3 * COMMITS_PER_MEMTABLE).unwrap();
            fixture.reopen();
            let journal = Journal::of(fixture.db.clone()).unwrap();
            fixture.db.settle().unwrap();

            let hoard: Vec<_> = std::iter::from_fn(|| File::open(fixture.path()).ok()).collect();
            // An error in opening a file is neither damage nor an absent row.
            assert_refused(journal.extend(1), ErrorKind::Io, "open files");
            assert_refused(fixture.db.exact_stats(), ErrorKind::Io, "open files");
            assert_refused(fixture.db.drop_table("recent"), ErrorKind::Io, "open files");
            drop(hoard);

            journal.extend(COMMITS_PER_MEMTABLE).unwrap();
            fixture.everywhere(|db| {
                let counts = Journal::of(db.clone()).unwrap().audit();
                assert_eq!(counts.iter().sum::<i64>(), 4 * COMMITS_PER_MEMTABLE);
            });
        }
    });
}

#[test]
fn a_short_write_to_the_log_fails_its_commit_and_costs_no_other() {
    isolated(IGNORING_XFSZ, || {
        for (memory_maps, durability) in [(true, Durability::Sync), (false, Durability::Process)] {
            let mut fixture = Fixture::with(Options::new().memory_maps(memory_maps));
            let journal = Journal::of(fixture.db.clone()).unwrap();
            let mut committed = journal.append(0, durability).unwrap();

            // The segment is allocated already, and a record comes to straddle the limit.
            limit(Resource::Fsize, Some(10 << 10));
            let failure = std::iter::repeat_with(|| journal.append(0, durability))
                .find_map(|outcome| outcome.map(|count| committed = count).err());
            assert_refused(Err::<(), _>(failure.unwrap()), ErrorKind::Io, ".log");
            limit(Resource::Fsize, None);
            let torn = Journal::open(&fixture.options, fixture.remains().path()).audit();
            assert_eq!((torn[0], journal.audit()[0]), (committed, committed));

            assert_eq!(journal.append(0, Durability::Sync).unwrap(), committed + 1);
            fixture.crash();
            assert_eq!(Journal::of(fixture.db.clone()).unwrap().audit()[0], committed + 1);
        }
    });
}

#[test]
fn a_short_write_in_a_flush_or_a_compaction_leaves_no_trace() {
    isolated(IGNORING_XFSZ, || {
        let mut fixture = Fixture::with(Options::new());
        let journal = Journal::of(fixture.db.clone()).unwrap();
        journal.extend(100).unwrap();
        let counts = journal.audit();
        for work in [widerow::Db::flush, widerow::Db::compact] {
            limit(Resource::Fsize, Some(10 << 10));
            assert_refused(work(&fixture.db), ErrorKind::Io, ".sst");
            assert_eq!(journal.audit(), counts);
            limit(Resource::Fsize, None);
            work(&fixture.db).unwrap();
        }
        assert_eq!(files_ending(fixture.path(), "sst").len(), 3);
        fixture.everywhere(|db| assert_holds(Journal::of(db.clone()).unwrap().audit(), counts));
    });
}
