//! What the lab plays to each engine: a table, and a list of operations on it.

use std::time::Duration;

use serde::Serialize;

use super::{Failure, Workload};
use crate::schema::rows::Row;
use crate::value::{Type, Value};

/// A list of operations that can be played any number of times, and is the same each time.
///
/// [`Workload`] makes one from a seed. Implement this to replay your own:
///
/// ```
/// use widerow::lab::{Columns, Contender, Failure, Lab, Operation, Outline, RowId, Script};
/// use widerow::{Row, Type, Value};
///
/// struct Ascending(u32);
///
/// impl Script for Ascending {
///     fn outline(&self) -> Result<Outline, Failure> {
///         let columns = Columns::new().partition_key("id", Type::BigInt).column("note", Type::Text);
///         let mut outline = Outline::new("ascending", columns);
///         outline.phases.push(("load".to_owned(), self.0.into()));
///         outline.live_bytes = 13 * u64::from(self.0);
///         Ok(outline)
///     }
///
///     fn play(
///         &self,
///         perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
///     ) -> Result<(), Failure> {
///         (0..self.0).try_for_each(|id| {
///             let id = RowId::new(vec![Value::BigInt(id.into())], Vec::new());
///             perform(&Operation::Put(id, Row::new().with("note", "hello")))
///         })
///     }
/// }
///
/// let comparison = Lab::new().run(&Ascending(100), &[Contender::btree()])?;
/// assert_eq!(comparison.engines[0].live_bytes, 1300);
/// # Ok::<(), Failure>(())
/// ```
pub trait Script {
    /// What is known before the first operation.
    fn outline(&self) -> Result<Outline, Failure>;

    /// Hands each operation to `perform`, and stops at the first failure. There must be just as many
    /// as the outline's phases have. A failure of your own is a [`Failure::Script`].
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
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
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
    /// About the most user bytes that are live at one time. It sizes FIFO and the need for disk,
    /// and there is no advice unless it reaches the memory budget.
    pub live_bytes: u64,
    /// The user bytes of the longest key, or 0 if that is unknown. The B-tree has a limit.
    pub longest_key_bytes: u64,
    /// How far the simulated clock moves with each operation.
    pub interval: Duration,
    /// How long each row lives, if not for ever.
    pub ttl: Option<Duration>,
}

impl Outline {
    /// As yet without phases or live bytes. An operation takes a millisecond, and no row expires.
    pub fn new(name: impl Into<String>, columns: Columns) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            columns,
            phases: Vec::new(),
            live_bytes: 0,
            longest_key_bytes: 0,
            interval: Duration::from_millis(1),
            ttl: None,
        }
    }

    /// The operations of all phases.
    pub fn operations(&self) -> u64 {
        self.phases.iter().fold(0, |sum, (_, operations)| sum.saturating_add(*operations))
    }

    /// The simulated time that they take.
    pub(super) fn duration(&self) -> Duration {
        let seconds = self.interval.as_secs_f64() * self.operations() as f64;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

/// A table's columns, declared as to a [`TableBuilder`](crate::TableBuilder), but each with its type.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Columns {
    pub(super) partition: Vec<(String, Type)>,
    pub(super) clustering: Vec<(String, Type, Order)>,
    pub(super) values: Vec<(String, Type)>,
}

/// Of a clustering column.
#[derive(Debug, Clone, Copy)]
pub(super) enum Order {
    Ascending,
    Descending,
}

impl Columns {
    /// None as yet. A table needs a partition key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next column of the partition key.
    pub fn partition_key(mut self, name: &str, of: Type) -> Self {
        self.partition.push((name.to_owned(), of));
        self
    }

    /// Adds the next column of the clustering key, whose lowest values come first.
    pub fn clustering_key(mut self, name: &str, of: Type) -> Self {
        self.clustering.push((name.to_owned(), of, Order::Ascending));
        self
    }

    /// Adds the next column of the clustering key, whose highest values come first.
    pub fn clustering_key_desc(mut self, name: &str, of: Type) -> Self {
        self.clustering.push((name.to_owned(), of, Order::Descending));
        self
    }

    /// Adds a column outside the key.
    pub fn column(mut self, name: &str, of: Type) -> Self {
        self.values.push((name.to_owned(), of));
        self
    }
}

/// The values of a row's key.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RowId {
    /// Of the partition key.
    pub partition: Vec<Value>,
    /// Of the clustering key.
    pub clustering: Vec<Value>,
}

impl RowId {
    /// With a value for each column of the two keys, in their order.
    pub fn new(partition: Vec<Value>, clustering: Vec<Value>) -> Self {
        Self { partition, clustering }
    }
}

/// One call to an engine.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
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
