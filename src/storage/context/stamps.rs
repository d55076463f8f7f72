//! Hands out stamps, which are hybrid logical timestamps: they follow the clock, and rise even if it does not.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;

use crate::clock::{Clock, DatabaseClock, TOLERANCE_MILLIS};
use crate::storage::manifest::ManifestState;
use crate::threading::{AtomicBool, AtomicI64, Mutex, rank};
use crate::time::{Millis, Stamp};

pub(crate) struct StampOracle {
    pub clock: DatabaseClock,
    /// Every stamp up to this one has reached its memtable, or belongs to a load or to a commit that has reserved its
    /// tables. It changes only under the commit lock.
    last: CachePadded<AtomicI64>,
    /// A restamp has met damage, so stamps go on from where they are.
    cannot_restamp: AtomicBool,
    state: CachePadded<Mutex<rank::Stamps, State>>,
}

struct State {
    /// How far restamps have lowered the last stamp, in all.
    lowered_by: i64,
    /// Of each open transaction.
    txns_began: Vec<Millis>,
}

/// Hands out one commit's stamps.
pub(crate) struct CommitStamps {
    pub now: Millis,
    /// No stamp that the engine has given before lies above this.
    pub before_commit: Stamp,
    pub last: Stamp,
    /// Set if all of the user's writes get this one.
    pub shared: Option<Stamp>,
}

impl CommitStamps {
    #[inline]
    pub fn for_mutation(&mut self) -> Stamp {
        self.shared.unwrap_or_else(|| self.fresh())
    }

    #[inline]
    pub fn fresh(&mut self) -> Stamp {
        self.last = self.last.next();
        self.last
    }
}

impl StampOracle {
    pub fn new(clock: Arc<dyn Clock>, manifest: &ManifestState) -> Self {
        Self {
            clock: DatabaseClock::new(clock, manifest.time),
            last: AtomicI64::new(if planted!(StampsFromLog) { 0 } else { manifest.last_stamp.0 })
                .into(),
            cannot_restamp: false.into(),
            state: Mutex::new(State { lowered_by: manifest.lowered_by, txns_began: Vec::new() })
                .into(),
        }
    }

    pub fn copy_into(&self, manifest: &mut ManifestState) {
        let state = self.state.lock();
        manifest.last_stamp = self.last();
        manifest.lowered_by = state.lowered_by;
    }

    #[inline]
    pub fn last(&self) -> Stamp {
        Stamp(self.last.load(Acquire))
    }

    #[inline]
    pub fn raise_last(&self, stamp: Stamp) {
        debug_assert!(stamp >= self.last(), "the stamps run back");
        self.last.store(stamp.0, Release);
    }

    /// The last stamp once a commit has ended that had reserved its tables, and has used stamps up to `own`. It always
    /// rises, which tells a restamp that there has been a commit.
    pub fn after_reserved(&self, own: Stamp) -> Stamp {
        own.max(self.last().next())
    }

    /// The stamps are a commit's own only while it holds the commit lock, or in the tables that it has reserved.
    #[inline]
    pub fn begin_commit(&self) -> CommitStamps {
        self.begin_commit_at(self.clock.now_with_stamp())
    }

    /// As [`begin_commit`](Self::begin_commit), with a reading of the clock from before the wait for that lock. It is read
    /// again if another thread has seen it move on.
    #[inline(always)]
    pub fn begin_commit_at(&self, reading: (Millis, Stamp)) -> CommitStamps {
        let (now, first) =
            if reading.0 == self.clock.last_now() { reading } else { self.clock.now_with_stamp() };
        let last = first.max(self.last());
        CommitStamps { now, before_commit: last, last, shared: None }
    }

    pub fn begin_txn(&self) -> CommitStamps {
        let mut state = self.state.lock();
        let stamps = self.begin_commit();
        state.txns_began.push(stamps.now);
        stamps
    }

    pub fn end_txn(&self, began: Millis) {
        let all = &mut self.state.lock().txns_began;
        if let Some(place) = all.iter().position(|&own| own == began) {
            all.swap_remove(place);
        }
    }

    /// The time up to which expired cells may be purged. A transaction reads each table's latest version,
    /// and must still find there what lived when it began.
    pub fn purge_time(&self) -> Millis {
        let state = self.state.lock();
        let time = self.clock.time();
        let trusted = if planted!(PurgeTrustsLeap) { time.now } else { time.trusted };
        let began =
            state.txns_began.iter().copied().min().filter(|_| !planted!(PurgeIgnoresTransaction));
        trusted.min(began.unwrap_or(trusted))
    }

    /// A stamp of the present that no restamp lowers.
    #[cfg(feature = "cql")]
    pub fn monotonic(&self) -> Stamp {
        let state = self.state.lock();
        Stamp(self.begin_commit().last.0.saturating_add(state.lowered_by))
    }

    /// Whether a leap of the clock has left the stamps in the future.
    #[inline(always)]
    pub fn needs_restamp(&self, stamps: &CommitStamps) -> bool {
        stamps.last > Stamp::first_of((stamps.now.0 + 2 * TOLERANCE_MILLIS) * 1000)
            && !self.cannot_restamp.load(Acquire)
    }

    pub fn give_up_restamping(&self) {
        self.cannot_restamp.store(true, Release);
    }

    /// Moves the last stamp for a restamp, and returns whether it was still `from`.
    pub fn move_last(&self, from: Stamp, to: Stamp) -> bool {
        let mut state = self.state.lock();
        let has_moved = self.last.compare_exchange(from.0, to.0, Release, Acquire).is_ok();
        if has_moved && !planted!(ListOrderAfterLeap) {
            state.lowered_by = state.lowered_by.saturating_add(from.0 - to.0);
        }
        has_moved
    }
}
