//! Bounds the memory that all connections together hold for requests and for answers that are not yet sent.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// What each of a connection's buffers may hold without a loan, so that small requests are always served.
pub(crate) const OWN_BYTES: usize = 64 << 10;

pub(super) struct Memory {
    limit: usize,
    lent: AtomicUsize,
}

/// What one buffer has borrowed, until it is dropped.
pub(crate) struct Loan {
    memory: Arc<Memory>,
    /// So much it may hold without asking.
    own: usize,
    borrowed: usize,
}

impl Memory {
    pub fn new(limit: usize) -> Arc<Self> {
        Self { limit, lent: 0.into() }.into()
    }

    pub fn loan(self: &Arc<Self>, own: usize) -> Loan {
        Loan { memory: self.clone(), own, borrowed: 0 }
    }
}

impl Loan {
    /// Returns whether the buffer may hold `bytes`.
    #[inline]
    pub fn covers(&mut self, bytes: usize) -> bool {
        self.grow_to(bytes, 1)
    }

    /// As [`covers`](Self::covers), for a page, which can as well end here. So those that cannot have half to themselves.
    #[inline]
    pub fn can_spare(&mut self, bytes: usize) -> bool {
        self.grow_to(bytes, 2)
    }

    #[inline]
    fn grow_to(&mut self, bytes: usize, shares: usize) -> bool {
        let Some(missing @ 1..) = bytes.checked_sub(self.own + self.borrowed) else { return true };
        // Steps of its own size keep a growing buffer from asking at each row.
        let more = missing.max(self.own);
        let add = |lent: usize| Some(lent + more).filter(|&all| all <= self.memory.limit / shares);
        let is_granted = self.memory.lent.fetch_update(Relaxed, Relaxed, add).is_ok();
        self.borrowed += if is_granted { more } else { 0 };
        is_granted
    }

    #[inline]
    pub fn give_back(&mut self) {
        if self.borrowed > 0 {
            self.memory.lent.fetch_sub(std::mem::take(&mut self.borrowed), Relaxed);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.give_back();
    }
}
