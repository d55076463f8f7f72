//! What a table knows of a load that has its stamps, and does not show yet.
//!
//! Rows that old are still to appear, while newer writes reach the files. So no tombstone from the load's
//! lowest stamp up may be purged, and FIFO may discard nothing. A write that reads first must wait, or it
//! would miss rows that its own write then hides.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::threading::{AtomicBool, AtomicI64, Mutex, rank};
use crate::time::Stamp;

pub(crate) struct PendingIngest {
    lock: Mutex<rank::PendingIngest, ()>,
    min_stamp: AtomicI64,
    expires: AtomicBool,
}

impl Default for PendingIngest {
    fn default() -> Self {
        Self { lock: Mutex::new(()), min_stamp: Stamp::MAX.0.into(), expires: false.into() }
    }
}

impl PendingIngest {
    /// The lowest stamp of the load, if there is one.
    #[inline]
    pub fn min_stamp(&self) -> Option<Stamp> {
        Some(Stamp(self.min_stamp.load(Acquire))).filter(|&stamp| stamp != Stamp::MAX)
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.min_stamp().is_some()
    }

    /// Whether there is a load, and some of its cells have a time to live.
    #[inline]
    pub fn may_expire(&self) -> bool {
        self.is_pending() && self.expires.load(Acquire)
    }

    pub fn wait(&self) {
        if self.is_pending() {
            drop(self.lock.lock());
        }
    }

    /// Runs `work` while no other load of the table commits. A load that it [announces](Self::announce) is
    /// pending until it returns.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        let _lock = self.lock.lock();
        let _withdrawal = Withdrawal(self);
        work()
    }

    pub fn announce(&self, min_stamp: Stamp, expires: bool) {
        self.expires.store(expires, Release);
        self.min_stamp.store(min_stamp.0, Release);
    }
}

/// Ends the announcement even after a panic. Writers would otherwise wait for it for ever.
struct Withdrawal<'a>(&'a PendingIngest);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.min_stamp.store(Stamp::MAX.0, Release);
    }
}
