//! redb, a copy-on-write B+tree, which calibrates widerow's.
//!
//! It is entered only for reads: it has no write that survives a killed process without a sync. So
//! it is loaded in large transactions, and a reader keeps one transaction open, which favours it.

use std::fs;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use redb::{
    CompactionMode, Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition,
};

use super::{Client, MEMORY_BYTES, Setup, Store};
use crate::dataset::{Event, Key, Value};
use crate::workload::Workload::{self, *};

const TABLE: TableDefinition<&Key, &[u8]> = TableDefinition::new("race");
const ROWS_PER_TRANSACTION: usize = 500_000;

const SETUPS: &[Setup<Option<CompactionMode>>] = &[
    Setup { name: "default", workloads: &[Reopen], tuning: None },
    Setup {
        name: "packed",
        workloads: &[GetsHit, GetsMiss, Newest50],
        tuning: Some(CompactionMode::Maximum),
    },
];

pub struct Redb {
    state: Mutex<State>,
    compaction: Option<CompactionMode>,
}

pub struct State {
    table: Option<Table>,
    db: Database,
    unwritten: Vec<(Key, Value)>,
}

type Table = ReadOnlyTable<&'static Key, &'static [u8]>;

impl State {
    fn table(&mut self) -> Result<&Table> {
        Ok(match &mut self.table {
            Some(table) => table,
            none => none.insert(self.db.begin_read()?.open_table(TABLE)?),
        })
    }

    fn commit(&mut self) -> Result<()> {
        self.table = None;
        let transaction = self.db.begin_write()?;
        let mut table = transaction.open_table(TABLE)?;
        for (key, value) in self.unwritten.drain(..) {
            table.insert(&key, &value[..])?;
        }
        drop(table);
        Ok(transaction.commit()?)
    }
}

impl Store for Redb {
    type Tuning = Option<CompactionMode>;
    type Client<'a> = MutexGuard<'a, State>;

    const SETUPS: &[Setup<Self::Tuning>] = SETUPS;

    fn open(directory: &Path, &compaction: &Self::Tuning, _: Workload) -> Result<Self> {
        fs::create_dir_all(directory)?;
        let db = Database::builder().set_cache_size(MEMORY_BYTES).create(directory.join("redb"))?;
        Ok(Self { state: State { table: None, db, unwritten: Vec::new() }.into(), compaction })
    }

    fn settle(&self) -> Result<()> {
        self.client().commit()
    }

    fn prepare_for_reads(&self) -> Result<()> {
        if let Some(mode) = self.compaction {
            let mut state = self.client();
            state.table = None;
            state.db.compact(mode)?;
        }
        Ok(())
    }

    fn client(&self) -> Self::Client<'_> {
        self.state.lock().expect("a panic ends the trial")
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.client().table()?.iter()? {
            let (key, value) = entry?;
            visit(key.value(), value.value());
        }
        Ok(())
    }
}

impl Client for MutexGuard<'_, State> {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        self.unwritten.push((*key, value.try_into()?));
        if self.unwritten.len() < ROWS_PER_TRANSACTION { Ok(()) } else { self.commit() }
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(ReadableTable::get(self.table()?, key)?.map(|value| inspect(value.value())))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let [first, last] = [i64::MAX, 0].map(|time| Event { user, time }.key());
        for entry in self.table()?.range(&first..=&last)?.take(limit) {
            let (key, value) = entry?;
            visit(Event::time_in(key.value()).context("a key is not an event's")?, value.value());
        }
        Ok(())
    }
}
