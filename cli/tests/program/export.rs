//! `export` and `dump`: what goes out comes back in the same.

use crate::sandbox::{Sandbox, assert_says};

const SCHEMA: &str = r#"
    CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
    CREATE TYPE shop.point (x int, "Y" text);
    CREATE TABLE shop.t (k text, c int, s text STATIC, "Odd, name" text, a ascii, b blob,
        d decimal, f float, g double, i inet, n varint, o boolean, p duration, t time, u uuid,
        w timestamp, y date, l list<text>, m map<int, frozen<set<text>>>, pt point,
        tu tuple<int, text>, v vector<float, 2>, PRIMARY KEY (k, c));"#;

const TEXTS: [&str; 16] = [
    "=1+1",
    " @x",
    "-",
    "'",
    "''",
    "'=x",
    "'quoted'",
    "",
    " padded ",
    "a,\"b\"\nc",
    "00501",
    "null",
    "a;=b",
    "\tx",
    "日本語",
    "1,5",
];

fn filled() -> Sandbox {
    let sandbox = Sandbox::after(SCHEMA);
    let mut script = r#"USE shop;
        INSERT INTO t (k, s) VALUES ('static alone', 's');
        INSERT INTO t (k, c) VALUES ('key alone', 0);
        INSERT INTO t (k, c, s, a, b, d, f, g, i, n, o, p, t, u, w, y, l, m, pt, tu, v) VALUES (
            '=key', -1, 'shared', ' a ', 0x, -1.200, NaN, -Infinity, '::1',
            123456789012345678901234567890123456789012, true, -1mo2d3ns, '01:02:03.000000004',
            50554d6e-29bb-11e5-b345-feff819cdc9f, -1, '1969-12-31', ['it''s', '', '"'],
            {1: {'a'}, 2: {}}, {x: 1, "Y": 'y'}, (null, '=t'), [0.1, 1e30]);
        INSERT INTO t (k, c, b, d, f, g) VALUES ('=key', 2, 0x00ff, 1E+3, 1.200, 1.250);"#
        .to_owned();
    for (c, text) in TEXTS.iter().enumerate() {
        let text = text.replace('\'', "''");
        script += &format!("INSERT INTO t (k, c, \"Odd, name\") VALUES ('texts', {c}, '{text}');");
    }
    sandbox.cql(&script).succeeds();
    sandbox
}

fn contents(sandbox: &Sandbox) -> [String; 2] {
    // JSON prints NaN as null, and a table no empty text.
    ["json", "table"].map(|format| sandbox.print(format, "SELECT * FROM shop.t"))
}

#[test]
fn every_type_and_awkward_text_round_trips() {
    let original = filled();
    for format in ["csv", "json"] {
        let file = original.run(&["export", "db", "shop.t", "--format", format]).succeeds().stdout;
        let copy = Sandbox::after(SCHEMA);
        let imported = copy.pipe(&file, &["import", "db", "shop.t", "-"]).succeeds();
        // Static columns alone are no row.
        assert_eq!(imported.stdout, "Imported 19 rows into shop.t.\n", "{format}");
        assert_eq!(contents(&copy), contents(&original), "{format}");
    }
}

#[test]
fn no_field_of_text_starts_a_formula() {
    let file = filled().run(&["export", "db", "shop.t"]).succeeds().stdout;
    let mut reader = csv::Reader::from_reader(file.as_bytes());
    let place = reader.headers().unwrap().iter().position(|name| name == "Odd, name").unwrap();
    for record in reader.records().map(Result::unwrap) {
        for text in [&record[0], &record[place]] {
            assert!(
                !text.starts_with('\t') && !text.trim_start().starts_with(['=', '+', '-', '@']),
                "{text:?}"
            );
        }
    }
    assert_says(&file, &["'=1+1", "\"a;=b\""]);
}

#[test]
fn a_dump_rebuilds_the_database_with_its_times() {
    let original = filled();
    original.cql("UPDATE shop.t USING TIMESTAMP 5 AND TTL 100900 SET o = false WHERE k = 'old' AND c = 0").succeeds();
    let copy = Sandbox::new();
    copy.pipe(&original.run(&["dump", "db"]).succeeds().stdout, &["cql", "db"]).succeeds();
    assert_eq!(contents(&copy), contents(&original));
    let times = "SELECT writetime(o), ttl(o) / 1000, maxwritetime(l) FROM shop.t";
    assert_eq!(copy.rows(times), original.rows(times));
}

#[test]
fn a_dump_declares_the_columns_of_a_dynamic_table() {
    let (original, copy) = (Sandbox::new(), Sandbox::new());
    let db = widerow::Db::open(original.path("db")).unwrap();
    let table: widerow::Table<i32, ()> = db.table("t").partition_key("k").open().unwrap();
    table.put(1, (), &widerow::Row::new().with("legs", 4).with("Fur", true)).unwrap();
    copy.pipe(&original.run(&["dump", "db"]).succeeds().stdout, &["cql", "db"]).succeeds();
    assert_eq!(copy.rows("SELECT * FROM t"), original.rows("SELECT * FROM t"));

    table.put(2, (), &widerow::Row::new().with("legs", "many")).unwrap();
    original.run(&["dump", "db"]).fails_saying(&["table t", "legs has values of several types"]);
}

#[test]
fn a_trace_tells_what_a_query_touched() {
    let query = "SELECT c FROM shop.t WHERE k = 'texts' AND c < 3";
    let traced = filled().run(&["cql", "db", "--trace", "-e", query]).succeeds();
    assert_says(
        &traced.stderr,
        &["Read 3 rows through partitions of shop.t by key", "bytes touched"],
    );
}

#[test]
fn a_view_is_exported_and_dumped_even_after_its_table_gains_a_static_column() {
    let original = Sandbox::after(
        "CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c));
         CREATE MATERIALIZED VIEW w AS SELECT * FROM t
             WHERE k IS NOT NULL AND c IS NOT NULL AND v IS NOT NULL PRIMARY KEY (v, k, c);
         ALTER TABLE t ADD s int STATIC;
         INSERT INTO t (k, c, v, s) VALUES (1, 2, 3, 4);",
    );
    let copy = Sandbox::new();
    copy.pipe(&original.run(&["dump", "db"]).succeeds().stdout, &["cql", "db"]).succeeds();
    assert_eq!(copy.run(&["export", "db", "main.w"]).succeeds().stdout, "v,k,c\n3,1,2\n");
    copy.run(&["export", "db", "x"]).fails_saying(&["there is no table x"]);
}

#[test]
fn a_dump_that_succeeds_can_be_loaded() {
    let original = Sandbox::after(
        "CREATE TYPE u (a int); CREATE TYPE part (a int);
         CREATE TABLE t (k int, c frozen<part>, a text, b text, v u, PRIMARY KEY (k, c));",
    );
    original.cql("ALTER TYPE u ADD l list<int>").fails_saying(&["t.v cannot have that field"]);
    original.cql("ALTER TYPE part ADD d duration").fails_saying(&["t.c cannot have that field"]);
    let long = "x".repeat(9 << 20);
    let set = |name| {
        format!("UPDATE t USING TIMESTAMP 5 SET {name} = '{long}' WHERE k = 1 AND c = {{a: 1}};")
    };
    original.pipe(&(set("a") + &set("b")), &["cql", "db"]).succeeds();
    let copy = Sandbox::new();
    copy.pipe(&original.run(&["dump", "db"]).succeeds().stdout, &["cql", "db"]).succeeds();
    assert!(copy.rows("SELECT * FROM t") == original.rows("SELECT * FROM t"));
}
