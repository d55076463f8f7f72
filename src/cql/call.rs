//! What a statement runs with, beside its values.

use super::interrupter::Interrupter;
use super::split::Split;
use crate::db::Db;
use crate::storage::Syncer;
use crate::value::Value;

/// The cells of a row of a system table, by column.
pub(crate) type SystemRow = Vec<(&'static str, Value)>;

/// A server, which knows things for the system tables that the database does not.
pub(crate) trait Host {
    /// Cells of `system.local`, in place of the database's own.
    fn local(&self) -> SystemRow;

    /// The rows of a table of `system_traces`.
    fn traces(&self, table: &str) -> Vec<SystemRow>;
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub db: &'a Db,
    pub interrupter: &'a Interrupter,
    pub syncer: Syncer,
    /// A client's time in microseconds, for each write that could name a timestamp and does not.
    pub timestamp: Option<i64>,
    /// Where the last page of this query ended.
    pub paging_state: Option<&'a [u8]>,
    /// The only partitions that a query may read.
    pub split: Option<&'a Split>,
    pub host: Option<&'a dyn Host>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(db: &'a Db, interrupter: &'a Interrupter) -> Self {
        Self {
            db,
            interrupter,
            syncer: Syncer::Commit,
            timestamp: None,
            paging_state: None,
            split: None,
            host: None,
        }
    }
}
