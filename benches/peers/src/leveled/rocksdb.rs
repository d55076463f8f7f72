//! RocksDB on its defaults, but for the sizes, the compression and a filter like widerow's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rocksdb::statistics::Ticker;
use rocksdb::{DB, IteratorMode, Options, WaitForCompactOptions};

use super::{Account, LEVEL_ZERO_RUNS, SIZE_RATIO, Tree};
use crate::dataset::{Key, Value};

struct Rocksdb {
    db: DB,
    /// They hold the statistics.
    options: Options,
}

pub fn open(directory: &Path, memtable_bytes: usize, base_bytes: usize) -> Result<Box<dyn Tree>> {
    // A memtable is flushed within a block of its size, so the blocks must be small.
    let mut options = Options::default().get_options_from_string(format!(
        "create_if_missing=true; compression=kNoCompression; write_buffer_size={memtable_bytes}; \
         arena_block_size=16K; target_file_size_base={memtable_bytes}; \
         level0_file_num_compaction_trigger={LEVEL_ZERO_RUNS}; \
         level_compaction_dynamic_level_bytes=true; max_bytes_for_level_base={base_bytes}; \
         max_bytes_for_level_multiplier={SIZE_RATIO}; info_log_level=WARN_LEVEL; \
         block_based_table_factory={{filter_policy=bloomfilter:10}}"
    ))?;
    options.enable_statistics();
    Ok(Box::new(Rocksdb { db: DB::open(&options, directory)?, options }))
}

impl Tree for Rocksdb {
    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        Ok(self.db.put(key, value)?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.wait_for_compact(&WaitForCompactOptions::default())?)
    }

    fn count_rows(&self) -> Result<u64> {
        Ok(self.db.iterator(IteratorMode::Start).try_fold(0, |rows, row| row.map(|_| rows + 1))?)
    }

    fn account(&self) -> Result<Account> {
        let mut levels = BTreeMap::new();
        for file in self.db.live_files()? {
            *levels.entry(file.level).or_default() += file.size as u64;
        }
        Ok(Account {
            log: self.options.get_ticker_count(Ticker::WalFileBytes),
            flush: self.options.get_ticker_count(Ticker::FlushWriteBytes),
            compaction: self.options.get_ticker_count(Ticker::CompactWriteBytes),
            levels: levels.into_values().collect(),
        })
    }
}
