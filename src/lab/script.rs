//! What the lab plays to each engine: a table, and a list of operations on it.

use std::time::Duration;

use serde::Serialize;

use super::{Failure, Workload};
use crate::schema::rows::Row;
use crate::value::{Type, Value};

/// A list of operations that can be played any number of times, and is the same each time.
///
/// [`Workload`] makes one from a seed. Implement this to replay your own.
pub trait Script {
    /// What is known before the first operation.
    fn outline(&self) -> Result<Outline, Failure>;

    /// Hands each operation to `perform`, and stops at the first failure.
    fn play(
        &self,
        perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
    ) -> Result<(), Failure>;

    /// The script as plain data, if it has that form. Only then can it be predicted.
    fn workload(&self) -> Option<&Workload> {
        None
    }
}

/// What a [`Script`] says of itself.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Outline {
    /// A short name.
    pub name: String,
    /// A sentence for the reader of the results.
    pub description: String,
    /// The table.
    #[serde(skip)]
    pub columns: Columns,
    /// The name of each stretch that is measured by itself, and its number of operations.
    pub phases: Vec<(String, u64)>,
    /// About the most user bytes that are live at one time. It sizes FIFO and the need for disk.
    pub live_bytes: u64,
    /// The user bytes of the longest key, or 0 if that is unknown. The B-tree has a limit.
    pub longest_key_bytes: u64,
    /// How far the simulated clock moves with each operation.
    pub interval: Duration,
    /// How long each row lives.
    pub ttl: Option<Duration>,
}

impl Outline {
    /// The operations of all phases.
    pub fn operations(&self) -> u64 {
        self.phases.iter().fold(0, |sum, (_, operations)| sum.saturating_add(*operations))
    }

    /// The simulated time that they take.
    pub fn duration(&self) -> Duration {
        let seconds = self.interval.as_secs_f64() * self.operations() as f64;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

/// A table's columns, by name and type.
#[derive(Debug, Clone, Default)]
pub struct Columns {
    /// The partition key.
    pub partition: Vec<(String, Type)>,
    /// The clustering key, and whether each column is descending.
    pub clustering: Vec<(String, Type, bool)>,
    /// The others.
    pub values: Vec<(String, Type)>,
}

/// The values of a row's key.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RowId {
    /// Of the partition key.
    pub partition: Vec<Value>,
    /// Of the clustering key.
    pub clustering: Vec<Value>,
}

/// One call to an engine.
#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    /// Writes a row in place of all that was there.
    Put(RowId, Row),
    /// Writes some cells of a row.
    Update(RowId, Row),
    /// Reads a row, then writes some of its cells.
    ReadModifyWrite(RowId, Row),
    /// Deletes a row.
    Delete(RowId),
    /// Reads a row.
    Get(RowId),
    /// Reads at most so many rows in stored order. In a table without a clustering key it begins
    /// at the partition. Otherwise it stays in the partition, and begins at the first clustering
    /// value, if there is one.
    Scan(RowId, usize),
}
