//! widerow, through its public API and on its defaults.
//!
//! A put is in the mapped log when it returns, and the default memory budget is the race's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use widerow::{Db, Durability, Options, RowRef, RowType, Table, ValueRef};

use super::{Client, Setup, Store};
use crate::dataset::{Event, Key, Shape, Value};
use crate::workload::Workload::{self, *};

/// A type of row that can stand for the race's values.
pub trait Record: RowType + Default + Send + Sync + 'static {
    const SETUPS: &[Setup<()>];

    /// Keeps its memory, so that a put allocates nothing here.
    fn set(&mut self, value: &[u8]) -> Result<&Self>;

    fn lend<P: widerow::Key, C: widerow::Key, T>(
        row: &RowRef<'_, P, C, Self>,
        use_value: impl FnOnce(&[u8]) -> T,
    ) -> Result<T>;
}

/// One blob, which is read where it lies.
impl Record for Vec<u8> {
    const SETUPS: &[Setup<()>] = &[Setup { name: "default", workloads: Workload::ALL, tuning: () }];

    fn set(&mut self, value: &[u8]) -> Result<&Self> {
        value.clone_into(self);
        Ok(self)
    }

    fn lend<P: widerow::Key, C: widerow::Key, T>(
        row: &RowRef<'_, P, C, Self>,
        use_value: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        match row.get("value")? {
            Some(ValueRef::Blob(bytes)) => Ok(use_value(bytes)),
            other => bail!("a row's value is {other:?}, not a blob"),
        }
    }
}

/// A value as three columns. Each read decodes them into a struct of its own.
#[derive(Default, Serialize, Deserialize)]
pub struct Fields {
    id: i64,
    kind: i32,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

impl Record for Fields {
    const SETUPS: &[Setup<()>] = &[Setup {
        name: "default",
        workloads: &[RandomPuts, TimelineAppends, GetsHit, Newest50],
        tuning: (),
    }];

    fn set(&mut self, value: &[u8]) -> Result<&Self> {
        self.id = i64::from_le_bytes(value[..8].try_into()?);
        self.kind = i32::from_le_bytes(value[8..12].try_into()?);
        value[12..].clone_into(&mut self.body);
        Ok(self)
    }

    fn lend<P: widerow::Key, C: widerow::Key, T>(
        row: &RowRef<'_, P, C, Self>,
        use_value: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let (Self { id, kind, body }, mut value) = (row.decode()?, [0; size_of::<Value>()]);
        value[..8].copy_from_slice(&id.to_le_bytes());
        value[8..12].copy_from_slice(&kind.to_le_bytes());
        value[12..].copy_from_slice(&body);
        Ok(use_value(&value))
    }
}

pub struct Widerow<R> {
    rows: Rows<R>,
    db: Db,
}

/// The table that a user would define for the dataset.
enum Rows<R> {
    Flat(Table<Key, (), R>),
    Timelines(Table<i64, i64, R>),
}

impl<R> Widerow<R> {
    fn flat(&self) -> Result<&Table<Key, (), R>> {
        let Rows::Flat(table) = &self.rows else { bail!("timelines have no flat keys") };
        Ok(table)
    }

    fn timelines(&self) -> Result<&Table<i64, i64, R>> {
        let Rows::Timelines(table) = &self.rows else { bail!("only timelines have events") };
        Ok(table)
    }
}

impl<R: Record> Store for Widerow<R> {
    type Tuning = ();
    type Client<'a> = WiderowClient<'a, R>;

    const SETUPS: &[Setup<()>] = R::SETUPS;

    fn open(directory: &Path, (): &(), workload: Workload) -> Result<Self> {
        let db = match workload.is_synced() {
            true => Options::new().durability(Durability::Sync).open(directory)?,
            false => Db::open(directory)?,
        };
        let table = db.table("race");
        let rows = match workload.shape() {
            Shape::Random | Shape::Ascending => Rows::Flat(table.partition_key("key").open()?),
            Shape::Large => {
                Rows::Flat(table.partition_key("key").default_ttl(Duration::from_hours(1)).open()?)
            }
            Shape::Timeline | Shape::Queue | Shape::Wide => {
                Rows::Timelines(table.partition_key("user").clustering_key_desc("time").open()?)
            }
        };
        Ok(Self { rows, db })
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.settle()?)
    }

    /// Nothing: a compaction by hand is no default, so reads meet the files as the load left them.
    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn client(&self) -> Self::Client<'_> {
        WiderowClient { store: self, row: R::default() }
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let Rows::Timelines(table) = &self.rows else {
            return self.client().scan_from(&Key::default(), usize::MAX, visit);
        };
        let mut scan = table.scan();
        while let Some(row) = scan.next_ref()? {
            let event = Event { user: row.partition_key()?, time: row.clustering_key()? };
            R::lend(&row, |value| visit(&event.key(), value))?;
        }
        Ok(())
    }
}

pub struct WiderowClient<'a, R> {
    store: &'a Widerow<R>,
    row: R,
}

impl<R: Record> Client for WiderowClient<'_, R> {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        Ok(self.store.flat()?.put(key, (), self.row.set(value)?)?)
    }

    fn append(&mut self, event: Event, value: &[u8]) -> Result<()> {
        Ok(self.store.timelines()?.put(event.user, event.time, self.row.set(value)?)?)
    }

    fn put_all(&mut self, rows: &[(Key, Value)]) -> Result<()> {
        let (table, mut batch) = (self.store.flat()?, self.store.db.batch());
        for (key, value) in rows {
            batch.put(table, key, (), self.row.set(value)?)?;
        }
        Ok(batch.commit()?)
    }

    fn remove(&mut self, event: Event) -> Result<()> {
        Ok(self.store.timelines()?.delete(event.user, event.time)?)
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.store.flat()?.get_with(key, (), |row| R::lend(&row, inspect))?.transpose()
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let mut scan = self.store.timelines()?.partition(user);
        for _ in 0..limit {
            let Some(row) = scan.next_ref()? else { break };
            let time = row.clustering_key()?;
            R::lend(&row, |value| visit(time, value))?;
        }
        Ok(())
    }

    fn scan_from(
        &mut self,
        start: &Key,
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let mut scan = self.store.flat()?.partitions(*start..);
        for _ in 0..limit {
            let Some(row) = scan.next_ref()? else { break };
            let key = row.partition_key()?;
            R::lend(&row, |value| visit(&key, value))?;
        }
        Ok(())
    }
}
