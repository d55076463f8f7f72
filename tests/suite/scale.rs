//! Work does not grow with what it does not touch. These tests count it, and time nothing.

use widerow::{Db, Options, Table};

use crate::fixture::{Fixture, NEVER};

type Numbers = Table<i32, i32, i32>;

fn manifest_bytes_for(db: &Db, work: impl FnOnce()) -> u64 {
    let before = db.stats().total.writes.manifest_bytes;
    work();
    db.stats().total.writes.manifest_bytes - before
}

#[test]
fn a_new_table_costs_the_manifest_the_same_however_many_there_are() {
    let fixture = Fixture::new();
    let create = |n| _ = fixture.builder(&format!("t{n}")).open::<i32, i32, i32>().unwrap();
    let bytes = manifest_bytes_for(&fixture.db, || (0..600).for_each(create));
    assert!(bytes < 600 * 1000, "{bytes} bytes");
}

#[test]
fn a_flush_costs_the_manifest_the_same_however_many_files_its_table_has() {
    let mut fixture = Fixture::new();
    let t: Numbers = NEVER(fixture.builder("t")).open().unwrap();
    let flush = |c| t.put(0, c, &c).and_then(|()| fixture.db.flush()).unwrap();
    let bytes = manifest_bytes_for(&fixture.db, || (0..200).for_each(flush));
    assert!(bytes < 200 * 1500, "{bytes} bytes");
    fixture.everywhere(|db| {
        let t: Numbers = db.table("t").open().unwrap();
        assert!(t.partition(0).map(|row| row.unwrap().1).eq(0..200));
    });
}

#[cfg(feature = "cql")]
#[test]
fn recovery_under_a_smaller_budget_flushes_as_it_goes_and_keeps_what_hides_later_commits() {
    let fixture = Fixture::with(Options::new());
    fixture
        .db
        .execute("CREATE TABLE t (p int PRIMARY KEY, v text) WITH gc_grace_seconds = 0")
        .unwrap();
    fixture.db.execute("DELETE FROM t WHERE p = -1").unwrap();
    let insert = fixture.db.prepare("INSERT INTO t (p, v) VALUES (?, ?)").unwrap();
    (0..25_000).for_each(|p| _ = insert.execute((p, "x".repeat(1000))).unwrap());
    fixture.db.execute("INSERT INTO t (p, v) VALUES (-1, 'deleted') USING TIMESTAMP 1").unwrap();
    assert_eq!(fixture.db.stats().total.writes.flush_bytes, 0);

    let (remains, clock) = (fixture.remains(), fixture.clock.clone());
    clock.advance(std::time::Duration::from_secs(5));
    let changes = |budget| {
        let copy = crate::fixture::copy_of(remains.path());
        let db =
            Options::new().clock(clock.clone()).memory_budget(budget).open(copy.path()).unwrap();
        assert_eq!(db.execute("SELECT p FROM t").unwrap().count(), 25_000);
        db.stats().total.writes.manifest_bytes
    };
    assert!(changes(4 << 20) > changes(256 << 20));
}

#[cfg(feature = "cql")]
mod cql {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    fn run(db: &Db, statement: &str) -> usize {
        db.execute(statement).unwrap().map(Result::unwrap).count()
    }

    fn bytes_touched_by(db: &Db, work: impl FnOnce()) -> u64 {
        let before = db.stats().total.reads.bytes_touched;
        work();
        db.stats().total.reads.bytes_touched - before
    }

    /// Has `check` look at the row 1 of `t` in the memtable, and then in a file.
    fn with_wide_row(definitions: &[&str], check: impl Fn(&Db)) {
        let fixture = Fixture::with(Options::new());
        let db = &fixture.db;
        run(
            db,
            "CREATE TABLE t (p int PRIMARY KEY, city int, n bigint, body text, m map<int, int>, l list<int>)",
        );
        definitions.iter().for_each(|definition| _ = run(db, definition));
        let add = db.prepare("UPDATE t SET m[?] = ?, l = l + [5] WHERE p = 1").unwrap();
        let fill =
            || (0..10_000).for_each(|key| _ = add.execute((key * 7919 % 10_007, key)).unwrap());
        let bytes = bytes_touched_by(db, fill);
        assert!(bytes < 10_000 * 5000, "{bytes} bytes");
        let body = db.prepare("UPDATE t SET body = ?, city = 3 WHERE p = 1").unwrap();
        body.execute(("x".repeat(200_000),)).unwrap();
        check(db);
        db.compact().unwrap();
        // The first read checks the whole row.
        run(db, "SELECT city FROM t WHERE p = 1");
        check(db);
    }

    #[test]
    fn a_read_or_a_condition_pays_for_its_own_cells_of_a_wide_row() {
        with_wide_row(&[], |db| {
            let t: Table<i32, ()> = db.table("t").open().unwrap();
            let value = |term: &str| {
                let mut rows =
                    db.execute(&format!("SELECT {term} AS v FROM t WHERE p = 1")).unwrap();
                rows.next().unwrap().unwrap().get_as::<i32>("v").unwrap()
            };
            let bytes = bytes_touched_by(db, || {
                assert_eq!(
                    [value("city"), value("m[7919]"), value("m[-1]")],
                    [Some(3), Some(1), None]
                );
                run(db, "UPDATE t SET n = 0 WHERE p = 1 IF city = 3");
                run(db, "UPDATE t SET n = 0 WHERE p = 1 IF EXISTS");
                (1..=100).for_each(|n| assert_eq!(t.increment(1, (), "n", 1).unwrap(), n));
            });
            assert!(bytes < 105 * 1000, "{bytes} bytes");
        });
    }

    #[test]
    fn a_read_of_some_cells_knows_that_a_wide_version_has_deleted_the_others() {
        let fixture = Fixture::with(Options::new());
        let db = &fixture.db;
        run(db, "CREATE TABLE t (p int PRIMARY KEY, n int, s set<int>)");
        run(db, "UPDATE t SET s = s + {500} WHERE p = 1");
        assert_eq!(run(db, "SELECT n FROM t WHERE p = 1"), 1);
        let all: Vec<_> = (0..2000).map(|item| item.to_string()).collect();
        run(db, &format!("UPDATE t SET s = s - {{{}}} WHERE p = 1", all.join(", ")));
        assert_eq!(run(db, "SELECT n FROM t WHERE p = 1"), 0);
    }

    #[test]
    fn an_index_pays_for_the_elements_that_a_write_names() {
        let indexes = [
            "CREATE INDEX ON t (KEYS(m))",
            "CREATE INDEX ON t (l)",
            "CREATE INDEX ON t (city)",
            "CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE city IS NOT NULL AND p IS NOT NULL PRIMARY KEY (city, p)",
        ];
        with_wide_row(&indexes[..3], |db| {
            let bytes = bytes_touched_by(db, || {
                run(db, "UPDATE t SET m[-7] = 1, l = l + [6], city = 4 WHERE p = 1");
                run(db, "DELETE m[7919] FROM t WHERE p = 1");
            });
            assert!(bytes < 4000, "{bytes} bytes");
            let found = [
                "m CONTAINS KEY -7",
                "l CONTAINS 6",
                "city = 4",
                "m CONTAINS KEY 7919",
                "city = 3",
            ];
            assert_eq!(
                found.map(|test| run(db, &format!("SELECT p FROM t WHERE {test}"))),
                [1, 1, 1, 0, 0]
            );
        });
        with_wide_row(&indexes, |db| {
            let logged = || db.stats().total.writes.log_bytes;
            let before = logged();
            let bytes = bytes_touched_by(db, || {
                _ = run(db, "UPDATE t SET m[-7] = 1, m[0] = 9, n = 2 WHERE p = 1")
            });
            assert!(bytes + logged() - before < 4000, "{bytes} bytes read");
            let rows = ["t WHERE p = 1", "v WHERE city = 3 AND p = 1"].map(|from| {
                let mut rows = db.execute(&format!("SELECT m, l, n, body FROM {from}")).unwrap();
                format!("{:?}", rows.next().unwrap().unwrap())
            });
            assert!(rows[0] == rows[1] && rows[0].len() > 200_000);
        });
    }

    #[test]
    fn an_indexed_table_takes_a_load_and_a_delete_of_any_size_past_the_log() {
        let mut fixture = Fixture::new();
        let db = &fixture.db;
        run(db, "CREATE TABLE t (p int, c int, value int, PRIMARY KEY (p, c))");
        run(db, "CREATE INDEX ON t (value)");
        run(
            db,
            "CREATE MATERIALIZED VIEW v AS SELECT * FROM t \
                 WHERE value IS NOT NULL AND p IS NOT NULL AND c IS NOT NULL PRIMARY KEY (value, p, c)",
        );
        let t: Numbers = db.table("t").open().unwrap();
        for shift in [1, 0] {
            let mut load = t.load().unwrap();
            (0..40_000).for_each(|c| load.put(c % 4 / 3, c, &((c + shift) % 1000)).unwrap());
            load.commit().unwrap();
        }
        t.delete_partition(0).unwrap();
        assert_eq!(db.stats().total.writes.log_bytes, 0);
        drop(t);
        fixture.everywhere(|db| {
            let counts = ["t", "v", "t WHERE value = 3", "t WHERE value = 4", "v WHERE value = 3"];
            assert_eq!(
                counts.map(|from| run(db, &format!("SELECT c FROM {from}"))),
                [10_000, 10_000, 40, 0, 40]
            );
        });
    }

    #[test]
    fn a_query_scans_where_its_index_names_many_rows_and_gives_the_same_either_way() {
        for statics in ["", "s int static,"] {
            let fixture = Fixture::with(Options::new());
            let (db, mut random) = (&fixture.db, fastrand::Rng::with_seed(1));
            let inserts = ["plain", "t"].map(|name| {
                run(db, &format!("CREATE TABLE {name} (p int, c int, {statics} a int, u int, PRIMARY KEY (p, c))"));
                db.prepare(&format!("INSERT INTO {name} (p, c, a, u) VALUES (?, ?, ?, ?)")).unwrap()
            });
            let columns = if statics.is_empty() { &["a", "u"][..] } else { &["a", "u", "s"] };
            columns.iter().for_each(|column| _ = run(db, &format!("CREATE INDEX ON t ({column})")));
            let on_both = |statement: &str| {
                ["plain", "t"].map(|name| {
                    let rows = db.execute(&statement.replace('@', name)).unwrap();
                    Vec::from_iter(rows.map(|row| row.unwrap().to_json()))
                })
            };
            for p in 0..60 {
                // The value 1 fills some partitions, and is rare in others.
                let share = [1.0, 0.5, 0.01, 0.0][random.usize(..4)];
                for c in 0..[1, 30, 1500][random.usize(..3)] {
                    let row = (p, c, i32::from(random.f64() < share), random.i32(0..10_000));
                    inserts.iter().for_each(|insert| _ = insert.execute(row).unwrap());
                }
                if !statics.is_empty() && random.bool() {
                    on_both(&format!("UPDATE @ SET s = {} WHERE p = {p}", p % 2));
                }
                if p == 50 {
                    db.compact().unwrap();
                }
            }
            let conditions = [
                "a = 1",
                "a = 0 AND u < 900",
                "u < 150",
                "u < 3000 AND token(p) > 0",
                "a = 1 AND c = 7 AND token(p) < 0",
                "s = 1",
                "s = 0 AND a = 1",
            ];
            for condition in
                conditions.iter().filter(|own| !statics.is_empty() || !own.starts_with('s'))
            {
                for (shown, limit) in
                    [("*", ""), ("c, u", ""), ("count(*)", ""), ("p, c", "PER PARTITION LIMIT 2")]
                {
                    let query =
                        format!("SELECT {shown} FROM @ WHERE {condition} {limit} ALLOW FILTERING");
                    let [plain, indexed] = on_both(&query);
                    assert!(!plain.is_empty() && plain == indexed, "{statics} {query}");
                }
            }
            // A get touches a whole block.
            let mut rows = 0;
            let bytes = bytes_touched_by(db, || rows = run(db, "SELECT c FROM t WHERE a = 1"));
            assert!(bytes < 1000 * rows as u64, "{statics} {bytes} bytes for {rows} rows");
            // Static rows make a scan dearer, so a query with them gets more of its rows.
            let scan = "SELECT c FROM plain WHERE a = 1 ALLOW FILTERING";
            let plain = bytes_touched_by(db, || _ = run(db, scan));
            assert!(
                !statics.is_empty() || bytes < 3 * plain,
                "{bytes} bytes, and {plain} without an index"
            );
        }
    }

    #[test]
    fn a_page_of_an_index_costs_its_own_rows_in_any_order_of_conditions() {
        let fixture = Fixture::with(Options::new());
        let db = &fixture.db;
        run(db, "CREATE TABLE t (p int PRIMARY KEY, flag int, id int)");
        run(db, "CREATE INDEX ON t (flag)");
        run(db, "CREATE INDEX ON t (id)");
        let insert = db.prepare("INSERT INTO t (p, flag, id) VALUES (?, ?, ?)").unwrap();
        (0..30_000).for_each(|n| _ = insert.execute((n, n % 2, n)).unwrap());
        let cost = |clause| {
            let statement = format!("SELECT p FROM t WHERE {clause} ALLOW FILTERING");
            bytes_touched_by(db, || assert_eq!(run(db, &statement), 1))
        };
        let costs = [
            "flag = 1 AND id = 7771",
            "id = 7771 AND flag = 1",
            "flag = 1 LIMIT 1",
            "p = 7 AND flag = 1",
        ];
        assert!(costs.map(cost).iter().all(|&bytes| bytes < 20_000), "{:?}", costs.map(cost));
    }

    #[test]
    fn the_heads_of_many_queues_are_found_at_once_while_their_tombstones_stay() {
        let fixture = Fixture::new();
        run(&fixture.db, "CREATE TABLE t (p int, c int, value int, PRIMARY KEY (p, c))");
        let t: Numbers = fixture.db.table("t").open().unwrap();
        let steps = |range: std::ops::Range<i32>| {
            for c in range {
                t.put(c % 200, c, &c).unwrap();
                assert_eq!(t.partition(c % 200).next().unwrap().unwrap().0, c);
                t.delete(c % 200, c).unwrap();
            }
        };
        steps(0..40_000);
        let skipped = fixture.dead_rows_skipped_by(|| steps(40_000..50_000));
        assert!(skipped < 5 * 10_000, "{skipped}");
    }

    /// A value whose comparison stops its commit in the middle of its read, until it is told to go on.
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Stopping {
        value: i32,
        #[serde(skip)]
        meeting: Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>,
    }

    impl PartialEq for Stopping {
        fn eq(&self, other: &Self) -> bool {
            for (has_arrived, may_go_on) in self.meeting.iter().chain(&other.meeting) {
                has_arrived.send(()).unwrap();
                may_go_on.recv().unwrap();
            }
            self.value == other.value
        }
    }

    #[test]
    fn a_commit_that_is_reading_holds_up_neither_other_tables_nor_readers() {
        let fixture = Fixture::new();
        let other: Numbers = fixture.builder("other").open().unwrap();
        let slow: Table<i32, i32, Stopping> = fixture.builder("slow").open().unwrap();

        run(&fixture.db, "CREATE INDEX ON other (value)");
        let plain = |value| Stopping { value, meeting: None };
        slow.put(0, 0, &plain(1)).unwrap();
        let ((has_arrived, arrival), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            let expected = Stopping { value: 1, meeting: Some((has_arrived, may_go_on)) };
            let slow = &slow;
            let swap =
                scope.spawn(move || slow.compare_and_set(0, 0, Some(&expected), Some(&plain(2))));
            arrival.recv().unwrap();
            // It takes the lock of `other` first, and must not keep that while it waits.
            let mut both = fixture.db.batch();
            both.put(&other, 1, 1, &1).and_then(|()| both.put(slow, 1, 1, &plain(1))).unwrap();
            scope.spawn(|| both.commit().unwrap());
            thread::sleep(std::time::Duration::from_millis(10));
            other.put(0, 0, &7).and_then(|()| other.increment(0, 0, "value", 1)).unwrap();
            fixture.db.flush().and_then(|()| fixture.db.snapshot()).unwrap();
            assert_eq!(run(&fixture.db, "SELECT * FROM other WHERE value = 8"), 1);
            assert_eq!(slow.get(0, 0).unwrap().unwrap().value, 1);
            go_on.send(()).unwrap();
            assert!(swap.join().unwrap().unwrap());
        });
    }
}
