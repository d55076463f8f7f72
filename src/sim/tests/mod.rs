//! The engine passes the fuzzer, and a seed replays.

mod formats;
mod found;
#[cfg(shuttle)]
mod interleavings;
mod machine;
mod migration;

use super::draw::Draw;
use super::generate::FaultProfile;
use super::run::run;
use super::{Coverage, Failure, History};

pub(super) fn passes(seed: u64, outcome: Result<Coverage, Failure>) -> Coverage {
    outcome.unwrap_or_else(|failure| panic!("seed {seed} fails:\n{}", failure.shrink()))
}

#[test]
fn random_histories_agree_with_the_model() {
    for seed in 0..300 {
        passes(seed, History::generate(Draw::seeded(seed), FaultProfile::Calm, 200).check());
    }
}

#[test]
fn crashes_and_faults_lose_nothing_and_reach_every_rare_state() {
    let mut coverage = Coverage::default();
    for seed in 0..600 {
        coverage += passes(seed, History::from_seed(seed).check());
    }
    assert_eq!(coverage.unreached(), [""; 0]);
}

#[test]
fn a_crash_in_any_file_operation_loses_nothing() {
    for seed in 0..6 {
        let coverage = passes(seed, History::crash_everywhere(seed));
        assert!(coverage.histories() > 40 && coverage.crashes() > coverage.histories());
    }
}

#[test]
fn a_seed_replays_down_to_each_byte_written() {
    let reports = || (0..40).map(|seed| run(&History::from_seed(seed))).collect::<Vec<_>>();
    let first = reports();
    assert_eq!(first, std::thread::spawn(reports).join().unwrap());
    assert!(first.is_sorted_by(|a, b| a.trace.fingerprint != b.trace.fingerprint));
}

#[test]
fn any_bytes_spell_a_history_that_passes() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut crashes = 0;
    for len in (0..2000).step_by(40) {
        let random = (0..len).map(|_| rng.u8(..)).collect();
        for bytes in [random, vec![rng.u8(..); len / 8]] {
            let coverage = passes(len as u64, History::from_bytes(&bytes).check());
            crashes += coverage.crashes() - coverage.histories();
        }
    }
    assert!(crashes > 50);
}
