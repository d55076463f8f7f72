//! Bad input gets a typed error that names the cause, and nothing is logged.

use std::fs;

use serde::{Deserialize, Serialize};
use widerow::{Db, ErrorKind, Options, Table, Type, ValueRef};

use crate::fixture::{Fixture, Texts, assert_refused, files_of, fill};

const MIB: usize = 1 << 20;

#[test]
fn keys_and_values_up_to_their_limits_survive_a_crash_and_one_byte_more_is_refused() {
    let mut fixture = Fixture::with(Options::new());
    let t: Table<Vec<u8>, Vec<u8>, Vec<u8>> = fixture.builder("t").open().unwrap();
    // Zeros are the bytes that grow most in a key's encoding.
    let (key, long_key) = (vec![0; 65_535], vec![0; 65_536]);
    assert_refused(t.put(&long_key, &key, &vec![]), ErrorKind::TooLarge, "65535");
    assert_refused(t.put(&key, &long_key, &vec![]), ErrorKind::TooLarge, "65535");
    let too_large = t.update(&key, &key).set("value", vec![1u8; 128 * MIB + 1]).commit();
    assert_refused(too_large, ErrorKind::TooLarge, "value");
    assert_eq!(fixture.db.stats().total.writes.log_bytes, 0);

    let sizes = [65_535, 65_536, 16 * MIB, 128 * MIB].into_iter().enumerate();
    let value = |size: usize| b"0123456".repeat(size / 7 + 1)[..size].to_vec();
    for (row, size) in sizes.clone() {
        t.update(&key, &key[row..]).set("value", value(size)).commit().unwrap();
    }
    assert_eq!(fixture.db.stats().total.writes.flush_bytes, 0);
    fixture.crash();
    let t: Table<Vec<u8>, Vec<u8>, Vec<u8>> = fixture.db.table("t").open().unwrap();
    for (row, size) in sizes {
        let is_equal = t.get_with(&key, &key[row..], |row| {
            row.get("value").unwrap() == Some(ValueRef::Blob(&value(size)))
        });
        assert_eq!(is_equal.unwrap(), Some(true), "{size}");
    }
}

#[test]
fn a_batch_refuses_the_write_that_would_take_it_over_its_limit() {
    let fixture = Fixture::new();
    let (t, value) = (fixture.texts(), "x".repeat(60 * MIB));
    let mut batch = fixture.db.batch();
    (0..4).for_each(|c| batch.put(&t, "a", c, &value).unwrap());
    let bytes = batch.bytes();
    assert_refused(batch.put(&t, "a", 4, &value), ErrorKind::TooLarge, "batch");
    assert_eq!(batch.bytes(), bytes);
}

#[test]
fn types_that_do_not_match_the_table_are_refused_by_name() {
    #[derive(Serialize, Deserialize)]
    struct Counted {
        value: i64,
    }
    let fixture = Fixture::new();
    let (t, table) = (fixture.texts(), || fixture.db.table("t"));
    let mismatch = ErrorKind::SchemaMismatch;
    assert_refused(table().open::<i64, i32, String>(), mismatch, "table t");
    assert_refused(table().open::<String, (), String>(), mismatch, "table t");
    assert_refused(table().open::<String, i32, Counted>(), mismatch, "value");
    assert_refused(table().partition_key("q").open::<String, i32, String>(), mismatch, "q");
    let descending = table().partition_key("p").clustering_key_desc("c");
    assert_refused(descending.open::<String, i32, String>(), mismatch, "c");
    assert_refused(
        table().column("value", Type::Int).open::<String, i32, String>(),
        mismatch,
        "value",
    );
    assert_refused(t.update("a", 1).set("value", 5).commit(), mismatch, "value");
    assert_refused(t.update("a", 1).set("other", "x").commit(), mismatch, "other");
    assert_refused(t.update("a", 1).set("c", 2).commit(), mismatch, "part of the key");
    assert_refused(t.increment("a", 1, "value", 1), mismatch, "value");

    let untyped: Table = table().open().unwrap();
    assert_refused(untyped.delete("a", ()), mismatch, "(c)");
    assert_refused(untyped.delete("a", i64::MAX), mismatch, "c is of type int");
    assert_eq!(fixture.db.stats().total.writes.log_bytes, 0);
}

#[test]
fn a_missing_table_is_not_found_and_an_existing_one_is_not_created() {
    let fixture = Fixture::new();
    assert_refused::<Table>(fixture.db.table("t").open(), ErrorKind::NotFound, "t");
    fixture.texts();
    assert_refused::<Texts>(fixture.builder("t").create(), ErrorKind::AlreadyExists, "t");
    assert_eq!(fixture.db.table_names(), ["t"]);
}

#[test]
fn a_directory_that_is_not_ours_is_left_as_it_was() {
    let directory = tempfile::tempdir().unwrap();
    // Another engine's file, named like one of ours.
    let foreign = directory.path().join("000003.log");
    fs::write(&foreign, "theirs").unwrap();
    assert_refused(Db::open(directory.path()), ErrorKind::NotADatabase, "000003.log");
    assert_refused(Db::open(&foreign), ErrorKind::NotADatabase, "not a directory");
    let absent = Options::new().create_if_missing(false).open(directory.path().join("absent"));
    assert_refused(absent, ErrorKind::NotFound, "absent");
    assert_eq!(files_of(directory.path()), [foreign]);
}

#[test]
fn a_newer_format_is_told_from_damage() {
    let fixture = Fixture::new();
    fixture.db.close().unwrap();
    let path = fixture.path().join("widerow.manifest");
    let mut bytes = fs::read(&path).unwrap();
    bytes[8] += 1;
    fs::write(&path, &bytes).unwrap();
    assert_refused(Db::open(fixture.path()), ErrorKind::Corruption, "widerow.manifest");

    let (covered, crc) = bytes.split_last_chunk_mut().unwrap();
    *crc = crc32fast::hash(covered).to_le_bytes();
    fs::write(&path, &bytes).unwrap();
    assert_refused(Db::open(fixture.path()), ErrorKind::NewerFormat, "version 3");
}

#[test]
fn a_second_writer_is_refused_until_the_first_has_closed() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", [1]);
    assert_refused(Db::open(fixture.path()), ErrorKind::InUse, "in use");
    fixture.db.close().unwrap();
    assert_refused(t.get("a", 1), ErrorKind::Closed, "closed");
    assert_refused(t.delete("a", 1), ErrorKind::Closed, "closed");
    assert_eq!(Db::open(fixture.path()).unwrap().table_names(), ["t"]);
}
