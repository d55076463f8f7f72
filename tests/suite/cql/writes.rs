//! `INSERT`, `UPDATE`, `DELETE` and `BATCH`.

use super::*;

const TABLE: &str = "CREATE TABLE t (k int, c int, v int, w text, PRIMARY KEY (k, c));";

#[test]
fn an_inserted_row_outlives_its_cells_and_an_updated_one_does_not() {
    let session = Session::after(TABLE);
    session.run(
        "INSERT INTO t (k, c, v, w) VALUES (0, 1, 1, 'kept');
         INSERT INTO t (k, c, v) VALUES (0, 1, null);
         UPDATE t SET w = 'alone' WHERE k = 0 AND c = 2;",
    );
    assert_eq!(session.rows("SELECT c, v, w FROM t"), "1,null,kept 2,null,alone");
    session.run("DELETE w FROM t WHERE k = 0 AND c IN (1, 2)");
    assert_eq!(session.rows("SELECT c, v, w FROM t"), "1,null,null");
}

#[test]
fn delete_takes_a_row_a_prefix_a_range_or_a_partition() {
    let session = Session::with_grid("a DESC, b DESC");
    session.run(
        "DELETE FROM grid WHERE k = 1 AND a = 3 AND b = 3;
         DELETE FROM grid WHERE k = 1 AND a = 2;
         DELETE FROM grid WHERE k = 1 AND a IN (1, 3) AND b < 2;
         DELETE FROM grid WHERE k = 1 AND a > 3 AND a < 1;
         DELETE FROM grid WHERE k = 2;",
    );
    assert_eq!(session.grid(""), "132 113 112");
}

#[test]
fn the_highest_timestamp_wins_cell_by_cell() {
    let session = Session::after(TABLE);
    session.run(
        "UPDATE t USING TIMESTAMP 30 SET v = 3 WHERE k = 0 AND c = 0;
         INSERT INTO t (k, c, v, w) VALUES (0, 0, 1, 'old') USING TIMESTAMP 10;",
    );
    assert_eq!(session.rows("SELECT v, w FROM t"), "3,old");
    session.run("BEGIN BATCH USING TIMESTAMP 20 DELETE FROM t WHERE k = 0 APPLY BATCH");
    assert_eq!(session.rows("SELECT v, w FROM t"), "3,null");
}

#[test]
fn a_write_expires_by_its_own_ttl_or_else_by_the_tables() {
    let session = Session::after(
        "CREATE TABLE t (k int, c int, PRIMARY KEY (k, c)) WITH default_time_to_live = 60;
         INSERT INTO t (k, c) VALUES (0, 1) USING TTL 10;
         INSERT INTO t (k, c) VALUES (0, 2);
         INSERT INTO t (k, c) VALUES (0, 3) USING TTL 0;",
    );
    for (seconds, left) in [(9, "1 2 3"), (1, "2 3"), (50, "3")] {
        session.wait(seconds);
        assert_eq!(session.rows("SELECT c FROM t"), left);
    }
}

#[test]
fn order_within_a_batch_does_not_count() {
    let session = Session::after(TABLE);
    session.run(
        "BEGIN BATCH
             DELETE FROM t WHERE k = 0 AND c = 1;
             INSERT INTO t (k, c, v) VALUES (0, 1, 1);
             INSERT INTO t (k, c, v) VALUES (0, 2, 8);
             INSERT INTO t (k, c, v) VALUES (0, 2, 5);
         APPLY BATCH",
    );
    assert_eq!(session.rows("SELECT c, v FROM t"), "2,8");
}

#[test]
fn one_bad_statement_refuses_its_whole_batch() {
    let session = Session::after(TABLE);
    let batch = "BEGIN BATCH INSERT INTO t (k, c) VALUES (0, 0)
                 INSERT INTO t (k, c) VALUES (0, 'x') APPLY BATCH";
    session.refuses(SchemaMismatch, &[(batch, "line 2, column 50: c is of type int")]);
    assert_eq!(session.rows("SELECT count(*) FROM t"), "0");
}

#[test]
fn counters_add_up_and_take_nothing_else() {
    let session = Session::after(
        "CREATE TABLE n (k int PRIMARY KEY, up counter, down counter, idle counter);
         UPDATE n SET up = up + 2, down = down -3, up += 1 WHERE k = 0;
         BEGIN COUNTER BATCH
             UPDATE n SET down -= 1 WHERE k = 0 UPDATE n SET down -= 1 WHERE k = 0
         APPLY BATCH",
    );
    session.refuses(
        InvalidInput,
        &[
            ("INSERT INTO n (k) VALUES (0)", "takes UPDATE"),
            ("UPDATE n SET up = 1 WHERE k = 0", "a counter is not set"),
            ("UPDATE n SET up -= -9223372036854775808 WHERE k = 0", "64 bits"),
            ("UPDATE n USING TTL 1 SET up += 1 WHERE k = 0", "no TTL"),
            ("BEGIN BATCH UPDATE n SET up += 1 WHERE k = 0 APPLY BATCH", "COUNTER BATCH"),
        ],
    );
    session.refuses(Configuration, &[("ALTER TABLE n ADD plain int", "only counters or none")]);
    assert_eq!(session.rows("SELECT up, down, idle FROM n"), "3,-5,null");
    session.run("DELETE FROM n WHERE k = 0; UPDATE n SET up += 4 WHERE k = 0");
    assert_eq!(session.rows("SELECT up, down FROM n"), "4,null");
}

#[test]
fn a_write_that_makes_no_sense_is_refused() {
    let session = Session::with_grid("a ASC");
    session.run("CREATE TABLE words (word text PRIMARY KEY)");
    session.refuses(
        InvalidInput,
        &[
            ("INSERT INTO grid (k, a) VALUES (1, 1)", "needs a value for b"),
            ("INSERT INTO grid (k, a, b, a) VALUES (1, 1, 1, 1)", "a is set twice"),
            ("INSERT INTO grid (k, a, b) VALUES (1, 1)", "3 columns and 2 values"),
            ("INSERT INTO words (word) VALUES ('')", "cannot be empty"),
            ("INSERT INTO words (word) VALUES ('a') USING TTL -1", "from 0 to 630720000"),
            ("UPDATE grid SET v = 0 WHERE k = 1 AND a = 1 AND b > 1", "needs = or IN on b"),
            ("UPDATE grid SET b = 0 WHERE k = 1 AND a = 1 AND b = 1", "cannot change"),
            ("UPDATE grid SET v += 1 WHERE k = 1 AND a = 1 AND b = 1", "v is no counter"),
            ("DELETE FROM grid WHERE a = 1", "needs = or IN on k"),
            ("DELETE FROM grid WHERE k = 1 AND b = 1", "needs = or IN on a"),
            ("DELETE FROM grid WHERE k = 1 AND v = 111", "v is not in the primary key"),
            ("DELETE v FROM grid WHERE k = 1", "needs = or IN on a"),
        ],
    );
    assert_eq!(session.rows("SELECT count(*) FROM grid"), "18");
}

#[test]
fn a_condition_that_is_applied_wins_over_a_timestamp_in_the_future() {
    let session = Session::after(
        "CREATE TABLE seats (k int PRIMARY KEY, owner text);
         INSERT INTO seats (k, owner) VALUES (1, 'free') USING TIMESTAMP 1900000000000000",
    );
    let take = |name| {
        session.rows(&format!("UPDATE seats SET owner = '{name}' WHERE k = 1 IF owner = 'free'"))
    };
    assert_eq!([take("ada"), take("bob")], ["true", "false,ada"]);

    let seats: Table<i32, (), String> = session.db.table("seats").open().unwrap();
    assert!(seats.compare_and_set(1, (), Some(&"ada".into()), Some(&"eve".into())).unwrap());
    let session = session.reopened();
    assert_eq!(session.rows("SELECT owner FROM seats"), "eve");
    assert_eq!(session.rows("DELETE FROM seats WHERE k = 1 IF EXISTS"), "true");
    assert_eq!(session.rows("SELECT owner FROM seats"), "");
}
