//! RocksDB's set-ups for typed rows, from the smallest on disk to the least work for a read.

use std::path::Path;

use anyhow::{Context, Result};

use super::peer::{Peer, PeerClient};
use crate::engine::Store;
use crate::engine::rocksdb::{
    LARGE_BLOCKS, LZ4, MAPPED, Rocksdb, RocksdbClient, SMALL_MEMTABLES, Tuning, UNCACHED_BLOCKS,
    UNCOMPRESSED,
};
use crate::workload::Workload;

/// RocksDB refuses to open if its library was built without it.
const ZSTD: &str = "compression=kZSTD";

const SETUPS: &[(&str, Tuning)] = &[
    ("zstd", Tuning::blocks(&[ZSTD, LARGE_BLOCKS])),
    ("lz4", Tuning::blocks(&[LZ4, SMALL_MEMTABLES])),
    ("plain-mapped", Tuning::blocks(&[UNCOMPRESSED, SMALL_MEMTABLES, MAPPED, UNCACHED_BLOCKS])),
];

impl Peer for Rocksdb {
    fn setups() -> Vec<&'static str> {
        SETUPS.iter().map(|&(name, _)| name).collect()
    }

    fn open(directory: &Path, setup: &str) -> Result<Self> {
        let (_, tuning) = SETUPS.iter().find(|it| it.0 == setup).context("no such set-up")?;
        // This workload asks for no syncs, and for no prefixes of a fixed length.
        Store::open(directory, tuning, Workload::RandomPuts)
    }

    fn settle(&self) -> Result<()> {
        Store::settle(self)
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Store::prepare_for_reads(self)
    }

    fn client(&self) -> impl PeerClient {
        Store::client(self)
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Store::scan(self, visit)
    }
}

impl PeerClient for RocksdbClient<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write(key, value)
    }

    fn get<T>(&mut self, key: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.read(key, inspect)
    }

    fn range(
        &mut self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let iterator = self.iterator()?;
        for index in 0..limit {
            match index {
                0 => iterator.seek(start),
                _ => iterator.next(),
            }
            match iterator.item() {
                Some((key, value)) if key < end => visit(key, value)?,
                _ => return Ok(iterator.status()?),
            }
        }
        Ok(())
    }
}
