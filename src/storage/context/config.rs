//! What a database is opened with.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::Clock;
use crate::row::WIDE_ROW_BYTES;
use crate::storage::manifest::{Compression, Settings};
use crate::storage::read::ReadSizes;
use crate::storage::rewrite::CompoundSizes;
use crate::storage::sstable::{Columns, Format};
use crate::storage::wal::Durability;

#[derive(Clone)]
pub(crate) struct Config {
    pub create_if_missing: bool,
    pub read_only: bool,
    pub durability: Durability,
    pub sync_interval: Duration,
    pub clock: Arc<dyn Clock>,
    pub memory_budget: usize,
    pub mapped_reads: bool,
    pub sizes: Sizes,
    /// Without threads, background work happens only in `Store::step`, so that a seed replays a run.
    pub threads: bool,
    /// How many may flush and compact at once.
    pub most_threads: usize,
    /// How long a write or a transaction waits for another thread's transaction.
    pub lock_timeout: Option<Duration>,
}

/// How the memory budget is spent, and the sizes that follow from it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// Of one memtable set. Two are in memory at most: one that fills and one that is flushed.
    pub write_buffer_bytes: usize,
    pub cache_bytes: usize,
    pub reads: ReadSizes,
    pub file_bytes: u64,
    pub compound: CompoundSizes,
    pub block_bytes: u16,
    /// Whether blocks become columns even where that gains nothing, as in the few rows of a simulation.
    pub always_columns: bool,
}

impl Sizes {
    /// How a table's files are written while it has room for plain ones.
    pub fn format(self, settings: &Settings) -> Format {
        let columns = match settings.compression {
            Compression::Never => Columns::Never,
            _ if self.always_columns => Columns::Always,
            _ => Columns::WhereSmaller,
        };
        let compress = settings.compression == Compression::Always;
        Format { compress, ..Format::new(self.block_bytes, columns, settings.filter) }
    }

    /// What a commit may log for indexes and views. With more it is written as SSTables, since it would hold the
    /// commit lock for long.
    pub fn logged_index_bytes(self) -> usize {
        (self.write_buffer_bytes / 2).min(4 << 20)
    }

    pub fn for_budget(budget: usize) -> Self {
        let write_buffer_bytes = (budget / 4).min(512 << 20);
        let file_bytes = write_buffer_bytes.min(64 << 20) as u64;
        Self {
            write_buffer_bytes,
            // An eighth is left for the buffers of a flush and a compaction.
            cache_bytes: budget - 2 * write_buffer_bytes - write_buffer_bytes / 2,
            reads: ReadSizes {
                dead_range_bytes: (budget / 16).max(1 << 20),
                wide_row_bytes: WIDE_ROW_BYTES,
            },
            file_bytes,
            compound: CompoundSizes {
                least_members: 16,
                member_bytes: file_bytes / 64,
                file_bytes: file_bytes / 16,
            },
            block_bytes: 4096,
            always_columns: false,
        }
    }
}
