//! A dump makes the same database again, here and in Cassandra.

use std::time::Duration;

use widerow::cql::Script;
use widerow::sim::Machine;
use widerow::{Db, Options, Row, Table, Type, Value};

use crate::answer::Answer;
use crate::generate::{History, OddNames};
use crate::node::Node;
use crate::{new_keyspace, setting};

fn dump(db: &Db) -> Vec<String> {
    db.dump().unwrap().collect::<Result<_, _>>().unwrap()
}

/// Loads the dump into an empty database, whose own dump must then have the same values and times.
fn load(original: &Db, copy: &Db, case: &str) {
    let statements = dump(original);
    for statement in &statements {
        copy.execute(statement).unwrap_or_else(|error| panic!("{case}: {statement}: {error}"));
    }
    // A row's columns come in the order in which they were added, which the copy does not keep.
    let unordered = |statements: &[String]| {
        let mut all = Vec::from_iter(statements.iter().map(|statement| {
            let mut words = Vec::from_iter(statement.split([' ', ',', '(', ')']));
            words.sort_unstable();
            words.join(" ")
        }));
        all.sort();
        all
    };
    assert_eq!(unordered(&dump(copy)), unordered(&statements), "{case}");
}

/// Runs a script, of which only the last statement may fail, and compares the database with its copy.
fn assert_copies(script: &str, queries: &[&str]) {
    let [original, copy] = [0, 1].map(|seed| Machine::new(seed).open(Options::new()).unwrap());
    let statements = Vec::from_iter(Script::parse(script).unwrap().statements());
    for (left, statement) in (0..statements.len()).rev().zip(&statements) {
        let outcome = original.session().run(statement);
        assert!(outcome.is_ok() || left == 0, "{script}: {outcome:?}");
    }
    load(&original, &copy, script);
    for query in queries.iter().chain(&["DESCRIBE SCHEMA"]) {
        let [one, other] = [&original, &copy].map(|db| Answer::of(db.execute(query)));
        assert!(matches!(&one, Answer::Rows(_, rows) if !rows.is_empty()), "{script}: {one:?}");
        assert_eq!(one, other, "{script}");
    }
}

/// The copy's indexes and views see only the rows as they are at the end. So they also show that
/// those of the original kept in step, through overwrites, deletes, expiry and changes of schema.
#[test]
fn a_dump_gives_a_database_with_the_same_answers() {
    let seeds = setting("WIDEROW_SEEDS", 80);
    let mut answers_with_rows = 0;
    for seed in 0..seeds {
        let machines = [Machine::new(seed), Machine::new(seed)];
        let [original, copy] =
            machines.each_ref().map(|machine| machine.open(Options::new()).unwrap());
        let wait = || {
            machines
                .iter()
                .for_each(|machine| machine.advance_clock(Duration::from_secs(15_000_000)))
        };
        let mut history = History::new(seed);
        let mut names = OddNames::new(seed);
        let mut spell = |text: String| if seed % 2 == 0 { text } else { names.apply(&text) };
        for _ in 0..3 {
            for step in 1..=100 {
                let next =
                    if step % 12 == 0 { history.alteration() } else { history.next().unwrap() };
                _ = original.execute(&spell(next));
            }
            original.flush().unwrap();
            wait();
        }
        load(&original, &copy, &format!("seed {seed}"));
        for _ in 0..3 {
            let fixed =
                History::overview().into_iter().chain(["DESCRIBE SCHEMA"]).map(String::from);
            for query in fixed.chain((0..40).map(|_| history.query())).map(&mut spell) {
                let [one, other] = [&original, &copy].map(|db| Answer::of(db.execute(&query)));
                assert_eq!(one, other, "seed {seed}: {query}");
                answers_with_rows +=
                    u64::from(matches!(one, Answer::Rows(_, rows) if !rows.is_empty()));
            }
            wait();
        }
    }
    assert!(answers_with_rows > 15 * seeds, "only {answers_with_rows} answers had rows");
}

#[test]
fn no_alter_leaves_a_schema_that_cannot_be_created_again() {
    let view = "CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE k IS NOT NULL AND f IS NOT NULL \
                PRIMARY KEY (k, f)";
    let changes = [
        "ALTER TYPE u ADD d duration",
        "ALTER TYPE w ADD d list<duration>",
        "ALTER TYPE u ADD l list<int>",
        "ALTER TYPE u ADD b blob",
        "ALTER TYPE w RENAME x TO y",
        "ALTER TABLE t ADD n counter",
        "ALTER TABLE t ADD s int STATIC",
        "ALTER TABLE t RENAME k TO j",
    ];
    for (columns, derived) in [
        ("k int PRIMARY KEY, f frozen<u>", "CREATE INDEX ON t (f)"),
        ("k int PRIMARY KEY, f frozen<u>", "CREATE INDEX ON t (f) USING 'legacy_local_table'"),
        ("k int PRIMARY KEY, f map<int, frozen<u>>", "CREATE INDEX ON t (keys(f))"),
        ("k int PRIMARY KEY, f set<frozen<u>>, g u", "CREATE INDEX ON t (f)"),
        ("k int PRIMARY KEY, f tuple<u>", view),
        ("k int, f frozen<u>, PRIMARY KEY (k, f)", view),
        ("k int, f int, PRIMARY KEY (k, f)", "CREATE INDEX ON t (f)"),
    ] {
        for change in changes {
            let types = "CREATE TYPE w (x int); CREATE TYPE u (w frozen<w>)";
            assert_copies(
                &format!("{types}; CREATE TABLE t ({columns}); {derived}; {change}"),
                &[],
            );
        }
    }
}

#[test]
fn the_values_at_the_edges_of_each_type_come_through_in_every_place() {
    let nines = "9".repeat(10_000);
    let one_more = format!("1{}", "0".repeat(10_000));
    let long_fraction = format!("{nines}e-10003");
    let edges: [(&str, &[&str]); 14] = [
        ("text", &["' '", "'''; -- /* $$ \\'", "'\0\u{1}\r\n\u{feff}🦀'"]),
        ("blob", &["0x00", "0x0100ff"]),
        ("bigint", &["-9223372036854775808"]),
        ("varint", &[&one_more, "-170141183460469231731687303715884105729"]),
        ("float", &["-0.0", "1e-45", "3.4028235e38", "-NaN", "-Infinity"]),
        ("double", &["-0.0", "5e-324", "1.7976931348623157e308", "Infinity"]),
        (
            "decimal",
            &["0.00", "-0e9", "1.50", "1e40", "123e2147483647", "1e-2147483647", &long_fraction],
        ),
        ("timestamp", &["-9223372036854775808", "9223372036854775807", "-1", "'0000-12-31'"]),
        ("date", &["0", "4294967295", "'0000-01-01'"]),
        ("time", &["0", "86399999999999"]),
        ("inet", &["'::'", "'::ffff:1.2.3.4'", "'::1.2.3.4'"]),
        ("uuid", &["12345678-1234-1234-1234-123456789012", "0e000000-0000-0000-0000-00000000000d"]),
        ("tuple<int>", &["(null)", "(-1)"]),
        ("frozen<map<frozen<set<int>>, frozen<list<text>>>>", &["{}", "{{}: [], {1}: ['']}"]),
    ];
    let durations = ["0s", "-2147483648mo2147483648d9223372036854775808ns", "1ns"];
    let all =
        edges.iter().flat_map(|&(of, values)| values.iter().map(move |it| (of, *it, of, *it)));
    for (key_type, key, of, it) in all.chain(durations.map(|it| ("int", "1", "duration", it))) {
        let script = format!(
            "CREATE TYPE u (f {of}, g int);
             CREATE TABLE t (p {key_type}, c {key_type}, s {of} STATIC, v {of}, l list<{of}>,
                 m map<{key_type}, {of}>, f frozen<set<{key_type}>>, u u, e vector<{of}, 1>,
                 PRIMARY KEY (p, c)) WITH CLUSTERING ORDER BY (c DESC);
             INSERT INTO t (p, c, s, v, l, m, f, u, e) VALUES
                 ({key}, {key}, {it}, {it}, [{it}], {{{key}: {it}}}, {{{key}}}, {{g: 1}}, [{it}]);
             UPDATE t USING TTL 630720000 SET l = l + [{it}], u.f = {it} WHERE p = {key} AND c = {key};
             CREATE MATERIALIZED VIEW v AS SELECT p, c, v FROM t WHERE p = {key} AND c >= {key}
                 PRIMARY KEY (c, p);"
        );
        let by_key = format!("SELECT * FROM t WHERE p = {key} AND c = {key}");
        assert_copies(&script, &[&by_key, "SELECT * FROM v"]);
    }
}

#[test]
fn the_deepest_type_and_types_with_the_names_of_others_come_through() {
    let [open, close] = ["list<", ">"].map(|part| part.repeat(32));
    let value = format!("{}1{}", "[".repeat(32), "]".repeat(32));
    let script = format!(
        "CREATE TYPE \"int\" (a text); CREATE TYPE \"varchar\" (a frozen<main.\"int\">);
         CREATE TABLE t (k int PRIMARY KEY, deep frozen<{open}int{close}>, v main.\"varchar\");
         INSERT INTO t (k, deep, v) VALUES (0, {value}, {{a: {{a: 'x'}}}})"
    );
    assert_copies(&script, &["SELECT * FROM t"]);
}

#[test]
fn a_view_keeps_each_form_of_condition() {
    for relations in [
        "k IN (1, 2) AND (a, b) > (1, (1)) AND (a) < (5)",
        "k = 1 AND a IS NOT NULL AND a >= 1 AND a <= 2 AND b = (2)",
        "k > 0 AND (a) IN ((1), (2)) AND (b) >= ((2))",
        "k IS NOT NULL AND (a, b) IN ((1, (2)), (3, (null)))",
        "k IS NOT NULL AND (a, b) = (1, (2))",
    ] {
        let script = format!(
            "CREATE TABLE t (k int, a int, b tuple<int>, PRIMARY KEY (k, a, b));
             INSERT INTO t (k, a, b) VALUES (1, 1, (2)); INSERT INTO t (k, a, b) VALUES (1, 7, (0));
             CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE {relations} PRIMARY KEY (a, b, k);
             ALTER TABLE t RENAME a TO z AND k TO a"
        );
        assert_copies(&script, &["SELECT * FROM v"]);
    }
}

#[test]
fn a_collection_that_no_statement_can_hold_comes_in_several() {
    let [original, copy] = [0, 1].map(|seed| Machine::new(seed).open(Options::new()).unwrap());
    original.execute("CREATE TABLE t (k int PRIMARY KEY, l list<blob>)").unwrap();
    let items = Value::List((0..30).map(|byte| Value::Blob(vec![byte; 300_000])).collect());
    let insert = original.prepare("INSERT INTO t (k, l) VALUES (0, ?)").unwrap();
    insert.execute((items.clone(),)).unwrap();
    load(&original, &copy, "a long list");
    let row = copy.execute("SELECT l FROM t").unwrap().next().unwrap().unwrap();
    assert!(row.get("l") == Some(&items));
}

#[test]
fn what_only_a_program_can_store_loads_or_stops_the_dump() {
    let [original, copy] = [0, 1].map(|seed| Machine::new(seed).open(Options::new()).unwrap());
    let mixed = original.table("mixed").partition_key("k").column("n", Type::Counter);
    let mixed: Table<String, ()> = mixed.column("note", Type::Text).open().unwrap();
    mixed.put("a", (), &Row::new().with("n", 7).with("note", "seven")).unwrap();
    load(&original, &copy, "a counter beside text");
    let rows = |db: &Db| {
        Vec::from_iter(db.execute("SELECT * FROM mixed").unwrap().map(|row| row.unwrap().to_json()))
    };
    assert_eq!(rows(&copy), rows(&original));

    let refusal = || {
        let outcome = original.dump().and_then(|dump| dump.collect::<Result<Vec<_>, _>>());
        outcome.unwrap_err().to_string()
    };
    mixed.put("", (), &Row::new().with("n", 1)).unwrap();
    assert!(refusal().contains("empty partition key"), "{}", refusal());
    mixed.delete("", ()).unwrap();

    let free: Table<i32, ()> = original.table("free").partition_key("k").open().unwrap();
    free.put(1, (), &Row::new().with("id", 2)).unwrap();
    original.execute("ALTER TABLE free RENAME k TO id").unwrap();
    assert!(refusal().contains("id is the name of a key column"), "{}", refusal());
}

/// Loads the dump of `db` into Cassandra, and compares each of `tables` there and here.
fn move_to(node: &mut Node, db: &Db, tables: &[String]) {
    for statement in dump(db) {
        assert_eq!(node.ask(&statement), Answer::Done, "{statement}");
    }
    for table in tables {
        let query = format!("SELECT * FROM {table}");
        assert!(node.ask(&query) == Answer::of(db.execute(&query)), "{table} differs");
    }
}

#[test]
#[ignore = "needs a Cassandra, which .ci/cassandra starts"]
fn a_dump_of_random_tables_loads_into_cassandra() {
    let mut node = Node::connect();
    for seed in 0..setting("WIDEROW_SEEDS", 10) {
        let (directory, keyspace) = (tempfile::tempdir().unwrap(), format!("widerow_dump_{seed}"));
        let db = Db::open(directory.path()).unwrap();
        let mut session = db.session();
        for statement in new_keyspace(&keyspace).into_iter().chain(History::new(seed).take(300)) {
            _ = session.execute(&statement);
        }
        node.ask(&format!("DROP KEYSPACE IF EXISTS {keyspace}"));
        move_to(&mut node, &db, &[format!("{keyspace}.t")]);
        node.ask(&format!("DROP KEYSPACE {keyspace}"));
    }
}

#[test]
#[ignore = "needs a Cassandra and a database, which .ci/cassandra makes of the real data sets"]
fn a_dump_of_a_given_database_loads_into_cassandra() {
    let directory = std::env::var("WIDEROW_DATABASE").expect("WIDEROW_DATABASE");
    let db = Options::new().read_only(true).open(directory).unwrap();
    let tables: Vec<_> = db.table_names().iter().map(|name| format!("main.{name}")).collect();
    assert!(!tables.is_empty());
    move_to(&mut Node::connect(), &db, &tables);
}
