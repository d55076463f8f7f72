//! Append-only memory. One writer appends while readers borrow what is already there, without a
//! lock, since bytes never move or change.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::memory::Zeroed;
use crate::prefetch::{prefetch_after, prefetch_lines};

const ALIGN: usize = 8;
const PREFETCH_DISTANCE: usize = 1024;
/// Each chunk is twice the one before, so an idle table costs little and an address is 32 bits.
const FIRST_CHUNK_BYTES: usize = 4096;
const CHUNKS: usize = 23;

/// Where something was appended. Later appends have higher addresses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address(pub u32);

impl Address {
    /// Where so many bytes that were appended here end.
    pub fn after(self, bytes: usize) -> Self {
        Self(self.0 + bytes.div_ceil(ALIGN) as u32)
    }
}

#[derive(Default)]
pub(super) struct Arena {
    chunks: [OnceLock<Chunk>; CHUNKS],
}

struct Chunk {
    /// It is reached only through its start, since a slice of all of it would take in bytes that are being written.
    memory: Zeroed<u8>,
    /// The bytes below this are final.
    filled: AtomicUsize,
}

impl Chunk {
    fn new(bytes: usize) -> Self {
        Self { memory: Zeroed::new(bytes), filled: AtomicUsize::new(0) }
    }
}

/// The chunk that holds an offset, and where that chunk begins.
#[inline]
fn locate(offset: usize) -> (usize, usize) {
    let index = (offset / FIRST_CHUNK_BYTES + 1).ilog2() as usize;
    (index, (FIRST_CHUNK_BYTES << index) - FIRST_CHUNK_BYTES)
}

impl Arena {
    pub fn empty() -> &'static Self {
        static EMPTY: Arena = Arena { chunks: [const { OnceLock::new() }; CHUNKS] };
        &EMPTY
    }

    /// What was appended at `address`, and whatever follows it in the same chunk.
    #[inline]
    pub fn bytes_from(&self, address: Address) -> &[u8] {
        let offset = address.0 as usize * ALIGN;
        let (index, chunk_start) = locate(offset);
        let Some(chunk) = self.chunks[index].get() else { return &[] };
        // SAFETY: the bytes below `filled` are initialised, inside the chunk, and never written again.
        let filled = unsafe {
            std::slice::from_raw_parts(chunk.memory.start().as_ptr(), chunk.filled.load(Acquire))
        };
        &filled[offset - chunk_start..]
    }

    /// The first address that is in use from `start` up to `end`. A chunk's end may be unused.
    pub fn first_from(&self, mut start: Address, end: Address) -> Option<Address> {
        while start < end && self.bytes_from(start).is_empty() {
            let (index, chunk_start) = locate(start.0 as usize * ALIGN);
            start = Address(0).after(chunk_start + (FIRST_CHUNK_BYTES << index));
        }
        (start < end).then_some(start)
    }

    /// Starts to load the first `lines` of what was appended at `address`.
    #[inline]
    pub fn prefetch(&self, address: Address, lines: usize) {
        prefetch_lines(self.bytes_from(address), lines);
    }
}

/// The right to append to an arena. There is one for each.
#[derive(Default)]
pub(super) struct Appender {
    arena: Arc<Arena>,
    offset: usize,
}

impl Appender {
    pub fn arena(&self) -> &Arc<Arena> {
        &self.arena
    }

    /// Above every address so far, and not above any to come.
    pub fn end(&self) -> Address {
        Address((self.offset / ALIGN) as u32)
    }

    /// Starts again in the same memory, unless a reader still has that.
    pub fn clear(&mut self) {
        let Some(arena) = Arc::get_mut(&mut self.arena) else { return *self = Self::default() };
        let chunks = arena.chunks.iter_mut().filter_map(OnceLock::get_mut);
        chunks.for_each(|chunk| *chunk.filled.get_mut() = 0);
        self.offset = 0;
    }

    #[inline(always)]
    pub fn append<const N: usize>(&mut self, parts: [&[u8]; N]) -> Address {
        let len = parts.iter().map(|part| part.len()).sum::<usize>().next_multiple_of(ALIGN);
        let (mut index, mut chunk_start) = locate(self.offset);
        while self.offset - chunk_start + len > FIRST_CHUNK_BYTES << index {
            chunk_start += FIRST_CHUNK_BYTES << index;
            index += 1;
            self.offset = chunk_start;
        }
        let chunk = self.arena.chunks[index].get_or_init(|| Chunk::new(FIRST_CHUNK_BYTES << index));
        let mut at = self.offset - chunk_start;
        debug_assert_eq!(at, chunk.filled.load(Relaxed));
        let (address, filled) = (self.end(), at + len);
        for part in parts {
            // SAFETY: the loop above left room for all parts. They go above `filled`, where no
            // reader looks and no `part` can lie, and `&mut self` excludes any other writer.
            unsafe {
                chunk
                    .memory
                    .start()
                    .add(at)
                    .as_ptr()
                    .copy_from_nonoverlapping(part.as_ptr(), part.len())
            };
            at += part.len();
        }
        chunk.filled.store(filled, Release);
        self.offset += len;
        // Without this, the next commit's unlock would wait for its entry's cache lines to arrive.
        prefetch_after(chunk.memory.start().as_ptr().wrapping_add(filled + PREFETCH_DISTANCE), len);
        address
    }
}
