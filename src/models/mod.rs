//! Key-value, caches, documents, graphs, time series and places, as typed views of wide rows. Needs
//! the feature `models`.
//!
//! Each view keeps a few ordinary tables whose names begin with its own. Each call is atomic, and any
//! thread may make it. A view's `within` lets its calls join a [`Transaction`](crate::Transaction), so
//! that several views and tables change in one commit.
//!
//! ```
//! use widerow::models::{Along, Expiry, Graph, KeyValue};
//! # let directory = tempfile::tempdir()?;
//! # let db = widerow::Db::open(directory.path())?;
//!
//! let follows: Graph = Graph::open(&db, "follows")?;
//! let unread: KeyValue<i64> = KeyValue::open(&db, "unread")?;
//!
//! let transaction = db.transaction()?;
//! follows.within(&transaction).link("bob", "follows", "ada", ())?;
//! unread.within(&transaction).increment("ada", 1, Expiry::Never)?;
//! transaction.commit()?;
//!
//! assert_eq!(follows.neighbours("ada", Along::incoming("follows"))?, ["bob"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Errors
//!
//! Each `open` fails with [`ErrorKind::SchemaMismatch`] if the name is that of another kind of view,
//! or if a new view needs a name that a table has. Any call can fail as the reads and writes of a
//! [`Table`](crate::Table) do.

mod cache;
mod documents;
mod expiry;
mod graph;
mod key_value;
mod lists;
mod opening;
mod places;
mod scope;
mod sorted_sets;
mod time_series;

pub use cache::{Cache, Eviction};
pub use documents::{Documents, Match, Pipeline, Total};
pub use expiry::Expiry;
pub use graph::{Along, Edge, Graph};
pub use key_value::{Item, KeyValue};
pub use lists::Lists;
pub use places::{Nearby, Places, Point};
pub use scope::Scope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use serde_json::{Value as Json, json};
pub use sorted_sets::SortedSets;
pub use time_series::{Summary, TimeSeries};

use crate::{Error, ErrorKind};

/// What a view can hold: `Vec<u8>`, or any other type that serde can both write and read. A view does
/// not open for a type that [would not read back](crate::RowType) as it was written.
pub trait Storable: Serialize + DeserializeOwned {}

impl<V: Serialize + DeserializeOwned> Storable for V {}

/// A user's value in one cell, so that the names of its fields cannot clash with a view's columns.
#[derive(Serialize, Deserialize)]
struct Held<V> {
    value: V,
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
