//! Prepared statements, bound values and sessions.

use widerow::cql::Param;

use super::*;

const PEOPLE: &str =
    "CREATE TABLE t (k int, c bigint, name text, tags set<text>, PRIMARY KEY (k, c))";

#[test]
fn bound_values_stay_values() {
    let session = Session::after(PEOPLE);
    let insert = session.db.prepare("INSERT INTO t (k, c, name) VALUES (?, ?, ?)").unwrap();
    insert.execute((1, 2, "'); DROP TABLE t; --")).unwrap();
    assert_eq!(session.rows("SELECT k, c, name FROM t"), "1,2,'); DROP TABLE t; --");
    let markers: Vec<_> =
        insert.markers().iter().map(|one| format!("{} {}", one.name(), one.value_type())).collect();
    assert_eq!(markers, ["k int", "c bigint", "name text"]);

    for (wrong, kind) in [
        (insert.execute(("1", 2, "a")), SchemaMismatch),
        (insert.execute((i64::MAX, 2, "a")), SchemaMismatch),
        (insert.execute((1, 2)), InvalidInput),
        (insert.execute((None::<i32>, 2, "a")), InvalidInput),
        (insert.execute(vec![Param::Unset, Param::Value(2.into()), Param::Null]), InvalidInput),
    ] {
        assert_eq!(wrong.unwrap_err().kind(), kind);
    }
    assert_eq!(session.rows("SELECT count(*) FROM t"), "1");
}

#[test]
fn null_deletes_and_unset_leaves_as_it_is() {
    let session = Session::after(PEOPLE);
    session.run("INSERT INTO t (k, c, name, tags) VALUES (1, 1, 'Ada', {'a'})");
    let update = session
        .db
        .prepare("UPDATE t USING TTL ? SET name = ?, tags = ? WHERE k = 1 AND c = 1")
        .unwrap();
    update.execute([Param::Unset, Param::Unset, Param::Null]).unwrap();
    assert_eq!(session.rows("SELECT name, tags, ttl(name) FROM t"), "Ada,null,null");
    update.execute(vec![Param::Value(9.into()), Param::Value("Bo".into()), Param::Unset]).unwrap();
    assert_eq!(session.rows("SELECT name, ttl(name) FROM t"), "Bo,9");
}

#[test]
fn a_list_and_a_limit_can_be_bound() {
    let session = Session::with_grid("a ASC");
    let select =
        session.db.prepare("SELECT v FROM grid WHERE k IN ? AND (a, b) > (?, ?) LIMIT ?").unwrap();
    let rows = select.execute((Value::List(vec![2.into(), 1.into()]), 3, 1, 3)).unwrap();
    let values: Vec<i32> = rows.map(|row| row.unwrap().get_as("v").unwrap().unwrap()).collect();
    assert_eq!(values, [132, 133, 232]);
}

#[test]
fn a_prepared_statement_follows_the_schema() {
    let session =
        Session::after("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (1)");
    let select = session.db.prepare("SELECT * FROM t WHERE k = ?").unwrap();
    let first = || {
        Ok::<_, widerow::Error>(select.execute((1,))?.next().transpose()?.map(|row| row.to_json()))
    };
    session.run("ALTER TABLE t ADD v int");
    assert_eq!(select.columns().len(), 2);
    assert_eq!(first().unwrap().unwrap(), r#"{"k": 1, "v": null}"#);
    session.run("DROP TABLE t");
    assert_eq!(first().unwrap_err().kind(), NotFound);
    session.run("CREATE TABLE t (k int PRIMARY KEY)");
    assert_eq!(first().unwrap(), None);
}

#[test]
fn of_threads_that_race_for_a_row_one_wins() {
    let session = Session::after("CREATE TABLE seats (seat int PRIMARY KEY, holder int)");
    let claim =
        session.db.prepare("INSERT INTO seats (seat, holder) VALUES (?, ?) IF NOT EXISTS").unwrap();
    let wins = |holder: i32| {
        let is_won = |&seat: &i32| {
            let answer = claim.execute((seat, holder)).unwrap().next().unwrap().unwrap();
            answer.get_as("[applied]").unwrap().unwrap()
        };
        (0..500).filter(is_won).count()
    };
    let won: usize = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|holder| scope.spawn(move || wins(holder)));
        threads.into_iter().map(|one| one.join().unwrap()).sum()
    });
    assert_eq!(won, 500);
}

#[test]
fn an_interrupt_ends_a_query_and_nothing_else() {
    let grid = Session::with_grid("a ASC");
    let mut session = grid.db.session();
    let mut rows = session.execute("SELECT v FROM grid").unwrap();
    assert!(rows.next().unwrap().is_ok());
    session.interrupter().interrupt();
    assert_eq!(rows.next().unwrap().unwrap_err().kind(), Interrupted);
    assert!(rows.next().is_none());
    session.execute("DELETE FROM grid WHERE k = 1").unwrap();
    assert_eq!(grid.rows("SELECT count(*) FROM grid"), "9");
    assert!(session.interrupter().is_interrupted());
    session.interrupter().reset();
    assert_eq!(session.execute("SELECT v FROM grid").unwrap().map(Result::unwrap).count(), 9);
}

#[test]
fn an_error_suggests_the_near_name_and_says_where_once() {
    let session = Session::after(PEOPLE);
    session.refuses(
        SchemaMismatch,
        &[(
            "SELECT k,\n nmae FROM t",
            "line 2, column 2: t has no column nmae; did you mean name?",
        )],
    );
    let error = session.db.execute("SELECT * FROM t WHERE k = 1 AND c > null").unwrap_err();
    assert_eq!(error.to_string(), "line 1, column 33: c needs a value here, not null");
    session.refuses(
        Unauthorized,
        &[("DROP KEYSPACE system", "system"), ("TRUNCATE system.local", "system")],
    );
}
