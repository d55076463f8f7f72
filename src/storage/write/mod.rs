//! The way of a write: wait for room, take stamps, append to the log, apply to the memtables.

mod conditional;
mod indexes;
mod log_writer;
mod pipeline;
mod state;
mod txn;

pub(crate) use conditional::ConditionalWrite;
pub(crate) use indexes::IndexMaintainer;
#[cfg(feature = "cql")]
pub(crate) use pipeline::{Stamping, Syncer};
pub(crate) use pipeline::{TxnMode, WriteOptions, WritePipeline};
pub(crate) use txn::WriteTxn;
