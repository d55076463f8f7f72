//! An array of atomics that grows and never moves, so that readers need no lock.

use std::sync::OnceLock;

use bytemuck::Zeroable;

use super::memory::Zeroed;

/// Each chunk is twice the one before, and together they take any 32-bit index.
const FIRST_CHUNK: usize = 64;
const CHUNKS: usize = 27;

pub(super) struct Pool<T>([OnceLock<Zeroed<T>>; CHUNKS]);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self([const { OnceLock::new() }; CHUNKS])
    }
}

/// The chunk that holds an index, and where that chunk begins.
#[inline(always)]
fn locate(index: usize) -> (usize, usize) {
    let chunk = (index / FIRST_CHUNK + 1).ilog2() as usize;
    (chunk, (FIRST_CHUNK << chunk) - FIRST_CHUNK)
}

impl<T: Zeroable> Pool<T> {
    /// Items that were allocated together.
    #[inline(always)]
    pub fn get(&self, start: usize, len: usize) -> &[T] {
        let (chunk, chunk_start) = locate(start);
        &self.0[chunk].get().map_or(&[][..], |items| items)[start - chunk_start..][..len]
    }

    /// Returns where `len` items begin, which may hold anything. `used` is the writer's count of the items so far.
    #[inline]
    pub fn allocate(&self, used: &mut usize, len: usize) -> usize {
        let (mut chunk, mut chunk_start) = locate(*used);
        while *used - chunk_start + len > FIRST_CHUNK << chunk {
            chunk_start += FIRST_CHUNK << chunk;
            chunk += 1;
            *used = chunk_start;
        }
        self.0[chunk].get_or_init(|| Zeroed::new(FIRST_CHUNK << chunk));
        std::mem::replace(used, *used + len)
    }
}
