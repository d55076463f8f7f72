//! The B-tree's counters, by the engine's definitions.

use crate::stats::ReadStats;

/// What a [`BTree`](super::BTree) has done since it was opened, and what it keeps on disk.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stats {
    /// What the caller wrote: the key once for each write, plus the value.
    pub user_bytes: u64,
    /// Written to the log.
    pub log_bytes: u64,
    /// Written as pages, to make room in the cache.
    pub eviction_bytes: u64,
    /// Written as pages, by checkpoints.
    pub checkpoint_bytes: u64,
    /// Written to the head, which is the B-tree's manifest.
    pub head_bytes: u64,
    /// How many checkpoints there have been.
    pub checkpoints: u64,
    /// The work of gets and scans. A block is a leaf or an overflow page, cached or not. Branches
    /// do not count, as the engine's index blocks do not. The tree is one run, and has no filter.
    pub reads: ReadStats,
    /// The size of all files: the pages, the log, which is allocated ahead, and the head.
    pub disk_bytes: u64,
    /// The most that has been on disk.
    pub peak_disk_bytes: u64,
    /// The size of a page.
    pub page_bytes: u64,
    /// The pages on each level, from the leaves to the root. Its length is the tree's height.
    pub level_pages: Vec<u64>,
    /// The pages that hold long values.
    pub overflow_pages: u64,
}
