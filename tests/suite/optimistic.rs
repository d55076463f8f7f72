//! Transactions that let others write. `serializability` and the crash fuzzer check whole histories of them.

use std::thread;
use std::time::Duration;

use widerow::{Error, ErrorKind, Options, Table, Transaction};

use crate::fixture::{Fixture, assert_refused};

type Numbers = Table<i32, i32, i32>;

fn numbers(fixture: &Fixture, name: &str) -> Numbers {
    fixture.builder(name).open().unwrap()
}

fn elsewhere(work: impl FnOnce() + Send) {
    thread::scope(|scope| _ = scope.spawn(work));
}

/// How often a transaction runs that reads, sees another thread do `change` once, and then writes elsewhere.
fn runs_of(
    read: impl Fn(&Transaction<'_>, &Numbers),
    change: impl Fn(&Fixture, &Numbers) + Sync,
) -> usize {
    let fixture = Fixture::new();
    let (t, out, mut runs) = (numbers(&fixture, "t"), numbers(&fixture, "out"), 0);
    [10, 20, 30].iter().for_each(|c| t.using_ttl(Duration::from_mins(1)).put(0, c, c).unwrap());
    let work = |transaction: &Transaction<'_>| {
        runs += 1;
        read(transaction, &t);
        if runs == 1 {
            elsewhere(|| change(&fixture, &t));
        }
        transaction.write(|batch| batch.put(&out, 0, 0, &1))
    };
    fixture.db.transact(work).unwrap();
    runs
}

#[test]
fn it_runs_again_just_if_what_it_has_read_has_changed() {
    let first_two = |transaction: &Transaction<'_>, t: &Numbers| {
        transaction.read(t).unwrap().partition(0).take(2).for_each(drop);
    };
    let last = |transaction: &Transaction<'_>, t: &Numbers| {
        _ = transaction.read(t).unwrap().partition(0).next_back()
    };
    let absent =
        |transaction: &Transaction<'_>, t: &Numbers| _ = transaction.read(t).unwrap().get(0, 15);
    for (c, runs) in
        [(5, [2, 1, 1]), (15, [2, 1, 2]), (20, [2, 1, 1]), (25, [1, 1, 1]), (35, [1, 2, 1])]
    {
        let put = |_: &Fixture, t: &Numbers| t.put(0, c, &-1).unwrap();
        assert_eq!(
            [runs_of(first_two, put), runs_of(last, put), runs_of(absent, put)],
            runs,
            "{c}"
        );
    }
    assert_eq!(runs_of(first_two, |fixture, _| fixture.db.compact().unwrap()), 1);
    assert_eq!(runs_of(first_two, |_, t| t.delete_range(0, 12..22).unwrap()), 2);
    assert_eq!(runs_of(first_two, |_, t| t.truncate().unwrap()), 2);
    assert_eq!(runs_of(first_two, |fixture, _| fixture.clock.advance(Duration::from_secs(59))), 1);
    assert_eq!(runs_of(first_two, |fixture, _| fixture.clock.advance(Duration::from_secs(60))), 2);
}

#[test]
fn it_reads_each_table_as_it_was_at_its_start() {
    let fixture = Fixture::new();
    let t = numbers(&fixture, "t");
    t.put(0, 0, &1).unwrap();
    let found = fixture.db.transact(|transaction| {
        elsewhere(|| t.put(0, 0, &2).and_then(|()| fixture.db.compact()).unwrap());
        transaction.read(&t)?.get(0, 0)
    });
    assert_eq!(found.unwrap(), Some(1));
}

#[test]
fn one_that_keeps_having_conflicts_holds_off_the_writers_of_its_tables_alone() {
    let fixture = Fixture::with(Options::new().lock_timeout(Duration::from_millis(20)));
    let (hot, other, mut refusals) =
        (numbers(&fixture, "hot"), numbers(&fixture, "other"), Vec::new());
    let work = |transaction: &Transaction<'_>| {
        let count = transaction.read(&hot)?.get(0, 0)?.unwrap_or(0);
        elsewhere(|| {
            other.put(0, 0, &count).unwrap();
            let mut load = hot.load().unwrap();
            load.put(0, 0, &(count + 1)).unwrap();
            let writes = [hot.truncate(), hot.put(0, 0, &(count + 1)), load.commit().map(drop)];
            refusals.push(writes.map(|write| write.err().map(|error| error.kind())));
        });
        transaction.write(|batch| batch.put(&hot, 0, 0, &(count + 100)))
    };
    fixture.db.transact(work).unwrap();
    assert_eq!(refusals, [[None; 3], [None; 3], [None; 3], [Some(ErrorKind::TimedOut); 3]]);
    assert_eq!(hot.get(0, 0).unwrap(), Some(103));
}

#[test]
fn an_expiry_is_a_conflict_until_no_other_writer_can_act_on_it() {
    let fixture = Fixture::with(Options::new().lock_timeout(Duration::from_millis(20)));
    let (leases, jobs, mut refusals) =
        (numbers(&fixture, "leases"), numbers(&fixture, "jobs"), Vec::new());
    let minute = Duration::from_mins(1);
    (1..10).for_each(|n| leases.using_ttl(n * minute).put(0, n as i32, &0).unwrap());
    let work = |transaction: &Transaction<'_>| {
        let alive = transaction.read(&leases)?.partition(0).count();
        fixture.clock.advance(minute);
        elsewhere(|| refusals.push(jobs.put(0, 0, &-1).err().map(|error| error.kind())));
        transaction.write(|batch| batch.put(&jobs, 0, 0, &(alive as i32)))
    };
    fixture.db.transact(work).unwrap();
    assert_eq!(refusals, [None, None, None, None, None, Some(ErrorKind::TimedOut)]);
    assert_eq!(jobs.get(0, 0).unwrap(), Some(4));
}

#[test]
fn an_error_of_the_callers_ends_it_and_writes_nothing() {
    let fixture = Fixture::new();
    let t = numbers(&fixture, "t");
    let outcome: Result<(), Box<dyn std::error::Error>> = fixture.db.transact(|transaction| {
        transaction.write(|batch| batch.put(&t, 0, 0, &1))?;
        Err("no funds".into())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "no funds");
    assert_eq!(t.get(0, 0).unwrap(), None);
}

#[test]
fn its_own_thread_cannot_write_past_it() {
    let fixture = Fixture::new();
    let (db, t) = (&fixture.db, numbers(&fixture, "t"));
    numbers(&fixture, "doomed");
    let calls: [&dyn Fn() -> Result<(), Error>; 7] = [
        &|| t.put(0, 0, &1),
        &|| t.truncate(),
        &|| t.load().and_then(|mut load| load.put(0, 0, &1).and_then(|()| load.commit())).map(drop),
        &|| db.drop_table("doomed"),
        &|| t.increment(0, 0, "value", 1).map(drop),
        &|| db.transaction().map(drop),
        &|| db.transact(|_| Ok(())),
    ];
    for call in calls {
        assert_refused(db.transact(|_| call()), ErrorKind::InvalidInput, "has a transaction open");
        call().unwrap();
    }
}

#[test]
fn the_wait_for_an_exclusive_transaction_can_time_out() {
    let fixture = Fixture::with(Options::new().lock_timeout(Duration::from_millis(20)));
    let (db, t) = (&fixture.db, numbers(&fixture, "t"));
    let transaction = db.transaction().unwrap();
    elsewhere(|| {
        assert_refused(db.transaction(), ErrorKind::TimedOut, "for 20ms");
        assert_refused(t.put(0, 0, &1), ErrorKind::TimedOut, "for 20ms");
        let put =
            |transaction: &Transaction<'_>| transaction.write(|batch| batch.put(&t, 0, 0, &1));
        assert_refused(db.transact(put), ErrorKind::TimedOut, "for 20ms");
    });
    drop(transaction);
    assert_eq!(t.get(0, 0).unwrap(), None);
}
