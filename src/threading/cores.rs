//! Shares out the threads that flushes and compactions may use.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{LeafMutex, in_parallel};

pub(crate) struct Cores {
    most: usize,
    in_use: AtomicUsize,
}

/// It gives its cores back when it is dropped.
pub(crate) struct Taken<'a> {
    cores: &'a Cores,
    pub count: usize,
}

impl Cores {
    pub fn new(most: usize) -> Self {
        Self { most, in_use: 0.into() }
    }

    /// Takes one even if none is free. A flush must not wait for a compaction, nor the first compaction for a flush.
    pub fn take(&self) -> Taken<'_> {
        self.in_use.fetch_add(1, Relaxed);
        Taken { cores: self, count: 1 }
    }

    /// Takes as many of `wanted` as are free.
    pub fn take_free(&self, wanted: usize) -> Taken<'_> {
        let free = |in_use: usize| self.most.saturating_sub(in_use).min(wanted);
        let before = self.in_use.update(Relaxed, Relaxed, |in_use| in_use + free(in_use));
        Taken { cores: self, count: free(before) }
    }
}

impl Taken<'_> {
    /// Does `work` for each item, on the caller's thread and one more for each core. The results are in the items' order.
    pub fn map<I: Sync, T: Send>(
        &self,
        thread_name: &str,
        items: &[I],
        work: impl Fn(&I) -> T + Sync,
    ) -> Vec<T> {
        let (next, results) = (AtomicUsize::new(0), LeafMutex::new(Vec::new()));
        in_parallel(thread_name, self.count.min(items.len().saturating_sub(1)), || {
            let claim = || Some(next.fetch_add(1, Relaxed)).filter(|&place| place < items.len());
            for place in std::iter::from_fn(claim) {
                let result = work(&items[place]);
                results.lock().push((place, result));
            }
        });
        let mut results = std::mem::take(&mut *results.lock());
        results.sort_by_key(|&(place, _)| place);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.cores.in_use.fetch_sub(self.count, Relaxed);
    }
}

#[cfg(test)]
#[cfg(not(shuttle))]
mod tests {
    use super::*;

    #[test]
    fn no_more_threads_work_at_once_than_there_are_cores() {
        let cores = Cores::new(4);
        let (own, other) = (cores.take(), cores.take());
        let helpers = cores.take_free(100);
        assert_eq!((helpers.count, cores.take_free(1).count), (2, 0));
        // It opens only if three threads have an item at once.
        let barrier = std::sync::Barrier::new(3);
        let threads =
            helpers.map("test", &[(); 30], |()| (barrier.wait(), std::thread::current().id()).1);
        assert_eq!(std::collections::HashSet::<_>::from_iter(threads).len(), 3);
        drop((own, other, helpers));
        assert_eq!(cores.take_free(100).count, 4);
    }
}
