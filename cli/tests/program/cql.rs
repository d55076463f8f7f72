//! `widerow cql`: where statements come from, how rows are printed, and how a script fails.

use std::io::{BufRead, BufReader};

use serde_json::json;
use widerow::{Db, Row, Table, Type};

use crate::sandbox::Sandbox;

const NOTES: &str = "CREATE TABLE t (p int, c int, note text, PRIMARY KEY (p, c));";

fn with_notes(notes: &[&str]) -> Sandbox {
    let inserts = notes.iter().enumerate();
    let inserts =
        inserts.map(|(c, note)| format!("INSERT INTO t (p, c, note) VALUES (1, {c}, {note});"));
    Sandbox::after(&format!("{NOTES}{}", inserts.collect::<String>()))
}

#[test]
fn a_timeline_reads_newest_first_after_reopening() {
    let sandbox = Sandbox::after(
        "CREATE TABLE actividad (usuario int, instante timestamp, evento text, PRIMARY KEY (usuario, instante)) WITH CLUSTERING ORDER BY (instante DESC);
         INSERT INTO actividad (usuario, instante, evento) VALUES (7, '2026-01-01 09:00:00', 'entra');
         INSERT INTO actividad (usuario, instante, evento) VALUES (7, '2026-01-01 17:30:00', 'sale');
         INSERT INTO actividad (usuario, instante, evento) VALUES (8, '2026-01-01 12:00:00', 'otro');",
    );
    let printed = sandbox.cql("SELECT * FROM actividad WHERE usuario = 7 LIMIT 50;").succeeds();
    let expected = [
        " usuario | instante                 | evento",
        "---------+--------------------------+--------",
        "       7 | 2026-01-01 17:30:00.000Z | sale",
        "       7 | 2026-01-01 09:00:00.000Z | entra",
        "",
        "(2 rows)",
    ];
    assert_eq!(printed.stdout.lines().collect::<Vec<_>>(), expected);
    assert_eq!(printed.stderr, "");
}

#[test]
fn statements_come_from_an_argument_a_file_or_standard_input() {
    let sandbox = Sandbox::after(&format!("-- A comment first.\n{NOTES}"));
    sandbox.write("a.cql", "\u{feff}INSERT INTO t (p, c, note)\r\nVALUES (1, 1, 'file');\r\n");
    assert_eq!(sandbox.run(&["cql", "db", "-f", "a.cql"]).succeeds().stdout, "");
    sandbox.pipe("INSERT INTO t (p, c, note) VALUES (1, 2, 'pipe')", &["cql", "db"]).succeeds();
    assert_eq!(
        sandbox.rows("SELECT note FROM t"),
        [json!({"note": "file"}), json!({"note": "pipe"})]
    );
}

#[test]
fn an_empty_script_draws_a_warning() {
    let printed = Sandbox::new().cql("-- Nothing.").succeeds();
    assert_eq!(printed.stderr, "warning: there are no statements to run\n");
}

#[test]
fn a_script_that_is_not_utf8_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cql", b"-- one\n-- caf\xe9\n");
    sandbox.run(&["cql", "db", "-f", "a.cql"]).fails_saying(&["a.cql", "line 2", "UTF-8"]);
}

#[test]
fn a_failing_statement_is_reported_with_its_line_and_stops_the_script() {
    let sandbox = Sandbox::after(NOTES);
    let script = "INSERT INTO t (p, c) VALUES (1, 1);\n\n\
                  INSERT INTO missing (p) VALUES (1);\n\
                  INSERT INTO t (p, c) VALUES (1, 2);";
    sandbox.cql(script).fails_saying(&["error: line 3, column", "missing"]);
    assert_eq!(sandbox.rows("SELECT c FROM t"), [json!({"c": 1})]);
}

#[test]
fn a_syntax_error_anywhere_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.cql(&format!("{NOTES}\nSELEKT 1;")).fails_saying(&["line 2"]);
    assert!(!sandbox.path("db").exists());
}

#[test]
fn tables_align_wide_characters_and_escape_control_characters() {
    let sandbox = with_notes(&["'日本語'", "'\u{1b}[2Ja\nb'", "null"]);
    let expected = [
        r" note          | c",
        r"---------------+---",
        r" 日本語        | 0",
        r" \u{1b}[2Ja\nb | 1",
        r"          null | 2",
        r"",
        r"(3 rows)",
    ];
    let printed = sandbox.print("table", "SELECT note, c FROM t");
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn an_empty_result_keeps_its_header() {
    let sandbox = Sandbox::after(NOTES);
    assert_eq!(sandbox.print("table", "SELECT c FROM t"), " c\n---\n\n(0 rows)\n");
    assert_eq!(sandbox.print("csv", "SELECT * FROM t"), "p,c,note\n");
    assert_eq!(sandbox.print("json", "SELECT * FROM t"), "");
}

#[test]
fn csv_quotes_what_needs_it_and_leaves_absent_cells_empty() {
    let sandbox = with_notes(&["'a, \"b\"'", "null"]);
    assert_eq!(sandbox.print("csv", "SELECT c, note FROM t"), "c,note\n0,\"a, \"\"b\"\"\"\n1,\n");
}

#[test]
fn csv_keeps_formulas_as_text_and_negative_numbers_as_numbers() {
    let sandbox = with_notes(&["'=1+1'", "' @SUM(A1)'", "'-2+3'", "'a=b'"]);
    sandbox.cql("INSERT INTO t (p, c, note) VALUES (1, -5, '+1')").succeeds();
    let expected = "c,note\n-5,'+1\n0,'=1+1\n1,' @SUM(A1)\n2,'-2+3\n3,a=b\n";
    assert_eq!(sandbox.print("csv", "SELECT c, note FROM t"), expected);
}

#[test]
fn rows_with_different_columns_print_under_all_their_names() {
    let sandbox = Sandbox::new();
    let db = Db::open(sandbox.path("db")).unwrap();
    let table: Table = db.table("t").partition_key("k").column("k", Type::Int).open().unwrap();
    table.put(1, (), &Row::new().with("a", "x")).unwrap();
    table.put(2, (), &Row::new().with("b", true)).unwrap();
    db.close().unwrap();
    assert_eq!(sandbox.print("csv", "SELECT * FROM t"), "k,a,b\n1,x,\n2,,true\n");
}

fn with_many_rows() -> Sandbox {
    let sandbox = Sandbox::after(NOTES);
    let rows: String = (0..5000).map(|c| format!("1,{c},{}\n", "x".repeat(90))).collect();
    sandbox.import(format!("p,c,note\n{rows}"), &[]).succeeds();
    sandbox
}

#[test]
fn a_long_table_repeats_its_header_only_when_a_column_widens() {
    let printed = with_many_rows().print("table", "SELECT c FROM t");
    let rules: Vec<_> = printed.lines().filter(|line| line.starts_with('-')).collect();
    assert_eq!(rules, ["-----", "------"]);
    assert!(printed.ends_with(" 4999\n\n(5000 rows)\n"));
}

#[test]
fn a_closed_pipe_ends_the_output_quietly_and_loses_no_write() {
    let sandbox = with_many_rows();
    for (c, format) in ["table", "csv", "json"].into_iter().enumerate() {
        let script = format!("SELECT * FROM t; INSERT INTO t (p, c) VALUES (2, {c})");
        let mut child =
            sandbox.command(&["cql", "db", "--format", format, "-e", &script]).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
    assert_eq!(sandbox.rows("SELECT count(*) FROM t WHERE p = 2"), [json!({"count": 3})]);
}

#[test]
fn a_statement_that_fails_in_a_file_names_the_file() {
    let sandbox = Sandbox::after("CREATE TABLE t (k int PRIMARY KEY)");
    sandbox.write("a.cql", "\nSELECT * FROM missing;");
    sandbox.run(&["cql", "db", "-f", "a.cql"]).fails_saying(&["a.cql: line 2", "missing"]);
}

#[test]
fn only_a_description_is_printed_as_statements() {
    let sandbox = with_notes(&["'a'"]);
    assert!(sandbox.print("table", "DESCRIBE TABLE t").starts_with("CREATE TABLE main.t (\n"));
    let printed = sandbox.print("table", "SELECT c, note AS create_statement FROM t");
    assert!(printed.starts_with(" c | create_statement\n"), "{printed}");
}

#[test]
fn a_query_changes_no_file_and_only_a_create_makes_a_database() {
    let sandbox = Sandbox::new();
    for statement in ["SELECT * FROM t", "INSERT INTO t (k) VALUES (1)", "DROP TABLE IF EXISTS t"] {
        sandbox.cql(statement).fails_saying(&["no database in db"]);
        assert!(!sandbox.path("db").exists());
    }
    sandbox.cql("DROP TABLE IF EXISTS t; CREATE TABLE t (k int PRIMARY KEY)").succeeds();
    let changed = || std::fs::metadata(sandbox.path("db")).unwrap().modified().unwrap();
    let before = changed();
    sandbox.cql("USE main; SELECT * FROM t; DESCRIBE t").succeeds();
    assert_eq!(changed(), before);
}
