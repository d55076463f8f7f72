//! Many real threads, with flushes, compactions and changes of schema under them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::thread;

use widerow::{Durability, Table};

use super::journal::{Journal, WRITERS, assert_holds, on_each_writer, small};
use crate::fixture::{Fixture, Texts, fill};

const ACCOUNTS: i32 = 50;

/// Four threads keep the journal, four move money between tables, four audit both through
/// snapshots, and two flush, compact, truncate and drop.
fn stress(commits: i64, memory_maps: bool) {
    let mut fixture = Fixture::with(small().memory_maps(memory_maps));
    let (db, journal) = (&fixture.db, Journal::of(fixture.db.clone()).unwrap());
    let banks: [Table<String, i32, i64>; 3] =
        ["north", "south", "west"].map(|name| fixture.builder(name).open().unwrap());
    let (committed, done): ([AtomicI64; WRITERS], AtomicBool) = Default::default();

    let keep_journal = |writer: usize| {
        for turn in 1..=commits {
            let durability = if turn % 64 == 0 { Durability::Sync } else { Durability::Process };
            assert_eq!(journal.append(writer, durability).unwrap(), turn);
            committed[writer].store(turn, SeqCst);
        }
    };
    let move_money = |seed: usize| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..commits {
            let (mut batch, amount) = (db.batch(), random.i64(1..100));
            for by in [amount, -amount] {
                let account = banks[random.usize(..3)].update("a", random.i32(0..ACCOUNTS));
                batch.update(account.increment("value", by)).unwrap();
            }
            batch.commit().unwrap();
        }
    };
    let audit = || {
        let mut held = VecDeque::new();
        while !done.load(SeqCst) {
            let before = committed.each_ref().map(|count| count.load(SeqCst));
            let snapshot = db.snapshot().unwrap();
            let counts = journal.audit_at(&snapshot);
            assert_holds(counts, before);
            let accounts = banks.iter().flat_map(|bank| bank.at(&snapshot).unwrap().scan());
            assert_eq!(accounts.map(|row| row.unwrap().2).sum::<i64>(), 0);
            held.push_back((snapshot, counts));
            // By now its files have been replaced.
            if let Some((old, counts)) = (held.len() > 4).then(|| held.pop_front().unwrap()) {
                assert_eq!(journal.audit_at(&old), counts);
            }
        }
    };
    let maintain = || {
        while !done.load(SeqCst) {
            db.flush().and_then(|()| db.settle()).and_then(|()| db.compact()).unwrap();
        }
    };
    let change_schema = || {
        while !done.load(SeqCst) {
            let scratch: Texts = fixture.builder("scratch").create().unwrap();
            fill(&scratch, "a", 0..100);
            scratch.truncate().unwrap();
            fill(&scratch, "a", [1]);
            assert_eq!(scratch.scan().count(), 1);
            db.drop_table("scratch").unwrap();
        }
    };
    thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(audit)));
        scope.spawn(maintain);
        scope.spawn(change_schema);
        let writers = [
            scope.spawn(|| on_each_writer(keep_journal)),
            scope.spawn(|| on_each_writer(move_money)),
        ];
        let outcomes = writers.map(|writers| writers.join());
        done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });

    let stats = db.stats();
    assert!(stats.total.writes.compaction_bytes > 0 && stats.background_error.is_none());
    fixture
        .everywhere(|db| assert_eq!(Journal::of(db.clone()).unwrap().audit(), [commits; WRITERS]));
}

#[test]
fn snapshots_agree_across_tables_under_fourteen_threads() {
    stress(600, true);
}

#[test]
#[ignore = "slow"]
fn snapshots_agree_across_tables_through_a_long_run_of_fourteen_threads() {
    stress(6_000, true);
    stress(6_000, false);
}
