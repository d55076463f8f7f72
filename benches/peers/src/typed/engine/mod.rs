//! What the race on typed rows asks of an engine, and the list of engines.
//!
//! To add one of plain ordered keys, implement [`Peer`] for it and give it a variant of [`Engine`].

mod fjall;
mod peer;
mod rocksdb;
mod surrealkv;
mod widerow;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use self::peer::{Encoded, Peer};
use self::surrealkv::Surrealkv;
use self::widerow::Widerow;
use super::set::Record;
use crate::engine::fjall::Fjall;
use crate::engine::rocksdb::Rocksdb;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Widerow,
    Rocksdb,
    Fjall,
    Surrealkv,
}

impl Engine {
    /// Calls `task` with this engine's own type, so that no timed call goes through a vtable.
    pub fn dispatch<R: Record, T: Task<R>>(self, task: T) -> T::Output {
        match self {
            Self::Widerow => task.run::<Widerow<R>>(),
            Self::Rocksdb => task.run::<Encoded<Rocksdb>>(),
            Self::Fjall => task.run::<Encoded<Fjall>>(),
            Self::Surrealkv => task.run::<Encoded<Surrealkv>>(),
        }
    }

    /// Each set-up serves reads and survives a killed process.
    pub fn setups(self) -> Vec<&'static str> {
        match self {
            // Only the first is held against the peers.
            Self::Widerow => vec!["default", "unmapped"],
            Self::Rocksdb => Rocksdb::setups(),
            Self::Fjall => Fjall::setups(),
            Self::Surrealkv => Surrealkv::setups(),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A closure that is generic over the engine.
pub trait Task<R: Record> {
    type Output;
    fn run<S: Store<R>>(self) -> Self::Output;
}

/// An open database of one set.
pub trait Store<R: Record>: Sized {
    /// As [`sum`](Self::sum), for an engine that can run it as a query.
    const CQL_SUM: Option<fn(&Self) -> Result<f64>> = None;

    /// Opens the database in `directory`, or creates it.
    fn open(directory: &Path, setup: &str) -> Result<Self>;

    /// Waits until no flush or compaction is running or due. It starts none.
    fn settle(&self) -> Result<()>;

    /// Untimed work by hand between a load and its reads, such as a full compaction.
    fn prepare_for_reads(&self) -> Result<()>;

    fn client(&self) -> impl Client<R>;

    /// Adds up [`Record::SUMMED`] over all rows.
    fn sum(&self) -> Result<f64>;

    /// Visits every row in any order, as the [`Encoder`](super::encoding::Encoder) writes it.
    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;

    fn close(self) -> Result<()>;
}

/// What is kept from call to call. Each read sees all writes before it, and owns its rows.
pub trait Client<R> {
    /// Returns once the row would survive a killed process.
    fn put(&mut self, name: &str, time: i64, record: &R) -> Result<()>;

    fn get(&mut self, name: &str, time: i64) -> Result<Option<R>>;

    /// Visits at most `limit` of a partition's rows, newest first.
    fn newest(&mut self, name: &str, limit: usize, visit: impl FnMut(i64, R)) -> Result<()> {
        self.window(name, i64::MAX, limit, visit)
    }

    /// As [`newest`](Self::newest), of the rows at or before `time`.
    fn window(
        &mut self,
        name: &str,
        time: i64,
        limit: usize,
        visit: impl FnMut(i64, R),
    ) -> Result<()>;
}
