//! System calls that `strace` makes fail, or makes slow.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use widerow::{Durability, ErrorKind};

use super::journal::{
    COMMITS_PER_MEMTABLE, Journal, Promises, assert_holds, on_each_writer, small,
};
use super::process::{Program, die, isolated, machine_allows};
use crate::fixture::{Fixture, fill};

fn strace_works() -> bool {
    machine_allows(&["strace", "-f", "-o", "/dev/null", "true"])
}

/// Fails the calls named `calls` again and again under four writers, which are then killed.
/// Returns the trace of each round.
fn fail_under_writers(calls: &str) -> Vec<String> {
    let program = Program::new(|directory, round| {
        let options = small().memory_maps(round % 2 == 0);
        let open = || options.open(directory).and_then(Journal::of);
        let journal = (0..20).find_map(|_| open().inspect_err(expect_io).ok()).unwrap();
        on_each_writer(|writer| {
            let mut left = COMMITS_PER_MEMTABLE;
            while left > 0 {
                let durability = if left % 4 == 0 { Durability::Sync } else { Durability::Process };
                match journal.append_and_report(writer, durability) {
                    Ok(()) => left -= 1,
                    Err(error) => expect_io(&error),
                }
            }
        });
        journal.audit();
        die();
    });
    if !strace_works() {
        return Vec::new();
    }
    let (scratch, mut promises) = (tempfile::tempdir().unwrap(), Promises::default());
    let (directory, trace) = (scratch.path().join("db"), scratch.path().join("trace"));
    let run = |round: u64| {
        // Each thread counts its own calls. The gaps are long enough for a flush to get through.
        let inject = format!("--inject={calls}:error=EIO:when={}+29", 1 + round);
        let traced = format!("--trace={calls}");
        let whole_lines = "--status=successful,failed";
        let output = trace.to_str().unwrap();
        let strace = ["strace", "-f", "-qq", "-y", "-o", output, whole_lines, &traced, &inject];
        promises.note(&program.start_under(&strace, &directory, round).await_death());
        assert_holds(Journal::open(&small(), &directory).audit(), promises.committed);
        let trace = fs::read_to_string(&trace).unwrap();
        assert!(round > 0 || trace.contains("INJECTED"), "no call was made to fail:\n{trace}");
        trace
    };
    (0..8).map(run).collect()
}

fn expect_io(error: &widerow::Error) {
    assert_eq!(error.kind(), ErrorKind::Io, "{error}");
}

#[test]
#[ignore = "needs strace"]
fn a_failed_fdatasync_is_never_retried_and_writes_go_on() {
    for trace in fail_under_writers("fdatasync") {
        let mut failed = BTreeSet::new();
        for line in trace.lines().filter(|line| line.contains(".log>")) {
            let file = line.split(['<', '>']).nth(1).unwrap();
            assert!(!failed.contains(file), "{file} was synced again:\n{trace}");
            failed.extend(line.contains("INJECTED").then_some(file));
        }
        assert!(!failed.is_empty(), "no sync of the log failed:\n{trace}");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_failed_sync_of_the_directory_loses_nothing() {
    fail_under_writers("fsync");
}

#[test]
#[ignore = "needs strace"]
fn a_failed_write_or_allocation_loses_nothing() {
    fail_under_writers("pwrite64,fallocate");
}

#[test]
#[ignore = "needs strace"]
fn a_failed_rename_or_removal_loses_nothing() {
    fail_under_writers("/^(rename|unlink)");
}

#[test]
#[ignore = "needs strace"]
fn on_a_slow_disk_writers_are_held_back_and_the_stats_say_why() {
    let slow = "--inject=fdatasync:delay_exit=20ms";
    let strace = ["strace", "-f", "-qq", "-o", "/dev/null", "--trace=fdatasync", slow];
    if !strace_works() {
        return;
    }
    isolated(&strace, || {
        let fixture = Fixture::new();
        let t = fixture.texts();
        for thousand in 0..40 {
            fill(&t, "a", thousand * 1_000..(thousand + 1) * 1_000);
            let memory = fixture.db.stats().memory;
            assert!(memory.memtable_bytes <= memory.budget_bytes / 2 + 1_000, "{memory:?}");
        }
        assert!(fixture.db.stats().stalls.flush > Duration::ZERO);
        assert_eq!(t.scan().count(), 40_000);
    });
}
