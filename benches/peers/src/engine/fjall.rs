//! fjall and its set-ups.
//!
//! By default an insert hands its journal record to the system, unsynced. A write workload fills
//! only memtables and a read workload only the block cache, so either may have the whole of the
//! memory. Pinned indexes and filters come on top of that.

use std::convert::identity;
use std::path::Path;
use std::sync::Arc;
use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use fjall::compaction::Leveled;
use fjall::config::{
    BlockSizePolicy, CompressionPolicy, HashRatioPolicy, PartitioningPolicy, PinningPolicy,
    RestartIntervalPolicy,
};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions};

use super::{MEMORY_BYTES, MIB, Reader, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::*;

type Tuning = fn(KeyspaceCreateOptions) -> KeyspaceCreateOptions;

const SETUPS: &[Setup<Tuning>] = &[
    Setup {
        name: "default",
        workloads: &[RandomPuts, AscendingPuts, TimelineAppends, GetsHit, Newest50],
        tuning: identity,
    },
    Setup {
        name: "small-memtables",
        workloads: &[RandomPuts, AscendingPuts, TimelineAppends],
        tuning: small_memtables,
    },
    Setup { name: "hashed-blocks", workloads: &[GetsHit, GetsMiss], tuning: hashed_blocks },
    Setup { name: "large-blocks", workloads: &[Newest50], tuning: large_blocks },
];

/// Inserts are faster while a memtable fits the processor's cache. Compaction waits nearly as long
/// as it can: writes slow down at 20 runs in level 0.
fn small_memtables(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    options
        .max_memtable_size(8 * MIB as u64)
        .compaction_strategy(Arc::new(Leveled::default().with_l0_threshold(16)))
        .data_block_compression_policy(CompressionPolicy::all(CompressionType::None))
}

fn hashed_blocks(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    pinned_indexes(small_memtables(options))
        .data_block_size_policy(BlockSizePolicy::all(8 * 1024))
        .data_block_restart_interval_policy(RestartIntervalPolicy::all(4))
        .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
}

fn large_blocks(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    pinned_indexes(small_memtables(options)).data_block_size_policy(BlockSizePolicy::all(16 * 1024))
}

/// Keeps every index and filter whole and in memory, which saves a read its trips to the cache.
fn pinned_indexes(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    options
        .index_block_pinning_policy(PinningPolicy::all(true))
        .filter_block_pinning_policy(PinningPolicy::all(true))
        .index_block_partitioning_policy(PartitioningPolicy::all(false))
        .filter_block_partitioning_policy(PartitioningPolicy::all(false))
}

pub struct Fjall {
    keyspace: Keyspace,
    db: Database,
}

impl Store for Fjall {
    type Tuning = Tuning;
    type Reader<'a> = &'a Keyspace;

    const SETUPS: &[Setup<Tuning>] = SETUPS;

    fn open(directory: &Path, tuning: &Tuning, _: Shape) -> Result<Self> {
        let db = Database::builder(directory)
            .cache_size(MEMORY_BYTES as u64)
            // fjall's default, except on one core: with a lone worker, a load can hang.
            .worker_threads(available_parallelism()?.get().clamp(2, 4))
            .open()?;
        let keyspace = db.keyspace("race", || tuning(KeyspaceCreateOptions::default()))?;
        Ok(Self { keyspace, db })
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        Ok(self.keyspace.insert(key, value)?)
    }

    /// fjall has no call for this, so its counters are polled. They read as idle for a moment while
    /// one job hands over to the next, hence the several looks.
    fn settle(&self) -> Result<()> {
        const IDLE_LOOKS: u32 = 5;
        let mut idle_looks = 0;
        while idle_looks < IDLE_LOOKS {
            sleep(Duration::from_millis(1));
            let jobs = self.keyspace.sealed_memtable_count()
                + self.db.outstanding_flushes()
                + self.db.active_compactions();
            idle_looks = if jobs == 0 { idle_looks + 1 } else { 0 };
        }
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        self.keyspace.rotate_memtable_and_wait()?;
        self.settle()?;
        Ok(self.keyspace.major_compact()?)
    }

    fn reader(&self) -> &Keyspace {
        &self.keyspace
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for row in self.keyspace.iter() {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }
}

impl Reader for &Keyspace {
    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(Keyspace::get(self, key)?.map(|value| inspect(&value)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        for row in self.prefix(Event::prefix(user)).take(limit) {
            let (key, value) = row.into_inner()?;
            visit(Event::time_in(&key).context("a key is not an event's")?, &value);
        }
        Ok(())
    }
}
