//! The way of a write: wait for room, take stamps, append to the log, apply to the memtables.

mod commit;
mod conditional;
mod indexes;
mod log_writer;
mod options;
mod pipeline;
mod snapshots;
mod state;
mod txn;
mod txn_lock;

pub(crate) use commit::{Commit, Engine, LargeCommit};
pub(crate) use conditional::{ConditionalWrite, Overlay};
pub(crate) use indexes::{IndexMaintainer, Upkeep};
pub(crate) use options::WriteOptions;
#[cfg(feature = "cql")]
pub(crate) use options::{Stamping, Syncer};
pub(crate) use pipeline::WritePipeline;
pub(crate) use txn::{Isolation, TxnMode, WriteTxn};
