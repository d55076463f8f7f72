//! Types are inferred from the whole file, and no value is changed in silence.

use crate::sandbox::{Sandbox, assert_says};

/// Imports the values as column `v`. Returns the messages, and the values as they read back.
fn import(sandbox: &Sandbox, values: &[&str]) -> (String, Vec<String>) {
    let rows: String =
        values.iter().enumerate().map(|(n, value)| format!("a;{n};{value}\n")).collect();
    let imported = sandbox.import(format!("k;n;v\n{rows}"), &["--key", "k, n"]).succeeds();
    let stored = sandbox.rows("SELECT v FROM t").into_iter().map(|row| row["v"].clone());
    let stored =
        stored.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    (imported.stderr, stored.collect())
}

#[test]
fn each_column_gets_the_narrowest_type_that_loses_nothing() {
    // It begins like a date.
    const UUID: &str = "2024feb1-e89b-42d3-a456-426614174000";
    let cases: [(&[&str], _, &[&str]); 11] = [
        (&["TRUE", "false"], "boolean", &["true", "false"]),
        (&["-1", "0", "9007199254740993"], "bigint", &["-1", "0", "9007199254740993"]),
        (&["1", "18446744073709551615"], "varint", &["1", "18446744073709551615"]),
        (&["1", "1e3", "-.5"], "double", &["1.0", "1000.0", "-0.5"]),
        (&["1.000000000000000056e-01"], "double", &["0.1"]),
        (&["2024-02-29"], "date", &["2024-02-29"]),
        (
            &["2024-01-31", "2024-01-31 18:30:00", "2024-01-31T18:30:00.250000+02:00"],
            "timestamp",
            &["2024-01-31 00:00:00.000Z", "2024-01-31 18:30:00.000Z", "2024-01-31 16:30:00.250Z"],
        ),
        (&[UUID], "uuid", &[UUID]),
        (&["10001", "00501"], "text", &["10001", "00501"]),
        (&["+15551234567"], "text", &["+15551234567"]),
        (&["Nan", "Ana", "Bo"], "text", &["Nan", "Ana", "Bo"]),
    ];
    for (values, of, expected) in cases {
        let (messages, stored) = import(&Sandbox::new(), values);
        assert_says(&messages, &[&format!("v {of},")]);
        assert!(!messages.contains("warning"), "{messages}");
        assert_eq!(stored, expected);
    }
}

#[test]
fn the_last_line_counts_as_much_as_the_first() {
    let mut values = vec!["7"; 20_000];
    values.push("7.5");
    let (_, stored) = import(&Sandbox::new(), &values);
    assert_eq!([&stored[0], &stored[20_000]], ["7.0", "7.5"]);
}

#[test]
fn a_column_that_nearly_has_a_type_stays_text_and_says_why() {
    let cases: [(&[&str], _); 12] = [
        (&["1.5", "NA", "NA"], "\"NA\" on line 3 is not a double; if it marks a missing value"),
        (&["km", "1", "2", "ca. 3", "4"], "\"km\" on line 2 is not a bigint"),
        (&["1.5", "12,5"], "\"12,5\" on line 3 is not a plain number"),
        (&["$1,200.50"], "not a plain number"),
        (&["01/02/24"], "\"01/02/24\" on line 2 is not a valid date"),
        (&["2024-02-28", "2024-02-30"], "line 3 is not a valid date"),
        (&["0.5", "9007199254740993"], "line 3 shares no exact type with \"0.5\" on line 2"),
        (&["9007199254740993.0"], "would be rounded"),
        (&["0.12345678901234567890123"], "would be rounded"),
        (&["1e999"], "would be rounded"),
        (&["1234567890123456789012345678901234567890"], "would be rounded"),
        (&["2024-01-31 18:30:00.000001"], "finer than a timestamp's milliseconds"),
    ];
    for (values, warning) in cases {
        let (messages, stored) = import(&Sandbox::new(), values);
        assert_says(&messages, &["warning: column v is text", warning]);
        assert_eq!(stored, values);
    }
}

fn declared(of: &str) -> Sandbox {
    Sandbox::after(&format!("CREATE TABLE t (k text, n int, v {of}, PRIMARY KEY (k, n))"))
}

#[test]
fn a_declared_type_changes_no_value_unless_its_column_is_named() {
    for (of, value, stored) in [
        ("int", "00501", "501"),
        ("decimal", "+15551234567", "15551234567"),
        ("double", "9007199254740993", "9.007199254740992E15"),
        ("double", "1e-400", "0.0"),
        ("float", "16777217", "1.6777216E7"),
        ("float", "0.123456789", "0.12345679"),
        ("float", "1e-50", "0.0"),
        ("timestamp", "45293", "1970-01-01 00:00:45.293Z"),
        ("timestamp", "1706725800", "1970-01-20 18:05:25.800Z"),
        ("timestamp", "2024-01-31 18:30:00.0019", "2024-01-31 18:30:00.001Z"),
        ("time", "1830", "00:00:00.000001830"),
    ] {
        let sandbox = declared(of);
        let csv = format!("k,n,v\na,0,\na,1,{value}\n");
        let change = format!("column v: {value:?} on line 3 would be stored as the {of} {stored};");
        sandbox.import(&csv, &[]).fails_saying(&[&change, "--convert v"]);
        sandbox.import(&csv, &["--convert", "n"]).fails_saying(&[&change]);
        sandbox.import(&csv, &["--convert", "w"]).fails_saying(&["no such column"]);
        assert_eq!(sandbox.print("csv", "SELECT v FROM t"), "v\n");
        sandbox.import(&csv, &["--convert", "V"]).succeeds();
        let query = "SELECT v FROM t WHERE k = 'a' AND n = 1";
        assert_eq!(sandbox.print("csv", query), format!("v\n{stored}\n"));
    }
}

#[test]
fn a_declared_type_takes_other_spellings_of_what_it_holds() {
    let cases: [(_, &[&str], &[&str]); 3] = [
        ("float", &["0.1", "0.100000001", "2.50", "+1.5"], &["0.1", "0.1", "2.5", "1.5"]),
        ("double", &["9007199254740992", "4.9E-324"], &["9007199254740992.0", "5e-324"]),
        (
            "timestamp",
            &["1706725800000", "2024-01-31 18:30:00.250000+0000"],
            &["2024-01-31 18:30:00.000Z", "2024-01-31 18:30:00.250Z"],
        ),
    ];
    for (of, values, expected) in cases {
        let (messages, stored) = import(&declared(of), values);
        assert_eq!(messages, "");
        assert_eq!(stored, expected);
    }
}
