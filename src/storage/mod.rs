//! The storage kernel: a write-ahead log, memtables and SSTables for many tables.
//!
//! It knows byte keys and numbered cells, and nothing of names or types. Typed tables and CQL use only what
//! this file exports: they fill a [`WriteBatch`] and give it to the [`Store`], and they read an [`LsmTree`]
//! or a [`ReadState`] of one, by a get or a [`Query`]. The tools that must see files go through [`raw`].
//!
//! Each lock belongs to one type, and `threading::rank` has their order. `DESIGN.md` has the whole picture.

mod batch;
mod compaction;
mod context;
mod flush;
mod garbage;
mod ingest;
mod lsm_tree;
mod manifest;
mod memtable;
pub(crate) mod raw;
mod read;
mod rewrite;
mod sstable;
mod store;
mod strategy;
#[cfg(test)]
#[cfg(feature = "sim")]
mod tests;
mod version_set;
mod wal;
mod write;

pub(crate) use batch::{Savepoint, WriteBatch};
pub(crate) use context::{Config, Sizes};
pub(crate) use ingest::Ingest;
pub use ingest::Loaded;
pub(crate) use lsm_tree::LsmTree;
pub(crate) use manifest::Settings;
#[cfg(feature = "cql")]
pub(crate) use manifest::StrategySpec;
pub use manifest::{Compression, Run};
pub(crate) use read::{GETS_AT_ONCE, KeyBytes, Query, ReadState, Select, SpaceEstimate};
pub(crate) use sstable::{Content, Form, SectionUsage, Slice, SliceKeys, span, word_of};
pub use sstable::{FileInfo, Filter};
pub use store::BackupStats;
pub(crate) use store::{Alteration, Store, Workers};
pub use strategy::{
    Adaptive, Fifo, Job, LAST_LEVEL, LazyLeveling, Leveled, Plan, Shape, SizeTiered, Strategy,
    Target, TimeWindow, Unified,
};
pub(crate) use strategy::{discards, spec_of};
pub(crate) use version_set::Definition;
pub use wal::Durability;
pub(crate) use wal::{Destination, TableId};
pub(crate) use write::{
    ConditionalWrite, IndexMaintainer, Isolation, TxnMode, WriteOptions, WriteTxn,
};
#[cfg(feature = "cql")]
pub(crate) use write::{Stamping, Syncer};
