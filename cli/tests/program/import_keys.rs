//! Keys that are spelled differently stay different rows.

use crate::sandbox::{Sandbox, assert_says};

/// Two spellings of one value, and its type.
const ALIKE: [(&str, [&str; 2]); 11] = [
    ("double", ["1.1", "1.10"]),
    ("double", ["1", "1.0"]),
    ("double", ["1000", "1e3"]),
    ("double", ["0.10000000000000001", "0.10000000000000000"]),
    ("double", ["inf", "Infinity"]),
    ("bigint", ["0", "-0"]),
    ("boolean", ["true", "TRUE"]),
    ("date", ["2024-01-31", "31 Jan 2024"]),
    ("timestamp", ["2024-01-31", "2024-01-31 00:00"]),
    ("timestamp", ["2024-01-31T10:00+02:00", "2024-01-31T09:00+01:00"]),
    ("uuid", ["123e4567-e89b-42d3-a456-426614174000", "123E4567-E89B-42D3-A456-426614174000"]),
];

/// A file with the values as the clustering key `c` of one partition.
fn file(values: &[&str]) -> String {
    format!("k,c\n{}", String::from_iter(values.iter().map(|value| format!("a,{value}\n"))))
}

fn keys(sandbox: &Sandbox) -> Vec<String> {
    sandbox.print("csv", "SELECT c FROM t").lines().skip(1).map(str::to_owned).collect()
}

#[test]
fn an_inferred_key_is_text_where_two_spellings_would_be_one_row() {
    for (_, mut values) in ALIKE {
        let sandbox = Sandbox::new();
        let imported = sandbox.import(file(&values), &["--key", "k, c"]).succeeds();
        assert_says(&imported.stderr, &["warning: column c is text"]);
        let rows = sandbox.rows("SELECT c FROM t");
        values.sort_unstable();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["c"])), values);
    }
}

#[test]
fn versions_are_text_even_where_none_collide() {
    let sandbox = Sandbox::new();
    let imported = sandbox.import(file(&["1.9", "1.10"]), &["--key", "k, c"]).succeeds();
    assert_says(&imported.stderr, &["\"1.10\" on line 3 would lose its last zero"]);
    assert_eq!(keys(&sandbox), ["1.10", "1.9"]);
}

#[test]
fn a_declared_key_refuses_two_spellings_of_one_row_even_if_it_may_convert() {
    let declared_only = [
        ("int", ["7", "007"]),
        ("float", ["16777216", "16777217"]),
        ("decimal", ["1.5", "1.50"]),
        ("timestamp", ["2024-01-31 18:30:00.0011", "2024-01-31 18:30:00.0012"]),
        ("timestamp", ["1706725800000", "2024-01-31 18:30"]),
        ("inet", ["::1", "0:0:0:0:0:0:0:1"]),
        ("frozen<list<double>>", ["[1.1]", "[1.10]"]),
    ];
    for (of, [one, other]) in ALIKE.into_iter().chain(declared_only) {
        let sandbox =
            Sandbox::after(&format!("CREATE TABLE t (k text, c {of}, PRIMARY KEY (k, c))"));
        let lines = format!("column c: {one:?} on line 2 and {other:?} on line 3 are the same");
        sandbox.import(file(&[one, other]), &["--convert", "c"]).fails_saying(&[&lines]);
        assert!(keys(&sandbox).is_empty());
    }
}

#[test]
fn objects_on_one_line_collide_like_any_others() {
    let sandbox = Sandbox::new();
    sandbox.import(r#"[{"c": 1}, {"c": 1.0}, {"c": 2}]"#, &["--key", "c"]).succeeds();
    assert_eq!(keys(&sandbox).len(), 3);
}

#[test]
fn keys_that_differ_in_value_or_are_spelled_alike_keep_their_type() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["10.50", "9.25", "10.50"], &["9.25", "10.5"]),
        (&["10.0", "9.25", "1e3", "10.0"], &["9.25", "10.0", "1000.0"]),
        (&["True", "False"], &["false", "true"]),
        (
            &["2024-10-27T02:30+02:00", "2024-10-27T02:30+01:00"],
            &["2024-10-27 00:30:00.000Z", "2024-10-27 01:30:00.000Z"],
        ),
    ];
    for (values, expected) in cases {
        let sandbox = Sandbox::new();
        let imported = sandbox.import(file(values), &["--key", "k, c"]).succeeds();
        assert!(!imported.stderr.contains("warning"), "{}", imported.stderr);
        assert_eq!(keys(&sandbox), expected);
    }
    let zones = "k,c\na,2024-01-31T10:00+02:00\nb,2024-01-31T08:00Z\n";
    assert_says(
        &Sandbox::new().import(zones, &["--key", "k, c"]).succeeds().stderr,
        &["c timestamp"],
    );
}
