//! widerow, through its public API and on its defaults.
//!
//! A put is in the mapped log when it returns, and the default memory budget is the race's.

use std::path::Path;

use anyhow::{Result, bail};
use widerow::{Db, RowRef, Table, ValueRef};

use super::{Reader, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::*;

const SETUPS: &[Setup<()>] = &[Setup {
    name: "default",
    workloads: &[RandomPuts, AscendingPuts, TimelineAppends, GetsHit, GetsMiss, Newest50],
    tuning: (),
}];

pub struct Widerow {
    rows: Rows,
    /// The row that is being written, kept so that a put allocates nothing here.
    row: Vec<u8>,
    db: Db,
}

/// The table that a user would define for the dataset.
pub enum Rows {
    Flat(Table<Key, (), Vec<u8>>),
    Timelines(Table<i64, i64, Vec<u8>>),
}

impl Store for Widerow {
    type Tuning = ();
    type Reader<'a> = &'a Rows;

    const SETUPS: &[Setup<()>] = SETUPS;

    fn open(directory: &Path, (): &(), shape: Shape) -> Result<Self> {
        let db = Db::open(directory)?;
        let table = db.table("race");
        let rows = match shape {
            Shape::Random | Shape::Ascending => Rows::Flat(table.partition_key("key").open()?),
            Shape::Timeline => {
                Rows::Timelines(table.partition_key("user").clustering_key_desc("time").open()?)
            }
        };
        Ok(Self { rows, row: Vec::new(), db })
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        let Rows::Flat(table) = &self.rows else { bail!("timelines take only events") };
        value[..].clone_into(&mut self.row);
        Ok(table.put(key, (), &self.row)?)
    }

    fn append(&mut self, event: Event, value: &Value) -> Result<()> {
        let Rows::Timelines(table) = &self.rows else { bail!("only timelines take events") };
        value[..].clone_into(&mut self.row);
        Ok(table.put(event.user, event.time, &self.row)?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.settle()?)
    }

    /// Nothing: a compaction by hand is no default, so reads meet the files as the load left them.
    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn reader(&self) -> &Rows {
        &self.rows
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        match &self.rows {
            Rows::Flat(table) => {
                let mut scan = table.scan();
                while let Some(row) = scan.next_ref()? {
                    visit(&row.partition_key()?, value_of(&row)?);
                }
            }
            Rows::Timelines(table) => {
                let mut scan = table.scan();
                while let Some(row) = scan.next_ref()? {
                    let event = Event { user: row.partition_key()?, time: row.clustering_key()? };
                    visit(&event.key(), value_of(&row)?);
                }
            }
        }
        Ok(())
    }
}

impl Reader for &Rows {
    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Rows::Flat(table) = self else { bail!("timelines have no flat keys") };
        table.get_with(key, (), |row| value_of(&row).map(inspect))?.transpose()
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let Rows::Timelines(table) = self else { bail!("only timelines have events") };
        let mut scan = table.partition(user);
        for _ in 0..limit {
            let Some(row) = scan.next_ref()? else { break };
            visit(row.clustering_key()?, value_of(&row)?);
        }
        Ok(())
    }
}

fn value_of<'a, P: widerow::Key, C: widerow::Key>(
    row: &RowRef<'a, P, C, Vec<u8>>,
) -> Result<&'a [u8]> {
    match row.get("value")? {
        Some(ValueRef::Blob(bytes)) => Ok(bytes),
        other => bail!("a row's value is {other:?}, not a blob"),
    }
}
