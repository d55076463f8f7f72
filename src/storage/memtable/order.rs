//! A memtable's partitions in the order of their keys. It is built only when a scan across partitions, or the
//! flush, asks for it.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::arena::Address;
use super::handle::{Handle, Probe};
use super::index::Index;
use super::pool::Pool;
use super::sorted::{HEAD_WORDS, Sorted};
use crate::row::Direction;
use crate::threading::{Mutex, rank};

/// A [`Sorted`] at the start of a pool, with the partitions' numbers for addresses.
#[derive(Default)]
pub(super) struct PartitionOrder {
    words: Pool<AtomicU64>,
    ordered: AtomicUsize,
    /// Held by the reader that adds the newest partitions.
    words_used: Mutex<rank::MemtableOrder, usize>,
}

impl PartitionOrder {
    /// Puts in order the partitions that have arrived since the last call.
    pub fn update(&self, index: &Index) {
        let partitions = index.partitions();
        if self.ordered.load(Acquire) >= partitions {
            return;
        }
        let used = &mut *self.words_used.lock();
        let numbers = self.ordered.load(Acquire)..index.partitions();
        let key_at = |number: Address| index.partition_key(number.0 as usize);
        let addresses = numbers.clone().map(|number| Address(number as u32));
        let mut arrivals: Vec<_> = addresses.map(|own| Handle::new(key_at(own), own)).collect();
        arrivals.sort_unstable();
        for tied in arrivals.chunk_by_mut(|a, b| a.head() == b.head()) {
            tied.sort_by_cached_key(|handle| key_at(handle.address()));
        }
        if numbers.start == 0 {
            let head = self.words.allocate(used, HEAD_WORDS);
            let sorted = Sorted::create(&self.words, used, head, arrivals[0]);
            arrivals[1..].iter().for_each(|&handle| sorted.insert(used, sorted.end(), handle));
        } else {
            let sorted = Sorted::at(&self.words, 0);
            for handle in arrivals {
                let (position, _) = sorted.search(&Probe::new(key_at(handle.address()), key_at));
                sorted.insert(used, position, handle);
            }
        }
        self.ordered.store(numbers.end, Release);
    }

    /// The numbers of up to `limit` partitions: those whose keys are not below `from` or, backward, those that are.
    pub fn collect(
        &self,
        index: &Index,
        from: Option<&[u8]>,
        direction: Direction,
        limit: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let mut numbers = Vec::new();
        if self.ordered.load(Acquire) > 0 {
            let key_at = |number: Address| index.partition_key(number.0 as usize);
            let from = from.map(|from| Probe::new(from, key_at));
            Sorted::at(&self.words, 0).collect(from.as_ref(), direction, &mut numbers, limit);
        }
        numbers.into_iter().map(|number| number.0 as usize)
    }
}
