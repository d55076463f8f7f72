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
