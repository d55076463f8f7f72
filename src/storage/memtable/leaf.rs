//! A leaf of an ordered set: a ring of handles in order, and one word that describes it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::handle::Handle;
use super::pool::Pool;

pub(super) const LEAF_HANDLES: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Leaf<'a> {
    ring: &'a [AtomicU64],
    /// Where the ring lies in the pool.
    offset: u32,
    start: u8,
    len: u8,
    /// Rises before and after handles move within the ring, so it is odd while they do.
    moves: u8,
}

impl<'a> Leaf<'a> {
    /// `capacity` is a power of two.
    pub fn new(pool: &'a Pool<AtomicU64>, used: &mut usize, capacity: usize) -> Self {
        let offset = pool.allocate(used, capacity * Handle::WORDS);
        let ring = pool.get(offset, capacity * Handle::WORDS);
        Self { ring, offset: offset as u32, start: 0, len: 0, moves: 0 }
    }

    #[inline(always)]
    pub fn load(pool: &'a Pool<AtomicU64>, word: &AtomicU64) -> Self {
        let word = word.load(Acquire);
        let [moves, len, start, capacity] = (word as u32).to_le_bytes();
        let offset = (word >> 32) as u32;
        let ring = pool.get(offset as usize, usize::from(capacity) * Handle::WORDS);
        Self { ring, offset, start, len, moves }
    }

    #[inline(always)]
    pub fn store(self, word: &AtomicU64) {
        let low = u32::from_le_bytes([self.moves, self.len, self.start, self.capacity() as u8]);
        word.store(u64::from(self.offset) << 32 | u64::from(low), Release);
    }

    /// Whether what has been read of it since it was loaded from `word` is right. A handle that has been added at
    /// either end does no harm. The count cannot come round, since a leaf splits before that.
    #[inline(always)]
    pub fn has_stood_still(self, word: &AtomicU64) -> bool {
        self.moves.is_multiple_of(2) && word.load(Acquire) as u8 == self.moves
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len.into()
    }

    #[inline(always)]
    pub fn capacity(self) -> usize {
        self.ring.len() / Handle::WORDS
    }

    #[inline(always)]
    fn words(self, index: usize) -> &'a [AtomicU64] {
        let place = (usize::from(self.start) + index) & (self.capacity() - 1);
        &self.ring[place * Handle::WORDS..][..Handle::WORDS]
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Handle {
        Handle::load(self.words(index))
    }

    #[inline(always)]
    pub fn set(self, index: usize, handle: Handle) {
        handle.store(self.words(index));
    }

    /// For a leaf that no reader has yet.
    pub fn filled(mut self, handles: impl IntoIterator<Item = Handle>) -> Self {
        for handle in handles {
            self.set(self.len(), handle);
            self.len += 1;
        }
        self
    }

    /// For the larger ring that takes the place of `old`.
    pub fn counting_on_from(self, old: Self) -> Self {
        Self { moves: old.moves, ..self }
    }

    pub fn truncated(self, len: usize) -> Self {
        Self { len: len as u8, ..self }
    }

    /// There must be room. `word` is where it was loaded from.
    #[inline(always)]
    pub fn insert(mut self, word: &AtomicU64, index: usize, handle: Handle) {
        let len = self.len();
        if index != 0 && index != len {
            Self { moves: self.moves.wrapping_add(1), ..self }.store(word);
            self.moves = self.moves.wrapping_add(2);
        }
        if index < len / 2 || index == 0 {
            self.start = self.start.wrapping_sub(1);
            (0..index).for_each(|at| self.set(at, self.get(at + 1)));
        } else {
            (index..len).rev().for_each(|at| self.set(at + 1, self.get(at)));
        }
        self.set(index, handle);
        self.len += 1;
        self.store(word);
    }
}
