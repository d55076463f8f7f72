//! What all SSTables of a database share: a bounded cache of blocks, and a few descriptors.

use std::sync::Arc;

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{UnitWeighter, Weighter};

use super::filter::ClassicShard;
use crate::error::Result;
use crate::vfs::{Directory, File, FileName, FileNumber};

/// A mapped file needs no descriptor, so this matters only without mappings.
const MAX_DESCRIPTORS: usize = 32;
/// Idle descriptors must never leave the process without one for the next file.
const SHARE_OF_DESCRIPTORS: usize = 8;
/// The cache's own memory for each entry, and the allocator's.
const ENTRY_OVERHEAD: u64 = 160;

/// A file and an offset in it.
pub(super) type BlockKey = (FileNumber, u64);

#[derive(Clone)]
pub(super) enum Cached {
    Block(Arc<[u8]>),
    ClassicShard(Arc<ClassicShard>),
}

#[derive(Clone)]
pub(super) struct ByBytes;

impl Weighter<BlockKey, Cached> for ByBytes {
    fn weight(&self, _: &BlockKey, cached: &Cached) -> u64 {
        ENTRY_OVERHEAD
            + match cached {
                Cached::Block(bytes) => bytes.len() as u64,
                Cached::ClassicShard(shard) => shard.as_slice().len() as u64,
            }
    }
}

pub(crate) struct Shelf {
    pub directory: Directory,
    /// Blocks that cannot be used where they lie: compressed ones, and all without mappings.
    pub(super) blocks: Cache<BlockKey, Cached, ByBytes, FixedState>,
    descriptors: Cache<FileNumber, Arc<File>, UnitWeighter, FixedState>,
    budget: u64,
    /// What open SSTables keep in memory. It comes out of the cache's share.
    resident: Mutex<u64>,
}

impl Shelf {
    pub fn new(directory: Directory, budget: u64) -> Self {
        let hasher = FixedState::default;
        let entries = (budget / 4096).max(1) as usize;
        let blocks = Cache::with(entries, budget, ByBytes, hasher(), DefaultLifecycle::default());
        let kept = (directory.descriptor_limit() / SHARE_OF_DESCRIPTORS).clamp(2, MAX_DESCRIPTORS);
        let descriptors =
            Cache::with(kept, kept as u64, UnitWeighter, hasher(), DefaultLifecycle::default());
        Self { directory, blocks, descriptors, budget, resident: Mutex::new(0) }
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.weight() + *self.resident.lock()
    }

    /// Removes a file that no reader holds any more.
    pub fn discard(&self, number: FileNumber) {
        self.descriptors.remove(&number);
        self.directory.discard(FileName::SsTable(number));
    }

    pub(super) fn descriptor(&self, number: FileNumber) -> Result<Arc<File>> {
        self.descriptors.get_or_insert_with(&number, || {
            self.directory.open(FileName::SsTable(number)).map(Arc::new)
        })
    }

    pub(super) fn change_resident(&self, change: i64) {
        let mut resident = self.resident.lock();
        *resident = resident.saturating_add_signed(change);
        self.blocks.set_capacity(self.budget.saturating_sub(*resident).max(self.budget / 8));
    }
}
