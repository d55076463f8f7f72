//! What the race asks of an engine, and the list of engines.
//!
//! To add one, implement [`Store`] in a file beside this one and give it a variant of [`Engine`].

mod btree;
pub mod fjall;
mod lmdb;
mod redb;
pub mod rocksdb;
mod widerow;

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;

use crate::dataset::{Event, Key, Value};
use crate::workload::Workload;

/// What an engine may spend on memtables and caches.
pub const MEMORY_BYTES: usize = 256 * MIB;
const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Widerow,
    /// widerow with rows that are structs, written and read through serde
    Serde,
    Rocksdb,
    Fjall,
    Lmdb,
    Redb,
    /// The B-tree of widerow's lab
    Btree,
}

impl Engine {
    /// Calls `task` with this engine's own type, so that no timed call goes through a vtable.
    pub fn dispatch<T: Task>(self, task: T) -> T::Output {
        match self {
            Self::Widerow => task.run::<widerow::Widerow<Vec<u8>>>(),
            Self::Serde => task.run::<widerow::Widerow<widerow::Fields>>(),
            Self::Lmdb => task.run::<lmdb::Lmdb>(),
            Self::Rocksdb => task.run::<rocksdb::Rocksdb>(),
            Self::Fjall => task.run::<fjall::Fjall>(),
            Self::Redb => task.run::<redb::Redb>(),
            Self::Btree => task.run::<btree::Btree>(),
        }
    }

    /// The engines that this one's rate is held against.
    pub fn peers(self) -> &'static [Self] {
        match self {
            Self::Widerow | Self::Serde => &[Self::Rocksdb, Self::Fjall],
            Self::Btree => &[Self::Redb],
            Self::Rocksdb | Self::Fjall | Self::Lmdb | Self::Redb => &[],
        }
    }

    /// The names of the set-ups that are entered for `workload`.
    pub fn setups(self, workload: Workload) -> Vec<&'static str> {
        struct Entered(Workload);
        impl Task for Entered {
            type Output = Vec<&'static str>;
            fn run<S: Store>(self) -> Self::Output {
                let entered = S::SETUPS.iter().filter(|setup| setup.workloads.contains(&self.0));
                entered.map(|setup| setup.name).collect()
            }
        }
        self.dispatch(Entered(workload))
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A closure that is generic over the engine.
pub trait Task {
    type Output;
    fn run<S: Store>(self) -> Self::Output;
}

/// One way to configure an engine. It must serve reads and survive a killed process. It is
/// entered for the workloads that it might win.
pub struct Setup<Tuning> {
    pub name: &'static str,
    pub workloads: &'static [Workload],
    pub tuning: Tuning,
}

/// An open database of one dataset. Dropping it closes it.
pub trait Store: Sized + Sync {
    type Tuning: 'static;
    type Client<'a>: Client
    where
        Self: 'a;

    const SETUPS: &[Setup<Self::Tuning>];

    /// Opens the database in `directory`, or creates it.
    fn open(directory: &Path, tuning: &Self::Tuning, workload: Workload) -> Result<Self>;

    /// Waits until no flush or compaction is running or due. It starts none, so the memtable that
    /// is still filling stays in memory and in the log.
    fn settle(&self) -> Result<()>;

    /// Untimed work by hand between a load and its reads, such as a full compaction.
    fn prepare_for_reads(&self) -> Result<()>;

    fn client(&self) -> Self::Client<'_>;

    /// Visits the key and value of every row, in any order. An event has its [`Event::key`].
    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;
}

/// What one thread keeps from call to call. Each read sees all writes before it, and lends its rows
/// without a copy where the engine can. An engine may leave out what it is not entered for.
pub trait Client {
    /// Returns once the row would survive a killed process, or in a workload that
    /// [is synced](Workload::is_synced) a power cut. An engine that is entered only for reads may
    /// keep it back until it [settles](Store::settle).
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()>;

    /// As [`put`](Self::put), for a timeline.
    fn append(&mut self, event: Event, value: &[u8]) -> Result<()> {
        self.put(&event.key(), value)
    }

    /// As one atomic write.
    fn put_all(&mut self, _rows: &[(Key, Value)]) -> Result<()> {
        bail!("this engine is not entered for batches")
    }

    fn remove(&mut self, _: Event) -> Result<()> {
        bail!("this engine is not entered for deletes")
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>>;

    /// Visits the time and value of at most `limit` of a user's events, newest first.
    fn newest(&mut self, user: i64, limit: usize, visit: impl FnMut(i64, &[u8])) -> Result<()>;

    /// Visits the key and value of at most `limit` rows, from `start` up.
    fn scan_from(
        &mut self,
        _start: &Key,
        _limit: usize,
        _: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        bail!("this engine is not entered for scans")
    }
}
