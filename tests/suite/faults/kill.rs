//! `kill -9` of a real process.

use std::path::Path;
use std::thread;
use std::time::Duration;

use widerow::{Db, Durability, ErrorKind};

use super::journal::{
    COMMITS_PER_MEMTABLE, Journal, MEMTABLE_BYTES, Promises, WRITERS, assert_holds, on_each_writer,
    small,
};
use super::process::{Program, await_kill, die, report};
use crate::fixture::{Texts, assert_refused, assert_rows, copy_of, files_of, fill};

fn texts(db: &Db) -> Texts {
    db.table("t").partition_key("p").clustering_key("c").open().unwrap()
}

#[test]
fn a_kill_undoes_neither_a_truncate_nor_a_drop() {
    let program = Program::new(|directory, round| {
        let db = small().open(directory).unwrap();
        // The larger number leaves rows in files too.
        fill(&texts(&db), "a", 0..[1_000, 5_000][round as usize / 2]);
        if round % 2 == 0 { texts(&db).truncate() } else { db.drop_table("t") }.unwrap();
        fill(&texts(&db), "a", [7]);
        die();
    });
    for round in 0..4 {
        let directory = tempfile::tempdir().unwrap();
        program.start(directory.path(), round).await_death();
        assert_rows(&texts(&Db::open(directory.path()).unwrap()), "a", &[7]);
    }
}

#[test]
fn a_database_is_in_use_while_its_holder_lives_and_free_once_that_is_killed() {
    let program = Program::new(|directory, _| {
        let db = Db::open(directory).unwrap();
        fill(&texts(&db), "a", [1]);
        // With POSIX record locks, closing this attempt's descriptor would free the database.
        assert_refused(Db::open(directory), ErrorKind::InUse, "in use");
        report("open");
        await_kill();
    });
    let directory = tempfile::tempdir().unwrap();
    let holder = program.start(directory.path(), 0);
    assert_eq!(holder.next_report().unwrap(), "open");
    let files = files_of(directory.path());
    assert_refused(Db::open(directory.path()), ErrorKind::InUse, "in use");
    assert_eq!(files_of(directory.path()), files);
    holder.kill();
    assert_rows(&texts(&Db::open(directory.path()).unwrap()), "a", &[1]);
}

/// Audits a copy, so that the recovery is still the next program's to do.
fn audit_after_kill(directory: &Path, promises: &mut Promises) {
    let found = Journal::open(&small(), copy_of(directory).path()).audit();
    assert_holds(found, promises.committed);
    // Only the commit that each writer had in hand can have gone unreported.
    assert_holds(promises.committed.map(|count| count + 1), found);
    promises.committed = found;
}

fn kill_at_random_moments(rounds: u64) {
    let program = Program::new(|directory, round| {
        report("starting");
        let journal = Journal::open(&small().memory_maps(round % 3 != 0), directory);
        on_each_writer(|writer| {
            for turn in 0.. {
                let durability =
                    if turn % 50 == 49 { Durability::Sync } else { Durability::Process };
                journal.append_and_report(writer, durability).unwrap();
            }
        });
    });
    let (directory, mut promises) = (tempfile::tempdir().unwrap(), Promises::default());
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..rounds {
        let running = program.start(directory.path(), round);
        assert_eq!(running.next_report().unwrap(), "starting");
        // Every other kill is aimed at the creation or the recovery.
        let commits = if round % 2 == 0 { 0 } else { random.i64(1..6 * COMMITS_PER_MEMTABLE) };
        let mut reports: Vec<_> = (0..commits).map(|_| running.next_report().unwrap()).collect();
        thread::sleep(Duration::from_micros(random.u64(..15_000)));
        reports.extend(running.kill());
        promises.note(&reports);
        audit_after_kill(directory.path(), &mut promises);
    }
    assert!(promises.committed.iter().sum::<i64>() > COMMITS_PER_MEMTABLE);
}

#[test]
fn a_kill_at_any_moment_loses_no_commit_and_tears_none() {
    kill_at_random_moments(10);
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills_lose_no_commit_and_tear_none() {
    kill_at_random_moments(200);
}

fn kill_while_a_flush_is_queued(rounds: u64) {
    let program = Program::new(|directory, _| {
        let journal = Journal::open(&small(), directory);
        for turn in 0.. {
            journal.append_and_report(turn as usize % WRITERS, Durability::Process).unwrap();
            // More than one commit past a full memtable, so a second one is filling.
            let is_queued = || journal.db.stats().memory.memtable_bytes > MEMTABLE_BYTES + 4_096;
            if turn > 10 * COMMITS_PER_MEMTABLE && turn % 16 == 0 && is_queued() {
                die();
            }
        }
    });
    let (directory, mut promises) = (tempfile::tempdir().unwrap(), Promises::default());
    for round in 0..rounds {
        promises.note(&program.start(directory.path(), round).await_death());
        audit_after_kill(directory.path(), &mut promises);
    }
}

#[test]
fn writes_go_on_after_a_kill_with_a_flush_queued() {
    kill_while_a_flush_is_queued(3);
}

#[test]
#[ignore = "slow"]
fn writes_go_on_after_each_of_fifty_kills_with_a_flush_queued() {
    kill_while_a_flush_is_queued(50);
}
