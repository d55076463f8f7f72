//! A power cut under a real file system: what a loop device holds, without the page cache above it.
//!
//! That loses unsynced writes, names and renames. It cannot tear a sector, as the simulated disk does.

use std::time::{Duration, Instant};

use widerow::Durability;

use super::journal::{
    COMMITS_PER_MEMTABLE, Journal, Promises, WRITERS, assert_holds, on_each_writer, small,
};
use super::mount::FileSystem;
use super::process::Program;

fn cut_the_power_under_writers(file_system: FileSystem) {
    let program = Program::new(|directory, round| {
        let options = small().sync_interval(Duration::from_hours(1)).memory_maps(round % 4 != 3);
        let journal = Journal::open(&options, directory);
        on_each_writer(|writer| {
            for turn in 1.. {
                let syncs = turn % [1, 10, 200][round as usize % 3] == 0;
                let durability = if syncs { Durability::Sync } else { Durability::Process };
                journal.append_and_report(writer, durability).unwrap();
            }
        });
    });
    file_system.run(|mut mount| {
        let (mut promises, mut random) = (Promises::default(), fastrand::Rng::with_seed(1));
        let mut rounds_with_losses = 0;
        for round in 0..30 {
            // The directories are new too, and must survive with the first commit.
            let running = program.start(&mount.path("a/b/db"), round);
            let commits = if round == 0 { 1 } else { random.i64(1..6 * COMMITS_PER_MEMTABLE) };
            let mut reports: Vec<_> =
                (0..commits).map(|_| running.next_report().unwrap()).collect();
            reports.extend(running.kill());
            promises.note(&reports);

            mount = mount.after_power_cut();
            // On a second copy, so that the recovery is still the next program's to do.
            let copy = mount.after_power_cut();
            let found = Journal::open(&small(), &copy.path("a/b/db")).audit();
            assert_holds(found, promises.synced);
            rounds_with_losses += u32::from((0..WRITERS).any(|w| found[w] < promises.committed[w]));
            promises = Promises { committed: found, synced: found };
        }
        assert!(
            rounds_with_losses > 0,
            "these power cuts spare unsynced commits, and prove nothing"
        );
    });
}

#[test]
#[ignore = "needs root, to mount a loop device"]
fn a_power_cut_on_ext4_spares_every_synced_commit_and_tears_none() {
    cut_the_power_under_writers(FileSystem::Ext4);
}

#[test]
#[ignore = "needs root, to mount a loop device"]
fn a_power_cut_on_xfs_spares_every_synced_commit_and_tears_none() {
    cut_the_power_under_writers(FileSystem::Xfs);
}

#[test]
#[ignore = "needs root, to mount a loop device"]
fn the_background_sync_reaches_the_drive_with_commits_that_were_stored_in_a_mapping() {
    FileSystem::Ext4.run(|mount| {
        let options = small().sync_interval(Duration::from_millis(50));
        let journal = Journal::open(&options, &mount.path("db"));
        journal.extend(20).unwrap();
        // The kernel would write the pages by itself after 30 seconds.
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            std::thread::sleep(Duration::from_millis(500));
            let cut = mount.after_power_cut();
            if Journal::open(&options, &cut.path("db")).audit() == journal.audit() {
                break;
            }
            assert!(Instant::now() < deadline, "the commits never reached the drive");
        }
    });
}
