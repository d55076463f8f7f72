//! The B-tree passes the fuzzer.

use super::*;
use crate::sim::coverage::Event;
use crate::sim::tests::passes;

#[test]
fn crashes_and_faults_lose_nothing_and_reach_every_rare_state() {
    let mut coverage = Coverage::default();
    for seed in 0..500 {
        coverage += passes(seed, BTreeHistory::from_seed(seed).check());
    }
    assert_eq!(coverage.unreached(), [""; 0]);
    let has_engines = coverage.has(Event::Kill) || coverage.has(Event::PowerCut);
    assert!(!has_engines, "its crashes are counted apart from the engine's");
}

#[test]
fn a_crash_in_any_file_operation_loses_nothing() {
    for seed in 0..6 {
        let coverage = passes(seed, BTreeHistory::crash_everywhere(seed));
        assert!(coverage.crashes() > 100);
    }
}

#[test]
fn a_seed_replays_down_to_each_byte_written() {
    let reports = || (0..20).map(|seed| run::run(&BTreeHistory::from_seed(seed).ops));
    let elsewhere = std::thread::spawn(move || reports().collect::<Vec<_>>());
    assert_eq!(reports().collect::<Vec<_>>(), elsewhere.join().unwrap());
}
