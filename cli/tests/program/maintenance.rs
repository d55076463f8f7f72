//! `widerow flush` and `widerow compact`, and what they share with `widerow stats`.

use std::{fs, io};

use serde_json::json;
use widerow::Db;

use crate::sandbox::{Sandbox, assert_says};

const COMMANDS: [&str; 3] = ["stats", "flush", "compact"];

/// Tables `a` and `b`, each with a live row and a deleted one, in two runs.
fn with_dead_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    for t in ["a", "b"] {
        let inserts = format!(
            "CREATE TABLE {t} (k int PRIMARY KEY, v text);
             INSERT INTO {t} (k, v) VALUES (1, 'stays'); INSERT INTO {t} (k, v) VALUES (2, 'goes')"
        );
        sandbox.cql(&inserts).succeeds();
        sandbox.cql(&format!("DELETE FROM {t} WHERE k = 2")).succeeds();
    }
    sandbox
}

fn runs(sandbox: &Sandbox) -> Vec<usize> {
    let stats = sandbox.stats(&[]);
    let tables = stats["tables"].as_array().unwrap().iter();
    tables.map(|table| table["runs"].as_array().unwrap().len()).collect()
}

#[test]
fn compact_merges_the_table_that_is_named_or_else_all() {
    let sandbox = with_dead_rows();
    assert_eq!(runs(&sandbox), [2, 2]);
    let printed = sandbox.run(&["compact", "db", "B"]).succeeds().stdout;
    assert_says(&printed, &["Compacted b from", "in 2 runs to", "in 1 run."]);
    assert_eq!((printed.lines().count(), runs(&sandbox)), (1, vec![2, 1]));

    let printed = sandbox.run(&["compact", "db"]).succeeds().stdout;
    assert_eq!((printed.lines().count(), runs(&sandbox)), (2, vec![1, 1]));
    assert_eq!(sandbox.rows("SELECT * FROM a"), [json!({"k": 1, "v": "stays"})]);
}

#[test]
fn compact_names_the_tables_that_there_are() {
    with_dead_rows().run(&["compact", "db", "c"]).fails_saying(&["no table c, only a, b"]);
}

#[test]
fn flush_empties_the_log_that_a_crash_left() {
    let sandbox = Sandbox::new();
    let db = Db::open(sandbox.path("running")).unwrap();
    db.execute("CREATE TABLE t (k int PRIMARY KEY)").unwrap();
    db.flush().unwrap();
    db.execute("INSERT INTO t (k) VALUES (1)").unwrap();
    // A copy of an open database is what its death would leave.
    fs::create_dir(sandbox.path("db")).unwrap();
    for name in ["widerow.manifest".to_owned()].into_iter().chain(logs(&sandbox, "running")) {
        fs::copy(sandbox.path("running").join(&name), sandbox.path("db").join(&name)).unwrap();
    }
    assert!(!logs(&sandbox, "db").is_empty());

    assert_says(&sandbox.run(&["flush", "db"]).succeeds().stdout, &["the log is empty"]);
    assert!(logs(&sandbox, "db").is_empty());
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": 1})]);
}

fn logs(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let files = fs::read_dir(sandbox.path(directory)).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".log")).collect()
}

#[test]
fn none_creates_a_database() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("empty")).unwrap();
    for command in COMMANDS {
        sandbox.run(&[command, "missing"]).fails_saying(&["no database in missing"]);
        sandbox.run(&[command, "empty"]).fails_saying(&["no database in empty"]);
        sandbox.run(&[command, "."]).fails_saying(&["not a widerow database"]);
    }
    assert_eq!(fs::read_dir(sandbox.path(".")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(sandbox.path("empty")).unwrap().count(), 0);
}

#[test]
fn a_database_that_is_open_elsewhere_is_refused() {
    let sandbox = Sandbox::new();
    let _db = Db::open(sandbox.path("db")).unwrap();
    for command in ["flush", "compact"] {
        sandbox.run(&[command, "db"]).fails_saying(&["in use"]);
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = with_dead_rows();
    for command in COMMANDS {
        let (_, writer) = io::pipe().unwrap();
        let output = sandbox.command(&[command, "db"]).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let sandbox = with_dead_rows();
    for arguments in [&["stats", "db"][..], &["cql", "db", "-e", "SELECT * FROM a"]] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let output = sandbox.command(arguments).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_says(str::from_utf8(&output.stderr).unwrap(), &["cannot write the result"]);
    }
}
