//! Runs the history of writes, crashes and faults that the bytes spell, against the model.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::sim::History;

fuzz_target!(init: widerow_fuzz::seed("recovery", samples()), |bytes: &[u8]| {
    if let Err(failure) = History::from_bytes(bytes).check() {
        panic!("{:?}", failure.shrink());
    }
});

/// Any bytes are valid, and random ones spell histories like those of `widerow fuzz`.
fn samples() -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(0);
    (1..=32).map(move |size| (0..size * 48).map(|_| rng.u8(..)).collect())
}
