use super::*;

fn passes(seed: u64, outcome: Result<Coverage, Failure>) -> Coverage {
    outcome.unwrap_or_else(|failure| panic!("seed {seed} fails:\n{}", failure.shrink()))
}

#[test]
fn crashes_and_faults_lose_nothing_and_reach_every_rare_state() {
    let mut coverage = Coverage::default();
    for seed in 0..500 {
        coverage += passes(seed, BTreeHistory::from_seed(seed).check());
    }
    assert_eq!(coverage.unreached(), [""; 0]);
    assert_eq!(coverage.crashes(), 0, "they are counted apart from the engine's");
}

#[test]
fn a_crash_in_any_file_operation_loses_nothing() {
    for seed in 0..6 {
        let coverage = passes(seed, BTreeHistory::crash_everywhere(seed));
        assert!(coverage.btree_crashes() > 100);
    }
}

#[test]
fn a_seed_replays_down_to_each_byte_written() {
    let reports = || (0..20).map(|seed| run::run(&BTreeHistory::from_seed(seed).ops));
    let elsewhere = std::thread::spawn(move || reports().collect::<Vec<_>>());
    assert_eq!(reports().collect::<Vec<_>>(), elsewhere.join().unwrap());
}
