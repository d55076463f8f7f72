//! fjall for typed rows. It has no zstd to win on size with, so it is set up for speed.

use std::path::Path;

use anyhow::Result;

use super::peer::{Peer, PeerClient};
use crate::engine::Store;
use crate::engine::fjall::{Fjall, Tuning, hashed_blocks};
use crate::workload::Workload;

impl Peer for Fjall {
    fn setups() -> Vec<&'static str> {
        vec!["hashed-blocks"]
    }

    fn open(directory: &Path, _: &str) -> Result<Self> {
        // This workload asks for no syncs.
        Store::open(directory, &(hashed_blocks as Tuning), Workload::RandomPuts)
    }

    fn settle(&self) -> Result<()> {
        Store::settle(self)
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Store::prepare_for_reads(self)
    }

    fn client(&self) -> impl PeerClient {
        self
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Store::scan(self, visit)
    }
}

impl PeerClient for &Fjall {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.keyspace.insert(key, value)?)
    }

    fn get<T>(&mut self, key: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.keyspace.get(key)?.map(|value| inspect(&value)))
    }

    fn range(
        &mut self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        for row in self.keyspace.range(start..end).take(limit) {
            let (key, value) = row.into_inner()?;
            visit(&key, &value)?;
        }
        Ok(())
    }
}
