//! What all SSTables of a database share: a bounded cache of blocks, and a few descriptors.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use foldhash::fast::FixedState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{UnitWeighter, Weighter};

use super::bloom::ClassicShard;
use super::columnar::Symbols;
use super::fetch::HotFiles;
use super::frame::Kind;
use super::wide_rows::WideRow;
use crate::error::Result;
use crate::threading::LeafMutex;
use crate::vfs::{Directory, File, FileName, FileNumber, Mapping};

/// A mapped file needs no descriptor, so this matters only where reads do not use mappings.
const MAX_DESCRIPTORS: usize = 512;
/// Idle descriptors must never leave the process without one for the next file.
const SHARE_OF_DESCRIPTORS: usize = 8;
/// The cache's own memory for each entry, and the allocator's.
const ENTRY_OVERHEAD: u64 = 160;

/// A file and an offset in it.
pub(super) type BlockKey = (FileNumber, u64);

#[derive(Clone)]
pub(super) enum Cached {
    Block(Kind, Arc<[u8]>),
    Symbols(Arc<Symbols>),
    ClassicShard(Arc<ClassicShard>),
    WideRow(Arc<WideRow>),
}

#[derive(Clone)]
pub(super) struct ByBytes;

impl Weighter<BlockKey, Cached> for ByBytes {
    fn weight(&self, _: &BlockKey, cached: &Cached) -> u64 {
        match cached {
            Cached::Block(_, bytes) => ENTRY_OVERHEAD + bytes.len() as u64,
            Cached::WideRow(row) => 2 * ENTRY_OVERHEAD + row.key.len() as u64,
            Cached::Symbols(_) => ENTRY_OVERHEAD + size_of::<Symbols>() as u64,
            Cached::ClassicShard(shard) => ENTRY_OVERHEAD + shard.as_slice().len() as u64,
        }
    }
}

pub(crate) struct BlockCache {
    pub directory: Directory,
    /// Whether files are read through their mappings, if they have any.
    pub(super) mapped_reads: bool,
    /// Blocks that cannot be used where they lie: compressed ones, and all without mappings.
    pub(super) blocks: Cache<BlockKey, Cached, ByBytes, FixedState>,
    descriptors: Cache<FileNumber, Arc<File>, UnitWeighter, FixedState>,
    /// All members of a compound file share its mapping.
    compound_mappings: LeafMutex<BTreeMap<FileNumber, Weak<Mapping>>>,
    budget: u64,
    pub(super) hot_files: HotFiles,
    reserved: LeafMutex<Reserved>,
}

/// What comes out of the cache's share of the memory.
#[derive(Default)]
struct Reserved {
    /// What open SSTables keep.
    resident: u64,
    lent: u64,
}

/// Memory that the cache does without, until this is dropped.
pub(crate) struct Reservation {
    cache: Arc<BlockCache>,
    bytes: usize,
}

impl BlockCache {
    pub fn new(directory: Directory, budget: u64, memory_budget: u64, mapped_reads: bool) -> Self {
        let hasher = FixedState::default;
        let entries = (budget / 4096).max(1) as usize;
        let blocks = Cache::with(entries, budget, ByBytes, hasher(), DefaultLifecycle::default());
        let kept = (directory.descriptor_limit() / SHARE_OF_DESCRIPTORS).clamp(2, MAX_DESCRIPTORS);
        let descriptors =
            Cache::with(kept, kept as u64, UnitWeighter, hasher(), DefaultLifecycle::default());
        Self {
            directory,
            mapped_reads,
            blocks,
            descriptors,
            compound_mappings: LeafMutex::default(),
            budget,
            hot_files: HotFiles::new(memory_budget),
            reserved: LeafMutex::default(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.blocks.weight() + self.reserved.lock().resident
    }

    /// Removes a file that no reader holds any more.
    pub fn discard(&self, number: FileNumber) {
        self.descriptors.remove(&number);
        self.compound_mappings.lock().remove(&number);
        self.directory.discard(FileName::SsTable(number));
    }

    pub(super) fn descriptor(&self, number: FileNumber) -> Result<Arc<File>> {
        let open = || self.directory.open(FileName::SsTable(number)).map(Arc::new);
        self.descriptors.get_or_insert_with(&number, open)
    }

    pub(super) fn compound_mapping(&self, number: FileNumber, file: &File) -> Option<Arc<Mapping>> {
        let shared = self.compound_mappings.lock().get(&number).and_then(Weak::upgrade);
        let share = |map: &_| _ = self.compound_mappings.lock().insert(number, Arc::downgrade(map));
        shared.or_else(|| file.map().inspect(share))
    }

    /// Notes the memory that an open SSTable keeps, or with a negative number no longer does.
    pub(super) fn change_resident(&self, change: i64) {
        let mut reserved = self.reserved.lock();
        reserved.resident = reserved.resident.saturating_add_signed(change);
        self.make_room_for(&reserved);
    }

    /// As [`change_resident`](Self::change_resident) for a piece of an index or a filter, unless half of the
    /// memory is so taken. Returns whether it was not.
    pub(super) fn try_pin(&self, bytes: usize) -> bool {
        let mut reserved = self.reserved.lock();
        let fits = reserved.resident + bytes as u64 <= self.budget / 2;
        if fits {
            reserved.resident += bytes as u64;
            self.make_room_for(&reserved);
        }
        fits
    }

    fn make_room_for(&self, reserved: &Reserved) {
        let left = self.budget.saturating_sub(reserved.resident + reserved.lent);
        self.blocks.set_capacity(left.max(self.budget / 8));
    }
}

impl Reservation {
    pub fn new(cache: Arc<BlockCache>) -> Self {
        Self { cache, bytes: 0 }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Borrows `step` more, unless all loans together would pass `limit`, and says whether it did. The
    /// first step is never refused, so that no borrower has to wait for another.
    pub fn grow(&mut self, step: usize, limit: usize) -> bool {
        let mut reserved = self.cache.reserved.lock();
        let may_grow = self.bytes == 0 || reserved.lent + step as u64 <= limit as u64;
        if may_grow {
            self.bytes += step;
            reserved.lent += step as u64;
            self.cache.make_room_for(&reserved);
        }
        may_grow
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut reserved = self.cache.reserved.lock();
        reserved.lent -= self.bytes as u64;
        self.cache.make_room_for(&reserved);
    }
}
