//! A hash table from partitions to their numbers. It is our own, since a write must be able to ask for
//! its one cache line long before it takes any lock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::memory::{Memory, zeroed};
use crate::prefetch::{LINE_BYTES, prefetch_address};
use crate::row::KeyHash;

const FIRST_SLOTS: usize = 16;
const FREE: Slot = [0; 8];

/// Half of the hash, which spares most comparisons, and a rehash, the keys. Then the number, from 1.
type Slot = [u8; 8];

/// Probed linearly, and at most five eighths full.
pub(super) struct Slots {
    memory: Memory,
    used: usize,
}

impl Default for Slots {
    fn default() -> Self {
        Self { memory: zeroed(FIRST_SLOTS * size_of::<Slot>()), used: 0 }
    }
}

#[inline(always)]
fn half_in(slot: Slot) -> u32 {
    (u64::from_ne_bytes(slot) >> 32) as u32
}

/// It rises with `half`, so that a rehash goes through both tables in order.
#[inline(always)]
fn home(half: u32, slots: usize) -> usize {
    ((u64::from(half) * slots as u64) >> 32) as usize
}

impl Slots {
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        let (slots, _) = self.memory.as_chunks();
        let mut at = home(hash.0 as u32, slots.len());
        loop {
            let number = (u64::from_ne_bytes(slots[at]) as u32).checked_sub(1)? as usize;
            if half_in(slots[at]) == hash.0 as u32 && is_it(number) {
                return Some(number);
            }
            at = (at + 1) & (slots.len() - 1);
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, hash: KeyHash, number: u32) {
        self.used += 1;
        if 8 * self.used * size_of::<Slot>() > 5 * self.memory.len() {
            self.grow();
        }
        place(&mut self.memory, (hash.0 << 32 | u64::from(number + 1)).to_ne_bytes());
    }

    pub fn clear(&mut self) {
        self.memory.fill(0);
        self.used = 0;
    }

    #[cold]
    fn grow(&mut self) {
        let mut larger = zeroed(2 * self.memory.len());
        let used = self.memory.as_chunks().0.iter().filter(|&&slot| slot != FREE);
        used.for_each(|&slot| place(&mut larger, slot));
        self.memory = larger;
    }
}

#[inline(always)]
fn place(memory: &mut [u8], slot: Slot) {
    let (slots, _) = memory.as_chunks_mut();
    let mut at = home(half_in(slot), slots.len());
    while slots[at] != FREE {
        at = (at + 1) & (slots.len() - 1);
    }
    slots[at] = slot;
}

/// The cache line at which the slots of a table's active memtable began at the last write, plus the logarithm
/// of their number. A stale hint only wastes a prefetch.
#[derive(Default)]
pub(crate) struct PrefetchHint(AtomicUsize);

impl PrefetchHint {
    #[inline]
    pub(super) fn publish(&self, Slots { memory, .. }: &Slots) {
        let slots = memory.as_chunks::<8>().0;
        let hint = slots.as_ptr().addr() / LINE_BYTES * LINE_BYTES + slots.len().ilog2() as usize;
        // Storing each time would take the line from the other writers.
        if self.0.load(Relaxed) != hint {
            self.0.store(hint, Relaxed);
        }
    }

    /// Starts to load the slot of `partition`, and the next line if a probe may run into that.
    #[inline]
    pub fn prefetch(&self, partition: &[u8]) {
        let hint = self.0.load(Relaxed);
        let at = home(KeyHash::of(partition).0 as u32, 1 << (hint % LINE_BYTES));
        let slots = std::ptr::without_provenance::<Slot>(hint - hint % LINE_BYTES);
        [at, at + 3].into_iter().for_each(|at| prefetch_address(slots.wrapping_add(at).cast()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_found_through_collisions_wraps_and_growth() {
        // Few distinct hashes, of which some have their home in the last slot.
        let hash = |number: u32| KeyHash(u64::from(u32::MAX - number % 7 * (u32::MAX / 7)));
        let find = |slots: &Slots, n: u32| slots.find(hash(n), |found| found == n as usize);
        let mut slots = Slots::default();
        for number in 0..500 {
            assert_eq!(find(&slots, number), None);
            slots.insert(hash(number), number);
        }
        assert!((0..500).all(|number| find(&slots, number) == Some(number as usize)));
    }
}
