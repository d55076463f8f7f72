//! What a verification calls damage, and what it does not.

use std::fs;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use widerow::admin::{self, Loss};
use widerow::{Compression, Durability, ErrorKind, Filter, Options, Value};

use super::{change, closed_with, contents, crashed_after, spoil, value, verify};
use crate::fixture::{Fixture, Texts, assert_refused, files_ending, files_of, fill};

#[test]
fn damage_to_any_byte_of_a_closed_database_is_noticed() {
    let fixture = Fixture::new();
    for (name, compression, filter) in [
        ("plain", Compression::Never, Filter::Blocked(10)),
        ("packed", Compression::Always, Filter::Classic(10)),
    ] {
        let builder = fixture.builder(name).compression(compression).filter(filter);
        let t: Texts = builder.open().unwrap();
        fill(&t, "a", 0..3);
        fixture.db.flush().unwrap();
        fill(&t, "b", 0..45);
        t.delete_partition("a").unwrap();
    }
    fixture.db.close().unwrap();
    assert_eq!(verify(fixture.path()).damage, []);

    let mut checked = 0;
    for path in files_of(fixture.path()) {
        let (bytes, file) = (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path));
        let (file, name) = (file.unwrap(), path.file_name().unwrap().to_str().unwrap());
        for (byte, offset) in bytes.iter().zip(0..) {
            file.write_all_at(&[byte ^ 1 << (offset % 8)], offset).unwrap();
            let found = verify(fixture.path()).damage;
            let is_named =
                matches!(&found[..], [only] if only.file == name && only.offset <= offset);
            assert!(is_named, "{name} at {offset}: {found:?}");
            file.write_all_at(&[*byte], offset).unwrap();
        }
        checked += bytes.len() as u64;
    }
    assert_eq!(checked, verify(fixture.path()).bytes);
}

#[test]
fn each_damaged_place_is_named_with_its_table_and_the_keys_around_it() {
    let (fixture, _) = closed_with(1000);
    let spoiled = [200, 700].map(|c| (c, spoil(fixture.path(), &value(c))));
    change(&fixture.path().join("widerow.manifest.copy"), |bytes| bytes.push(0));
    let before = contents(fixture.path());
    let mut last_progress = None;
    let report = admin::verify(fixture.path(), |progress| last_progress = Some(progress)).unwrap();
    assert_eq!(contents(fixture.path()), before);
    assert!(
        last_progress
            .is_some_and(|last| last.done_bytes == last.total_bytes && last.done_bytes > 0)
    );

    assert_eq!((report.damage.len(), &*report.damage[0].file), (3, "widerow.manifest.copy"));
    let mut between = 0;
    for (damage, (c, (file, offset))) in report.damage[1..].iter().zip(spoiled) {
        assert!(file.ends_with(&damage.file) && offset - damage.offset < 4200, "{damage}");
        assert_eq!(damage.table.as_deref(), Some("t"));
        let [Loss::Rows { keys, uncovers: false, .. }] = &damage.losses[..] else {
            panic!("{damage}")
        };
        let [after, before] = [&keys.start, &keys.end].map(|bound| match bound {
            Bound::Excluded(key) if key[0] == ("p".into(), "a".into()) => match &key[1] {
                (name, Value::Int(c)) if name == "c" => *c,
                _ => panic!("{damage}"),
            },
            _ => panic!("{damage}"),
        });
        assert!(after < c && c < before && before - after < 50, "{damage}");
        between += (before - after - 1) as u64;
    }
    assert_eq!((report.lost_rows, report.rows), (between, 1000 - between));
}

#[test]
fn the_database_in_format_version_1_verifies() {
    let report = verify("tests/data/format-1".as_ref());
    assert!(report.damage.is_empty() && report.rows > 0 && report.commits > 0, "{report}");
}

#[test]
fn a_torn_tail_is_a_note_and_no_damage() {
    let remains = crashed_after(|_, t| {
        (0..19).for_each(|c| t.put("a", c, &value(c)).unwrap());
        t.using_durability(widerow::Durability::Process).put("a", 19, &value(19)).unwrap();
    });
    spoil(remains.path(), &value(19));
    let report = verify(remains.path());
    assert_eq!((report.damage.len(), report.commits), (0, 19));
    assert!(report.notes[0].contains("torn after commit 19"), "{report}");
}

#[test]
fn a_file_that_the_writer_replaces_meanwhile_is_no_damage() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    for _ in 0..2 {
        fill(&t, "a", 0..10);
        fixture.db.flush().unwrap();
    }
    let compact_first = |progress: admin::Progress| {
        if progress.done_bytes == 0 {
            fixture.db.compact().unwrap();
        }
    };
    let report = admin::verify(fixture.path(), compact_first).unwrap();
    assert_eq!(report.damage, []);
    assert!(report.notes[0].contains("replaced 2 files"), "{report}");
}

#[test]
fn a_busy_writer_causes_no_false_alarm() {
    let options = Options::new().memory_budget(1 << 20).durability(Durability::Sync);
    let (fixture, done) = (Fixture::with(options), AtomicBool::new(false));
    let t = fixture.texts();
    let reports: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let value = "x".repeat(3000);
            (0..1500).for_each(|c| t.put("a", c % 300, &value).unwrap());
            done.store(true, Relaxed);
        });
        std::iter::from_fn(|| (!done.load(Relaxed)).then(|| verify(fixture.path()))).collect()
    });
    reports.iter().for_each(|report| assert_eq!(report.damage, []));
    assert!(reports.iter().any(|report| report.commits > 0));
}

#[test]
fn without_any_manifest_the_sstables_are_still_checked() {
    let (fixture, sstable) = closed_with(100);
    spoil(fixture.path(), &value(50));
    for name in ["widerow.manifest", "widerow.manifest.copy"] {
        fs::remove_file(fixture.path().join(name)).unwrap();
    }
    let damage = verify(fixture.path()).damage;
    assert_eq!((damage.len(), &*damage[0].problem), (3, "the file is missing"));
    assert!(sstable.ends_with(&damage[2].file));
}

#[test]
fn what_is_no_database_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let foreign = directory.path().join("000003.log");
    fs::write(&foreign, "theirs").unwrap();
    for tool in [|path| admin::verify(path, |_| {}), |path| admin::repair(path, |_| {})] {
        assert_refused(
            tool(directory.path().to_owned()),
            ErrorKind::NotFound,
            "no widerow database",
        );
        assert_refused(tool(directory.path().join("absent")), ErrorKind::NotFound, "absent");
        assert_refused(tool(foreign.clone()), ErrorKind::NotADatabase, "not a directory");
    }
    assert_eq!(files_ending(directory.path(), "log"), files_of(directory.path()));
}
