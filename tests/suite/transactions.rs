//! Transactions. The crash fuzzer checks what they read and what survives of them.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use widerow::{ErrorKind, Options, Table, Timestamp};

use crate::fixture::{Fixture, assert_refused, assert_rows, fill};

fn numbers(fixture: &Fixture) -> Table<i32, (), i64> {
    fixture.db.table("numbers").partition_key("key").open().unwrap()
}

#[test]
fn no_write_of_any_kind_comes_between_a_transactions_read_and_its_write() {
    let fixture = Fixture::new();
    let (db, numbers) = (&fixture.db, numbers(&fixture));
    let add_one = || {
        let transaction = db.transaction().unwrap();
        let count = transaction.read(&numbers).unwrap().get(0, ()).unwrap().unwrap_or(0);
        thread::yield_now();
        transaction.write(|batch| batch.put(&numbers, 0, (), &(count + 1))).unwrap();
        transaction.commit().unwrap();
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..1_000).for_each(|_| add_one()));
            scope.spawn(|| {
                (0..1_000).for_each(|_| _ = numbers.increment(0, (), "value", 1).unwrap())
            });
        }
    });
    assert_eq!(numbers.get(0, ()).unwrap(), Some(8_000));
}

#[test]
fn its_writes_are_its_own_until_it_commits_and_gone_if_it_is_dropped() {
    let mut fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", 0..20);
    for commits in [false, true] {
        let transaction = fixture.db.transaction().unwrap();
        let before = transaction.read(&t).unwrap();
        transaction.write(|batch| (0..19).try_for_each(|c| batch.delete(&t, "a", c))).unwrap();
        // A scan remembers the dead rows that it has stepped over.
        assert_eq!(transaction.read(&t).unwrap().partition("a").count(), 1);
        assert_eq!(before.partition("a").count(), 20);
        assert_rows(&t, "a", &Vec::from_iter(0..20));
        if commits {
            transaction.commit().unwrap();
        }
    }
    fixture.expect_everywhere("a", &[19]);
}

#[test]
fn a_write_that_fails_adds_nothing_and_leaves_the_transaction_usable() {
    let fixture = Fixture::new();
    let numbers = numbers(&fixture);
    let transaction = fixture.db.transaction().unwrap();
    transaction.write(|batch| batch.put(&numbers, 1, (), &1)).unwrap();
    let conditional = transaction.write(|batch| {
        batch.put(&numbers, 2, (), &2)?;
        batch.update(numbers.update(1, ()).if_absent().set("value", 5))
    });
    assert_refused(conditional, ErrorKind::ConditionFailed, "the row exists");
    assert_eq!(transaction.read(&numbers).unwrap().scan().count(), 1);
    transaction.write(|batch| batch.update(numbers.update(1, ()).increment("value", 10))).unwrap();
    transaction.commit().unwrap();
    assert_eq!(numbers.get_many([(1, ()), (2, ())]).unwrap(), [Some(11), None]);
}

#[test]
fn its_own_thread_is_refused_where_it_would_wait_for_itself_and_can_do_all_else() {
    let fixture = Fixture::new();
    let (db, numbers) = (&fixture.db, numbers(&fixture));
    let transaction = db.transaction().unwrap();
    assert_refused(numbers.put(1, (), &1), ErrorKind::InvalidInput, "transaction open");
    assert_refused(db.transaction(), ErrorKind::InvalidInput, "transaction open");
    let t = fixture.texts();
    transaction.write(|batch| batch.put(&t, "a", 1, &String::new())).unwrap();
    db.snapshot().and_then(|_| db.sync()).and_then(|()| db.compact()).unwrap();
    transaction.commit().unwrap();
    assert_rows(&t, "a", &[1]);
    numbers.put(1, (), &1).unwrap();
}

#[test]
fn a_load_or_a_truncation_fails_the_commit_only_if_the_table_was_read() {
    let fixture = Fixture::new();
    let (db, numbers, t) = (&fixture.db, numbers(&fixture), fixture.texts());
    let load = || {
        let mut load = numbers.load().unwrap();
        load.put(1, (), &100).and_then(|()| load.commit()).map(drop)
    };
    let upsets: [&dyn Fn() -> widerow::Result<()>; 2] = [&load, &|| numbers.truncate()];
    for upset in upsets {
        let transaction = db.transaction().unwrap();
        transaction.read(&numbers).unwrap().get(1, ()).unwrap();
        upset().unwrap();
        assert_refused(transaction.commit(), ErrorKind::ConditionFailed, "table numbers");

        let transaction = db.transaction().unwrap();
        transaction.read(&t).unwrap().get("a", 1).unwrap();
        transaction.write(|batch| batch.put(&numbers, 1, (), &7)).unwrap();
        upset().unwrap();
        transaction.commit().unwrap();
        assert_eq!(numbers.get(1, ()).unwrap(), Some(7));
    }
}

#[test]
fn time_stands_still_in_it_and_times_to_live_count_from_its_start() {
    let fixture = Fixture::new();
    let (numbers, minute) = (numbers(&fixture), Duration::from_mins(1));
    numbers.using_ttl(minute).put(1, (), &1).unwrap();
    let (start, transaction) = (fixture.db.now(), fixture.db.transaction().unwrap());
    fixture.clock.advance(minute);
    assert_eq!((transaction.now(), numbers.get(1, ()).unwrap()), (start, None));
    assert_eq!(transaction.read(&numbers).unwrap().get(1, ()).unwrap(), Some(1));
    transaction.write(|batch| batch.put(&numbers.using_ttl(2 * minute), 2, (), &2)).unwrap();
    transaction.commit().unwrap();
    let expiry = numbers.get_with(2, (), |row| row.expiry("value").unwrap()).unwrap();
    assert_eq!(expiry, Some(Some(Timestamp(start.0 + 120_000))));
}

#[test]
fn what_expires_while_it_is_open_is_not_purged_from_under_it() {
    for is_flushed in [false, true] {
        let fixture = Fixture::new();
        let (db, numbers, minute) = (&fixture.db, numbers(&fixture), Duration::from_mins(1));
        numbers.using_ttl(minute).put(1, (), &41).unwrap();
        numbers.using_ttl(minute).put(2, (), &7).unwrap();
        if is_flushed {
            db.flush().unwrap();
        }
        let transaction = db.transaction().unwrap();
        let add_one = numbers.update(1, ()).increment("value", 1).ttl(widerow::FOREVER);
        transaction.write(|batch| batch.update(add_one)).unwrap();
        fixture.clock.advance(2 * minute);
        db.settle().and_then(|()| db.compact()).unwrap();
        assert_eq!(transaction.read(&numbers).unwrap().get(2, ()).unwrap(), Some(7));
        transaction.commit().unwrap();
        assert_eq!([1, 2].map(|key| numbers.get(key, ()).unwrap()), [Some(42), None]);
    }
}

#[test]
fn a_panic_in_it_lets_the_other_writers_go_on() {
    let fixture = Fixture::new();
    let (db, numbers, (begun, has_begun)) = (&fixture.db, numbers(&fixture), mpsc::channel());
    thread::scope(|scope| {
        let holder = scope.spawn(|| {
            let transaction = db.transaction().unwrap();
            transaction.write(|batch| batch.put(&numbers, 1, (), &1)).unwrap();
            begun.send(()).unwrap();
            std::panic::resume_unwind(Box::new(()));
        });
        has_begun.recv().unwrap();
        numbers.put(2, (), &2).unwrap();
        assert!(holder.join().is_err());
    });
    assert_eq!(numbers.get_many([(1, ()), (2, ())]).unwrap(), [None, Some(2)]);
}

#[test]
fn it_takes_no_table_of_another_database_and_none_begins_on_a_closed_or_read_only_one() {
    let (fixture, other) = (Fixture::new(), Fixture::new());
    let (transaction, foreign) = (fixture.db.transaction().unwrap(), numbers(&other));
    assert_refused(transaction.read(&foreign), ErrorKind::InvalidInput, "another database");
    let write = transaction.write(|batch| batch.put(&foreign, 1, (), &1));
    assert_refused(write, ErrorKind::InvalidInput, "another database");

    let reader = Options::new().read_only(true).open(fixture.path()).unwrap();
    assert_refused(reader.transaction(), ErrorKind::ReadOnly, "read-only");
    fixture.db.close().unwrap();
    assert_refused(transaction.commit(), ErrorKind::Closed, "closed");
    assert_refused(fixture.db.transaction(), ErrorKind::Closed, "closed");
}

#[test]
#[cfg(feature = "cql")]
fn an_index_that_is_built_meanwhile_neither_waits_for_it_nor_misses_its_writes() {
    let fixture = Fixture::new();
    let (db, t) = (&fixture.db, fixture.texts());
    t.put("a", 1, &"old".to_owned()).unwrap();
    let transaction = db.transaction().unwrap();
    transaction.write(|batch| batch.put(&t, "a", 1, &"new".to_owned())).unwrap();
    thread::scope(|scope| {
        _ = scope.spawn(|| db.execute("CREATE INDEX ON t (value)").map(drop).unwrap())
    });
    transaction.commit().unwrap();
    let count =
        |value| db.execute(&format!("SELECT c FROM t WHERE value = '{value}'")).unwrap().count();
    assert_eq!([count("old"), count("new")], [0, 1]);
}

#[test]
fn a_waiting_write_gets_in_between_two_transactions_of_one_thread() {
    let fixture = Fixture::new();
    let (db, numbers) = (&fixture.db, &numbers(&fixture));
    let gets_in = |key: &i32| {
        thread::scope(|scope| {
            let first = db.transaction().unwrap();
            scope.spawn(move || numbers.put(key, (), &1).unwrap());
            thread::sleep(Duration::from_millis(20));
            first.commit().unwrap();
            db.transaction().unwrap().read(numbers).unwrap().get(key, ()).unwrap().is_some()
        })
    };
    // On a busy machine the writer may not have begun to wait yet.
    assert!((0..20).filter(gets_in).count() >= 15);
}
