//! Parses any text as CQL and runs it. What it stores must then be readable after a crash.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::cql::Script;
use widerow::sim::{Crash, Machine};
use widerow::{Db, ErrorKind, Options, Result, Table, quote_name};
use widerow_fuzz::{expect_refusal, seed};

const TABLES: &str = "
    CREATE TABLE t (p text, q int, c int, d text, v text, n double, PRIMARY KEY ((p, q), c, d))
        WITH CLUSTERING ORDER BY (c DESC, d ASC);
    CREATE TABLE hits (page int PRIMARY KEY, total counter);
    CREATE TABLE types (k varint PRIMARY KEY, a boolean, b tinyint, c smallint, d bigint, e float,
        f blob, g timestamp, h date, i uuid, j timeuuid);
    INSERT INTO t (p, q, c, d, v) VALUES ('a', 1, 1, 'x', 'one');
    INSERT INTO t (p, q, c, d, n) VALUES ('a', 1, 2, 'y', 2.5);
    INSERT INTO t (p, q, c, d) VALUES ('b', 1, 2, '');";

const SAMPLES: &[&str] = &[
    "CREATE TABLE IF NOT EXISTS \"U\" (k uuid PRIMARY KEY, v varchar) WITH default_time_to_live = 9
        AND gc_grace_seconds = 0 AND compaction = {'class': 'SizeTieredCompactionStrategy'}
        AND compression = {'enabled': false} AND comment = $$it's$$",
    "CREATE TABLE u (a date, b float, c blob, PRIMARY KEY (a, b, c)); DROP TABLE IF EXISTS u",
    "ALTER TABLE t ADD IF NOT EXISTS (w int, x blob); TRUNCATE TABLE hits -- A comment.",
    "INSERT INTO types (k, a, b, c, d, e, f) VALUES (-7, true, 1, 2, 3, -1.5e-3, 0xc0ffee)
        USING TTL 60 AND TIMESTAMP 1735689600000000",
    "INSERT INTO types (k, e, g, h, i, j) VALUES (8, NaN, '2026-03-01 10:00:00.123+02:00',
        '2026-03-01', 01234567-89ab-4def-8123-456789abcdef, 01234567-89ab-1def-8123-456789abcdef)",
    "UPDATE t USING TTL 5 SET v = null, n = -Infinity WHERE p = 'a' AND q IN (1, 2) AND c = 1 AND d = 'x'",
    "UPDATE hits SET total = total + 9 WHERE page = 1; UPDATE hits SET total -= 2 WHERE page = 1",
    "UPDATE free SET a = 1, b = 'it''s', c = 0x, d = 1e9 WHERE k = 1; SELECT * FROM free",
    "BEGIN UNLOGGED BATCH USING TIMESTAMP 5 DELETE v FROM t WHERE p = 'a' AND q = 1 AND c = 1
        AND d = 'x'; DELETE FROM t WHERE p = 'a' AND q = 1 AND c > 1 AND c <= 9; APPLY BATCH",
    "SELECT c AS at, v FROM t WHERE p IN ('a', 'b') AND q = 1 AND c IN (1, 2) AND d >= 'x'
        ORDER BY c ASC, d DESC LIMIT 2",
    "/* All. */ SELECT count(*) FROM t WHERE c < 2 ALLOW FILTERING; SELECT * FROM t",
    "CREATE TYPE u (a int, b frozen<list<decimal>>); ALTER TABLE t ADD (s map<inet, frozen<u>> STATIC,
        l list<duration>); UPDATE t SET s['::1'] = {b: [1.5]}, l = [1h] + l WHERE p = 'a' AND q = 1
        AND (c, d) IN ((1, 'x')) IF v != null; SELECT JSON s, writetime(l), -c * 2 FROM t",
    "CREATE INDEX ON t (n); CREATE MATERIALIZED VIEW w AS SELECT * FROM t WHERE v IS NOT NULL AND p > ''
        AND q IN (1) AND c > 0 AND d IS NOT NULL PRIMARY KEY (v, p, q, c, d); DESCRIBE SCHEMA;
        SELECT avg(n), CAST(c AS text) FROM t WHERE n > 1 GROUP BY p, q; SELECT * FROM w",
    r#"INSERT INTO types JSON '{"k": 1, "g": "2026-03-01", "f": "0x00"}' DEFAULT UNSET IF NOT EXISTS"#,
];

fuzz_target!(init: seed("cql", SAMPLES), |bytes: &[u8]| {
    match Script::parse(&String::from_utf8_lossy(bytes)) {
        Ok(script) => run(script).expect("the database is not sound"),
        Err(error) => expect_refusal(&error),
    }
});

fn run(script: Script<'_>) -> Result<()> {
    let machine = Machine::new(0);
    let db = machine.open(Options::new())?;
    let _: Table<i64, ()> = db.table("free").partition_key("k").open()?;
    let mut session = db.session();
    Script::parse(TABLES)?.statements().try_for_each(|setup| session.run(&setup).map(drop))?;
    for statement in script.statements() {
        if let Err(error) = session.run(&statement).and_then(json) {
            assert_ne!(error.kind(), ErrorKind::Corruption, "{error}");
            expect_refusal(&error);
        }
    }
    let before = contents(&db)?;
    machine.crash(Crash::Kill);
    assert_eq!(contents(&machine.open(Options::new())?)?, before);
    Ok(())
}

fn contents(db: &Db) -> Result<Vec<Vec<String>>> {
    let all_of = |name: &String| {
        let name: Vec<_> = name.split('.').map(quote_name).collect();
        json(db.execute(&format!("SELECT * FROM {}", name.join(".")))?)
    };
    db.table_names().iter().map(all_of).collect()
}

fn json(rows: widerow::cql::Rows) -> Result<Vec<String>> {
    rows.map(|row| Ok(row?.to_json())).collect()
}
