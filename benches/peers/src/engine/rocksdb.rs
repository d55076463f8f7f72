//! RocksDB and its set-ups.
//!
//! Writes use the default options: each goes to the log with a system call of its own, unsynced.
//! A write workload fills only memtables and a read workload only the block cache, so either may
//! have the whole of the memory. Indexes and filters are held in memory on top of that.

use std::path::Path;
use std::thread::available_parallelism;

use anyhow::{Context, Result};
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBRawIterator,
    KeyEncodingType, Options, PlainTableFactoryOptions, ReadOptions, SliceTransform,
    WaitForCompactOptions, WriteOptions,
};

use super::{MEMORY_BYTES, Reader, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::*;

const BLOOM_BITS_PER_KEY: i32 = 10;

// Options in RocksDB's own syntax, as in its OPTIONS files.
const LZ4: &str = "compression=kLZ4Compression";
const UNCOMPRESSED: &str = "compression=kNoCompression";
const MAPPED: &str = "allow_mmap_reads=true";
/// A timeline's user; of a random key, enough to tell it from all others.
const PREFIXES: &str = "prefix_extractor=fixed:8";
/// Inserts are faster while a memtable fits the processor's cache. Compaction waits nearly as long
/// as it can: by default, writes slow down at 20 files in level 0.
const SMALL_MEMTABLES: &str = "write_buffer_size=8M; max_write_buffer_number=16; \
    level0_file_num_compaction_trigger=16; allow_concurrent_memtable_write=false";
const HASH_MEMTABLES: &str = "memtable=hash_linkedlist:100000";
const UNIVERSAL: &str = "compaction_style=kCompactionStyleUniversal";

const SETUPS: &[Setup<Tuning>] = &[
    Setup {
        name: "bloom-lz4",
        workloads: &[RandomPuts, TimelineAppends, GetsHit, Newest50],
        tuning: Tuning { format: Format::BlockBased, options: &[LZ4] },
    },
    Setup {
        name: "small-memtables",
        workloads: &[AscendingPuts],
        tuning: Tuning { format: Format::BlockBased, options: &[UNCOMPRESSED, SMALL_MEMTABLES] },
    },
    Setup {
        name: "hash-memtables",
        workloads: &[RandomPuts, TimelineAppends],
        tuning: Tuning {
            format: Format::BlockBased,
            options: &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, HASH_MEMTABLES, UNIVERSAL],
        },
    },
    Setup {
        name: "cached-blocks",
        workloads: &[GetsHit, GetsMiss, Newest50],
        tuning: Tuning {
            format: Format::BlockBased,
            options: &[
                UNCOMPRESSED,
                PREFIXES,
                SMALL_MEMTABLES,
                "block_based_table_factory={block_size=16384; block_restart_interval=4; \
                    data_block_index_type=kDataBlockBinaryAndHash; whole_key_filtering=false}",
            ],
        },
    },
    Setup {
        name: "mapped-blocks",
        workloads: &[GetsHit, Newest50],
        tuning: Tuning {
            format: Format::BlockBased,
            options: &[
                UNCOMPRESSED,
                PREFIXES,
                SMALL_MEMTABLES,
                MAPPED,
                "block_based_table_factory={no_block_cache=true; \
                    data_block_index_type=kDataBlockBinaryAndHash; whole_key_filtering=false}",
            ],
        },
    },
    Setup {
        name: "plain-table",
        workloads: &[GetsHit, GetsMiss, Newest50],
        tuning: Tuning {
            format: Format::Plain,
            options: &[UNCOMPRESSED, PREFIXES, SMALL_MEMTABLES, MAPPED],
        },
    },
];

pub struct Tuning {
    format: Format,
    /// Applied last, over what [`Rocksdb::open`] gives every set-up.
    options: &'static [&'static str],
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
    type Reader<'a> = RocksdbReader<'a>;

    const SETUPS: &[Setup<Tuning>] = SETUPS;

    fn open(directory: &Path, tuning: &Tuning, shape: Shape) -> Result<Self> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.increase_parallelism(available_parallelism()?.get().max(2).try_into()?);
        if shape == Shape::Timeline {
            options.set_prefix_extractor(SliceTransform::create_fixed_prefix(size_of::<i64>()));
        }
        match tuning.format {
            Format::BlockBased => options.set_block_based_table_factory(&block_based_table()),
            Format::Plain => options.set_plain_table_factory(&plain_table()),
        }
        let options = options.get_options_from_string(tuning.options.join(";"))?;
        let db = DB::open(&options, directory)?;
        Ok(Self { db, format: tuning.format, write_options: WriteOptions::default() })
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        Ok(self.db.put_opt(key, value, &self.write_options)?)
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

    fn reader(&self) -> RocksdbReader<'_> {
        let mut within_prefix = ReadOptions::default();
        within_prefix.set_prefix_same_as_start(true);
        let iterator = self.db.raw_iterator_opt(within_prefix);
        RocksdbReader { db: &self.db, get_options: ReadOptions::default(), iterator }
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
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

pub struct RocksdbReader<'a> {
    db: &'a DB,
    get_options: ReadOptions,
    /// Refreshed for each read, which is cheaper than making a new one.
    iterator: DBRawIterator<'a>,
}

impl Reader for RocksdbReader<'_> {
    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.db.get_pinned_opt(key, &self.get_options)?.map(|value| inspect(&value)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        self.iterator.refresh()?;
        for index in 0..limit {
            match index {
                0 => self.iterator.seek(Event { user, time: i64::MAX }.key()),
                _ => self.iterator.next(),
            }
            let Some((key, value)) = self.iterator.item() else {
                return Ok(self.iterator.status()?);
            };
            visit(Event::time_in(key).context("a key is not an event's")?, value);
        }
        Ok(())
    }
}
