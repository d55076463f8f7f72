//! What an ordered set holds of an arena entry, and how a key is compared with that.

use std::cmp::Ordering;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::arena::Address;
use crate::row::{abbreviate, compare};

/// An entry's address behind the first 12 bytes of its key, which settle most comparisons without
/// a visit to the arena.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(u128);

impl Handle {
    pub const WORDS: usize = 2;

    #[inline]
    pub fn new(key: &[u8], address: Address) -> Self {
        let rest = key.get(8..).map_or(0, |rest| match rest.first_chunk() {
            Some(&four) => u32::from_be_bytes(four),
            None => rest.iter().zip([24, 16, 8]).map(|(&byte, up)| u32::from(byte) << up).sum(),
        });
        let head = u128::from(abbreviate(key)) << 64 | u128::from(rest) << 32;
        Self(head | u128::from(address.0))
    }

    /// Beside a store the two words may be of two handles, but the address is always one that was stored.
    #[inline(always)]
    pub fn load(words: &[AtomicU64]) -> Self {
        Self(u128::from(words[0].load(Acquire)) << 64 | u128::from(words[1].load(Acquire)))
    }

    #[inline(always)]
    pub fn store(self, words: &[AtomicU64]) {
        words[0].store((self.0 >> 64) as u64, Release);
        words[1].store(self.0 as u64, Release);
    }

    #[inline]
    pub fn address(self) -> Address {
        Address(self.0 as u32)
    }

    #[inline]
    pub fn head(self) -> u128 {
        self.0 >> 32
    }
}

/// A key to search for, and the way from an address to the key that it is compared with.
pub(super) struct Probe<'k, F> {
    head: u128,
    key: &'k [u8],
    key_at: F,
}

impl<'k, 'a, F: Fn(Address) -> &'a [u8]> Probe<'k, F> {
    #[inline]
    pub fn new(key: &'k [u8], key_at: F) -> Self {
        Self { head: Handle::new(key, Address::default()).head(), key, key_at }
    }

    /// How the key of `handle` compares with ours.
    #[inline(always)]
    pub fn order_of(&self, handle: Handle) -> Ordering {
        let by_key = || compare((self.key_at)(handle.address()), self.key);
        handle.head().cmp(&self.head).then_with(by_key)
    }

    /// How many of `len` handles in order lie below our key, and the next one if it is equal.
    #[inline(always)]
    pub fn search(&self, len: usize, at: impl Fn(usize) -> Handle) -> (usize, Option<Handle>) {
        let (mut low, mut high) = (0, len);
        while low < high {
            let middle = low.midpoint(high);
            let handle = at(middle);
            let order = self.order_of(handle);
            if order.is_eq() {
                return (middle, Some(handle));
            }
            (low, high) =
                std::hint::select_unpredictable(order.is_lt(), (middle + 1, high), (low, middle));
        }
        (low, None)
    }
}
