//! Each fault that the fuzzer has found in the engine, by itself.

use std::path::Path;
use std::time::Duration;

use crate::sim::history::Setup;
use crate::sim::machine::directory_on;
use crate::sim::{Crash, Fault, Lasting, Machine};
use crate::storage::raw::Task;
use crate::vfs::FileName;
use crate::{Db, Durability, ErrorKind, Options, Table};

type Numbers = Table<i64, i64, String>;

fn numbers(db: &Db) -> Numbers {
    db.table("numbers").partition_key("p").clustering_key("c").open().unwrap()
}

/// A span carries the first file into partition 2, where its clustering keys promise a late start.
#[test]
fn a_scan_keeps_its_order_where_a_file_reaches_into_the_partition_with_a_span_alone() {
    let setup = Setup { file_bytes: 200, ..Setup::default() };
    let db = Machine::new(0).open_with(Options::new(), &setup).unwrap();
    let table = numbers(&db);
    table.put(2, 0, &String::new()).unwrap();
    db.flush().unwrap();
    table.put(1, 9, &"x".repeat(130)).unwrap();
    table.delete_range(2, ..3).unwrap();
    table.put(2, 5, &String::new()).unwrap();
    db.flush().unwrap();
    assert_eq!(db.stats().tables[0].runs[1].files, 2);
    table.put(2, 7, &String::new()).unwrap();

    let keys: Vec<_> = table.partition(2).map(|row| row.unwrap().0).collect();
    assert_eq!(keys, [5, 7]);
}

/// Without room for a flush, recovery syncs the log instead. That succeeds even if an earlier sync
/// has failed and left pages that only the cache holds.
#[test]
fn an_open_on_a_full_disk_shows_nothing_that_a_power_cut_can_take() {
    let rows = |db: Db| numbers(&db).scan().count();
    for seed in 0..20 {
        let machine = Machine::new(seed);
        let open = || machine.open_with(Options::new(), &Setup::default());
        let db = open().unwrap();
        let table = numbers(&db).using_durability(Durability::Sync);
        table.put(1, 1, &String::new()).unwrap();
        machine.fail_after(0, Fault::SyncFails, Lasting::Once);
        table.put(1, 2, &String::new()).unwrap_err();
        machine.crash(Crash::Kill);

        machine.fail_after(0, Fault::DiskFull, Lasting::UntilHealed);
        let opened = open().or_else(|refusal| {
            assert_eq!(refusal.kind(), ErrorKind::StorageFull);
            open()
        });
        let shown = rows(opened.clone().unwrap());
        assert!(shown >= 1);
        machine.crash(Crash::PowerCut);
        machine.heal();
        assert_eq!(rows(open().unwrap()), shown, "seed {seed}");
    }
}

/// The truncate records that the last commit is durable, which the log of the next open does not know.
#[test]
fn a_compaction_after_recovery_on_a_full_disk_forgets_no_durable_commit() {
    let machine = Machine::new(0);
    let open = || machine.open_with(Options::new(), &Setup::default()).unwrap();
    let db = open();
    let table = numbers(&db);
    table.using_ttl(Duration::from_millis(1)).put(1, 1, &String::new()).unwrap();
    db.flush().unwrap();
    table.put(1, 2, &String::new()).unwrap();
    let other: Table<i64, (), ()> = db.table("other").partition_key("p").open().unwrap();
    other.truncate().unwrap();
    machine.crash(Crash::Kill);

    machine.advance_clock(Duration::from_secs(1));
    machine.fail_after(0, Fault::DiskFull, Lasting::UntilHealed);
    let db = open();
    machine.heal();
    assert!(db.registry.store.step(Task::Compaction));
    assert!(db.stats().tables[0].runs.is_empty());
    machine.crash(Crash::Kill);
    assert_eq!(numbers(&open()).scan().count(), 1);
}

#[test]
fn an_open_mends_the_mirror_once_the_orphans_have_made_room() {
    for fault in [Fault::DiskFull, Fault::DiskFullCopyOnWrite] {
        let mended_after_a_failure = (0..8).filter(|&calls| {
            let machine = Machine::new(0);
            let open = || machine.open_with(Options::new(), &Setup::default());
            open().unwrap().close().unwrap();
            let directory = directory_on(&machine.disk).unwrap();
            directory.discard(FileName::Mirror);

            machine.fail_after(calls, fault, Lasting::Once);
            let Ok(_db) = open() else { return false };
            assert!(directory.files().unwrap().contains(&FileName::Mirror), "{fault:?} at {calls}");
            machine.disk.trace().was_full
        });
        assert!(mended_after_a_failure.count() > 0, "{fault:?}");
    }
}

/// The failed read leaves a run's cursor beyond its chunk, where that is shorter than the one before.
#[test]
fn a_load_that_cannot_read_its_spill_fails_and_leaves_no_row() {
    let setup = Setup { write_buffer_bytes: 2048, ..Setup::default() };
    let failures = (0..200).filter(|&calls| {
        let machine = Machine::new(0);
        let table = numbers(&machine.open_with(Options::new(), &setup).unwrap());
        let mut load = table.load().unwrap();
        for row in 0..200 {
            load.put(row * 37 % 200, 0, &"x".repeat(row as usize * 53 % 300)).unwrap();
        }
        machine.fail_after(calls, Fault::ReadFails, Lasting::Once);
        let has_failed = load.commit().is_err();
        machine.heal();
        assert_eq!(table.scan().count(), if has_failed { 0 } else { 200 }, "{calls}");
        has_failed
    });
    assert!(failures.count() > 20);
}

/// The failed write removes its own file, so the clean-up does not see that the drive still has it.
#[test]
fn a_power_cut_while_a_failed_backup_is_undone_leaves_nothing_that_looks_damaged() {
    let mut unfinished = 0;
    for seed in 0..1_000 {
        let machine = Machine::new(seed.into());
        let db = machine.open_with(Options::new(), &Setup::default()).unwrap();
        numbers(&db).put(0, 0, &String::new()).unwrap();
        machine.fail_after(seed % 5, Fault::DiskFull, Lasting::Once);
        machine.crash_after(seed / 5 % 12, Crash::PowerCut);
        _ = db.backup("/backup");
        machine.crash(Crash::PowerCut);
        machine.heal();

        let options = Options::new().create_if_missing(false);
        match options.open_on(machine.disk.mount(false), Path::new("/backup")) {
            Ok(copy) => assert_eq!(numbers(&copy).scan().count(), 1, "{seed}"),
            Err(error) if error.kind() == ErrorKind::NotADatabase => unfinished += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound, "{seed}: {error}"),
        }
    }
    assert!(unfinished > 0);
}
