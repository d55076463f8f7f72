//! What bindings and analytics use: inserts into a load, rows that are lent, splits and tokens.

use fastrand::Rng;
use widerow::cql::{Param, Rows};

use super::*;
use crate::fixture::assert_refused;

const COLUMNS: [&str; 8] = ["tags", "c", "shared", "text", "k", "price", "number", "at"];

fn create(name: &str) -> String {
    format!(
        "CREATE TABLE {name} (k text, c int, shared int STATIC, number bigint, text text, tags set<int>,
         price decimal, at time, other int, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC);"
    )
}

fn any_row(rng: &mut Rng) -> [Option<Value>; 8] {
    let maybe = |rng: &mut Rng, value: Value| rng.bool().then_some(value);
    let (n, key) = (rng.i32(..), Value::from(format!("k{}", rng.u8(..40))));
    let shared = maybe(rng, n.into());
    if rng.u8(..10) == 0 {
        return [None, None, shared, None, Some(key), None, None, None];
    }
    let price = Value::parse(&Type::Decimal, &format!("{n}.50")).unwrap();
    [
        maybe(rng, Value::List(vec![n.into(), 7.into()])),
        Some(rng.i32(0..20).into()),
        shared,
        maybe(rng, format!("{n:50}").into()),
        Some(key),
        maybe(rng, price),
        maybe(rng, n.into()),
        maybe(rng, Value::Time(widerow::Time(n.unsigned_abs().into()))),
    ]
}

fn lent(mut rows: Rows) -> Vec<Vec<Option<Value>>> {
    let (width, mut all) = (rows.columns().unwrap().len(), Vec::new());
    loop {
        let mut some = vec![vec![None; width]; 5];
        let take = |row: usize, at: usize, value: widerow::ValueRef<'_>| {
            assert_eq!(some[row][at].replace(value.into()), None)
        };
        match rows.lend(5.try_into().unwrap(), take).unwrap() {
            0 => return all,
            count => all.extend(some.drain(..count)),
        }
    }
}

fn owned(rows: Rows) -> Vec<Vec<Option<Value>>> {
    rows.map(|row| row.unwrap().into_values()).collect()
}

#[test]
fn inserts_into_a_load_equal_the_same_inserts_in_cql() {
    let session = Session::after(&(create("loaded") + &create("inserted")));
    for name in ["loaded", "inserted"] {
        session.run(&format!("INSERT INTO {name} (k, c, other, text) VALUES ('k1', 1, 5, 'old')"));
    }
    let all =
        format!("INSERT INTO inserted ({}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", COLUMNS.join(", "));
    let all = session.db.prepare(&all).unwrap();
    let statics = session.db.prepare("INSERT INTO inserted (k, shared) VALUES (?, ?)").unwrap();
    let (table, rng) = (session.db.session().table("MAIN.Loaded").unwrap(), &mut Rng::with_seed(1));
    for _ in 0..4 {
        let mut load = table.load().unwrap();
        let mut inserts = load.inserts(&COLUMNS).unwrap();
        for row in (0..400).map(|_| any_row(rng)) {
            inserts.add(&row.each_ref().map(|value| value.as_ref().map(Value::as_ref))).unwrap();
            match row[1] {
                Some(_) => all.execute(row.to_vec()).unwrap(),
                None => statics.execute((row[4].clone(), row[2].clone())).unwrap(),
            };
        }
        load.commit().unwrap();
        assert_eq!(session.json("SELECT * FROM loaded"), session.json("SELECT * FROM inserted"));
    }
}

#[test]
fn inserts_refuse_wrong_columns_and_rows_and_go_on() {
    let session = Session::after(&create("t"));
    let mut load = session.db.session().table("t").unwrap().load().unwrap();
    for (columns, why) in [
        (&["k", "c", "k"][..], "k is given twice"),
        (&["k", "text"], "key c is not given"),
        (&["k", "c", "txet"], "no column txet"),
    ] {
        assert_refused(load.inserts(columns), SchemaMismatch, why);
    }
    let mut inserts = load.inserts(&["k", "c", "shared", "number"]).unwrap();
    let [empty, text, one] = [Value::from(""), "a".into(), 1.into()];
    let [empty, text, one] = [&empty, &text, &one].map(|value| Some(value.as_ref()));
    assert_refused(inserts.add(&[text, one]), SchemaMismatch, "2 values for 4 columns");
    assert_refused(inserts.add(&[None, one, one, one]), InvalidInput, "k cannot be null");
    assert_refused(inserts.add(&[empty, one, one, one]), InvalidInput, "k cannot be empty");
    assert_refused(inserts.add(&[text, None, one, one]), InvalidInput, "c cannot be null");
    assert_refused(inserts.add(&[text, one, one, text]), SchemaMismatch, "number");
    assert_eq!(load.commit().unwrap().rows, 0);
    assert_eq!(session.rows("SELECT * FROM t"), "");
    assert_refused(session.db.session().table("t; DROP TABLE t"), Syntax, "nothing more");
    assert_refused(session.db.session().table("system.local"), Unauthorized, "system");
}

/// In files and in the memtable. `plain` has no static column, and Rust's `ordered` has no tokens.
fn filled() -> Session {
    let session = Session::after(&(create("t") + &create("plain").replace(" STATIC", "")));
    let ordered: Table<i32, i32, i32> =
        session.db.table("ordered").partition_key("k").clustering_key("c").open().unwrap();
    let rng = &mut Rng::with_seed(2);
    for (round, name) in ["t", "plain"].repeat(3).into_iter().enumerate() {
        let insert =
            format!("INSERT INTO {name} ({}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", COLUMNS.join(", "));
        let insert = session.db.prepare(&insert).unwrap();
        for row in (0..300).map(|_| any_row(rng)).filter(|row| row[1].is_some()) {
            insert.execute(row.to_vec()).unwrap();
        }
        (0..1000).for_each(|_| ordered.put(rng.i32(0..2000), rng.i32(..), &1).unwrap());
        session.run(&format!("DELETE FROM {name} WHERE k = 'k{round}' AND c > 5"));
        if round < 4 {
            session.db.flush().unwrap();
        }
    }
    session.run("INSERT INTO t (k, shared) VALUES ('alone', 1); CREATE INDEX ON plain (c)");
    session
}

const QUERIES: [&str; 11] = [
    "SELECT * FROM t",
    "SELECT DISTINCT k, shared FROM t",
    "SELECT k, count(*) FROM t GROUP BY k",
    "SELECT k, c FROM t PER PARTITION LIMIT 2",
    "SELECT at, c, price, k, text FROM plain",
    "SELECT number FROM plain WHERE token(k) > 0",
    "SELECT text, text FROM plain WHERE number > 0 ALLOW FILTERING",
    "SELECT k, number FROM plain WHERE c = 3",
    "SELECT c, text FROM plain WHERE k IN ('k7', 'k8', 'k30')",
    "SELECT c FROM plain WHERE k = 'k0' AND c = 3",
    "SELECT * FROM ordered",
];

#[test]
fn rows_that_are_lent_equal_rows_that_are_made() {
    let session = filled();
    for query in QUERIES.into_iter().chain(["SELECT c FROM plain LIMIT 7", "SELECT JSON * FROM t"])
    {
        let [once, again] = [(); 2].map(|()| session.db.execute(query).unwrap());
        assert_eq!(lent(once), owned(again), "{query}");
    }
}

#[test]
fn the_splits_of_a_table_give_each_row_of_any_query_once() {
    let session = filled();
    for (query, bytes) in
        QUERIES.into_iter().flat_map(|query| [1, 9_000, u64::MAX].map(|bytes| (query, bytes)))
    {
        let table = query.split(" FROM ").nth(1).unwrap().split(' ').next().unwrap();
        let [prepared, whole] = [query, &format!("SELECT * FROM {table}")]
            .map(|text| session.db.prepare(text).unwrap());
        let expected = owned(prepared.execute(()).unwrap());
        for source in [&prepared, &whole] {
            let splits = source.split((), bytes).unwrap();
            let rows =
                splits.iter().flat_map(|split| lent(prepared.execute_in(split, ()).unwrap()));
            let (mut rows, mut expected) = (Vec::from_iter(rows), expected.clone());
            // Named partitions come in the order of their keys, and splits in that of their tokens.
            if query.contains(" IN ") {
                for rows in [&mut rows, &mut expected] {
                    rows.sort_by_key(|row| format!("{row:?}"));
                }
            }
            assert_eq!(rows, expected, "{query} by {bytes}");
        }
    }
}

#[test]
fn splits_are_of_like_size_and_none_is_made_for_a_key_that_is_absent() {
    let session = filled();
    session.db.compact().unwrap();
    let all = session.db.prepare("SELECT * FROM ordered").unwrap();
    let splits = all.split((), 30_000).unwrap();
    let sizes =
        Vec::from_iter(splits.iter().map(|split| all.execute_in(split, ()).unwrap().count()));
    let even = 6000 / sizes.len();
    assert!(
        sizes.len() >= 4 && sizes.iter().all(|size| size.abs_diff(even) < even / 3),
        "{sizes:?}"
    );

    let one = session.db.prepare("SELECT * FROM t WHERE k = ?").unwrap();
    assert_eq!(["k7", "absent"].map(|key| one.split((key,), 1).unwrap().len()), [1, 0]);
    for query in
        ["SELECT count(*) FROM t", "SELECT * FROM t LIMIT 1", "DELETE FROM t WHERE k = 'k7'"]
    {
        let prepared = session.db.prepare(query).unwrap();
        assert_refused(prepared.split(Vec::<Param>::new(), 1), InvalidInput, "be split");
    }
    assert_eq!(one.split(("k7",), 1).unwrap().len(), 1);
}

#[test]
fn a_schema_gives_the_tokens_that_cql_does() {
    let session = Session::after(
        "CREATE TABLE t (a bigint, b text, PRIMARY KEY ((a, b))); INSERT INTO t (a, b) VALUES (7, 'é')",
    );
    let schema = session.db.session().table("t").unwrap().schema();
    assert_eq!(
        schema.token((7, "é")).unwrap().to_string(),
        session.rows("SELECT token(a, b) FROM t")
    );
    assert_refused(schema.token((7, "é", 1)), SchemaMismatch, "more values");
}

#[test]
fn a_cast_gives_one_type_to_a_column_of_a_dynamic_table() {
    let session = Session::after("");
    let table: Table<i32, ()> = session.db.table("t").partition_key("k").open().unwrap();
    for (k, value) in (0..).zip([Value::Int(1), Value::Double(2.5), Value::from("three")]) {
        table.put(k, (), &Row::new().with("v", value)).unwrap();
    }
    assert_eq!(session.rows("SELECT CAST(v AS text) FROM t"), "1 2.5 three");
    assert_eq!(session.rows("SELECT CAST(v AS double) FROM t LIMIT 2"), "1.0 2.5");
    let last = session.db.execute("SELECT CAST(v AS double) FROM t").unwrap().last().unwrap();
    assert_refused(last, SchemaMismatch, "text cannot be cast to double");
    assert_refused(
        session
            .db
            .execute("SELECT * FROM t")
            .unwrap()
            .lend(std::num::NonZero::<usize>::MIN, |_, _, _| ()),
        InvalidInput,
        "own columns",
    );
}
