//! `widerow verify`, `widerow repair` and `widerow inspect`.

use std::time::Duration;
use std::{fs, io};

use serde_json::{Value, json};
use widerow::{Row, Table, Type};

use crate::sandbox::{Sandbox, assert_says};

/// A database of 300 rows, and the path of their SSTable.
fn with_rows() -> (Sandbox, String) {
    let inserts =
        (0..300).map(|c| format!("INSERT INTO t (p, c, v) VALUES (7, {c}, 'row {c:<100}');"));
    let sandbox = Sandbox::after(&format!(
        "CREATE TABLE t (p int, c int, v text, PRIMARY KEY (p, c)) WITH compression = {{'enabled': false}}; {}",
        inserts.collect::<String>()
    ));
    let sstable = sstable_of(&sandbox);
    (sandbox, sstable)
}

fn sstable_of(sandbox: &Sandbox) -> String {
    let files = fs::read_dir(sandbox.path("db")).unwrap();
    let mut names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    format!("db/{}", names.find(|name| name.ends_with(".sst")).unwrap())
}

fn spoil(sandbox: &Sandbox, file: &str, offset: usize) {
    let mut bytes = fs::read(sandbox.path(file)).unwrap();
    bytes[offset] ^= 1;
    sandbox.write(file, bytes);
}

/// What a command that must find damage has printed: its result, and its error.
fn failing(sandbox: &Sandbox, arguments: &[&str]) -> (String, String) {
    let output = sandbox.command(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn verify_fails_until_repair_has_salvaged_the_rest() {
    let (sandbox, sstable) = with_rows();
    assert_says(&sandbox.run(&["verify", "db"]).succeeds().stdout, &["no damage", "300 rows"]);
    assert_says(&sandbox.run(&["repair", "db"]).succeeds().stdout, &["Nothing was changed"]);

    spoil(&sandbox, &sstable, 10_000);
    let query = sandbox.cql("SELECT count(*) FROM t").exits_with(3);
    assert_says(&query.stderr, &["damaged", "widerow repair"]);
    assert_says(&failing(&sandbox, &["backup", "db", "copy"]).1, &[&sstable[3..], "damaged"]);
    sandbox.run(&["verify", "elsewhere"]).exits_with(1);
    let (found, error) = failing(&sandbox, &["verify", "db"]);
    assert_says(&found, &[&sstable[3..], "of table t, offset ", "rows after (p = 7, c = "]);
    assert_says(&error, &["db is damaged", "widerow repair"]);

    let found: Value =
        serde_json::from_str(&failing(&sandbox, &["verify", "db", "--json"]).0).unwrap();
    let (damage, loss) = (&found["damage"][0], &found["damage"][0]["losses"][0]);
    assert_eq!((&damage["table"], &loss["kind"]), (&json!("t"), &json!("rows")));
    let [after, before] = ["start", "end"].map(|end| loss[end]["key"]["c"].as_i64().unwrap());

    assert_says(&sandbox.run(&["repair", "db"]).exits_with(4).stdout, &["Repaired", "damaged-1"]);
    sandbox.run(&["verify", "db"]).succeeds();
    let left = (0..=after).chain(before..300).map(|c| json!({"c": c}));
    assert_eq!(sandbox.rows("SELECT c FROM t"), left.collect::<Vec<_>>());

    let (shown, error) = failing(&sandbox, &["inspect", &sstable.replace('/', "/damaged-1/")]);
    assert_says(&shown, &["of table t", "DAMAGE", "(p = 7, c = 299)"]);
    assert_says(&error, &["damaged in 1 place"]);
}

#[test]
fn verify_and_inspect_work_beside_a_writer_and_repair_does_not() {
    let (sandbox, sstable) = with_rows();
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    db.execute("INSERT INTO t (p, c) VALUES (8, 0)").unwrap();
    assert_says(&sandbox.run(&["verify", "db"]).succeeds().stdout, &["1 commit in the log"]);
    sandbox.run(&["inspect", &sstable]).succeeds();
    sandbox.run(&["repair", "db"]).fails_saying(&["in use"]);
}

#[test]
fn names_and_values_cannot_steer_the_terminal() {
    let evil = "\u{1b}[2J\n\u{9b}\u{202e}";
    let sandbox = Sandbox::new();
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    let table = db.table(evil).partition_key(&format!("k{evil}")).column(evil, Type::Text);
    let table: Table<String, (), Row> = table.open().unwrap();
    table.put(evil, (), &Row::new().with(evil, evil)).unwrap();
    db.close().unwrap();
    let sstable = sstable_of(&sandbox);
    let mut printed: Vec<_> =
        ["db", &sstable].map(|path| sandbox.run(&["inspect", path]).succeeds().stdout).into();
    spoil(&sandbox, &sstable, 20);
    printed.push(failing(&sandbox, &["verify", "db"]).0);
    printed.push(sandbox.run(&["repair", "db"]).exits_with(4).stdout);
    for text in printed {
        assert!(text.chars().all(|c| c == '\n' || c.is_ascii_graphic() || c == ' '), "{text:?}");
        assert_says(&text, &[r#""k\u{1b}[2J\n\u{9b}\u{202e}" = "\u{1b}[2J\n\u{9b}\u{202e}""#]);
    }
}

#[test]
fn a_closed_pipe_ends_inspect_quietly() {
    let (sandbox, sstable) = with_rows();
    let (_, writer) = io::pipe().unwrap();
    let output = sandbox.command(&["inspect", &sstable]).stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn no_repair_is_recommended_where_none_is_possible() {
    let (sandbox, _) = with_rows();
    for name in ["db/widerow.manifest", "db/widerow.manifest.copy"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    let (found, error) = failing(&sandbox, &["verify", "db"]);
    assert_says(&found, &["no repair is possible"]);
    assert!(error.contains("widerow inspect") && !error.contains("repair"), "{error}");

    sandbox.write("db/widerow.unfinished", "");
    for command in ["verify", "repair"] {
        sandbox.run(&[command, "db"]).fails_saying(&["unfinished backup", "widerow.unfinished"]);
    }
}

#[test]
fn commits_past_a_tear_are_kept_on_request() {
    let sandbox = Sandbox::new();
    let options = widerow::Options::new().sync_interval(Duration::from_hours(1));
    let db = options.open(sandbox.path("live")).unwrap();
    db.execute("CREATE TABLE t (p int PRIMARY KEY)").unwrap();
    (0..3).for_each(|p| drop(db.execute(&format!("INSERT INTO t (p) VALUES ({p})")).unwrap()));
    fs::create_dir(sandbox.path("db")).unwrap();
    let mut logs = Vec::new();
    for file in fs::read_dir(sandbox.path("live")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let [from, to] = ["live", "db"].map(|directory| format!("{directory}/{name}"));
        fs::copy(sandbox.path(&from), sandbox.path(&to)).unwrap();
        logs.extend(name.ends_with(".log").then_some(to));
    }
    spoil(&sandbox, logs.iter().min().unwrap(), 0);

    assert_says(&sandbox.run(&["verify", "db"]).succeeds().stdout, &["2 intact commits"]);
    let repaired = sandbox.run(&["repair", "db", "--past-tear"]).exits_with(4).stdout;
    assert_says(&repaired, &["Lost: commit 1,", "Repaired"]);
    assert_eq!(sandbox.rows("SELECT p FROM t").len(), 2);
}
