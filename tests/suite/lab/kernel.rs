//! Our count of the bytes written, against the kernel's two.
//!
//! `wchar` sums what system calls were given, and misses stores into a mapping. `write_bytes` counts
//! each page that turns dirty by either way, but only once until it has been written back.

use std::ops::ControlFlow;

use widerow::lab::{Contender, Lab, Script, Workload};

use super::{lab, workload};

/// At the lab's usual pace an engine writes only on the caller's thread, so other tests do not count.
fn kernel_count(counter: &str) -> u64 {
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    let mut lines = counters.lines().filter_map(|line| line.split_once(": "));
    lines.find(|(name, _)| *name == counter).unwrap().1.parse().unwrap()
}

#[track_caller]
fn assert_agrees(
    lab: &Lab,
    workload: &Workload,
    among: &[Contender],
    (counter, within): (&str, f64),
) {
    let (mut before, mut checked) = (0, 0);
    let run = lab.run_with_progress(workload, among, |progress| {
        if progress.done == 0 {
            before = kernel_count(counter);
        }
        if let Some(outcome) = progress.outcome {
            let (ours, theirs) = (outcome.counters.file_bytes(), kernel_count(counter) - before);
            println!("{}: ours {ours}, {counter} {theirs}", outcome.name);
            assert!((ours as f64 / theirs as f64 - 1.0).abs() < within);
            checked += 1;
        }
        ControlFlow::Continue(())
    });
    assert_eq!(run.unwrap().engines.len(), checked);
}

fn all(workload: &Workload) -> Vec<Contender> {
    Contender::all(&workload.outline().unwrap())
}

#[test]
#[ignore = "needs a kernel that counts each thread's I/O"]
fn without_mappings_every_engine_counts_what_it_gave_to_system_calls() {
    for workload in [workload("mixed", 20_000), workload("time-series", 20_000)] {
        assert_agrees(&lab().memory_maps(false), &workload, &all(&workload), ("wchar", 0.001));
    }
}

#[test]
#[ignore = "needs a kernel that counts each thread's I/O, and the target directory on a disk"]
fn with_a_mapped_log_every_engine_counts_the_pages_that_it_made_dirty() {
    let lab = Lab::new().memory_budget(8 << 20).directory(env!("CARGO_TARGET_TMPDIR"));
    let workload = workload("ycsb-a", 30_000);
    let mut among = all(&workload);
    let btree = among.split_off(among.len() - 1);
    assert_agrees(&lab, &workload, &among, ("write_bytes", 0.05));
    // The kernel sees a page twice only if it was cleaned between, which a checkpoint's sync does.
    // So here the tree fits its cache, and writes a page once for each checkpoint.
    let workload = super::workload("mixed", 25_000);
    assert_agrees(&lab.pace(widerow::lab::Pace::Live), &workload, &btree, ("write_bytes", 0.05));
}
