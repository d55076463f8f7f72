//! The B-tree of widerow's lab, on its defaults. It is no peer: it is here to be held against redb.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use widerow::lab::{BTree, BTreeOptions};

use super::{Client, MEMORY_BYTES, Setup, Store};
use crate::dataset::{Event, Key};
use crate::workload::Workload::{self, *};

pub struct Btree(Mutex<BTree>);

impl Store for Btree {
    type Tuning = ();
    type Client<'a> = MutexGuard<'a, BTree>;

    const SETUPS: &[Setup<()>] =
        &[Setup { name: "default", workloads: &[GetsHit, GetsMiss, Newest50], tuning: () }];

    fn open(directory: &Path, (): &(), _: Workload) -> Result<Self> {
        Ok(Self(BTreeOptions::new().memory_budget(MEMORY_BYTES).open(directory)?.into()))
    }

    /// Nothing runs in the background.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn client(&self) -> Self::Client<'_> {
        self.0.lock().expect("a panic ends the trial")
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut tree = self.client();
        let mut scan = tree.scan(..)?;
        while let Some((key, value)) = scan.next_entry()? {
            visit(key, value);
        }
        Ok(())
    }
}

impl Client for MutexGuard<'_, BTree> {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        Ok(BTree::put(self, key, value)?)
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(BTree::get(self, key)?.map(inspect))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let [first, last] = [i64::MAX, 0].map(|time| Event { user, time }.key());
        let mut scan = self.scan(&first[..]..=&last[..])?;
        for _ in 0..limit {
            let Some((key, value)) = scan.next_entry()? else { break };
            visit(Event::time_in(key).context("a key is not an event's")?, value);
        }
        Ok(())
    }
}
