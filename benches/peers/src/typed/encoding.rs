//! A row as an engine of plain ordered keys stores it.
//!
//! The key is the partition's name, a zero and the inverted time, so that a forward scan meets the
//! newest row first. The value is postcard.

use anyhow::{Context, Result};
use serde::Serialize;

/// Keeps its memory, so that encoding a row allocates nothing.
#[derive(Default)]
pub struct Encoder {
    key: Vec<u8>,
    rest: Vec<u8>,
}

impl Encoder {
    /// The time must not be negative.
    pub fn key(&mut self, name: &str, time: i64) -> &[u8] {
        self.key.clear();
        self.key.extend_from_slice(name.as_bytes());
        self.key.push(0);
        self.key.extend_from_slice(&(!time).to_be_bytes());
        &self.key
    }

    /// Returns the key and the value.
    pub fn row(&mut self, name: &str, time: i64, row: &impl Serialize) -> Result<(&[u8], &[u8])> {
        self.key(name, time);
        self.rest.clear();
        postcard::to_io(row, &mut self.rest)?;
        Ok((&self.key, &self.rest))
    }

    /// Returns the key of `time`, and a key just past the partition.
    pub fn bounds(&mut self, name: &str, time: i64) -> (&[u8], &[u8]) {
        self.key(name, time);
        self.rest.clear();
        self.rest.extend_from_slice(name.as_bytes());
        self.rest.push(1);
        (&self.key, &self.rest)
    }
}

pub fn time_in(key: &[u8]) -> Result<i64> {
    Ok(!i64::from_be_bytes(*key.last_chunk().context("a key is too short to hold a time")?))
}
