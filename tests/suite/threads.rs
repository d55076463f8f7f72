//! Many threads on one database, while it flushes and compacts.

use std::cell::OnceCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::SystemTime;

use widerow::{Clock, Db, Durability, ErrorKind, Options, Table};

use crate::fixture::{Fixture, Texts, assert_refused, fill};

type Numbers = Table<String, i32, i64>;

#[test]
fn no_increment_and_no_swap_is_lost() {
    let mut fixture = Fixture::new();
    let counts: Numbers = fixture.builder("counts").open().unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..1_000 {
                    counts.increment("a", 0, "value", 1).unwrap();
                    let mut seen = None;
                    while !counts
                        .compare_and_set("a", 1, seen.as_ref(), Some(&(seen.unwrap_or(0) + 1)))
                        .unwrap()
                    {
                        seen = counts.get("a", 1).unwrap();
                    }
                }
            });
        }
    });
    fixture.everywhere(|db| {
        let counts: Numbers = db.table("counts").open().unwrap();
        assert_eq!(counts.partition("a").map(|row| row.unwrap().1).collect::<Vec<_>>(), [8_000; 2]);
    });
}

#[test]
fn transfers_within_and_between_tables_keep_their_sums_for_every_reader() {
    const WRITERS: usize = 4;
    let fixture = Fixture::new();
    let [left, right, own]: [Numbers; 3] =
        ["left", "right", "own"].map(|name| fixture.builder(name).open().unwrap());
    let sum =
        |table: &widerow::Reader<_, _, i64>| table.scan().map(|row| row.unwrap().2).sum::<i64>();
    let (db, writing, ballast) = (&fixture.db, AtomicUsize::new(WRITERS), fixture.texts());
    let transfer = |seed: usize| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        for round in 0..3_000 {
            let (mut batch, amount) = (db.batch(), random.i64(1..100));
            for (table, by) in [(&left, amount), (&right, -amount), (&own, amount), (&own, -amount)]
            {
                let account = table.update(["a", "b"][random.usize(..2)], random.i32(0..20));
                batch.update(account.increment("value", by)).unwrap();
            }
            let durability = if round % 500 == 0 { Durability::Sync } else { Durability::Process };
            batch.commit_with(durability).unwrap();
            fill(&ballast, "a", [round]);
        }
    };
    thread::scope(|scope| {
        let writers: Vec<_> =
            (0..WRITERS).map(|seed| scope.spawn(move || transfer(seed))).collect();
        for _ in 0..2 {
            scope.spawn(|| {
                while writing.load(Relaxed) > 0 {
                    let now = db.snapshot().unwrap();
                    assert_eq!(sum(&left.at(&now).unwrap()), -sum(&right.at(&now).unwrap()));
                    assert_eq!(sum(&own), 0);
                }
            });
        }
        let outcomes: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        writing.store(0, Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    assert!(sum(&left) > 0 && db.stats().total.writes.compaction_bytes > 0);
}

#[test]
fn a_failed_condition_leaves_all_of_its_batch_unwritten() {
    let fixture = Fixture::new();
    let (t, mut batch) = (fixture.texts(), fixture.db.batch());
    let counts: Numbers = fixture.builder("counts").open().unwrap();
    batch.update(counts.update("a", 0).increment("value", 1)).unwrap();
    batch.put(&t, "a", 1, &"first".into()).unwrap();
    batch.update(t.update("a", 1).if_absent().set("value", "second")).unwrap();
    assert_refused(batch.commit(), ErrorKind::ConditionFailed, "exists");
    assert_eq!((t.scan().count(), counts.scan().count()), (0, 0));
}

#[test]
fn a_scan_is_undisturbed_by_writes_compactions_and_a_truncate() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", (0..10_000).step_by(2));
    let mut scan = t.partition("a").map(|row| row.unwrap().0);
    assert_eq!(scan.next(), Some(0));
    fill(&t, "a", 0..10_000);
    fixture.db.compact().unwrap();
    t.truncate().unwrap();
    // The background, too, holds a view while it looks for work.
    fixture.db.settle().unwrap();
    assert!(fixture.db.stats().total.space.pinned_bytes > 0);
    assert!(scan.eq((2..10_000).step_by(2)));
    assert_eq!(fixture.db.stats().total.space.pinned_bytes, 0);
}

#[test]
fn a_read_that_is_overtaken_by_a_close_and_the_next_owner_reports_no_damage() {
    /// A get asks the time after it has chosen its files, and before it opens them.
    #[derive(Default)]
    struct Interrupting {
        interruption: Mutex<Option<Box<dyn FnOnce() + Send>>>,
        reader: Mutex<Option<thread::ThreadId>>,
    }

    impl Clock for Interrupting {
        fn now(&self) -> SystemTime {
            if *self.reader.lock().unwrap() == Some(thread::current().id()) {
                let interruption = self.interruption.lock().unwrap().take();
                interruption.into_iter().for_each(|interrupt| interrupt());
            }
            SystemTime::now()
        }
    }

    let (fixture, clock) = (Fixture::new(), Arc::new(Interrupting::default()));
    fill(&fixture.texts(), "a", [1]);
    fixture.db.close().unwrap();
    let db = Options::new().clock(clock.clone()).open(fixture.path()).unwrap();
    let (t, path): (Texts, _) = (db.table("t").open().unwrap(), fixture.path().to_owned());
    *clock.interruption.lock().unwrap() = Some(Box::new(move || {
        db.close().and_then(|()| Db::open(path)?.drop_table("t")).unwrap();
    }));
    *clock.reader.lock().unwrap() = Some(thread::current().id());
    assert_refused(t.get("a", 1), ErrorKind::Closed, "closed during a read");
}

#[test]
fn every_read_is_counted_among_many_threads_and_as_they_end() {
    struct ReadsWhenDropped(Texts);
    impl Drop for ReadsWhenDropped {
        fn drop(&mut self) {
            assert!(self.0.get("a", 1).unwrap().is_some());
        }
    }
    thread_local!(static KEPT: OnceCell<ReadsWhenDropped> = const { OnceCell::new() });

    const THREADS: usize = 100;
    let fixture = Fixture::new();
    let (t, all_alive) = (fixture.texts(), Arc::new(Barrier::new(THREADS)));
    fill(&t, "a", [1]);
    let reader = |_| {
        let (t, all_alive) = (t.clone(), all_alive.clone());
        thread::spawn(move || {
            KEPT.with(|kept| _ = kept.set(ReadsWhenDropped(t.clone())));
            assert!(t.get("a", 1).unwrap().is_some());
            all_alive.wait();
            assert!((0..98).all(|_| t.get("a", 1).unwrap().is_some()));
        })
    };
    let readers: Vec<_> = (0..THREADS).map(reader).collect();
    readers.into_iter().for_each(|reader| reader.join().unwrap());
    assert_eq!(fixture.db.stats().total.reads.reads, THREADS as u64 * 100);
}
