//! The engine's threads, under a scheduler that explores their interleavings:
//!
//! ```sh
//! RUSTFLAGS='--cfg shuttle' cargo test --lib --features sim --target-dir target/shuttle interleavings
//! ```
//!
//! Shuttle takes every atomic for sequentially consistent, so it cannot find too weak an ordering.

mod world;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use shuttle::thread::scope;
use world::{WRITERS, World, commits_in, draw, explore};

use crate::sim::{Crash, Fault, Lasting};
use crate::{Durability, ErrorKind, Result};

fn commit_times(world: &World, writer: usize, times: usize, durability: Durability) -> Result<()> {
    (0..times).try_for_each(|_| world.commit(writer, durability))
}

fn add_one(world: &World, key: u8) -> Result<i64> {
    let transaction = world.db.transaction()?;
    let sum = transaction.read(&world.counts)?.get(key, ())?.unwrap_or(0) + 1;
    transaction.write(|batch| batch.put(&world.counts, key, (), &sum))?;
    transaction.commit().map(|()| sum)
}

#[test]
fn a_snapshot_holds_whole_batches_and_every_earlier_commit_and_never_changes() {
    explore(|| {
        let world = &World::new();
        scope(|scope| {
            for writer in 0..2 {
                scope.spawn(move || commit_times(world, writer, 4, Durability::Process).unwrap());
            }
            scope.spawn(|| world.db.compact().unwrap());
            let mut taken = Vec::new();
            for _ in 0..4 {
                world.verify(world.acknowledged()).unwrap();
                let snapshot = world.db.snapshot().unwrap();
                taken.push((world.audit_at(&snapshot).unwrap(), snapshot));
            }
            for (counts, snapshot) in taken {
                assert_eq!(world.audit_at(&snapshot).unwrap(), counts);
            }
        });
        assert_eq!(world.verify([0; WRITERS]).unwrap(), [4, 4, 0]);
    });
}

#[test]
fn plain_reads_never_go_back_within_a_table_or_across_tables() {
    explore(|| {
        let world = &World::new();
        scope(|scope| {
            scope.spawn(|| commit_times(world, 0, 6, Durability::Process).unwrap());
            scope.spawn(|| world.db.flush().unwrap());
            let mut seen = 0;
            for turn in 0..40 {
                seen = seen.max(world.acknowledged()[0]);
                let now = match turn % 2 {
                    0 => commits_in(&world.rows, 0).unwrap(),
                    _ => world.counts.get(0, ()).unwrap().unwrap_or(0),
                };
                assert!(now >= seen, "read {now} commits after {seen}");
                seen = now;
            }
        });
    });
}

#[test]
fn no_increment_is_lost_to_a_freeze_to_another_or_to_a_transaction() {
    explore(|| {
        let world = &World::new();
        let increment = || world.counts.increment(9, (), "value", 1).unwrap();
        let mut sums = scope(|scope| {
            let threads =
                [(); 3].map(|()| scope.spawn(|| [increment(), add_one(world, 9).unwrap()]));
            world.db.flush().unwrap();
            threads.map(|thread| thread.join().unwrap()).concat()
        });
        sums.sort_unstable();
        assert_eq!(sums, [1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn optimistic_transactions_have_no_write_skew_beside_puts_and_exclusive_ones() {
    explore(|| {
        let world = &World::new();
        // Each takes a seat if fewer than two are taken.
        let take_seat = |seat| {
            world.db.transact(|transaction| {
                match transaction.read(&world.rows)?.partition(9).count() {
                    ..2 => transaction.write(|batch| batch.put(&world.rows, 9, seat, &())),
                    _ => Ok(()),
                }
            })
        };
        let add = |transaction: &crate::Transaction<'_>| {
            let sum = transaction.read(&world.counts)?.get(9, ())?.unwrap_or(0) + 1;
            transaction.write(|batch| batch.put(&world.counts, 9, (), &sum))
        };
        scope(|scope| {
            for seat in 0..4 {
                scope.spawn(move || take_seat(seat).and_then(|()| world.db.transact(add)).unwrap());
            }
            scope.spawn(|| add_one(world, 9).unwrap());
            world.rows.put(8, 0, &()).and_then(|()| world.db.flush()).unwrap();
        });
        assert_eq!(
            (world.rows.partition(9).count(), world.counts.get(9, ()).unwrap()),
            (2, Some(5))
        );
    });
}

#[test]
fn an_increment_is_overwritten_by_a_load_or_sees_it_and_a_close_leaves_the_load_whole_or_absent() {
    explore(|| {
        let world = &World::new();
        let mut load = world.counts.load().unwrap();
        (10..40).for_each(|key| load.put(key, (), &100).unwrap());
        let (is_loaded, sum) = scope(|scope| {
            let commit = scope.spawn(|| load.commit());
            let compact = scope.spawn(|| world.db.compact());
            let increment = || world.counts.increment(10, (), "value", 1).unwrap();
            // A load that overtakes a transaction fails it.
            let sum =
                [increment(), add_one(world, 10).unwrap_or_else(|_| increment()), increment()];
            let sum = sum.into_iter().max();
            world.db.close().unwrap();
            let outcomes = [commit.join().unwrap().map(drop), compact.join().unwrap()];
            let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            assert!(errors.all(|error| error.kind() == ErrorKind::Closed), "{outcomes:?}");
            (outcomes[0].is_ok(), sum)
        });
        world.disk.crash(Crash::PowerCut);
        let successor = World::on(world.disk.clone());
        let found = [10, 11, 39].map(|key| successor.counts.get(key, ()).unwrap());
        match is_loaded {
            true => assert_eq!(found, [sum.max(Some(100)), Some(100), Some(100)]),
            false => assert_eq!(found, [Some(3), None, None]),
        }
    });
}

/// The power fails just as one of the commits returns, when a sync that was skipped shows best.
fn cut_the_power_under_synced_commits(world: &World) {
    let left = AtomicI64::new(draw(3 * WRITERS as u32).into());
    let write = |writer| {
        for _ in 0..3 {
            match world.commit(writer, Durability::Sync) {
                Ok(()) if left.fetch_sub(1, Relaxed) == 0 => world.disk.crash(Crash::PowerCut),
                Ok(()) => {}
                Err(error) => assert_eq!(error.kind(), ErrorKind::Io, "{error}"),
            }
        }
    };
    scope(|scope| (0..WRITERS).for_each(|writer| drop(scope.spawn(move || write(writer)))));
    world.disk.crash(Crash::PowerCut);
    world.disk.heal();
    World::on(world.disk.clone()).verify(world.acknowledged()).unwrap();
}

#[test]
fn a_shared_sync_covers_every_commit_that_it_acknowledges() {
    explore(|| cut_the_power_under_synced_commits(&World::new()));
}

#[test]
fn a_failed_sync_or_write_acknowledges_none_of_the_commits_that_it_leaves_in_doubt() {
    explore(|| {
        let world = World::new();
        let fault = [Fault::SyncFails, Fault::WriteFails][draw(2) as usize];
        world.disk.fail_after(draw(20), fault, Lasting::Once);
        cut_the_power_under_synced_commits(&world);
    });
}

#[test]
fn close_keeps_exactly_the_commits_that_succeeded_and_frees_the_directory_at_once() {
    fn until_closed<T>(outcome: Result<T>) {
        _ = outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Closed, "{error}"));
    }
    explore(|| {
        let world = &World::new();
        commit_times(world, 2, draw(4) as usize, Durability::Process).unwrap();
        let successor = scope(|scope| {
            scope.spawn(|| until_closed(commit_times(world, 0, 4, Durability::Process)));
            scope.spawn(|| until_closed(commit_times(world, 1, 4, Durability::Sync)));
            scope.spawn(|| until_closed(world.db.compact()));
            scope.spawn(|| until_closed(world.verify(world.acknowledged())));
            until_closed(commit_times(world, 2, draw(3) as usize, Durability::Process));
            scope.spawn(|| world.db.close().unwrap());
            world.db.close().unwrap();
            // The old handle's threads may still be running.
            assert!(!world.has_log(), "a commit has slipped past the last flush");
            let successor = World::on(world.disk.clone());
            successor.db.compact().unwrap();
            successor
        });
        successor.disk.crash(Crash::PowerCut);
        let found = World::on(world.disk.clone()).verify([0; WRITERS]).unwrap();
        assert_eq!(found, world.acknowledged());
    });
}

#[test]
fn a_truncate_cuts_between_two_commits_whatever_is_being_flushed_or_compacted() {
    const ROWS: i64 = 8;
    fn numbers(world: &World) -> Vec<i64> {
        world.rows.partition(0).map(|row| row.unwrap().0).collect()
    }
    explore(|| {
        let (world, written) = (&World::new(), AtomicI64::new(0));
        let write = |rows: std::ops::Range<i64>| {
            for number in rows {
                world.rows.put(0, number, &()).unwrap();
                written.store(number + 1, Relaxed);
            }
        };
        write(0..ROWS / 2);
        let cut = scope(|scope| {
            scope.spawn(|| write(ROWS / 2..ROWS));
            scope.spawn(|| world.db.compact().unwrap());
            let before = written.load(Relaxed);
            world.rows.truncate().unwrap();
            before..=written.load(Relaxed) + 1
        });
        let kept = numbers(world);
        let first = ROWS - kept.len() as i64;
        assert!(cut.contains(&first) && kept.iter().copied().eq(first..ROWS), "{kept:?}, {cut:?}");
        world.disk.crash(Crash::Kill);
        assert_eq!(numbers(&World::on(world.disk.clone())), kept);
    });
}
