//! fjall and its set-ups.
//!
//! By default an insert hands its journal record to the system, unsynced. The block cache has the
//! whole of the memory, and memtables, pinned indexes and filters come on top of that.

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
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
};

use super::{Client, MEMORY_BYTES, MIB, Setup, Store};
use crate::dataset::{Event, Key, Value};
use crate::workload::Workload::{self, *};

pub type Tuning = fn(KeyspaceCreateOptions) -> KeyspaceCreateOptions;

#[rustfmt::skip]
const SETUPS: &[Setup<Tuning>] = &[
    Setup { name: "default", workloads: &[AscendingPuts, SyncedPuts, SyncedPuts16, LargePuts, ColdGets], tuning: identity },
    Setup {
        name: "small-memtables",
        workloads: &[
            RandomPuts, AscendingPuts, TimelineAppends, Overwrites, Batches, TwoWriters, PacedPuts,
            Reopen, OnePartition,
        ],
        tuning: small_memtables,
    },
    Setup {
        name: "hashed-blocks",
        workloads: &[
            GetsHit, GetsMiss, ZipfGets, YcsbA, YcsbB, YcsbD, YcsbF, WriterAndReader, ColdGets,
        ],
        tuning: hashed_blocks,
    },
    Setup { name: "large-blocks", workloads: &[Newest50, Scans50, FullScan, YcsbE], tuning: large_blocks },
    Setup { name: "values-apart", workloads: &[LargePuts, LargeOverwrites], tuning: values_apart },
    Setup { name: "eager-flushes", workloads: &[Queue], tuning: eager_flushes },
];

fn values_apart(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    options
        .with_kv_separation(Some(KvSeparationOptions::default().compression(CompressionType::None)))
}

/// Scans step over tombstones until a compaction has dropped them.
fn eager_flushes(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    options
        .max_memtable_size(64 << 10)
        .compaction_strategy(Arc::new(Leveled::default().with_l0_threshold(1)))
}

/// Inserts are faster while a memtable fits the processor's cache. Compaction waits nearly as long
/// as it can: writes slow down at 20 runs in level 0.
fn small_memtables(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
    options
        .max_memtable_size(8 * MIB as u64)
        .compaction_strategy(Arc::new(Leveled::default().with_l0_threshold(16)))
        .data_block_compression_policy(CompressionPolicy::all(CompressionType::None))
}

pub fn hashed_blocks(options: KeyspaceCreateOptions) -> KeyspaceCreateOptions {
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
    pub keyspace: Keyspace,
    db: Database,
    is_synced: bool,
}

impl Store for Fjall {
    type Tuning = Tuning;
    type Client<'a> = &'a Self;

    const SETUPS: &[Setup<Tuning>] = SETUPS;

    fn open(directory: &Path, tuning: &Tuning, workload: Workload) -> Result<Self> {
        let db = Database::builder(directory)
            .cache_size(MEMORY_BYTES as u64)
            // fjall's default, except on one core: with a lone worker, a load can hang.
            .worker_threads(available_parallelism()?.get().clamp(2, 4))
            .open()?;
        let keyspace = db.keyspace("race", || tuning(KeyspaceCreateOptions::default()))?;
        Ok(Self { keyspace, db, is_synced: workload.is_synced() })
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

    fn client(&self) -> &Self {
        self
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for row in self.keyspace.iter() {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }
}

impl Client for &Fjall {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        self.keyspace.insert(key, value)?;
        if self.is_synced {
            self.db.persist(PersistMode::SyncData)?;
        }
        Ok(())
    }

    fn put_all(&mut self, rows: &[(Key, Value)]) -> Result<()> {
        let mut batch = self.db.batch();
        rows.iter().for_each(|(key, value)| batch.insert(&self.keyspace, key, value));
        Ok(batch.commit()?)
    }

    /// Each event is written once, so its tombstone may go as soon as it meets it.
    fn remove(&mut self, event: Event) -> Result<()> {
        Ok(self.keyspace.remove_weak(event.key())?)
    }

    fn scan_from(
        &mut self,
        start: &Key,
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        for row in self.keyspace.range(*start..).take(limit) {
            let (key, value) = row.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.keyspace.get(key)?.map(|value| inspect(&value)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        for row in self.keyspace.prefix(Event::prefix(user)).take(limit) {
            let (key, value) = row.into_inner()?;
            visit(Event::time_in(&key).context("a key is not an event's")?, &value);
        }
        Ok(())
    }
}
