//! What only CQL makes.

use widerow::Db;
use widerow::cql::Script;

use super::Opened;

/// A keyspace, a user type, the compound types in a key and in a cell, a dropped column, indexes and a view.
const SHOP: &str = "
    CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
    USE shop;
    CREATE TYPE point (x int, y text);
    CREATE TABLE t (
        k int, c tuple<decimal, inet, time, varint, point, list<int>, map<text, set<int>>>,
        s int STATIC, gone int, v text, d duration, e vector<float, 2>, l list<text>,
        m map<decimal, inet>, p point, t set<time>, PRIMARY KEY (k, c)
    ) WITH CLUSTERING ORDER BY (c DESC) AND comment = 'kept';
    CREATE INDEX ON t (v);
    CREATE INDEX ON t (entries(m));
    INSERT INTO t (k, c, s, gone, v, d, e, l, m, p, t) VALUES (
        1, (-1.5, '::1', '01:02:03', 1234567890123456789012345678901234567890, {x: 1}, [2], {'a': {3}}),
        4, 5, 'v', 1mo2d3s, [0.5, 1], ['b'], {2.5: '10.0.0.1'}, {y: 'y'}, {'04:05:06'});
    ALTER TABLE t DROP gone;
    CREATE MATERIALIZED VIEW by_v AS SELECT v, k, c, l FROM t
        WHERE v IS NOT NULL AND k > 0 AND c IS NOT NULL PRIMARY KEY (v, k, c);";

fn assert_shop_is_whole(db: &Db) {
    let rows = |query: &str| answer(db, query);
    let key = "(-1.5, '0:0:0:0:0:0:0:1', '01:02:03.000000000', 1234567890123456789012345678901234567890, \
               {x: 1, y: null}, [2], {'a': {3}})";
    let cells = "4 | 1mo2d3s | [0.5, 1.0] | ['b'] | {2.5: '10.0.0.1'} | {x: null, y: 'y'} | \
                 {'04:05:06.000000000'} | v";
    for relation in ["k = 1", "v = 'v'", "m[2.5] = '10.0.0.1'"] {
        assert_eq!(
            rows(&format!("SELECT * FROM shop.t WHERE {relation}")),
            format!("1 | {key} | {cells}")
        );
    }
    assert_eq!(
        rows(&format!("SELECT l FROM shop.by_v WHERE v = 'v' AND k = 1 AND c = {key}")),
        "['b']"
    );
    let described = rows("DESCRIBE KEYSPACE shop");
    for part in ["'replication_factor': '2'", "CREATE TYPE shop.point", "'kept'", "k > 0"] {
        assert!(described.contains(part), "{described}");
    }
}

/// Each other kind of index, on a table with options and a key column that was renamed.
const CARTS: &str = "
    CREATE TABLE carts (
        k int, old int, owner ascii STATIC, name text, l list<int>, m map<text, int>, s set<text>,
        f frozen<list<int>>, e vector<float, 2>, token_ text, PRIMARY KEY (k, old)
    ) WITH gc_grace_seconds = 60 AND compaction = {'class': 'TimeWindowCompactionStrategy'};
    ALTER TABLE carts RENAME old TO c;
    CREATE INDEX ON carts (keys(m));
    CREATE INDEX ON carts (values(l));
    CREATE INDEX ON carts (full(f));
    CREATE INDEX ON carts (owner);
    CREATE INDEX ON carts (name) USING 'sai' WITH OPTIONS = {'case_sensitive': 'true'};
    CREATE INDEX ON carts (e) USING 'sai' WITH OPTIONS = {'similarity_function': 'euclidean'};
    CREATE TABLE hits (k int PRIMARY KEY, n counter);";

/// The compound types as whole cells and as a partition key, and keys at their edges.
const CORNERS: &str = "
    CREATE KEYSPACE far WITH replication = {'class': 'NetworkTopologyStrategy', 'dc': 1} AND durable_writes = false;
    CREATE TYPE far.bag (items set<int>);
    CREATE TABLE far.t (
        k frozen<list<int>>, j decimal, big varint, zero decimal, pair tuple<int, int>, e vector<float, 2>,
        odd double, d decimal, t time, u tuple<int, text>, b frozen<bag>, s frozen<set<int>>,
        m frozen<map<int, text>>, v varint, w vector<text, 2>, tags set<int>, names map<int, text>, long text,
        PRIMARY KEY ((k, j), big, zero, pair, e, odd)
    );
    CREATE INDEX ON far.t (zero);
    CREATE INDEX ON far.t (tags);
    CREATE INDEX ON far.t (names);
    CREATE INDEX ON far.t (long);
    CREATE TABLE far.u (k int, a int, b int, v int, PRIMARY KEY (k, a, b));
    CREATE MATERIALIZED VIEW far.some AS SELECT * FROM far.u
        WHERE k IN (0, 1) AND (a, b) > (1, 1) PRIMARY KEY (a, b, k);";
const CORNER_COLUMNS: &str =
    "k, j, big, zero, pair, e, odd, d, t, u, b, s, m, v, w, tags, names, long";

/// As literals, and as they are printed but for the quotes of plain text and times.
fn corner_values(k: i32) -> String {
    let (big, long) = ("9".repeat(400), "l".repeat(2000));
    format!(
        "[{k}] | 1.50 | -{big} | 0 | (null, 2) | [0.5, -1.0] | NaN | -2.50 | '01:02:03.000000000' | (1, 'a') | \
         {{items: {{1, 2}}}} | {{3}} | {{4: 'd'}} | {big} | ['a', 'bc'] | {{5}} | {{6: 'f'}} | '{long}'"
    )
}

fn assert_corners_are_whole(db: &Db) {
    let unquoted = |text: String| text.replace('\'', "");
    let long = format!("long = '{}'", "l".repeat(2000));
    for k in [0, 1] {
        let query = format!("SELECT {CORNER_COLUMNS} FROM far.t WHERE k = [{k}] AND j = 1.50");
        assert_eq!(unquoted(answer(db, &query)), unquoted(corner_values(k)));
    }
    for relation in ["zero = 0", "tags CONTAINS 5", "names CONTAINS 'f'", &long] {
        assert_eq!(answer(db, &format!("SELECT count(*) FROM far.t WHERE {relation}")), "2");
    }
    // The view must still know its conditions.
    run(
        db,
        "INSERT INTO far.u (k, a, b) VALUES (2, 1, 2); INSERT INTO far.u (k, a, b) VALUES (0, 1, 1)",
    );
    assert_eq!(answer(db, "SELECT * FROM far.some"), "1 | 2 | 0 | 7 | 1 | 2 | 1 | 7");
    assert!(answer(db, "DESCRIBE KEYSPACE far").contains("durable_writes = false"));
}

fn run(db: &Db, script: &str) {
    let mut session = db.session();
    Script::parse(script).unwrap().statements().for_each(|each| _ = session.run(&each).unwrap());
}

fn answer(db: &Db, query: &str) -> String {
    let values = db.execute(query).unwrap().flat_map(|row| row.unwrap().into_values());
    let texts = values.map(|value| value.map_or("null".to_owned(), |value| value.to_string()));
    texts.collect::<Vec<_>>().join(" | ")
}

/// Returns what writes one partition.
pub fn create(db: &Db) -> impl Fn(i32) {
    run(db, SHOP);
    run(db, CARTS);
    run(db, CORNERS);
    move |k| {
        let script = format!(
            "BEGIN BATCH USING TIMESTAMP 1000
                INSERT INTO carts (k, c, owner, name, l, m, s, f, e)
                    VALUES ({k}, 1, 'o{k}', 'n{k}', [{k}], {{'k{k}': 1, 'gone': 2}}, {{'old'}}, [{k}, 9], [{k}, 0]);
                INSERT INTO carts (k, c) VALUES ({k}, 2);
                INSERT INTO carts (k, c) VALUES ({k}, 3);
            APPLY BATCH;
            UPDATE carts SET l = l + [8], s = {{'new'}} WHERE k = {k} AND c = 1;
            UPDATE carts SET l = [7] + l WHERE k = {k} AND c = 1;
            UPDATE carts USING TTL 3600 SET token_ = 't' WHERE k = {k} AND c = 1;
            DELETE m['gone'] FROM carts WHERE k = {k} AND c = 1;
            DELETE FROM carts WHERE k = {k} AND c > 2;
            UPDATE hits SET n = n - 5 WHERE k = 0;"
        );
        run(db, &script);
        let values = corner_values(k).replace(" |", ",");
        run(db, &format!("INSERT INTO far.t ({CORNER_COLUMNS}) VALUES ({values})"));
        run(db, &format!("INSERT INTO far.u (k, a, b, v) VALUES ({k}, 1, 2, 7)"));
    }
}

pub fn assert_whole(db: &Db, opened: Opened) {
    assert_shop_is_whole(db);
    assert_corners_are_whole(db);
    assert_eq!(answer(db, "SELECT n FROM hits"), "-10");
    let token = if opened == Opened::AtOnce { "t | 3600" } else { "null | null" };
    for k in [0, 1] {
        assert_eq!(answer(db, &format!("SELECT c FROM carts WHERE k = {k}")), "1 | 2");
        let cells = "owner, l, m, s, writetime(name), token_, ttl(token_)";
        for how in [
            format!("WHERE k = {k}"),
            format!("WHERE m CONTAINS KEY 'k{k}'"),
            format!("WHERE l CONTAINS {k}"),
            format!("WHERE f = [{k}, 9]"),
            format!("WHERE owner = 'o{k}'"),
            format!("WHERE name = 'n{k}'"),
            format!("ORDER BY e ANN OF [{k}, 0.1]"),
        ] {
            assert_eq!(
                answer(db, &format!("SELECT {cells} FROM carts {how} LIMIT 1")),
                format!("o{k} | [7, {k}, 8] | {{'k{k}': 1}} | {{'new'}} | 1000 | {token}"),
                "{how}"
            );
        }
    }
    let described = answer(db, "DESCRIBE TABLE carts");
    for part in ["gc_grace_seconds = 60", "TimeWindowCompactionStrategy", "euclidean"] {
        assert!(described.contains(part), "{described}");
    }
}
