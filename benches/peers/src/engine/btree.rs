//! The B-tree of widerow's lab, on its defaults. It is no peer: it is here to be held against redb.

use std::cell::{RefCell, RefMut};
use std::path::Path;

use anyhow::{Context, Result};
use widerow::lab::{BTree, BTreeOptions};

use super::{MEMORY_BYTES, Reader, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::*;

pub struct Btree(RefCell<BTree>);

impl Store for Btree {
    type Tuning = ();
    type Reader<'a> = RefMut<'a, BTree>;

    const SETUPS: &[Setup<()>] =
        &[Setup { name: "default", workloads: &[GetsHit, GetsMiss, Newest50], tuning: () }];

    fn open(directory: &Path, (): &(), _: Shape) -> Result<Self> {
        Ok(Self(BTreeOptions::new().memory_budget(MEMORY_BYTES).open(directory)?.into()))
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        Ok(self.0.get_mut().put(key, value)?)
    }

    /// Nothing runs in the background.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn reader(&self) -> Self::Reader<'_> {
        self.0.borrow_mut()
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut tree = self.0.borrow_mut();
        let mut scan = tree.scan(..)?;
        while let Some((key, value)) = scan.next_entry()? {
            visit(key, value);
        }
        Ok(())
    }
}

impl Reader for RefMut<'_, BTree> {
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
