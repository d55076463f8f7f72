//! A read-only open: alone, after a crash, and beside a writer.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::SystemTime;

use widerow::{Db, Durability, ErrorKind, Options, Type};

use crate::fixture::{Fixture, Texts, assert_refused, assert_rows, files_ending, files_of, fill};

fn view_of(path: &Path) -> widerow::Result<Db> {
    Options::new().memory_budget(1 << 20).read_only(true).open(path)
}

fn texts(db: &Db) -> Texts {
    db.table("t").open().unwrap()
}

fn contents(directory: &Path) -> Vec<(PathBuf, Vec<u8>, SystemTime)> {
    let modified = |path: &Path| fs::metadata(path).unwrap().modified().unwrap();
    let file = |path: PathBuf| (path.clone(), fs::read(&path).unwrap(), modified(&path));
    let itself = (directory.to_owned(), Vec::new(), modified(directory));
    files_of(directory).into_iter().map(file).chain([itself]).collect()
}

/// Rows 0 to 9 in an SSTable, and 10 to 19 in the log.
fn with_rows_in_both_places() -> Fixture {
    let fixture = Fixture::new();
    fill(&fixture.texts(), "a", 0..10);
    fixture.db.flush().unwrap();
    fill(&fixture.texts(), "a", 10..20);
    fixture
}

#[test]
fn a_crashed_database_is_read_whole_and_no_change_reaches_it() {
    let remains = with_rows_in_both_places().remains();
    fs::remove_file(remains.path().join("widerow.lock")).unwrap();
    fs::write(remains.path().join("000099.sst"), "an orphan").unwrap();
    let before = contents(remains.path());

    let db = view_of(remains.path()).unwrap();
    let t = texts(&db);
    let changes = [
        t.put("a", 20, &String::new()),
        t.delete_range("a", ..5),
        t.truncate(),
        t.compact(),
        db.table("u").partition_key("p").clustering_key("c").create().map(|_: Texts| ()),
        db.drop_table("t"),
        db.sync(),
        db.flush(),
        db.compact(),
        db.settle(),
    ];
    changes.into_iter().for_each(|change| assert_refused(change, ErrorKind::ReadOnly, "read-only"));
    assert_rows(&t, "a", &Vec::from_iter(0..20));
    assert_eq!(db.exact_stats().unwrap().tables[0].runs.len(), 1);
    db.close().unwrap();
    assert_refused(t.get("a", 0), ErrorKind::Closed, "closed");
    assert!(contents(remains.path()) == before);
}

#[test]
fn a_newer_program_reads_a_table_that_it_would_have_altered() {
    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Newer {
        value: String,
        region: Option<String>,
    }

    let fixture = Fixture::new();
    fixture.texts().put("a", 1, &"old".to_owned()).unwrap();
    let db = view_of(fixture.path()).unwrap();
    let table = |name| db.table(name).partition_key("p").clustering_key("c");
    let newer =
        table("t").column("extra", Type::Int).default_ttl(std::time::Duration::from_secs(1));
    let newer: widerow::Table<String, i32, Newer> = newer.open().unwrap();
    assert_eq!(newer.get("a", 1).unwrap(), Some(Newer { value: "old".into(), region: None }));
    assert_eq!(newer.schema().columns().len(), 1);
    assert_refused(table("t").open::<String, i32, i64>(), ErrorKind::SchemaMismatch, "value");
    assert_refused(table("u").open::<String, i32, String>(), ErrorKind::NotFound, "no table u");
}

#[test]
fn a_missing_database_is_not_created() {
    let parent = tempfile::tempdir().unwrap();
    for path in [parent.path(), &parent.path().join("db")] {
        assert_refused(view_of(path), ErrorKind::NotFound, "no widerow database");
    }
    assert!(files_of(parent.path()).is_empty());
}

#[test]
fn a_view_outlives_all_its_files_and_keeps_no_writer_out() {
    for memory_maps in [true, false] {
        let mut fixture = with_rows_in_both_places();
        let options = fixture.options.clone().read_only(true).memory_maps(memory_maps);
        let view = options.open(fixture.path()).unwrap();
        fixture.db.drop_table("t").unwrap();
        fixture.reopen();
        assert!(files_ending(fixture.path(), "sst").is_empty());
        assert_rows(&texts(&view), "a", &Vec::from_iter(0..20));
    }
}

#[test]
fn a_view_has_the_writers_counters() {
    let fixture = with_rows_in_both_places();
    let (writer, view) = (fixture.db.stats(), view_of(fixture.path()).unwrap().stats());
    assert_eq!(view.total.writes, writer.total.writes);
    assert_eq!(view.total.space.disk_bytes, writer.total.space.disk_bytes);
}

#[test]
fn a_lost_file_is_damage_even_beside_a_writer() {
    for extension in ["sst", "log"] {
        let fixture = with_rows_in_both_places();
        let file = files_ending(fixture.path(), extension).remove(0);
        fs::remove_file(&file).unwrap();
        let missing = format!("{} is missing", file.display());
        assert_refused(view_of(fixture.path()), ErrorKind::Corruption, &missing);
    }
}

#[test]
fn damage_in_the_middle_of_the_log_is_not_taken_for_its_end() {
    let fixture = Fixture::with(Options::new().durability(Durability::Sync));
    fill(&fixture.texts(), "a", 0..20);
    let remains = fixture.remains();
    let log = files_ending(remains.path(), "log").remove(0);
    let mut bytes = fs::read(&log).unwrap();
    bytes[1000] ^= 1;
    fs::write(&log, bytes).unwrap();
    assert_refused(view_of(remains.path()), ErrorKind::Corruption, "was durable");
}

/// Opens views while a writer repeats `step` at full speed. Each step leaves row `n` of `t` as the
/// last of partition `a`, and `check` is given each view with its last row.
fn race(step: impl Fn(&Fixture, &Texts, i32) + Sync, check: impl Fn(&Db, i32) + Sync) {
    let (fixture, acknowledged) = (Fixture::new(), AtomicI32::new(0));
    let t = fixture.texts();
    step(&fixture, &t, 0);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut views = 0;
            while views < 200 || acknowledged.load(SeqCst) < 50 {
                let before = acknowledged.load(SeqCst);
                let view = view_of(fixture.path()).unwrap();
                let (last, _) = texts(&view).partition("a").next_back().unwrap().unwrap();
                assert!(
                    last >= before,
                    "row {before} was acknowledged, and the view ends at {last}"
                );
                check(&view, last);
                views += 1;
            }
        });
        for n in (1..).take_while(|_| !reader.is_finished()) {
            step(&fixture, &t, n);
            acknowledged.store(n, SeqCst);
        }
    });
}

#[test]
fn a_log_that_is_growing_and_being_synced_is_not_taken_for_a_damaged_one() {
    let step = |fixture: &Fixture, t: &Texts, n| {
        fill(t, "a", [n]);
        if n % 20 == 0 {
            fixture.db.sync().unwrap();
        }
    };
    race(step, |view, last| assert!(texts(view).get("a", last / 2).unwrap().is_some()));
}

#[test]
fn a_writer_that_replaces_its_files_all_the_time_cannot_starve_a_reader() {
    let step = |fixture: &Fixture, t: &Texts, n| {
        fill(t, "a", [n]);
        fixture.db.compact().unwrap();
    };
    race(step, |view, last| assert_eq!(texts(view).scan().count(), last as usize + 1));
}

#[test]
fn a_view_has_the_truncations_before_its_last_commit_and_none_after() {
    let step = |fixture: &Fixture, t: &Texts, n| {
        let latest: Texts = fixture.builder("latest").open().unwrap();
        latest.truncate().unwrap();
        let mut batch = fixture.db.batch();
        batch.put(t, "a", n, &String::new()).unwrap();
        batch.put(&latest, "a", n, &String::new()).unwrap();
        batch.commit().unwrap();
    };
    race(step, |view, last| {
        let latest: Texts = view.table("latest").open().unwrap();
        let rows: Vec<_> = latest.partition("a").map(|row| row.unwrap().0).collect();
        assert!(rows.is_empty() || rows == [last], "{rows:?} beside {last}");
    });
}
