//! How a B-tree is opened.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::page::PageSize;
use super::{BTree, REMEDY};
use crate::error::{Error, Result};
use crate::storage::Sizes;
use crate::storage::raw::wal::Durability;
use crate::vfs::{Directory, OsVfs, Vfs};

/// Makes a key's new value from its old one, if it has one, and the operand of a
/// [`merge`](BTree::merge). Recovery calls it again, so it must depend on nothing else.
pub(crate) type Merger = fn(Option<&[u8]>, &[u8]) -> Result<Vec<u8>>;

/// Settings for opening a [`BTree`]. Their defaults are the engine's.
#[derive(Debug, Clone)]
#[must_use = "options do nothing until `open`"]
pub struct BTreeOptions {
    pub(crate) memory_budget: usize,
    pub(crate) log_bytes: Option<usize>,
    pub(crate) first_segment_bytes: usize,
    pub(crate) page_bytes: usize,
    pub(crate) durability: Durability,
    /// `None` starts no thread.
    pub(crate) sync_interval: Option<Duration>,
    pub(crate) merger: Option<Merger>,
}

impl Default for BTreeOptions {
    fn default() -> Self {
        Self {
            memory_budget: 256 << 20,
            log_bytes: None,
            first_segment_bytes: 64 << 10,
            page_bytes: 4096,
            durability: Durability::default(),
            sync_interval: Some(Duration::from_secs(1)),
            merger: None,
        }
    }
}

impl BTreeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes that the cache of pages may take: 256 MiB by default.
    pub fn memory_budget(self, memory_budget: usize) -> Self {
        Self { memory_budget, ..self }
    }

    /// How large the log may grow before a checkpoint. By default it is the most that the engine
    /// has to replay under the same budget: two generations of memtables.
    #[cfg(feature = "sim")]
    pub(crate) fn log_bytes(self, bytes: usize) -> Self {
        Self { log_bytes: Some(bytes), ..self }
    }

    /// The size of a new tree's pages: a power of two from 256 bytes to 32 KiB, and 4 KiB by
    /// default. A key may take a quarter of it.
    #[cfg(feature = "sim")]
    pub(crate) fn page_bytes(self, page_bytes: usize) -> Self {
        Self { page_bytes, ..self }
    }

    /// What a write has survived when it returns. The log is also synced each second.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// What [`BTree::merge`] does. A tree that has used it needs the same one to recover.
    pub(crate) fn merger(self, merger: Merger) -> Self {
        Self { merger: Some(merger), ..self }
    }

    /// Opens the tree in a directory. It is created if the directory is missing or empty, and
    /// recovered if it was not closed.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotADatabase`](crate::ErrorKind::NotADatabase) if the directory holds other
    /// files, and [`ErrorKind::InUse`](crate::ErrorKind::InUse) if the tree is open already.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<BTree> {
        self.open_on(Arc::new(OsVfs { memory_maps: true }), path.as_ref())
    }

    pub(crate) fn open_on(&self, vfs: Arc<dyn Vfs>, path: &Path) -> Result<BTree> {
        if !PageSize(self.page_bytes).is_valid() {
            return Err(Error::invalid(format_args!(
                "a page size of {} bytes is not a power of two from 256 to 32,768",
                self.page_bytes
            )));
        }
        BTree::recover(Directory::create_if_missing(vfs, path)?, self.clone())
            .map_err(|error| error.beyond_repair(REMEDY))
    }

    pub(crate) fn log_limit(&self) -> usize {
        self.log_bytes.unwrap_or(2 * Sizes::for_budget(self.memory_budget).write_buffer_bytes)
    }
}
