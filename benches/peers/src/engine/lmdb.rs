//! LMDB, a mapped copy-on-write B+tree, and the fastest reader there is of data in memory.
//!
//! It writes through its map and does not sync. That survives a killed process, but unlike the LSMs
//! it may not open at all after a power cut. Its memory is the page cache, without a limit.

use std::fs;
use std::ops::Bound;
use std::path::Path;

use anyhow::{Context, Result};
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, RoTxn, RwTxn, WithTls};

use super::{Client, Setup, Store};
use crate::dataset::{Event, Key, Value};
use crate::workload::{Start, Workload};

const MAP_BYTES: usize = 32 << 30;

pub struct Lmdb {
    env: Env,
    rows: Database<'static, Bytes, Bytes>,
    only_reads: bool,
}

impl Store for Lmdb {
    type Tuning = ();
    type Client<'a> = LmdbClient<'a>;

    const SETUPS: &[Setup<()>] = &[Setup { name: "mapped", workloads: Workload::ALL, tuning: () }];

    fn open(directory: &Path, (): &(), workload: Workload) -> Result<Self> {
        fs::create_dir_all(directory)?;
        let flags = match workload.is_synced() {
            true => EnvFlags::empty(),
            false => EnvFlags::NO_SYNC | EnvFlags::WRITE_MAP,
        };
        // SAFETY: the directory is this trial's, so nothing else changes the mapped file.
        let env =
            unsafe { EnvOpenOptions::new().map_size(MAP_BYTES).flags(flags).open(directory)? };
        let opened = env.open_databases_and_commit(env.read_txn()?, |opener, transaction| {
            opener.open_database(transaction, None).map(CommitOrAbort::<_, ()>::Commit)
        })?;
        let rows = opened.unwrap_commit().context("no main database")?;
        Ok(Self { env, rows, only_reads: workload.start() == Start::Loaded })
    }

    /// Nothing runs in the background.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn client(&self) -> LmdbClient<'_> {
        LmdbClient { store: self, kept: None }
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.client().scan_from(&Key::default(), usize::MAX, visit)
    }
}

pub struct LmdbClient<'a> {
    store: &'a Lmdb,
    /// Where nothing writes, one transaction serves all reads.
    kept: Option<RoTxn<'a, WithTls>>,
}

impl LmdbClient<'_> {
    fn read<T>(&mut self, read: impl FnOnce(&RoTxn<'_>) -> Result<T>) -> Result<T> {
        let transaction = self.kept.take().map_or_else(|| self.store.env.read_txn(), Ok)?;
        let outcome = read(&transaction);
        self.kept = self.store.only_reads.then_some(transaction);
        outcome
    }

    fn write(&self, write: impl FnOnce(&mut RwTxn<'_>) -> heed::Result<()>) -> Result<()> {
        let mut transaction = self.store.env.write_txn()?;
        write(&mut transaction)?;
        Ok(transaction.commit()?)
    }
}

impl Client for LmdbClient<'_> {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        self.write(|transaction| self.store.rows.put(transaction, key, value))
    }

    fn put_all(&mut self, rows: &[(Key, Value)]) -> Result<()> {
        self.write(|transaction| {
            rows.iter().try_for_each(|(key, value)| self.store.rows.put(transaction, key, value))
        })
    }

    fn remove(&mut self, event: Event) -> Result<()> {
        self.write(|transaction| self.store.rows.delete(transaction, &event.key()).map(drop))
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let rows = self.store.rows;
        self.read(|transaction| Ok(rows.get(transaction, key)?.map(inspect)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let rows = self.store.rows;
        self.read(|transaction| {
            for row in rows.prefix_iter(transaction, &Event::prefix(user))?.take(limit) {
                let (key, value) = row?;
                visit(Event::time_in(key).context("a key is not an event's")?, value);
            }
            Ok(())
        })
    }

    fn scan_from(
        &mut self,
        start: &Key,
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let (rows, range) = (self.store.rows, (Bound::Included(&start[..]), Bound::Unbounded));
        self.read(|transaction| {
            for row in rows.range(transaction, &range)?.take(limit) {
                let (key, value) = row?;
                visit(key, value);
            }
            Ok(())
        })
    }
}
