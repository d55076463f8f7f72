//! A key leads to its row after its type has changed, and however its value is spelled.

use super::*;
use crate::fixture::assert_refused;

fn fields(fields: &[(&str, i32)]) -> Value {
    Value::User(fields.iter().map(|&(name, n)| (name.into(), Some(n.into()))).collect())
}

#[test]
fn a_key_of_a_user_type_follows_the_type_without_a_reopening() {
    let session = Session::after(
        "CREATE TYPE spot (x int);
         CREATE TABLE t (k int, c frozen<spot>, v int, PRIMARY KEY (k, c));
         INSERT INTO t (k, c, v) VALUES (0, {x: 1}, 10);",
    );
    let table: Table = session.db.table("t").open().unwrap();
    let row = |v: i32| Row::new().with("v", v);
    session.run("ALTER TYPE spot ADD y int; INSERT INTO t (k, c, v) VALUES (0, {x: 1, y: 2}, 12)");
    assert_eq!(session.rows("SELECT v FROM t WHERE k = 0 AND c = {x: 1}"), "10");
    assert_eq!(session.rows("SELECT v FROM t WHERE k = 0 AND c = {x: 1, y: 2}"), "12");

    let at = |x, y| fields(&[("x", x), ("y", y)]);
    assert_eq!(table.get(0, at(1, 2)).unwrap(), Some(row(12)));
    assert_eq!(table.get_many([(0, at(1, 2))]).unwrap(), [Some(row(12))]);
    (3..8).for_each(|y| table.put(0, at(1, y), &row(10 + y)).unwrap());
    assert!(table.compare_and_set(0, at(1, 3), Some(&row(13)), Some(&row(31))).unwrap());
    table.delete(0, at(1, 4)).unwrap();
    table.delete_range(0, at(1, 7)..).unwrap();
    session.run("DELETE FROM t WHERE k = 0 AND c > {x: 1, y: 5}");
    assert_eq!(session.rows("SELECT v FROM t"), "10 12 31 15");

    // The two fields trade names, so the old layout would take the key and find another row.
    session.run("ALTER TYPE spot RENAME x TO z AND y TO x AND z TO y");
    assert_eq!(table.get(0, at(2, 1)).unwrap(), Some(row(12)));
    session.run("ALTER TABLE t RENAME c TO place");
    assert_refused(table.get(0, "text"), SchemaMismatch, "place is of type");
}

/// The canonical NaN, the negative one, and one with a payload.
const NANS: [u64; 3] = [0x7ff8 << 48, 0xfff8 << 48, 0x7ff8 << 48 | 1 << 40];

#[test]
fn every_nan_is_one_partition_with_one_token() {
    type Wrap = fn(f64) -> Value;
    let shapes: [(&str, &str, Wrap); 5] = [
        ("double", "-NaN", Value::Double),
        ("float", "-NaN", |nan| Value::Float(nan as f32)),
        ("frozen<list<double>>", "[-NaN]", |nan| Value::List(vec![nan.into()])),
        ("frozen<map<int, double>>", "{1: NaN}", |nan| Value::Map(vec![(1.into(), nan.into())])),
        ("tuple<double>", "(-(double) NaN)", |nan| Value::Tuple(vec![Some(nan.into())])),
    ];
    for (of, literal, wrap) in shapes {
        let session =
            Session::after(&format!("CREATE TABLE t (x {of}, c int, PRIMARY KEY (x, c))"));
        let table: Table = session.db.table("t").open().unwrap();
        let insert = session.db.prepare("INSERT INTO t (x, c) VALUES (?, ?)").unwrap();
        let keys = NANS.map(|bits| wrap(f64::from_bits(bits)));
        for (c, key) in (0..3).zip(&keys).rev() {
            insert.execute((key.clone(), c)).unwrap();
            table.put(key, c + 3, &Row::new()).unwrap();
            table.update(key, c + 6).insert().commit().unwrap();
        }
        let found = session.rows(&format!("SELECT c FROM t WHERE x = {literal}"));
        assert_eq!(found, "0 1 2 3 4 5 6 7 8", "{of}");
        for key in &keys {
            let token = table.schema().token(key).unwrap();
            let at_token = format!("SELECT DISTINCT token(x) FROM t WHERE token(x) = {token}");
            assert_eq!(session.rows(&at_token), token.to_string(), "{of}");
        }
    }
}

#[test]
fn every_nan_is_one_value_to_a_view_an_index_and_a_condition() {
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, x double);
         CREATE INDEX ON t (x);
         CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE x IS NOT NULL AND k IS NOT NULL
             PRIMARY KEY (x, k);",
    );
    let table: Table = session.db.table("t").open().unwrap();
    for (k, bits) in (0..3).zip(NANS).rev() {
        table.put(k, (), &Row::new().with("x", f64::from_bits(bits))).unwrap();
    }
    assert_eq!(session.rows("SELECT k FROM v WHERE x = NaN"), "0 1 2");
    assert_eq!(session.rows("SELECT count(*) FROM t WHERE x = NaN"), "3");
    table.update(1, ()).only_if("x", f64::NAN).set("x", 1.0).commit().unwrap();
    assert_eq!(session.rows("UPDATE t SET x = 2 WHERE k = 2 IF x = NaN"), "true");
    assert_eq!(session.rows("SELECT k FROM v WHERE x = NaN"), "0");
    assert_eq!(session.rows("SELECT count(*) FROM v"), "3");
}
