//! Proves that an engine holds exactly the rows of its dataset, and so the same as every other.

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::dataset::{self, Dataset};
use crate::engine::Store;

/// A sum over rows, since engines need not agree on the order of partitions.
#[derive(Debug, Default, PartialEq)]
struct Digest {
    rows: u64,
    hash: u64,
}

impl Digest {
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.rows += 1;
        self.hash = self.hash.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
    }
}

/// Reads every byte of every row.
pub fn verify(store: &impl Store, dataset: Dataset) -> Result<()> {
    let mut written = Digest::default();
    for row in 0..dataset.rows {
        written.add(&dataset.key(row), &dataset::value(row));
    }
    let mut found = Digest::default();
    store.scan(|key, value| found.add(key, value))?;
    ensure!(found == written, "the contents are {found:?}, but {written:?} was written");
    Ok(())
}
