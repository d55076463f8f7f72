//! `widerow backup`.

use serde_json::json;
use widerow::Db;

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn a_running_application_is_copied_with_its_newest_write() {
    let sandbox = Sandbox::new();
    let db = Db::open(sandbox.path("running")).unwrap();
    db.execute("CREATE TABLE t (k int PRIMARY KEY)").unwrap();
    db.execute("INSERT INTO t (k) VALUES (1)").unwrap();
    db.flush().unwrap();
    db.execute("INSERT INTO t (k) VALUES (2)").unwrap();

    let printed = sandbox.run(&["backup", "running", "db"]).succeeds().stdout;
    let linked = format!("written, {} B hard-linked.", db.stats().total.space.sstable_bytes);
    assert_says(&printed, &["Backed up to db: ", &linked]);
    db.execute("TRUNCATE t").unwrap();
    sandbox.run(&["verify", "db"]).succeeds();
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), [json!({"count": 2})]);
}

#[test]
fn a_mistaken_directory_is_named_and_nothing_is_made() {
    let sandbox = Sandbox::after("CREATE TABLE t (k int PRIMARY KEY)");
    sandbox.run(&["backup", "missing", "copy"]).fails_saying(&["no database in missing"]);
    assert!(!sandbox.path("missing").exists() && !sandbox.path("copy").exists());
    sandbox.run(&["backup", "db", "copy"]).succeeds();
    sandbox.run(&["backup", "db", "copy"]).fails_saying(&["copy holds", "new or empty"]);
}
