//! RocksDB and its set-ups.
//!
//! Each write goes to the log with a system call of its own. The block cache has the whole of the
//! memory, and memtables, indexes and filters come on top of that.

use std::path::Path;
use std::thread::available_parallelism;

use anyhow::Result;
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBRawIterator,
    KeyEncodingType, Options, PlainTableFactoryOptions, ReadOptions, SliceTransform,
    WaitForCompactOptions, WriteBatch, WriteOptions,
};

use super::{Client, MEMORY_BYTES, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::{self, *};

const BLOOM_BITS_PER_KEY: i32 = 10;

// Options in RocksDB's own syntax, as in its OPTIONS files.
pub const LZ4: &str = "compression=kLZ4Compression";
pub const UNCOMPRESSED: &str = "compression=kNoCompression";
pub const MAPPED: &str = "allow_mmap_reads=true";
/// A timeline's user; of a random key, enough to tell it from all others.
const PREFIXES: &str = "prefix_extractor=fixed:8";
/// Inserts are faster while a memtable fits the processor's cache. Compaction waits nearly as long
/// as it can: by default, writes slow down at 20 files in level 0.
pub const SMALL_MEMTABLES: &str = "write_buffer_size=8M; max_write_buffer_number=16; \
    level0_file_num_compaction_trigger=16; allow_concurrent_memtable_write=false";
/// Lets a memtable be hashed where all keys begin alike, though it can then serve only gets.
const WHOLE_KEYS: &str = "prefix_extractor=fixed:16";
const HASH_MEMTABLES: &str = "memtable=hash_linkedlist:100000";
const UNIVERSAL: &str = "compaction_style=kCompactionStyleUniversal";
const HASHED_LARGE_BLOCKS: &str = "block_based_table_factory={block_size=16384; \
    block_restart_interval=4; data_block_index_type=kDataBlockBinaryAndHash; \
    whole_key_filtering=false}";
const HASHED_UNCACHED_BLOCKS: &str = "block_based_table_factory={no_block_cache=true; \
    data_block_index_type=kDataBlockBinaryAndHash; whole_key_filtering=false}";
pub const LARGE_BLOCKS: &str = "block_based_table_factory={block_size=16384}";
pub const UNCACHED_BLOCKS: &str = "block_based_table_factory={no_block_cache=true}";
/// Writers that do not wait for each other to hand over their rows.
const UNORDERED: &str = "allow_concurrent_memtable_write=true; unordered_write=true";
/// A sync is quicker over space that was written before, so logs must fill soon and be used again.
const RECYCLED_LOGS: &str = "recycle_log_file_num=4; write_buffer_size=256K; \
    max_write_buffer_number=16; wal_recovery_mode=kPointInTimeRecovery";
const VALUES_APART: &str = "enable_blob_files=true; min_blob_size=1024; \
    enable_blob_garbage_collection=true; max_write_buffer_number=4";
/// Scans step over tombstones until a compaction has dropped them.
const EAGER_FLUSHES: &str = "memtable_op_scan_flush_trigger=200; \
    level0_file_num_compaction_trigger=1; max_write_buffer_number=16";

const fn blocks(
    name: &'static str,
    workloads: &'static [Workload],
    options: &'static [&'static str],
) -> Setup<Tuning> {
    Setup { name, workloads, tuning: Tuning::blocks(options) }
}

const SETUPS: &[Setup<Tuning>] = &[
    blocks("bloom-lz4", &[SyncedPuts, SyncedPuts16, LargePuts, ColdGets], &[LZ4]),
    blocks(
        "small-memtables",
        &[AscendingPuts, Batches, Reopen, OnePartition, YcsbE, Scans50, FullScan, ColdGets],
        &[UNCOMPRESSED, SMALL_MEMTABLES],
    ),
    blocks(
        "hash-memtables",
        &[RandomPuts, TimelineAppends, Overwrites, Batches, TwoWriters, PacedPuts],
        &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, HASH_MEMTABLES, UNIVERSAL],
    ),
    blocks(
        "hashed-keys",
        &[OnePartition],
        &[UNCOMPRESSED, WHOLE_KEYS, SMALL_MEMTABLES, HASH_MEMTABLES, UNIVERSAL],
    ),
    blocks("unordered", &[TwoWriters], &[UNCOMPRESSED, SMALL_MEMTABLES, UNIVERSAL, UNORDERED]),
    blocks("recycled-logs", &[SyncedPuts, SyncedPuts16], &[UNCOMPRESSED, RECYCLED_LOGS]),
    blocks("values-apart", &[LargePuts, LargeOverwrites], &[UNCOMPRESSED, VALUES_APART]),
    blocks("eager-flushes", &[Queue], &[UNCOMPRESSED, EAGER_FLUSHES]),
    blocks(
        "cached-blocks",
        &[GetsHit, GetsMiss, ZipfGets, Newest50, YcsbA, YcsbB, YcsbD, YcsbF],
        &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, HASHED_LARGE_BLOCKS],
    ),
    blocks(
        "mapped-blocks",
        &[GetsHit, Newest50],
        &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, MAPPED, HASHED_UNCACHED_BLOCKS],
    ),
    blocks(
        "large-blocks",
        &[Scans50, FullScan, YcsbE],
        &[UNCOMPRESSED, SMALL_MEMTABLES, LARGE_BLOCKS],
    ),
    blocks(
        "mapped-in-order",
        &[Scans50, FullScan, YcsbE],
        &[UNCOMPRESSED, SMALL_MEMTABLES, MAPPED, UNCACHED_BLOCKS],
    ),
    Setup {
        name: "plain-table",
        workloads: &[GetsHit, GetsMiss, ZipfGets, Newest50, FullScan],
        tuning: Tuning {
            format: Format::Plain,
            options: &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, MAPPED],
        },
    },
    Setup {
        name: "plain-hashed",
        workloads: &[YcsbA, YcsbB, YcsbD, YcsbF, WriterAndReader],
        tuning: Tuning {
            format: Format::Plain,
            options: &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, MAPPED, HASH_MEMTABLES],
        },
    },
];

pub struct Tuning {
    format: Format,
    /// Applied last, over what [`Rocksdb::open`] gives every set-up.
    options: &'static [&'static str],
}

impl Tuning {
    pub const fn blocks(options: &'static [&'static str]) -> Self {
        Self { format: Format::BlockBased, options }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    BlockBased,
    /// RocksDB's format for data in memory: mapped, with a hash index. It has no checksums, and
    /// cannot scan backwards or seek across prefixes.
    Plain,
}

pub struct Rocksdb {
    db: DB,
    format: Format,
    write_options: WriteOptions,
}

impl Store for Rocksdb {
    type Tuning = Tuning;
    type Client<'a> = RocksdbClient<'a>;

    const SETUPS: &[Setup<Tuning>] = SETUPS;

    fn open(directory: &Path, tuning: &Tuning, workload: Workload) -> Result<Self> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.increase_parallelism(available_parallelism()?.get().max(2).try_into()?);
        if matches!(workload.shape(), Shape::Timeline | Shape::Queue) {
            options.set_prefix_extractor(SliceTransform::create_fixed_prefix(size_of::<i64>()));
        }
        match tuning.format {
            Format::BlockBased => options.set_block_based_table_factory(&block_based_table()),
            Format::Plain => options.set_plain_table_factory(&plain_table()),
        }
        let options = options.get_options_from_string(tuning.options.join(";"))?;
        let db = DB::open(&options, directory)?;
        let mut write_options = WriteOptions::default();
        write_options.set_sync(workload.is_synced());
        Ok(Self { db, format: tuning.format, write_options })
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.wait_for_compact(&WaitForCompactOptions::default())?)
    }

    fn prepare_for_reads(&self) -> Result<()> {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.db.flush()?;
        self.db.compact_range_opt(None::<Key>, None::<Key>, &options);
        self.settle()
    }

    fn client(&self) -> RocksdbClient<'_> {
        RocksdbClient { store: self, get_options: ReadOptions::default(), iterator: None }
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        if self.format == Format::Plain {
            // A hashed memtable can be scanned only in total order, and a plain table only without.
            self.db.flush()?;
        }
        let mut across_prefixes = ReadOptions::default();
        across_prefixes.set_total_order_seek(self.format != Format::Plain);
        let mut iterator = self.db.raw_iterator_opt(across_prefixes);
        iterator.seek_to_first();
        while let Some((key, value)) = iterator.item() {
            visit(key, value);
            iterator.next();
        }
        Ok(iterator.status()?)
    }
}

fn block_based_table() -> BlockBasedOptions {
    const AUTOMATIC_ENTRY_SIZE: usize = 0;
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_hyper_clock_cache(MEMORY_BYTES, AUTOMATIC_ENTRY_SIZE));
    table.set_bloom_filter(BLOOM_BITS_PER_KEY.into(), false);
    table
}

/// RocksDB's defaults, but for the fixed length of keys.
fn plain_table() -> PlainTableFactoryOptions {
    PlainTableFactoryOptions {
        user_key_length: size_of::<Key>() as u32,
        bloom_bits_per_key: BLOOM_BITS_PER_KEY,
        hash_table_ratio: 0.75,
        index_sparseness: 16,
        huge_page_tlb_size: 0,
        encoding_type: KeyEncodingType::Plain,
        full_scan_mode: false,
        store_index_in_file: false,
    }
}

pub struct RocksdbClient<'a> {
    store: &'a Rocksdb,
    get_options: ReadOptions,
    /// Refreshed for each read, which is cheaper than making a new one.
    iterator: Option<DBRawIterator<'a>>,
}

/// These take keys of any length, so that the race on typed rows makes the same calls.
impl<'a> RocksdbClient<'a> {
    pub fn write(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.db.put_opt(key, value, &self.store.write_options)?)
    }

    pub fn read<T>(&self, key: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.store.db.get_pinned_opt(key, &self.get_options)?.map(|value| inspect(&value)))
    }

    pub fn iterator(&mut self) -> Result<&mut DBRawIterator<'a>> {
        let iterator = self.iterator.get_or_insert_with(|| {
            let mut within_prefix = ReadOptions::default();
            within_prefix.set_prefix_same_as_start(true);
            self.store.db.raw_iterator_opt(within_prefix)
        });
        iterator.refresh()?;
        Ok(iterator)
    }
}

impl Client for RocksdbClient<'_> {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        self.write(key, value)
    }

    fn put_all(&mut self, rows: &[(Key, Value)]) -> Result<()> {
        let mut batch = WriteBatch::default();
        rows.iter().for_each(|(key, value)| batch.put(key, value));
        Ok(self.store.db.write_opt(batch, &self.store.write_options)?)
    }

    /// Each event is written once, so its tombstone may go as soon as it meets it.
    fn remove(&mut self, event: Event) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.single_delete(event.key());
        Ok(self.store.db.write_opt(batch, &self.store.write_options)?)
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.read(key, inspect)
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let start = Event { user, time: i64::MAX }.key();
        // The check of the read fails on a time that is none.
        self.scan_from(&start, limit, |key, value| visit(Event::time_in(key).unwrap_or(-1), value))
    }

    /// In a set-up with prefixes, it stays within that of `start`.
    fn scan_from(
        &mut self,
        start: &Key,
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let iterator = self.iterator()?;
        for index in 0..limit {
            match index {
                0 => iterator.seek(start),
                _ => iterator.next(),
            }
            let Some((key, value)) = iterator.item() else { return Ok(iterator.status()?) };
            visit(key, value);
        }
        Ok(())
    }
}
