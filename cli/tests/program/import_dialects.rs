//! Files as people save them give the rows of a clean file, or a message that names the cause.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

const CLEAN: &str = "k,n,note\na,1,\"café, \"\"solo\"\"\"\na,2,x\n";
const KEY: [&str; 2] = ["--key", "k, n"];

#[test]
fn the_ways_of_saving_a_file_give_the_same_rows() {
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>()
    };
    let with_separator =
        |separator| CLEAN.replace(',', separator).replace(&format!("é{separator}"), "é,");
    for csv in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        with_separator(";").into(),
        with_separator("\t").into(),
        with_separator("|").into(),
        with_separator(" , ").into(),
        format!("sep=;\n{}", with_separator(";")).into(),
        CLEAN.replace('\n', ",\n").into(),
        format!("\n{}", CLEAN.replace('\n', "\n\n  \n,,\n")).into(),
        CLEAN.replace("k,n,note", "\"K\", N ,\"Note \"").into(),
        CLEAN.replace("a,2,x", "\"a\",\" 2\",\"x\"").into(),
    ] {
        let sandbox = Sandbox::new();
        let imported = sandbox.import(&csv, &KEY).succeeds();
        assert!(!imported.stderr.contains("warning"), "{}", imported.stderr);
        let expected = [
            json!({"k": "a", "n": 1, "note": "café, \"solo\""}),
            json!({"k": "a", "n": 2, "note": "x"}),
        ];
        assert_eq!(sandbox.rows("SELECT * FROM t"), expected, "{}", csv.escape_ascii());
    }
}

#[test]
fn quotes_keep_padding_and_line_breaks_and_a_quote_in_a_bare_field_is_text() {
    let sandbox = Sandbox::new();
    sandbox.import("k,n,v\na,1,\" x \"\na,2,\"y\nz\"\na,3,5\" nail\n", &KEY).succeeds();
    let expected = [json!({"v": " x "}), json!({"v": "y\nz"}), json!({"v": "5\" nail"})];
    assert_eq!(sandbox.rows("SELECT v FROM t"), expected);
}

#[test]
fn commas_in_the_headings_do_not_hide_the_semicolons() {
    let sandbox = Sandbox::new();
    sandbox.import("k;price, net, EUR\na;2\n", &["--key", "k"]).succeeds();
    assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": "a", "price_net_eur": 2})]);
}

#[test]
fn a_title_above_the_header_is_left_out() {
    for title in
        ["Sales report\n\n", "Sales, by k;;\nMade on;2024-01-31;\n;;\n", "\"Two\nlines\"\n"]
    {
        let sandbox = Sandbox::new();
        let imported = sandbox.import(format!("{title}K;N;V\na;1;x\n"), &KEY).succeeds();
        assert!(imported.stderr.contains("below a title"), "{}", imported.stderr);
        assert_eq!(sandbox.rows("SELECT * FROM t"), [json!({"k": "a", "n": 1, "v": "x"})]);
    }
}

#[test]
fn a_row_that_names_the_key_is_not_taken_for_the_header() {
    for file in ["k\tv\na\tx\nb\tid, k, mail\nc\tid, n, day\n", "k\na\nb\nk;s\n"] {
        let imported = Sandbox::new().import(file, &["--key", "k"]).succeeds();
        assert_eq!(imported.stdout, "Imported 3 rows into t.\n");
    }
}

#[test]
fn lines_are_numbered_as_in_an_editor() {
    for line_end in ["\n", "\r\n", "\r"] {
        let csv = "k,n,v\n\na,1,\"two\nlines\"\n\na,,x\n".replace('\n', line_end);
        Sandbox::new().import(csv, &KEY).fails_saying(&["line 6, column n"]);
    }
}

#[test]
fn a_malformed_file_is_refused_with_its_line_and_cause() {
    let cases: [(&[u8], _); 15] = [
        (b"k,n,v\na,1,caf\xe9\n", ["line 2, field 3", "UTF-8"]),
        (b"\xef\xbb\xbfk,n,v\na,1,caf\xe9\n", ["line 2, field 3", "UTF-8"]),
        (b"k\0,\0n\0\n\0", ["line 1", "UTF-16"]),
        (b"k,n,v\na,1,\"open\na,2,x\n", ["line 2, field 3", "quote"]),
        (b"k,n,v\na,1,\"open\na,2,\"x\"\n", ["line 2, field 3", "quote"]),
        (b"k,n,v\na,1,\"open\"\"", ["line 2, field 3", "quote"]),
        (b"k,n,v\na,1,\"say \"hi\"\"\n", ["line 2, field 3", "quote"]),
        (b"k,n,v\na,1\n", ["line 2 has 2 fields", "header has 3"]),
        (b"k,n,v\na,1,Smith, John\n", ["line 2 has 4 fields", "quotes"]),
        (b"k,n\na,1\nk,n\na,2\n", ["line 3", "repeats the header"]),
        (b"k,n\na,b\n\xef\xbb\xbfk,n\n", ["line 3", "repeats the header"]),
        (b"\"k\",\"n\"\na,b\n\"k\",\"n\"\n", ["line 3", "repeats the header"]),
        (b"k,n\na,1\nb,2\nTotal:,3\n", ["line 4", "row of totals; remove it"]),
        (b",k,n\n0,a,1\n", ["line 2, field 1", "no name"]),
        (b"a,b\nk,n\na,1\n", ["column k is not in the header, line 1", "\"a\", \"b\""]),
    ];
    for (csv, causes) in cases {
        Sandbox::new().import(csv, &KEY).fails_saying(&causes);
    }
}

#[test]
fn an_unclosed_quote_is_followed_no_further_than_the_record_limit() {
    let csv = format!("k,n,v\na,1,\"open\n{}", "a,2,x\n".repeat(3 << 20));
    Sandbox::new().import(csv, &KEY).fails_saying(&["line 2, field 3", "16 MiB", "quote"]);
}

#[test]
fn a_label_of_totals_above_the_last_line_is_data() {
    let imported = Sandbox::new().import("k,n\na,1\nsum,2\nb,3\n", &KEY).succeeds();
    assert_eq!(imported.stdout, "Imported 3 rows into t.\n");
}

#[test]
fn valid_csv_that_is_probably_a_mistake_draws_a_warning() {
    let imported = Sandbox::new().import("k,n,v\na,1,\"open\na,2,x\na,3,5\"\n", &KEY).succeeds();
    assert_says(&imported.stderr, &["line 2: a quoted value holds what look like further rows"]);
}
