//! Zeroed memory for a memtable.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::vfs::pages;

/// From this size it is mapped: its unused end then costs nothing, and the system gets it all back
/// after a flush. An allocator would keep it, beside the next memtable set's pieces of other sizes. Huge
/// pages then spare a large memtable most of its page faults.
const MAPPED_BYTES: usize = 32 << 10;

pub(super) enum Memory {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

impl Memory {
    pub fn zeroed(bytes: usize) -> Self {
        let map = (bytes >= MAPPED_BYTES).then(|| pages::anonymous(bytes)).flatten();
        map.map_or_else(|| Self::Heap(vec![0; bytes]), Self::Mapped)
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

impl DerefMut for Memory {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}
