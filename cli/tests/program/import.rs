//! `widerow import`: keys, tables new and old, and files that are refused whole.

use std::io::Write;
use std::process::Command;

use serde_json::json;
use widerow::{Db, Table, Type};

use crate::sandbox::{Sandbox, assert_says};

const PEOPLE: &str = "CREATE TABLE t (id int PRIMARY KEY, name text, age int);";

#[test]
fn a_key_is_spelled_as_in_cql() {
    for (key, created) in [
        ("a", "PRIMARY KEY ((a)));"),
        ("a, b", "PRIMARY KEY ((a), b));"),
        ("(a, b), c", "PRIMARY KEY ((a, b), c));"),
        ("((a, b), c)", "PRIMARY KEY ((a, b), c));"),
        ("(A), b DESC", "PRIMARY KEY ((a), b)) WITH CLUSTERING ORDER BY (b DESC);"),
        ("c, \"a\" asc, b desc", "((c), a, b)) WITH CLUSTERING ORDER BY (a ASC, b DESC);"),
    ] {
        let imported = Sandbox::new().import("a,b,c\n1,2,3\n", &["--key", key]).succeeds();
        assert_says(&imported.stderr, &[created]);
        assert_eq!(imported.stdout, "Imported 1 row into t.\n");
    }
}

#[test]
fn a_malformed_key_is_explained() {
    for (key, cause) in [
        ("", "name is missing"),
        ("(a, b", "not closed"),
        ("a desc", "partition key has no order"),
        ("a, (b)", "partition key alone"),
        ("(a) b", "comma"),
        ("a, A", "twice"),
        ("z", "column z is not in the header"),
    ] {
        Sandbox::new().import("a,b\n1,2\n", &["--key", key]).fails_saying(&[cause]);
    }
}

#[test]
fn cql_finds_the_table_and_its_columns_without_quotes() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "Station ID,Wind Speed (km/h)\n7,12.5\n");
    sandbox.run(&["import", "db", "Weather", "in.csv", "--key", "Station ID"]).succeeds();
    let rows = sandbox.rows("SELECT wind_speed_km_h FROM Weather WHERE station_id = 7");
    assert_eq!(rows, [json!({"wind_speed_km_h": 12.5})]);
}

#[test]
fn reserved_words_and_other_scripts_name_columns_in_quotes() {
    let sandbox = Sandbox::new();
    sandbox.import("From,Año,2024\na,b,c\n", &["--key", "from"]).succeeds();
    assert_eq!(
        sandbox.print("csv", r#"SELECT "from", "año", "2024" FROM t"#),
        "from,año,2024\na,b,c\n"
    );
}

#[test]
fn a_later_line_overwrites_an_earlier_one_even_with_an_absent_cell() {
    let sandbox = Sandbox::new();
    let imported =
        sandbox.import("k,a,b\n1,9,9\n1,1,NA\n", &["--key", "k", "--null", "NA"]).succeeds();
    assert_eq!(
        imported.stdout,
        "Imported 1 row into t; 1 of 2 records overwrote an earlier key.\n"
    );
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": 1, "a": 1, "b": null})]);
}

#[test]
fn a_row_of_nothing_but_its_key_exists() {
    let sandbox = Sandbox::after(PEOPLE);
    sandbox.import("id,name,age\n1,,\n", &[]).succeeds();
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"id": 1, "name": null, "age": null})]);
}

#[test]
fn columns_that_the_file_lacks_are_kept() {
    let sandbox =
        Sandbox::after(&format!("{PEOPLE} INSERT INTO t (id, name, age) VALUES (1, 'Ana', 30)"));
    let imported = sandbox.import("AGE,Id\n31,1\n", &[]).succeeds();
    assert_eq!(imported.stdout, "Imported 1 record into t.\n");
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"id": 1, "name": "Ana", "age": 31})]);
}

#[test]
fn repeated_keys_are_counted_in_a_table_that_has_rows_too() {
    let sandbox = Sandbox::after(&format!("{PEOPLE} INSERT INTO t (id) VALUES (1)"));
    assert_eq!(
        sandbox.import("id,age\n2,30\n2,31\n", &[]).succeeds().stdout,
        "Imported 2 records into t; 1 of 2 records overwrote an earlier key.\n"
    );
}

#[test]
fn an_import_that_the_disk_cuts_short_leaves_the_table_as_it_was() {
    let sandbox = Sandbox::after(&format!("{PEOPLE} INSERT INTO t (id, age) VALUES (1, 30)"));
    let rows: String = (0..40_000).map(|id| format!("{id},{id}\n")).collect();
    sandbox.write("in.csv", format!("id,age\n{rows}"));
    // With the signal ignored, a write past the limit on a file's size fails.
    let limited = "trap '' XFSZ && ulimit -f 600 && exec \"$0\" import db t in.csv";
    let mut call = Command::new("sh");
    call.args(["-c", limited, env!("CARGO_BIN_EXE_widerow")]).current_dir(sandbox.path(""));
    let output = call.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_says(&String::from_utf8_lossy(&output.stderr), &["safe to import again"]);
    assert_eq!(sandbox.rows("SELECT age FROM t"), [json!({"age": 30})]);

    sandbox.run(&["import", "db", "t", "in.csv"]).succeeds();
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), [json!({"count": 40_000})]);
}

#[test]
fn a_key_must_agree_with_the_table_that_exists() {
    let sandbox = Sandbox::new();
    sandbox.import("a,b\n1,1\n", &["--key", "(a), b desc"]).succeeds();
    sandbox.import("a,b\n1,2\n", &["--key", "A, b desc"]).succeeds();
    for other in ["a, b", "(a, b)", "b, a desc", "a"] {
        sandbox.import("a,b\n1,3\n", &["--key", other]).fails_saying(&["key '(a), b desc', not"]);
    }
    assert_eq!(sandbox.print("csv", "SELECT b FROM t"), "b\n2\n1\n");
}

#[test]
fn without_a_key_the_table_must_exist() {
    let sandbox = Sandbox::new();
    sandbox.import("a\n1\n", &[]).fails_saying(&["no database", "--key"]);
    assert!(!sandbox.path("db").exists());
    sandbox.cql("CREATE TABLE other (a int PRIMARY KEY)").succeeds();
    sandbox.import("a\n1\n", &[]).fails_saying(&["no table t, only other", "--key"]);
}

#[test]
fn a_bad_value_late_in_the_file_is_located_and_nothing_is_loaded() {
    let sandbox = Sandbox::after(PEOPLE);
    let rows: String = (0..30_000).map(|id| format!("{id},someone,20\n")).collect();
    let refused = sandbox.import(format!("id,name,age\n{rows}-1,Bo,old\n"), &[]);
    refused.fails_saying(&["in.csv", "line 30002, column age", "\"old\""]);
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), [json!({"count": 0})]);
}

#[test]
fn a_bad_file_creates_no_database() {
    let long_key = format!("k,v\n1,a\n{},b\n", "k".repeat(70_000));
    for (csv, causes) in [
        ("k,v\n1,a\n,b\n", ["line 3, column k", "empty"]),
        ("k,v\n1,a\nNA,b\n", ["line 3, column k", "--null"]),
        ("k,v\n1,a\n',b\n", ["line 3", "cannot be empty"]),
        (&long_key, ["line 3", "limit"]),
        ("k,v,V\n1,a,b\n", ["fields 2 and 3", "rename"]),
        ("k,v\n", ["in.csv", "no rows"]),
        ("", ["in.csv", "nothing in it"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.import(csv, &["--key", "k", "--null", "NA"]).fails_saying(&causes);
        assert!(!sandbox.path("db").exists());
    }
}

#[test]
fn a_column_that_the_table_lacks_is_refused() {
    let refused = Sandbox::after(PEOPLE).import("id,nmae\n1,Ana\n", &[]);
    refused.fails_saying(&["no column nmae", "name"]);
}

#[test]
fn a_counter_is_set_to_the_number_in_the_file() {
    let sandbox = Sandbox::after(
        "CREATE TABLE t (k int PRIMARY KEY, n counter); UPDATE t SET n += 9 WHERE k = 1",
    );
    sandbox.import("k,n\n1,5\n", &[]).succeeds();
    sandbox.cql("UPDATE t SET n += 1 WHERE k = 1").succeeds();
    assert_eq!(sandbox.rows("SELECT n FROM t"), [json!({"n": 6})]);
}

#[test]
fn a_dynamic_table_takes_any_column_under_its_exact_name() {
    let sandbox = Sandbox::new();
    let db = Db::open(sandbox.path("db")).unwrap();
    let _: Table =
        db.table("Events").partition_key("userId").column("userId", Type::Int).open().unwrap();
    db.close().unwrap();
    sandbox.pipe("USERID,score\n1,2.5\n", &["import", "db", "Events", "-"]).succeeds();
    assert_eq!(sandbox.print("csv", "SELECT * FROM \"Events\""), "userId,score\n1,2.5\n");
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_like_a_file() {
    for file in ["-", "/dev/stdin"] {
        let sandbox = Sandbox::new();
        sandbox.pipe("k,v\n1,a\n", &["import", "db", "t", file, "--key", "k"]).succeeds();
        assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": 1, "v": "a"})]);
    }
}

#[test]
fn the_copy_of_a_pipe_has_no_name_by_which_others_could_read_it() {
    let sandbox = Sandbox::new();
    let temporary = tempfile::tempdir().unwrap();
    let mut command = sandbox.command(&["import", "db", "t", "-", "--key", "k"]);
    let mut child = command.env("TMPDIR", temporary.path()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // That is more than a pipe holds, so the copy has begun.
    input.write_all(format!("k,v\n1,{}\n", "x".repeat(2 << 20)).as_bytes()).unwrap();
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    drop(input);
    assert!(child.wait().unwrap().success());
}
