//! The program beside an application that has the database open. The test is that application.

use std::fs;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::json;
use widerow::{Db, Options};

use crate::sandbox::Sandbox;

const COUNTER: &str = "CREATE TABLE t (k int PRIMARY KEY, n counter)";
const INCREMENT: &str = "UPDATE t SET n = n + 1 WHERE k = 1";

/// A database that is open, with a counter at 2: half in an SSTable and half in the log.
fn running() -> (Sandbox, Db) {
    let sandbox = Sandbox::after(&format!("{COUNTER}; {INCREMENT}"));
    // A periodic sync would append to the log.
    let options = Options::new().memory_budget(1 << 20).sync_interval(Duration::from_hours(1));
    let db = options.open(sandbox.path("db")).unwrap();
    db.execute(INCREMENT).unwrap();
    db.settle().unwrap();
    (sandbox, db)
}

fn contents(sandbox: &Sandbox) -> Vec<(Vec<u8>, SystemTime)> {
    let files = fs::read_dir(sandbox.path("db")).unwrap().map(|file| file.unwrap().path());
    let all = files.chain([sandbox.path("db")]);
    all.map(|path| {
        (fs::read(&path).unwrap_or_default(), path.metadata().unwrap().modified().unwrap())
    })
    .collect()
}

#[test]
fn queries_and_stats_see_a_running_application_and_change_no_file() {
    let (sandbox, db) = running();
    let before = contents(&sandbox);
    assert_eq!(sandbox.rows("SELECT n FROM t"), [json!({"n": 2})]);
    assert_eq!(sandbox.stats(&["--exact"])["writes"], json!(db.stats().total.writes));
    assert!(contents(&sandbox) == before);
}

#[test]
fn a_write_beside_a_running_application_says_why_it_fails() {
    let (sandbox, _db) = running();
    for statement in [INCREMENT, "TRUNCATE t", "CREATE TABLE u (k int PRIMARY KEY)"] {
        sandbox.cql(statement).fails_saying(&["line 1", "db is in use by another process"]);
    }
}

#[test]
fn the_read_only_option_neither_changes_nor_creates_a_database() {
    let sandbox = Sandbox::after(&format!("{COUNTER}; {INCREMENT}"));
    let before = contents(&sandbox);
    let run = |dir, statement| sandbox.run(&["cql", dir, "--read-only", "-e", statement]);
    assert!(run("db", "SELECT n FROM t").succeeds().stdout.contains("(1 row)"));
    run("db", INCREMENT).fails_saying(&["was opened read-only"]);
    run("missing", COUNTER).fails_saying(&["no database in missing"]);
    assert!(contents(&sandbox) == before && !sandbox.path("missing").exists());
}

#[test]
fn a_value_never_goes_back_while_another_process_increments_flushes_and_compacts() {
    let ((sandbox, db), acknowledged) = (running(), AtomicI64::new(2));
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut seen = 0;
            for _ in 0..1000 {
                let least = acknowledged.load(SeqCst).max(seen);
                seen = sandbox.rows("SELECT n FROM t WHERE k = 1")[0]["n"].as_i64().unwrap();
                assert!((least..=acknowledged.load(SeqCst) + 1).contains(&seen), "{least} {seen}");
            }
        });
        for n in (3..).take_while(|_| !reader.is_finished()) {
            db.execute(INCREMENT).unwrap();
            acknowledged.store(n, SeqCst);
            match n % 300 {
                0 => db.compact().unwrap(),
                100 => db.flush().unwrap(),
                150 | 200 | 250 => db.sync().unwrap(),
                _ => {}
            }
        }
    });
    assert!(acknowledged.into_inner() > 1000, "the writer hardly ran");
}
