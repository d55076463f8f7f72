//! redb, a copy-on-write B+tree, which calibrates widerow's.
//!
//! It is entered only for reads: it has no write that survives a killed process without a sync. So
//! it is loaded in large transactions, and a reader keeps one transaction open, which favours it.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use redb::{
    CompactionMode, Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition,
};

use super::{MEMORY_BYTES, Reader, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::{self, *};

const TABLE: TableDefinition<&Key, &[u8]> = TableDefinition::new("race");
const ROWS_PER_TRANSACTION: usize = 500_000;
const READS: &[Workload] = &[GetsHit, GetsMiss, Newest50];

const SETUPS: &[Setup<Option<CompactionMode>>] = &[
    Setup { name: "default", workloads: READS, tuning: None },
    Setup { name: "packed", workloads: READS, tuning: Some(CompactionMode::Maximum) },
];

pub struct Redb {
    db: RefCell<Database>,
    compaction: Option<CompactionMode>,
    unwritten: RefCell<Vec<(Key, Value)>>,
}

type Table = ReadOnlyTable<&'static Key, &'static [u8]>;

impl Redb {
    fn table(&self) -> Result<Table> {
        Ok(self.db.borrow().begin_read()?.open_table(TABLE)?)
    }
}

impl Store for Redb {
    type Tuning = Option<CompactionMode>;
    type Reader<'a> = Table;

    const SETUPS: &[Setup<Self::Tuning>] = SETUPS;

    fn open(directory: &Path, &compaction: &Self::Tuning, _: Shape) -> Result<Self> {
        fs::create_dir_all(directory)?;
        let db = Database::builder().set_cache_size(MEMORY_BYTES).create(directory.join("redb"))?;
        Ok(Self { db: db.into(), compaction, unwritten: RefCell::default() })
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        self.unwritten.get_mut().push((*key, *value));
        if self.unwritten.get_mut().len() < ROWS_PER_TRANSACTION { Ok(()) } else { self.settle() }
    }

    fn settle(&self) -> Result<()> {
        let transaction = self.db.borrow().begin_write()?;
        let mut table = transaction.open_table(TABLE)?;
        for (key, value) in self.unwritten.take() {
            table.insert(&key, &value[..])?;
        }
        drop(table);
        Ok(transaction.commit()?)
    }

    fn prepare_for_reads(&self) -> Result<()> {
        if let Some(mode) = self.compaction {
            self.db.borrow_mut().compact(mode)?;
        }
        Ok(())
    }

    fn reader(&self) -> Table {
        self.table().expect("the table has just been scanned")
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.table()?.iter()? {
            let (key, value) = entry?;
            visit(key.value(), value.value());
        }
        Ok(())
    }
}

impl Reader for Table {
    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(ReadableTable::get(self, key)?.map(|value| inspect(value.value())))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let [first, last] = [i64::MAX, 0].map(|time| Event { user, time }.key());
        for entry in self.range(&first..=&last)?.take(limit) {
            let (key, value) = entry?;
            visit(Event::time_in(key.value()).context("a key is not an event's")?, value.value());
        }
        Ok(())
    }
}
