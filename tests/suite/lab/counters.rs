//! The lab's figures repeat, and agree with what the operating system saw.

use std::ops::ControlFlow;

use widerow::lab::{Contender, Script};

use super::{among_all, lab, workload};
use crate::fixture::files_of;

#[test]
fn every_count_repeats_exactly() {
    let workload = workload("shifting", 1500);
    let [first, second] = [(); 2].map(|()| among_all(&workload).engines);
    for (first, second) in first.iter().zip(&second) {
        assert!(first.counters == second.counters && first.shape == second.shape, "{}", first.name);
        assert_eq!(first.samples, second.samples, "{}", first.name);
    }
}

#[test]
fn space_is_the_size_of_the_files_over_the_bytes_of_the_live_rows() {
    let mut workload = workload("timeline", 6000);
    workload.phases.clear();
    let (among, mut checked) = (Contender::all(&workload.outline().unwrap()), 0);
    let run = lab().run_with_progress(&workload, &among, |progress| {
        let files = || files_of(progress.directory).into_iter();
        if let Some(outcome) = progress.outcome {
            let on_disk: u64 = files().map(|file| file.metadata().unwrap().len()).sum();
            assert_eq!(outcome.disk_bytes, on_disk, "{}", outcome.name);
            assert_eq!(outcome.space_amplification, on_disk as f64 / (6000.0 * 116.0));
            assert!(outcome.peak_disk_bytes > on_disk);
            checked += 1;
        }
        ControlFlow::Continue(())
    });
    assert_eq!(run.unwrap().engines.len(), checked);
}
