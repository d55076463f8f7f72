//! What an engine should hold, and the proof that it does, and so the same as every other.

use std::ops::Range;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::dataset::{self, Dataset};
use crate::engine::Store;

/// A sum over rows, since engines need not agree on the order of partitions.
#[derive(Debug, Default, PartialEq)]
pub struct Digest {
    rows: u64,
    hash: u64,
}

impl Digest {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.rows += 1;
        self.hash = self.hash.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
    }
}

pub struct Contents {
    pub dataset: Dataset,
    pub rows: Range<u64>,
    /// How often each of the loaded rows was overwritten. Empty until one is.
    overwrites: Vec<u16>,
}

impl Contents {
    /// As a load leaves them.
    pub fn of(dataset: Dataset) -> Self {
        Self { dataset, rows: 0..dataset.rows, overwrites: Vec::new() }
    }

    /// What the row's value is made from.
    pub fn edition(&self, row: u64) -> u64 {
        dataset::edition(row, self.overwrites.get(row as usize).copied().unwrap_or(0))
    }

    /// Returns the new edition.
    pub fn overwrite(&mut self, row: u64) -> u64 {
        self.overwrites.resize(self.dataset.rows as usize, 0);
        let times = &mut self.overwrites[row as usize];
        *times = times.wrapping_add(1);
        dataset::edition(row, *times)
    }

    /// Returns the new row.
    pub fn insert(&mut self) -> u64 {
        self.rows.end += 1;
        self.rows.end - 1
    }

    /// Reads every byte of every row.
    pub fn verify(&self, store: &impl Store) -> Result<()> {
        let (dataset, mut written) = (self.dataset, Digest::default());
        for row in self.rows.clone() {
            dataset.with_value(self.edition(row), |value| written.add(&dataset.key(row), value));
        }
        let mut found = Digest::default();
        store.scan(|key, value| found.add(key, value))?;
        ensure!(found == written, "the contents are {found:?}, but {written:?} was written");
        Ok(())
    }
}
