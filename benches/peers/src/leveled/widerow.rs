//! widerow, where the sizes of memtables and files follow from the memory budget.

use std::path::Path;

use anyhow::Result;
use widerow::compaction::Leveled;
use widerow::{Compression, Db, Options, Table};

use super::{Account, LEVEL_ZERO_RUNS, SIZE_RATIO, Tree};
use crate::dataset::{Key, Value};

struct Widerow {
    table: Table<Key, (), Vec<u8>>,
    db: Db,
}

pub fn open(directory: &Path, memtable_bytes: usize) -> Result<Box<dyn Tree>> {
    let db = Options::new().memory_budget(4 * memtable_bytes).open(directory)?;
    let leveled = Leveled::default()
        .size_ratio(SIZE_RATIO)
        .level_zero_runs(LEVEL_ZERO_RUNS)
        .follows_reads(false);
    let table = db.table("race").partition_key("key").compaction(leveled);
    Ok(Box::new(Widerow { table: table.compression(Compression::Never).open()?, db }))
}

impl Tree for Widerow {
    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        Ok(self.table.put(key, (), &value.to_vec())?)
    }

    fn flush(&self) -> Result<()> {
        Ok(self.db.flush()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.settle()?)
    }

    fn count_rows(&self) -> Result<u64> {
        Ok(self.table.scan().try_fold(0, |rows, row| row.map(|_| rows + 1))?)
    }

    fn account(&self) -> Result<Account> {
        let mut stats = self.db.stats();
        let (writes, runs) = (stats.total.writes, &mut stats.tables[0].runs);
        runs.sort_by_key(|run| run.level);
        let levels = runs.chunk_by(|a, b| a.level == b.level);
        Ok(Account {
            log: writes.log_bytes,
            flush: writes.flush_bytes,
            compaction: writes.compaction_bytes,
            levels: levels.map(|runs| runs.iter().map(|run| run.bytes).sum()).collect(),
        })
    }
}
