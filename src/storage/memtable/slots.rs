//! A hash table from partitions to their numbers, for one writer and any readers. It is our own, since a write
//! must be able to ask for its one cache line long before it takes any lock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::memory::Zeroed;
use crate::prefetch::{LINE_BYTES, prefetch_address};
use crate::row::KeyHash;

const FIRST_SLOTS: usize = 16;
const TABLES: usize = 28;
const FREE: u64 = 0;

/// Half of the hash, which spares most comparisons, and a rehash, the keys. Then the number, from 1.
type Slot = AtomicU64;

/// Probed linearly, and at most five eighths full.
#[derive(Default)]
pub(super) struct Slots {
    /// Each is twice the one before. Those that were outgrown stay, since a reader may be in one.
    tables: [OnceLock<Zeroed<Slot>>; TABLES],
    current: AtomicUsize,
}

#[inline(always)]
fn half_in(slot: u64) -> u32 {
    (slot >> 32) as u32
}

/// It rises with `half`, so that a rehash goes through both tables in order.
#[inline(always)]
fn home(half: u32, slots: usize) -> usize {
    ((u64::from(half) * slots as u64) >> 32) as usize
}

impl Slots {
    #[inline(always)]
    fn table(&self) -> &[Slot] {
        self.tables[self.current.load(Acquire)].get().map_or(&[], |slots| slots)
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        let slots = self.table();
        let mut at = home(hash.0 as u32, slots.len());
        loop {
            let slot = slots.get(at)?.load(Acquire);
            let number = (slot as u32).checked_sub(1)? as usize;
            if half_in(slot) == hash.0 as u32 && is_it(number) {
                return Some(number);
            }
            at = (at + 1) & (slots.len() - 1);
        }
    }

    /// Numbers must come in order, from 0.
    #[inline(always)]
    pub fn insert(&self, hash: KeyHash, number: usize) {
        let mut slots = self.table();
        if 8 * (number + 1) > 5 * slots.len() {
            slots = self.grow();
        }
        place(slots, hash.0 << 32 | (number as u64 + 1));
    }

    pub fn clear(&mut self) {
        let (outgrown, rest) = self.tables.split_at_mut(*self.current.get_mut());
        outgrown.fill_with(OnceLock::new);
        let slots = rest[0].get_mut().map_or(&mut [][..], |slots| slots);
        slots.iter_mut().for_each(|slot| *slot.get_mut() = FREE);
    }

    #[cold]
    fn grow(&self) -> &[Slot] {
        let old = self.table();
        let next = self.current.load(Relaxed) + usize::from(!old.is_empty());
        let larger = self.tables[next].get_or_init(|| Zeroed::new(FIRST_SLOTS << next));
        let used = old.iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != FREE);
        used.for_each(|slot| place(larger, slot));
        self.current.store(next, Release);
        larger
    }
}

#[inline(always)]
fn place(slots: &[Slot], slot: u64) {
    let mut at = home(half_in(slot), slots.len());
    while slots[at].load(Relaxed) != FREE {
        at = (at + 1) & (slots.len() - 1);
    }
    slots[at].store(slot, Release);
}

/// The cache line at which the slots of a table's active memtable began at the last write, plus the logarithm
/// of their number. A stale hint only wastes a prefetch.
#[derive(Default)]
pub(crate) struct PrefetchHint(AtomicUsize);

impl PrefetchHint {
    #[inline]
    pub(super) fn publish(&self, slots: &Slots) {
        let slots = slots.table();
        let hint =
            slots.as_ptr().addr() / LINE_BYTES * LINE_BYTES + slots.len().max(1).ilog2() as usize;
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
        let slots = Slots::default();
        for number in 0..500 {
            assert_eq!(find(&slots, number), None);
            slots.insert(hash(number), number as usize);
        }
        assert!((0..500).all(|number| find(&slots, number) == Some(number as usize)));
    }
}
