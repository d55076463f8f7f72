//! Faults that must strike one exact call, on the simulated disk. The fuzzer tries them at random;
//! these try every place in one short story.

use std::collections::BTreeSet;

use widerow::sim::{Crash, Fault, Lasting, Machine};
use widerow::{Durability, ErrorKind, Options, Result};

use super::journal::Journal;
use crate::fixture::{STRATEGIES, Texts, assert_rows, fill};

fn open(machine: &Machine) -> Result<Journal> {
    machine.open(Options::new()).and_then(Journal::of)
}

/// Commits, flushes and compacts, and counts the commits that have been acknowledged as synced.
fn work(journal: &Journal, synced: &mut i64) -> Result<()> {
    for _ in 0..2 {
        journal.append(0, Durability::Process)?;
        *synced = journal.append(0, Durability::Sync)?;
        journal.db.flush()?;
    }
    journal.db.compact()
}

/// A simulated machine's files hold between 100 bytes and 8 KiB.
#[test]
fn versions_of_one_row_across_many_tiny_files_stay_apart_for_snapshots_and_stay_deleted() {
    for (seed, strategy) in (0..4).zip(STRATEGIES.into_iter().cycle()) {
        let machine = Machine::new(seed);
        let db = machine.open(Options::new()).unwrap();
        let t: Texts =
            strategy(db.table("t").partition_key("p").clustering_key("c")).open().unwrap();
        let mut snapshots = Vec::new();
        for version in 0..5_000 {
            t.put("a", 1, &version.to_string()).unwrap();
            snapshots.extend((version % 100 == 0).then(|| (version, db.snapshot().unwrap())));
            machine.run_background(&db);
        }
        t.delete("a", 1).unwrap();
        for c in 0..300 {
            fill(&t, ["", "b"][c as usize % 2], [c]);
            machine.run_background(&db);
            assert_rows(&t, "a", &[]);
        }
        for (version, snapshot) in snapshots {
            assert_eq!(t.at(&snapshot).unwrap().get("a", 1).unwrap(), Some(version.to_string()));
        }
    }
}

#[test]
fn commits_after_a_failed_write_or_sync_of_the_log_survive_a_power_cut() {
    for (seed, fault) in (0..100).zip([Fault::WriteFails, Fault::SyncFails].into_iter().cycle()) {
        let machine = Machine::new(seed);
        let journal = open(&machine).unwrap();
        journal.append(0, Durability::Sync).unwrap();
        // A fault in making a segment is passed over, so try until one reaches a commit.
        let error = (0..20).find_map(|calls| {
            machine.fail_after(calls % 4, fault, Lasting::Once);
            journal.append(0, Durability::Sync).err()
        });
        assert_eq!(error.unwrap().kind(), ErrorKind::Io);
        machine.heal();
        let synced = journal.append(0, Durability::Sync).unwrap();
        machine.crash(Crash::PowerCut);
        assert_eq!(open(&machine).unwrap().audit()[0], synced, "seed {seed}");
    }
}

#[test]
fn after_a_failed_sync_in_the_background_an_idle_database_still_makes_its_commits_durable() {
    for seed in 0..50 {
        let machine = Machine::new(seed);
        let journal = open(&machine).unwrap();
        journal.append(0, Durability::Process).unwrap();
        machine.fail_after(0, Fault::SyncFails, Lasting::Once);
        (0..300).for_each(|_| machine.run_background(&journal.db));
        machine.crash(Crash::PowerCut);
        assert_eq!(open(&machine).unwrap().audit()[0], 1, "seed {seed}");
    }
}

#[test]
fn a_disk_that_fills_at_any_call_keeps_serving_reads_and_takes_writes_once_it_has_room() {
    let mut files_refused = BTreeSet::new();
    for seed in 0..3 {
        for calls in 0.. {
            let (machine, mut synced) = (Machine::new(seed), 0);
            let journal = open(&machine).unwrap();
            machine.fail_after(calls, Fault::DiskFull, Lasting::UntilHealed);
            let Err(error) = work(&journal, &mut synced) else { break };
            assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
            let named = |file: &&str| error.to_string().contains(file);
            files_refused.extend([".log", ".sst", "manifest"].into_iter().filter(named));
            assert!(journal.audit()[0] >= synced);

            machine.heal();
            work(&journal, &mut synced).unwrap();
            machine.crash(Crash::PowerCut);
            assert_eq!(open(&machine).unwrap().audit()[0], synced, "seed {seed}, call {calls}");
        }
    }
    assert_eq!(files_refused.len(), 3, "{files_refused:?}");
}

#[test]
fn a_power_cut_in_any_call_from_creation_to_close_leaves_a_database_with_every_synced_commit() {
    for seed in 0..5 {
        let cuts = (0..).take_while(|&changes| {
            let (machine, mut synced) = (Machine::new(seed), 0);
            machine.crash_after(changes, Crash::PowerCut);
            _ = open(&machine)
                .and_then(|journal| work(&journal, &mut synced).and_then(|()| journal.db.close()));
            if machine.crashes() == 0 {
                return false;
            }
            assert!(open(&machine).unwrap().audit()[0] >= synced, "seed {seed}, call {changes}");
            true
        });
        assert!(cuts.count() > 50);
    }
}
