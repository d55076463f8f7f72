//! A hash table from partitions to their numbers. It is our own, since a write must be able to ask for
//! its one cache line long before it takes any lock.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::Memory;
use crate::prefetch::prefetch_address;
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
        Self { memory: Memory::zeroed(FIRST_SLOTS * size_of::<Slot>()), used: 0 }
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
        let mut larger = Memory::zeroed(2 * self.memory.len());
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

/// Where the slots of a table's active memtable lay at the last write. A stale one only wastes a prefetch.
#[derive(Default)]
pub(crate) struct Whereabouts {
    address: AtomicUsize,
    slots: AtomicUsize,
}

impl Whereabouts {
    #[inline]
    pub(super) fn note(&self, Slots { memory, .. }: &Slots) {
        let now = (memory.as_ptr().addr(), memory.len() / size_of::<Slot>());
        // Storing each time would take the line from the other writers.
        if (self.address.load(Relaxed), self.slots.load(Relaxed)) != now {
            self.address.store(now.0, Relaxed);
            self.slots.store(now.1, Relaxed);
        }
    }

    /// Starts to load what a write to `partition` will need first.
    #[inline]
    pub fn prefetch(&self, partition: &[u8]) {
        let at = home(KeyHash::of(partition).0 as u32, self.slots.load(Relaxed));
        let address = self.address.load(Relaxed).wrapping_add(at * size_of::<Slot>());
        // A probe may run into the next line.
        for ahead in [0, 3 * size_of::<Slot>()] {
            prefetch_address(std::ptr::without_provenance(address.wrapping_add(ahead)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_found_through_collisions_wraps_and_growth_until_it_is_cleared() {
        // Few distinct hashes, of which some have their home in the last slot.
        let hash = |number: u32| KeyHash(u64::from(u32::MAX - number % 7 * (u32::MAX / 7)));
        let find = |slots: &Slots, n: u32| slots.find(hash(n), |found| found == n as usize);
        let mut slots = Slots::default();
        for _ in 0..2 {
            for number in 0..500 {
                assert_eq!(find(&slots, number), None);
                slots.insert(hash(number), number);
            }
            assert!((0..500).all(|number| find(&slots, number) == Some(number as usize)));
            slots.clear();
        }
    }
}
