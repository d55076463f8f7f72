//! JSON arrays and JSON Lines.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

const KEY: [&str; 2] = ["--key", "k"];

#[test]
fn an_array_and_lines_give_the_same_rows() {
    let objects = [
        r#"{"K": 1, "zip": "12345", "at": "2024-01-31T10:00:00Z", "n": 1, "more": {"a": [1]}}"#,
        r#"{"n": 1.250, "K": 2, "zip": "", "at": null, "late": true}"#,
    ];
    for file in [
        format!("\u{feff}[\r\n  {},\r\n  {{}},\r\n  {}\r\n]\r\n", objects[0], objects[1]),
        format!("{}\n\n{}", objects[0], objects[1]),
    ] {
        let sandbox = Sandbox::new();
        let imported = sandbox.import(file, &KEY).succeeds();
        assert_says(
            &imported.stderr,
            &["k bigint, zip text, at timestamp, n double, more text, late boolean"],
        );
        assert_eq!(
            sandbox.rows("SELECT * FROM t"),
            [
                json!({"k": 2, "at": null, "late": true, "more": null, "n": 1.25, "zip": ""}),
                json!({"k": 1, "at": "2024-01-31 10:00:00.000Z", "late": null, "more": "{\"a\": [1]}", "n": 1.0, "zip": "12345"}),
            ]
        );
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_changes_nothing() {
    let sandbox = Sandbox::after("CREATE TABLE t (k int PRIMARY KEY, v list<int>)");
    for (file, causes) in [
        ("[{\"k\": 1},\n{\"k\": 2},]", ["not valid JSON", "line 2"]),
        ("[{\"k\": 1},\n 7]", ["an object for each row", "line 2"]),
        ("{\"k\": 1}\n{\"k\": 2", ["not valid JSON", "line 2"]),
        ("{\"k\": 1}\n{\"k\": 2, \"k\": 3}", ["line 2", "there twice"]),
        ("{\"k\": 1}\n\n{\"v\": [1]}", ["line 3, column k", "needs a value"]),
        ("[{\"k\": 1},\n{\"k\": 2,\n \"v\": [\"x\"]}]", ["line 2, column v", "list<int>"]),
        ("{\"rows\": [{\"k\": 1}]}", ["column k is not in", "\"rows\""]),
    ] {
        sandbox.import(file, &[]).fails_saying(&causes);
    }
    sandbox
        .import("{\"k\": 1.200}", &["--decimal", "comma"])
        .fails_saying(&["always have a point"]);
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), [json!({"count": 0})]);
}

#[test]
fn a_csv_header_may_start_with_a_bracket() {
    let sandbox = Sandbox::new();
    sandbox.import("[k],{v}\n1,a\n", &KEY).succeeds();
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": 1, "v": "a"})]);
}
