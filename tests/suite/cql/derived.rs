//! Indexes and views: what they save, and that every kind of write keeps them in step.
//!
//! `tests/cassandra` puts them through random statements, crashes and dumps.

use super::*;

const VIEW: &str = "CREATE MATERIALIZED VIEW by_city AS SELECT * FROM t
    WHERE city IS NOT NULL AND k IS NOT NULL PRIMARY KEY (city, k)";

/// Rows `k` in 0..1000, of which every hundredth is in Lima.
fn people() -> Session {
    let session = Session::after("CREATE TABLE t (k int PRIMARY KEY, city text, age int)");
    let insert = session.db.prepare("INSERT INTO t (k, city, age) VALUES (?, ?, ?)").unwrap();
    for k in 0..1000 {
        insert.execute((k, if k % 100 == 0 { "Lima" } else { "Oslo" }, k)).unwrap();
    }
    session
}

/// The rows that a query gives, and those that it reads.
fn cost(session: &Session, query: &str) -> (usize, u64) {
    let mut rows = session.db.execute(query).unwrap();
    (rows.by_ref().map(Result::unwrap).count(), rows.trace().rows_read)
}

#[test]
fn a_refused_scan_names_the_index_or_the_view_that_would_serve() {
    let (session, query) = (people(), "SELECT k FROM t WHERE city = 'Lima'");
    session
        .refuses(InvalidInput, &[(query, "CREATE INDEX ON main.t (city), or add ALLOW FILTERING")]);
    session.run(VIEW);
    session.refuses(InvalidInput, &[(query, "ask the view by_city")]);
}

#[test]
fn a_view_is_described_and_dumped_as_it_was_made() {
    let (session, comment) = (people(), "comment = 'CREATE KEYSPACE main first'");
    session.run(&format!("{VIEW} WITH {comment}"));
    let described = session.rows("DESCRIBE MATERIALIZED VIEW by_city");
    assert!(described.starts_with("main,materialized_view,by_city,"), "{described}");
    let dump: Vec<_> = session.db.dump().unwrap().map(Result::unwrap).collect();
    assert!(dump[0].starts_with("CREATE KEYSPACE IF NOT EXISTS main WITH"));
    assert!(dump.iter().any(|statement| statement.contains(comment)));
}

#[test]
fn an_index_reads_only_the_rows_that_it_finds() {
    let session = people();
    assert_eq!(cost(&session, "SELECT k FROM t WHERE city = 'Lima' ALLOW FILTERING"), (10, 1000));
    session.run("CREATE INDEX ON t (city); CREATE INDEX ON t (age)");
    let session = session.reopened();
    assert_eq!(cost(&session, "SELECT k FROM t WHERE city = 'Lima'"), (10, 10));
    assert_eq!(cost(&session, "SELECT k FROM t WHERE age >= 20 AND age <= 24"), (5, 5));
    assert_eq!(cost(&session, "SELECT k FROM t WHERE age < 450 AND city = 'Lima'"), (5, 10));
}

#[test]
fn a_query_costs_what_its_narrowest_condition_does_and_a_page_its_own_rows() {
    let session = people();
    session.run("CREATE INDEX ON t (city); CREATE INDEX ON t (age)");
    for clause in ["city = 'Oslo' AND age = 7", "age = 7 AND city = 'Oslo'"] {
        assert_eq!(cost(&session, &format!("SELECT k FROM t WHERE {clause}")), (1, 1), "{clause}");
    }
    let (rows, read) = cost(&session, "SELECT k FROM t WHERE city = 'Oslo' AND age > 900");
    assert!(rows == 99 && read < 200, "{rows} of {read}");
    let mut first = session.db.execute("SELECT k FROM t WHERE age >= 0 LIMIT 1").unwrap();
    assert_eq!(first.by_ref().count(), 1);
    assert!(first.trace().reads.bytes_touched < 5000, "{:?}", first.trace());
}

#[test]
fn wherever_an_index_takes_over_the_rows_are_those_of_a_scan() {
    for (statics, is_flushed) in [("", false), ("", true), ("STATIC", false), ("STATIC", true)] {
        let columns = format!("(p int, c int, a int, b int, s int {statics}, PRIMARY KEY (p, c))");
        let session = Session::after(&format!(
            "CREATE TABLE plain {columns}; CREATE TABLE t {columns};
             CREATE INDEX ON t (a); CREATE INDEX ON t (b); CREATE INDEX ON t (s)"
        ));
        let random = &mut fastrand::Rng::with_seed(1);
        let insert = |table| format!("INSERT INTO {table} (p, c, a, b, s) VALUES (?, ?, ?, ?, ?)");
        let inserts = ["plain", "t"].map(|table| session.db.prepare(&insert(table)).unwrap());
        for n in 0..2000 {
            let row =
                (random.i32(0..150), n, random.i32(0..3), random.i32(0..400), random.i32(0..60));
            inserts.iter().for_each(|insert| _ = insert.execute(row).unwrap());
        }
        if is_flushed {
            session.db.flush().unwrap();
        }
        for most in [2, 8, 15, 30, 50] {
            for clause in ["b < ?", "s < ?", "a = 1 AND b < ?", "a = 1 AND s < ? AND b > 9"] {
                for (what, end) in [("*", ""), ("count(*)", ""), ("*", "PER PARTITION LIMIT 2")] {
                    let clause = clause.replace('?', &most.to_string());
                    let query = |table| {
                        format!("SELECT {what} FROM {table} WHERE {clause} {end} ALLOW FILTERING")
                    };
                    assert_eq!(
                        session.rows(&query("t")),
                        session.rows(&query("plain")),
                        "{}",
                        query("t")
                    );
                }
            }
        }
    }
}

#[test]
fn long_values_that_start_alike_are_told_apart() {
    let session =
        Session::after("CREATE TABLE t (k int PRIMARY KEY, v text); CREATE INDEX ON t (v)");
    let start = "x".repeat(100_000);
    session.run(&format!(
        "INSERT INTO t (k, v) VALUES (1, '{start}a'); INSERT INTO t (k, v) VALUES (2, '{start}b')"
    ));
    assert_eq!(session.rows(&format!("SELECT k FROM t WHERE v = '{start}b'")), "2");
}

#[test]
fn typed_writes_loads_and_expiry_keep_them_in_step() {
    let session = people();
    session.run(&format!("CREATE INDEX ON t (city); {VIEW}"));
    let in_city = |city: &str| {
        let [indexed, viewed] = ["t", "by_city"].map(|table| {
            session.rows(&format!("SELECT count(*), sum(age) FROM {table} WHERE city = '{city}'"))
        });
        assert_eq!(indexed, viewed);
        indexed
    };
    let table: Table = session.db.table("t").open().unwrap();
    table.update(1, ()).set("city", "Rome").ttl(Duration::from_secs(5)).commit().unwrap();
    table.delete(100, ()).unwrap();
    let mut load = table.load().unwrap();
    load.put(200, (), &Row::new().with("city", "Rome").with("age", 7)).unwrap();
    load.commit().unwrap();
    assert_eq!([in_city("Rome"), in_city("Lima")], ["2,8", "8,4200"]);
    session.wait(5);
    assert_eq!(in_city("Rome"), "1,7");
    session.run("TRUNCATE t");
    assert_eq!(in_city("Oslo"), "0,0");
}

#[test]
fn a_limit_for_each_partition_passes_over_the_rest() {
    let session = Session::after("CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c))");
    let many = (0..2000).map(|c| c.to_string()).collect::<Vec<_>>().join(",");
    session.run(&format!("UPDATE t SET v = 0 WHERE k IN (1, 2, 3) AND c IN ({many})"));
    assert_eq!(cost(&session, "SELECT DISTINCT k FROM t"), (3, 6));
    assert_eq!(session.rows("SELECT k, c FROM t PER PARTITION LIMIT 2"), "1,0 1,1 2,0 2,1 3,0 3,1");
    assert_eq!(
        session.rows("SELECT c FROM t WHERE k IN (1, 2) ORDER BY c DESC PER PARTITION LIMIT 1"),
        "1999 1999"
    );
}
