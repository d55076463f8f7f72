//! What each kind of file prints as.

use std::fs;
use std::path::Path;

use widerow::{Error, ErrorKind, admin};

use super::{closed_with, crashed_after, spoil, value};
use crate::fixture::{assert_refused, files_ending};

/// The lines, and how many damaged places they show.
fn inspect(path: &Path) -> Result<(Vec<String>, u64), Error> {
    let mut lines = Vec::new();
    let damaged = admin::inspect(path, |line| {
        lines.push(line.to_owned());
        Ok::<_, Error>(())
    })?;
    Ok((lines, damaged))
}

/// Asserts that lines with these phrases come in this order.
#[track_caller]
fn assert_shows(lines: &[String], phrases: &[&str]) {
    let mut rest = lines.iter();
    for phrase in phrases {
        assert!(rest.any(|line| line.contains(phrase)), "{phrase:?} in:\n{}", lines.join("\n"));
    }
}

#[test]
fn a_log_shows_each_kind_of_write_by_names_and_values() {
    let remains = crashed_after(|fixture, _| {
        let script = "
            CREATE TABLE e (u text, at int, tag text, v double, PRIMARY KEY (u, at, tag))
              WITH CLUSTERING ORDER BY (at DESC, tag ASC);
            INSERT INTO e (u, at, tag, v) VALUES ('ada', 255, 'x', 1.5) USING TTL 60;
            UPDATE e USING TIMESTAMP 42 SET v = null WHERE u = 'ada' AND at = 2 AND tag = 'y';
            DELETE FROM e WHERE u = 'ada' AND at = 3 AND tag = 'z';
            DELETE FROM e WHERE u = 'ada' AND at = 4 AND tag > 'b' AND tag <= 'k';
            DELETE FROM e WHERE u = 'ada' AND at >= 0 AND at < 256;
            DELETE FROM e WHERE u = 'bob'";
        script.split(';').for_each(|statement| drop(fixture.db.execute(statement).unwrap()));
    });
    let (lines, damaged) = inspect(&files_ending(remains.path(), "log")[0]).unwrap();
    assert_eq!(damaged, 0);
    assert_shows(
        &lines,
        &[
            "offset 0: commit 1 at 2027-01-15 08:00:00.000Z, durable up to 0",
            "v = 1.5 [until 2027-01-15 08:01:00.000Z]",
            r#"e: update (u = "ada", at = 2, tag = "y"), stamp 42.1023: v deleted"#,
            r#"e: delete (u = "ada", at = 3, tag = "z")"#,
            r#"rows after (u = "ada", at = 4, tag = "b") through (u = "ada", at = 4, tag = "k")"#,
            r#"rows after (u = "ada", at = 256) through (u = "ada", at = 0)"#,
            r#"e: delete rows at (u = "bob")"#,
            "blank",
        ],
    );
}

#[test]
fn damage_in_a_log_is_shown_in_place_and_told_from_a_torn_tail() {
    let remains = crashed_after(|_, t| (1..=5).for_each(|c| t.put("a", c, &value(c)).unwrap()));
    spoil(remains.path(), &value(5));
    let (lines, damaged) = inspect(&spoil(remains.path(), &value(2)).0).unwrap();
    assert_shows(&lines, &["commit 1", "DAMAGE", "commit 3", "commit 4", "torn"]);
    assert_eq!(damaged, 1);
}

#[test]
fn an_sstable_shows_its_rows_around_the_damage_and_as_bytes_without_a_manifest() {
    let (fixture, sstable) = closed_with(200);
    spoil(fixture.path(), &value(100));
    let (lines, damaged) = inspect(&sstable).unwrap();
    let first = r#"put (p = "a", c = 0), stamp 1800000000000000."#;
    let damage = "DAMAGE: a block of rows fails its checksum";
    assert_shows(&lines, &["of table t", first, damage, r#"value = "value 0199 "#, "footer"]);
    assert_eq!(damaged, 1);

    let elsewhere = tempfile::tempdir().unwrap();
    let copy = elsewhere.path().join(sstable.file_name().unwrap());
    fs::copy(&sstable, &copy).unwrap();
    let raw = inspect(&copy).unwrap().0;
    assert_shows(&raw, &["no manifest", "put 0x61000180000000, ", damage, "#2 = 0x76616c7565"]);
    assert_eq!(raw.len(), lines.len());
}

#[test]
fn a_manifest_shows_schemas_and_files() {
    let (fixture, sstable) = closed_with(3);
    let name = sstable.file_name().unwrap().to_str().unwrap();
    let keys = r#"3 rows, 0 tombstones, from (p = "a", c = 0) through (p = "a", c = 2)"#;
    for path in [fixture.path(), &fixture.path().join("widerow.manifest.copy")] {
        let lines = inspect(path).unwrap().0;
        assert_shows(&lines, &["table t", "partition key: p text", "columns: value text", name]);
        assert_shows(&lines, &[keys]);
    }
}

#[test]
fn what_cannot_be_inspected_is_refused_with_the_reason() {
    let (fixture, sstable) = closed_with(3);
    let renamed = fixture.path().join("broken.sst");
    fs::copy(sstable, &renamed).unwrap();
    assert_refused(inspect(&renamed), ErrorKind::InvalidInput, "must keep its name");
    assert_refused(inspect(&fixture.path().join("000999.sst")), ErrorKind::NotFound, "000999.sst");
}
