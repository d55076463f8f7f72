//! Lets a commit read a table without the commit lock, and keeps other writes to that table out meanwhile.
//!
//! A commit that only writes takes no such lock. It looks, under the commit lock, whether its tables are reserved,
//! and joins the queue only then.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use smallvec::SmallVec;

use super::LsmTree;
use crate::threading::{AtomicI64, Mutex, MutexGuard, rank};
use crate::time::Stamp;

const LONGEST_WAIT: Duration = Duration::from_millis(20);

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
        Self::lock_or(trees, || ())
    }

    /// A load or a large commit may hold a table for long. So while it waits for one of those it holds no other, and
    /// before that it calls `let_go`.
    pub fn lock_or(trees: impl IntoIterator<Item = &'a LsmTree>, mut let_go: impl FnMut()) -> Self {
        let mut trees = SmallVec::<[_; 2]>::from_iter(trees);
        trees.sort_by_key(|tree| tree.id);
        trees.dedup_by_key(|tree| tree.id);
        let locks = || trees.iter().map(|tree| &*tree.write_lock);
        let mut held = Self(SmallVec::new());
        while let Some(next) = locks().nth(held.0.len()) {
            let guard = next.lock.lock_within(Some(LONGEST_WAIT)).unwrap_or_else(|| {
                held = Self(SmallVec::new());
                let_go();
                next.lock.lock()
            });
            // Only the first may be kept, since they are taken in order.
            if locks().nth(held.0.len()).is_some_and(|own| std::ptr::eq(own, next)) {
                held.0.push((next, guard));
            }
        }
        held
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
