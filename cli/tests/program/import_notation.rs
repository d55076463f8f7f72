//! Local numbers and dates give the values of a plain file, and what has two readings is not guessed.

use crate::sandbox::{Sandbox, assert_says};

/// A file with the values as column `v`.
fn file(separator: char, values: &[&str]) -> String {
    let rows =
        values.iter().enumerate().map(|(n, v)| format!("a{separator}{n}{separator}\"{v}\"\n"));
    format!("k{separator}n{separator}v\n{}", rows.collect::<String>())
}

#[track_caller]
fn assert_reads(sandbox: &Sandbox, csv: &str, options: &[&str], expected: &[&str]) -> String {
    let imported = sandbox.import(csv, &[&["--key", "k, n"], options].concat()).succeeds();
    let stored = sandbox.print("csv", "SELECT v FROM t");
    assert_eq!(stored.lines().skip(1).collect::<Vec<_>>(), expected, "{csv}");
    imported.stderr
}

#[test]
fn a_file_that_shows_its_notation_needs_no_option() {
    let cases: [(&[&str], &[&str]); 12] = [
        (&["1.200", "-12,5", "1,5E+03", "7"], &["1200.0", "-12.5", "1500.0", "7.0"]),
        (&["1.200", "1.234.567"], &["1200", "1234567"]),
        (&["1,200", "1,234.5"], &["1200.0", "1234.5"]),
        (&["1.200", "1.5"], &["1.2", "1.5"]),
        (&["1\u{a0}234,5", "−3,25"], &["1234.5", "-3.25"]),
        (&["−3.25"], &["-3.25"]),
        (&["01/02/2024", "31/01/2024"], &["2024-02-01", "2024-01-31"]),
        (&["1/2/2024", "1/31/2024"], &["2024-01-02", "2024-01-31"]),
        (&["01.02.2024", "2024/2/3", "04/04/2024"], &["2024-02-01", "2024-02-03", "2024-04-04"]),
        (
            &["1 Feb 2024", "02-FEB-2024", "Sept 3, 2024"],
            &["2024-02-01", "2024-02-02", "2024-09-03"],
        ),
        (
            &["1/31/2024 12:05 AM", "1/31/2024 12:05:09 pm", "2024-01-31 6:30 PM"],
            &["2024-01-31 00:05:00.000Z", "2024-01-31 12:05:09.000Z", "2024-01-31 18:30:00.000Z"],
        ),
        (&["31.01.2024 18:30"], &["2024-01-31 18:30:00.000Z"]),
    ];
    for (values, expected) in cases {
        let messages = assert_reads(&Sandbox::new(), &file(';', values), &[], expected);
        assert!(!messages.contains("warning") && !messages.contains("v text"), "{messages}");
    }
}

#[test]
fn one_column_settles_another_and_a_note_says_so() {
    let messages = assert_reads(&Sandbox::new(), "k;n;v;w\na;1;1.200;12,5\n", &[], &["1200"]);
    assert_says(
        &messages,
        &["note: the decimal mark is the comma", "\"12,5\" on line 2, column w"],
    );
}

#[test]
fn a_column_of_words_settles_nothing() {
    let csv = "k;n;v;w\na;1;1.200;12,5\na;2;3;see above\n";
    Sandbox::new().import(csv, &["--key", "k, n"]).fails_saying(&["\"1.200\"", "--decimal"]);
}

#[test]
fn a_value_with_two_readings_stops_the_import_until_an_option_picks_one() {
    for (separator, value, option, choices) in [
        (';', "1.200", "--decimal", [("point", "1.2"), ("comma", "1200")]),
        (',', "1,200", "--decimal", [("point", "1200"), ("comma", "1.2")]),
        (',', "1,2", "--decimal", [("point", "\"1,2\""), ("comma", "1.2")]),
        (',', "01/02/2024", "--dates", [("dmy", "2024-02-01"), ("mdy", "2024-01-02")]),
    ] {
        let (sandbox, csv) = (Sandbox::new(), file(separator, &[value]));
        sandbox.import(&csv, &["--key", "k, n"]).fails_saying(&[value, "line 2, column v", option]);
        assert!(!sandbox.path("db").exists());
        for (choice, expected) in choices {
            assert_reads(&Sandbox::new(), &csv, &[option, choice], &[expected]);
        }
    }
}

#[test]
fn between_commas_a_point_is_a_decimal_one() {
    assert_reads(&Sandbox::new(), &file(',', &["1.200"]), &[], &["1.2"]);
}

#[test]
fn what_only_resembles_a_number_or_a_date_stays_as_it_is() {
    let cases: [&[&str]; 6] = [
        &["555 123 456"],
        &["10.0.0.1"],
        &["1 2 2024"],
        &["3 Marks 2024"],
        &["1 May 2024 or so"],
        &["31/01/2024", "01/31/2024"],
    ];
    for values in cases {
        assert_reads(&Sandbox::new(), &file(';', values), &[], values);
    }
}

#[test]
fn a_table_that_exists_takes_local_spellings_but_none_that_contradict_the_option() {
    let sandbox = Sandbox::after("CREATE TABLE t (k text, n int, v double, PRIMARY KEY (k, n))");
    assert_reads(&sandbox, &file(';', &["1.200", "0,5"]), &[], &["1200.0", "0.5"]);
    let refused = sandbox.import(file(';', &["12.5"]), &["--decimal", "comma"]);
    refused.fails_saying(&["line 2, column v", "\"12.5\"", "decimal comma"]);
}
