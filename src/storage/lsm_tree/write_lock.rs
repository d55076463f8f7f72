//! Lets a commit read a table without the commit lock, and keeps other writes to that table out meanwhile.
//!
//! A commit that only writes takes no such lock. It looks, under the commit lock, whether its tables are reserved,
//! and joins the queue only then.

use std::sync::atomic::Ordering::{Acquire, Release};

use smallvec::SmallVec;

use super::LsmTree;
use crate::threading::{AtomicI64, Mutex, MutexGuard, rank};
use crate::time::Stamp;

pub(crate) struct WriteLock {
    lock: Mutex<rank::TableWrite, ()>,
    reserved_from: AtomicI64,
}

impl Default for WriteLock {
    fn default() -> Self {
        Self { lock: Mutex::new(()), reserved_from: Stamp::MAX.0.into() }
    }
}

impl WriteLock {
    /// The lowest stamp that the commit which has reserved the table can give.
    #[inline]
    pub fn reserved_from(&self) -> Option<Stamp> {
        Some(Stamp(self.reserved_from.load(Acquire))).filter(|&stamp| stamp != Stamp::MAX)
    }

    /// Returns once the commit that has reserved the table, if any, has ended.
    pub fn wait(&self) {
        if self.reserved_from().is_some() {
            drop(self.lock.lock());
        }
    }
}

/// The write locks of some tables.
pub(crate) struct LockedTables<'a>(SmallVec<[(&'a WriteLock, MutexGuard<'a, ()>); 2]>);

impl<'a> LockedTables<'a> {
    pub fn lock(trees: impl IntoIterator<Item = &'a LsmTree>) -> Self {
        let mut trees = SmallVec::<[_; 2]>::from_iter(trees);
        trees.sort_by_key(|tree| tree.id);
        trees.dedup_by_key(|tree| tree.id);
        Self(trees.iter().map(|tree| (&*tree.write_lock, tree.write_lock.lock.lock())).collect())
    }

    /// From now until it is dropped, no other commit writes to the tables. The caller holds the commit lock.
    pub fn reserve(&self, from: Stamp) {
        self.0.iter().for_each(|(lock, _)| lock.reserved_from.store(from.0, Release));
    }
}

impl Drop for LockedTables<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|(lock, _)| lock.reserved_from.store(Stamp::MAX.0, Release));
    }
}
