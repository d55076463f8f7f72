//! Literals, names, errors and limits.

use super::*;

#[test]
fn each_type_takes_its_own_literals_and_no_others() {
    const UUID: &str = "01234567-89ab-1def-8123-456789abcdef";
    let session = Session::after("");
    for (index, (of, literal, json, wrong)) in [
        ("boolean", "FALSE", "false", "0"),
        ("tinyint", "-128", "-128", "1.0"),
        ("smallint", "- 5", "-5", "'5'"),
        ("bigint", "-9223372036854775808", "-9223372036854775808", "0x01"),
        ("varint", "18446744073709551616", "18446744073709551616", "1e3"),
        ("float", "2", "2.0", "'2'"),
        ("double", "-1.e-9", "-1.0E-9", "true"),
        ("double", "-Infinity", "null", "'NaN'"),
        ("varchar", "'a\n\"b\" \\ ''é'''", r#""a\n\"b\" \\ 'é'""#, "1"),
        ("text", "$$'';--$$", r#""'';--""#, UUID),
        ("blob", "0xAb", r#""0xab""#, "'0xab'"),
        ("timestamp", "86400001", r#""1970-01-02 00:00:00.001Z""#, "1.5"),
        ("date", "2147483649", r#""1970-01-02""#, "1.5"),
        ("date", "'2147483649'", r#""1970-01-02""#, "1.5"),
        ("timeuuid", UUID, &format!("\"{UUID}\""), &format!("'{UUID}'")),
    ]
    .into_iter()
    .enumerate()
    {
        let insert = |value| format!("INSERT INTO t{index} (k) VALUES ({value})");
        session.run(&format!("CREATE TABLE t{index} (k {of} PRIMARY KEY); {}", insert(literal)));
        let query = format!("SELECT k FROM t{index} WHERE k = {literal}");
        assert_eq!(session.json(&query), [format!(r#"{{"k": {json}}}"#)]);
        session.refuses(SchemaMismatch, &[(&insert(wrong), "k is of type")]);
    }
}

#[test]
fn names_fold_to_lower_case_unless_quoted() {
    let session = Session::after(
        r#"create table T (JSON int primary key, "Up" int, "a""b" int, "from" int);
           insert into t (json, "Up", "a""b", "from") values (1, 2, 3, 4)"#,
    );
    let names = ["json", "Up", "a\"b", "from"].map(quote_name).join(", ");
    assert_eq!(
        session.json(&format!("SELECT {names} FROM t")),
        [r#"{"json": 1, "\"Up\"": 2, "a\"b": 3, "from": 4}"#]
    );
    session.refuses(SchemaMismatch, &[("SELECT Up FROM t", "no column up")]);
}

#[test]
fn a_script_knows_where_its_statements_start() {
    let text = "-- one;\nTRUNCATE a;; // two;\n/* three;\n*/ BEGIN BATCH\nAPPLY BATCH; TRUNCATE b";
    let script = Script::parse(text).unwrap();
    let lines: Vec<_> = script.statements().map(|statement| statement.line()).collect();
    assert_eq!(lines, [2, 4, 5]);
}

#[test]
fn a_script_saved_on_windows_reads_like_any_other() {
    let session = Session::after(
        "\u{feff}CREATE TABLE t (k int PRIMARY KEY); -- one\r\nINSERT INTO t (k)\r\nVALUES (1);\r\n",
    );
    assert_eq!(session.rows("SELECT k FROM t"), "1");
    session.refuses(Syntax, &[("\u{feff}SELECT *\r\nFORM t", "line 2, column 1:")]);
}

#[test]
fn a_syntax_error_names_its_line_and_column() {
    Session::after("").refuses(
        Syntax,
        &[
            ("SELECT *\n  FORM t", "line 2, column 3: expected `FROM`, found `FORM`"),
            ("/* ñ */ SELECT * FROM", "line 1, column 22: expected a table name, but the text"),
            ("SELECT * FROM t WHERE k = 'it''s", "column 27: this string is never closed"),
            ("SELECT * FROM t /* LIMIT 1", "column 17: this comment is never closed"),
            ("SELECT * FROM t WHERE k = \"a\"", "text goes in single quotes"),
            ("SELECT order FROM t", "as a name it is \"order\""),
            ("SELECT * FROM t WHERE k = 1 OR k = 2", "column 29: CQL has no OR"),
            ("TRUNCATE a; TRUNCATE b", "column 13: expected one statement"),
        ],
    );
}

#[test]
fn cql_that_is_out_of_scope_is_refused_by_name() {
    let session = Session::with_grid("a ASC");
    for (statement, feature) in [
        (
            "CREATE FUNCTION f () RETURNS NULL ON NULL INPUT RETURNS int LANGUAGE java AS ''",
            "function",
        ),
        ("CREATE OR REPLACE AGGREGATE a (int) SFUNC f STYPE int", "aggregate"),
        ("CREATE TRIGGER g ON grid USING 'a.B'", "trigger"),
        ("CREATE ROLE admin", "role"),
        ("GRANT SELECT ON grid TO admin", "permission"),
        ("SELECT * FROM grid WHERE v LIKE 'a%'", "LIKE"),
        ("CREATE TABLE t (k int PRIMARY KEY) WITH COMPACT STORAGE", "COMPACT STORAGE"),
        ("CREATE INDEX ON grid (v) USING 'sai' WITH OPTIONS = {'ascii': 'true'}", "'ascii'"),
    ] {
        session.refuses(InvalidInput, &[(statement, feature), (statement, "is not supported")]);
    }
}

#[test]
fn limits_hold_exactly_where_they_are_stated() {
    let session = Session::with_grid("a ASC");
    let numbers = |count| (1..=count).map(|n: usize| n.to_string()).collect::<Vec<_>>().join(",");
    let nested = |n: usize| format!("k = {}1{}", "(".repeat(n), ")".repeat(n));
    let product = |n| format!("k IN ({}) AND a IN ({})", numbers(256), numbers(n));
    let merged = |n| format!("k IN ({}) ORDER BY a", numbers(n));
    let long = |n: usize| format!("k = {}1", " ".repeat(n - 30));
    let cases: [(&dyn Fn(usize) -> String, _, _); 4] = [
        (&nested, 64, "64 deep"),
        (&product, 256, "65536 keys"),
        (&merged, 1024, "1024 partitions"),
        (&long, 16 << 20, "16777216 bytes"),
    ];
    for (condition, limit, reason) in cases {
        let query = |size| format!("SELECT v FROM grid WHERE {}", condition(size));
        assert!(session.rows(&query(limit)).starts_with("111 112"));
        session.refuses(TooLarge, &[(&query(limit + 1), reason)]);
    }
}

#[test]
fn a_mask_of_vectors_inside_vectors_cannot_fill_the_memory() {
    let session =
        Session::after("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (1)");
    let query = |n| format!("SELECT mask_default((vector<vector<int, {n}>, {n}>) null) FROM t");
    assert_eq!(session.rows(&query(2)), "[[0, 0], [0, 0]]");
    session.refuses(TooLarge, &[(&query(1025), "1048576 values")]);
}

#[test]
fn a_mutated_statement_runs_or_says_where_it_is_wrong() {
    const SEEDS: &[&str] = &[
        "SELECT v AS x , count ( * ) FROM grid WHERE k IN ( 1 , 2 ) AND a >= 2 LIMIT 3",
        "SELECT * FROM grid WHERE k IN ( 1 , 2 ) AND a = 1 ORDER BY b DESC ALLOW FILTERING",
        "INSERT INTO grid ( k , a , b , v ) VALUES ( 1 , -2 , 3 , null ) USING TTL 5",
        "UPDATE grid USING TIMESTAMP 7 SET v = 1 WHERE k = 1 AND a IN ( ) AND b = 1",
        "BEGIN BATCH DELETE FROM grid WHERE k = 1 AND a = 3 AND b < 2 ; APPLY BATCH",
        "UPDATE n SET c = c + 9223372036854775807 WHERE at = '2030-01-01T10:00:00.5+01:00'",
        "ALTER TABLE n ADD IF NOT EXISTS ( d counter , \"é\" counter ) -- ñ",
        "CREATE TABLE n ( k uuid , PRIMARY KEY ( ( k ) ) ) WITH compression = { 'a' : 0x }",
        "' \" $$ /* */ 1e999 1µs 😀 \0 \n NaN 01234567-89ab-1def-8123-456789abcdef",
    ];
    let session = Session::with_grid("a DESC");
    session.run("CREATE TABLE n (at timestamp PRIMARY KEY, c counter)");
    let vocabulary: Vec<_> = SEEDS.iter().flat_map(|seed| seed.split(' ')).collect();
    let mut random = fastrand::Rng::with_seed(3);
    let mut ran = 0;
    for _ in 0..50_000 {
        let mut words: Vec<_> = random.choice(SEEDS).unwrap().split(' ').collect();
        for _ in 0..random.usize(1..4) {
            let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
            let word = words[at];
            let cut = word.floor_char_boundary(random.usize(..=word.len()));
            match random.u8(..6) {
                0 => drop(words.remove(at)),
                1 => words.insert(at, random.choice(&vocabulary).unwrap()),
                2 => words[at] = random.choice(&vocabulary).unwrap(),
                3 => words.swap(at, other),
                4 => words[at] = &word[..cut],
                _ => words[at] = &word[cut..],
            }
        }
        let text = words.join(if random.u8(..8) == 0 { "" } else { " " });
        match session.db.execute(&text) {
            Ok(mut rows) => {
                assert!(rows.all(|row| row.is_ok()), "{text}");
                ran += 1;
            }
            Err(error) => assert!(error.to_string().starts_with("line "), "{text}: {error}"),
        }
    }
    assert!(ran > 1000, "only {ran} statements got past the checks");
}
