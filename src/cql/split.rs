//! A part of a query that a thread or a process can run apart.

use serde::{Deserialize, Serialize};

/// A range of a table's partitions, from [`Prepared::split`](crate::cql::Prepared::split). With serde it
/// can go to another process that has the same release of widerow: its serialized form may change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub(super) start: Vec<u8>,
    pub(super) end: Option<Vec<u8>>,
}
