//! An embeddable, persistent LSM wide-column storage engine: Cassandra's data model in a library.
//!
//! A [`Db`] is a directory of [`Table`]s. A table's partition key picks a partition, and its
//! clustering key orders the rows inside it, so the newest events of a user or a stretch of a
//! sensor's readings lie side by side.
//!
//! ```
//! use serde::{Deserialize, Serialize};
//! use widerow::{Db, Table};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Event {
//!     kind: String,
//!     note: Option<String>,
//! }
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path();
//! let db = Db::open(path)?;
//! let events: Table<String, i64, Event> =
//!     db.table("events").partition_key("user").clustering_key_desc("at").open()?;
//!
//! events.put("ada", 1700, &Event { kind: "login".into(), note: None })?;
//! events.update("ada", 1700).set("note", "new laptop").commit()?;
//!
//! for row in events.partition("ada").take(50) {
//!     let (at, event) = row?;
//!     println!("{at}: {}", event.kind);
//! }
//! println!("{}", db.stats().amplification());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Db`], [`TableBuilder`] and [`Table`]. [`Durability`] says what survives a crash.
//!
//! The modules `cql`, `server`, `models`, `sim` and `lab` each need the Cargo feature of their name.

/// Whether a bug of `planted.rs` is switched on. With `in scope`, the caller must also have opened its scope.
#[cfg(planted)]
macro_rules! planted {
    ($bug:ident) => {
        $crate::planted::Bug::$bug.is_planted()
    };
    ($bug:ident in scope) => {
        $crate::planted::Bug::$bug.is_in_scope()
    };
}

#[cfg(not(planted))]
macro_rules! planted {
    ($bug:ident $(in scope)?) => {
        false
    };
}

pub mod admin;
#[cfg(feature = "lab")]
mod btree;
mod clock;
mod codec;
pub mod compaction;
#[cfg(feature = "cql")]
pub mod cql;
mod db;
mod error;
#[cfg(feature = "lab")]
pub mod lab;
#[cfg(feature = "models")]
pub mod models;
mod options;
#[cfg(planted)]
pub mod planted;
mod prefetch;
mod row;
mod schema;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "sim")]
pub mod sim;
mod simd;
pub mod stats;
mod storage;
mod table;
mod threading;
mod time;
mod value;
mod vfs;

pub use clock::Clock;
pub use db::Db;
pub use error::{Error, ErrorKind, Result};
pub use num_bigint::BigInt;
pub use options::Options;
pub use schema::keys::{AsKey, Key};
pub use schema::projection::{ColumnBatch, ColumnValues};
pub use schema::rows::{Row, RowType};
pub use schema::{Column, Schema};
pub use storage::{BackupStats, Compression, Durability, Filter, Loaded};
pub use table::{
    Batch, ColumnScan, FOREVER, Inserts, Load, Reader, RowRef, Scan, Snapshot, Table, TableBuilder,
    Transaction, Update,
};
pub use uuid::Uuid;
pub use value::{
    AsValue, Date, Decimal, Field, Period, Scalar, Time, Timestamp, Type, UserType, Value,
    ValueRef, quote_name,
};

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/tables.md")]
#[cfg_attr(feature = "cql", doc = include_str!("../docs/cql.md"))]
#[cfg_attr(feature = "models", doc = include_str!("../docs/models.md"))]
#[cfg_attr(feature = "sim", doc = include_str!("../docs/fuzzing.md"))]
struct Manual;
