//! What the targets share.

#[path = "../../tests/cassandra/client.rs"]
pub mod client;

use std::alloc::System;
use std::fs;
use std::path::Path;

use cap::Cap;
use widerow::sim::Format;
use widerow::{Error, ErrorKind};

/// Inputs take a few kilobytes, so a run that needs this much has trusted a length. Without a
/// sanitizer, libFuzzer would not notice memory that is allocated and never touched.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, 256 << 20);

/// Adds valid inputs to a target's corpus. Call it before libFuzzer reads that.
pub fn seed(target: &str, samples: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("cannot create the corpus");
    for (number, sample) in samples.into_iter().enumerate() {
        fs::write(corpus.join(format!("sample-{number}")), sample).expect("cannot write a sample");
    }
}

/// Seeds the target of a stored format.
pub fn seed_format(target: &str, format: Format) {
    seed(target, format.samples().expect("cannot make the samples"));
}

/// Feeds the bytes to a format's decoder, on a disk that never fails.
pub fn feed(format: Format, bytes: &[u8]) {
    format.feed(bytes).iter().for_each(expect_refusal);
}

/// Bad input must be reported as that, and not as a bug or a failing disk.
pub fn expect_refusal(error: &Error) {
    assert!(!matches!(error.kind(), ErrorKind::Internal | ErrorKind::Io), "{error:?}");
}
