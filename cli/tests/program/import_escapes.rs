//! cqlsh's backslashes are read on request and never stored in silence, and other backslashes are text.

use serde_json::json;

use crate::sandbox::Sandbox;

const SCHEMA: &str = "CREATE TABLE t (k int PRIMARY KEY, v text, l list<text>)";

/// A text, and its field from `COPY TO` of cqlsh 6.2 on Python 3.11 and on Python 3.9.
const TEXTS: [(&str, [&str; 2]); 8] = [
    (r#""hi" there"#, [r#"\"hi\" there"#; 2]),
    (r#"a,"b""#, [r#""a,\"b\"""#; 2]),
    (r"C:\temp\new", [r"C:\\\\temp\\\\new", r#""C:\\temp\\new""#]),
    (r"a,b\", [r#""a,b\\\\""#, r#""a,b\\""#]),
    (r"x\n", [r"x\\\\n", r#""x\\n""#]),
    ("two\r\nlines", [r"two\\r\\nlines", r#""two\r\nlines""#]),
    ("\t\0\u{a0}é", [r"\\t\\x00\\xa0é", r#""\t\x00\xa0é""#]),
    (r#"\""#, [r#"\\\\\""#, r#""\\\"""#]),
];

#[test]
fn cqlshs_text_is_refused_until_the_flag_reads_it_as_it_was() {
    let sandbox = Sandbox::after(SCHEMA);
    for (text, fields) in TEXTS {
        for (field, kind) in fields.into_iter().zip(["cqlsh", "single"]) {
            let csv = format!("k,v\r\n1,plain\r\n2,{field}\r\n");
            let named = if fields[0] == field { "cqlsh" } else { kind };
            sandbox.import(&csv, &[]).fails_saying(&["line 3", &format!("--escapes {named}")]);
            sandbox.import(&csv, &["--escapes", kind]).succeeds();
            assert_eq!(sandbox.rows("SELECT v FROM t WHERE k = 2"), [json!({"v": text})]);
        }
    }
}

#[test]
fn with_the_flag_collections_padding_and_apostrophes_are_as_they_were() {
    let sandbox = Sandbox::after(SCHEMA);
    let csv = r#"k|l|v
1|['\"a\"', 'it''s\\n']| padded 
2||'=x
"#;
    sandbox.import(csv, &[]).fails_saying(&["line 2", "--escapes cqlsh"]);
    sandbox.import(csv, &["--escapes", "cqlsh"]).succeeds();
    assert_eq!(
        sandbox.rows("SELECT l, v FROM t"),
        [json!({"l": ["\"a\"", "it's\n"], "v": " padded "}), json!({"l": null, "v": "'=x"})]
    );
}

#[test]
fn windows_paths_and_other_backslashes_are_text_with_no_flag() {
    let sandbox = Sandbox::after(SCHEMA);
    for (field, text) in [
        (r"C:\temp\new", r"C:\temp\new"),
        (r#""C:\temp\new""#, r"C:\temp\new"),
        (r#""C:\""#, r"C:\"),
        (r#""C:\Smith, J\""#, r"C:\Smith, J\"),
        (r"\\nas\temp", r"\\nas\temp"),
        (r#""\\nas\temp""#, r"\\nas\temp"),
        (r"CORP\tom", r"CORP\tom"),
        (r#""{""a"": ""\""b\""\n""}""#, r#"{"a": "\"b\"\n"}"#),
    ] {
        for end in ["\n", "\r\n"] {
            sandbox.import(format!("k,v{end}1,{field}{end}"), &[]).succeeds();
            assert_eq!(sandbox.rows("SELECT v FROM t"), [json!({"v": text})]);
        }
    }
}

#[test]
fn the_flag_keeps_backslashes_or_refuses_those_that_are_no_escapes() {
    let sandbox = Sandbox::after(SCHEMA);
    sandbox.import("k,v\r\n1,\\\\nas\r\n", &["--escapes", "none"]).succeeds();
    assert_eq!(sandbox.rows("SELECT v FROM t"), [json!({"v": r"\\nas"})]);
    for field in [r"C:\Users", r"a\nb", "\"open", r"\\x41", "\\"] {
        let refused = sandbox.import(format!("k,v\n1,a\n2,{field}\n"), &["--escapes", "cqlsh"]);
        refused.fails_saying(&["line 3, field 2", "--escapes"]);
    }
    sandbox.import("{\"k\": 1}", &["--escapes", "cqlsh"]).fails_saying(&["JSON"]);
}
