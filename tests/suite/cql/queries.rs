//! `SELECT`: which rows, and in what order.

use super::*;

#[test]
fn a_timeline_reads_newest_first_also_after_reopening() {
    let session = Session::after(
        "CREATE TABLE feed (who int, at timestamp, what text, PRIMARY KEY (who, at))
             WITH CLUSTERING ORDER BY (at DESC);
         INSERT INTO feed (who, at, what) VALUES (7, '2030-01-01 09:00', 'woke');
         INSERT INTO feed (who, at, what) VALUES (7, '2030-01-01 12:00+0100', 'ate');
         INSERT INTO feed (who, at, what) VALUES (8, '2030-01-01', 'slept');",
    );
    assert_eq!(
        session.reopened().json("SELECT * FROM feed WHERE who = 7 LIMIT 50"),
        [
            r#"{"who": 7, "at": "2030-01-01 11:00:00.000Z", "what": "ate"}"#,
            r#"{"who": 7, "at": "2030-01-01 09:00:00.000Z", "what": "woke"}"#,
        ]
    );
}

#[test]
fn a_star_gives_the_key_and_then_the_rest_by_name() {
    let session = Session::after(
        "CREATE TABLE t (z int, c int, a int, q int, p int, PRIMARY KEY ((q, p), c))",
    );
    let columns = |query| {
        let rows = session.db.execute(query).unwrap();
        rows.columns().unwrap().iter().map(|column| column.name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(columns("SELECT * FROM t"), "q p c a z");
    assert_eq!(columns("SELECT z, z AS again, count(*) FROM t"), "z again count");
    assert_eq!(columns("TRUNCATE t"), "");
}

#[test]
fn bounds_go_by_value_and_rows_by_the_declared_order() {
    let session = Session::with_grid("a DESC, b ASC");
    assert_eq!(session.grid("WHERE k = 1 AND a > 1"), "131 132 133 121 122 123");
    assert_eq!(session.grid("WHERE k = 1 AND a < 3 AND a >= 2"), "121 122 123");
    assert_eq!(session.grid("WHERE k = 1 AND a = 2 AND b < 3"), "121 122");
    assert_eq!(session.grid("WHERE k = 1 AND a = 2 AND b = 3"), "123");
    assert_eq!(session.grid("WHERE k = 1 AND a > 2 AND a < 2"), "");
    assert_eq!(session.grid("WHERE k = 1 AND a IN (1, 3) AND b >= 2"), "132 133 112 113");
    assert_eq!(session.grid("WHERE k = 1 ORDER BY a ASC, b DESC LIMIT 4"), "113 112 111 123");
    assert_eq!(session.grid("WHERE k = 1 AND a = 2 ORDER BY b DESC"), "123 122 121");
}

#[test]
fn in_sorts_its_values_and_drops_repeats() {
    let session = Session::with_grid("a ASC");
    assert_eq!(session.grid("WHERE k IN (2, 1, 2) AND a = 1 AND b IN (3, 1)"), "111 113 211 213");
    assert_eq!(session.grid("WHERE k IN ()"), "");
    assert_eq!(session.grid("WHERE k = 1 AND a IN ()"), "");
}

#[test]
fn order_by_merges_partitions() {
    let session = Session::with_grid("a ASC");
    let both = "WHERE k IN (1, 2) AND a IN (1, 2) AND b > 1";
    assert_eq!(session.grid(&format!("{both} ORDER BY a, b LIMIT 5")), "112 212 113 213 122");
    assert_eq!(session.grid(&format!("{both} ORDER BY a DESC LIMIT 5")), "123 122 223 222 113");
}

#[test]
fn a_full_scan_goes_in_token_order() {
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, v int); UPDATE t SET v = 0 WHERE k IN (-1, 0, 1, 128)",
    );
    assert_eq!(session.rows("SELECT k FROM t"), "128 1 0 -1");
}

#[test]
fn count_sees_every_row_whatever_the_limit() {
    let session = Session::with_grid("a ASC");
    assert_eq!(session.json("SELECT count(*) FROM grid LIMIT 1"), [r#"{"count": 18}"#]);
    assert_eq!(session.rows("SELECT v, count(1) FROM grid WHERE k = 2 AND a > 1"), "221,6");
    assert_eq!(session.rows("SELECT v, count(*) FROM grid WHERE k = 3"), "null,0");
}

#[test]
fn key_columns_are_filtered_only_on_request() {
    let session = Session::with_grid("a ASC");
    for (condition, rows) in [
        ("k = 1 AND b = 2", "112 122 132"),
        ("k = 1 AND a > 1 AND b IN (1, 3)", "121 123 131 133"),
        ("k > 1 AND a = 3", "231 232 233"),
        ("a = 1 AND b <= 1", "111 211"),
    ] {
        let query = format!("SELECT v FROM grid WHERE {condition}");
        session.refuses(InvalidInput, &[(&query, "ALLOW FILTERING")]);
        assert_eq!(session.rows(&format!("{query} ALLOW FILTERING")), rows);
    }
}

#[test]
fn rows_show_the_table_as_it_was_when_the_query_ran() {
    let session = Session::with_grid("a ASC");
    let queries = ["", "WHERE k = 1", "WHERE k IN (1, 2)", "WHERE k IN (1, 2) ORDER BY a"];
    let results = queries.map(|rest| session.db.execute(&format!("SELECT v FROM grid {rest}")));
    session.run("DELETE FROM grid WHERE k IN (1, 2)");
    session.db.compact().unwrap();
    assert_eq!(results.map(|rows| rows.unwrap().map(Result::unwrap).count()), [18, 9, 18, 18]);
}

#[test]
fn a_limit_stops_the_reading() {
    let session = Session::after("CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c))");
    let thousand = (0..1000).map(|c| c.to_string()).collect::<Vec<_>>().join(",");
    session.run(&format!("UPDATE t SET v = 0 WHERE k IN (1, 2) AND c IN ({thousand})"));
    let bytes_read = || session.db.stats().total.reads.bytes_returned;
    // A merge reads one row ahead in every partition but the one that gave the last.
    for (clauses, rows) in [("", 3), ("WHERE k IN (1, 2)", 3), ("WHERE k IN (1, 2) ORDER BY c", 4)]
    {
        let before = bytes_read();
        session.rows(&format!("SELECT * FROM t {clauses} LIMIT 3"));
        assert_eq!(bytes_read() - before, rows * 3 * size_of::<i32>() as u64, "{clauses}");
    }
}

#[test]
fn a_query_that_makes_no_sense_is_refused() {
    Session::with_grid("a DESC, b ASC").refuses(
        InvalidInput,
        &[
            ("SELECT v FROM grid WHERE k = null", "not null"),
            ("SELECT v FROM grid WHERE k = 1 AND k = 1", "restricted twice"),
            ("SELECT v FROM grid WHERE k = 1 AND a > 1 AND a >= 2", "restricted twice"),
            ("SELECT v FROM grid ORDER BY a", "ORDER BY needs = or IN on k"),
            ("SELECT v FROM grid WHERE k = 1 ORDER BY v", "(a, b), and v is not next"),
            ("SELECT v FROM grid WHERE k = 1 ORDER BY b", "(a, b), and b is not next"),
            ("SELECT v FROM grid WHERE k = 1 ORDER BY a, b", "or reverses all of it"),
            ("SELECT v FROM grid LIMIT 0", "from 1 up"),
        ],
    );
}
