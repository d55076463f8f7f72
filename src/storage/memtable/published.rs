//! What a memtable's writer has let readers see.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64};

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;

use super::arena::Address;
use super::range_tombstones::RangeTombstones;
use crate::threading::{AtomicU64, spin_until};
use crate::time::{Stamp, StampRange};

/// Set in the position while more than that one word changes. It lasts for a few stores, and never for the
/// insertion of rows.
const WITHDRAWN: u64 = 1 << 63;

/// How much of a memtable its commits so far have filled.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub end: Address,
    pub range_tombstones: u32,
}

impl Position {
    #[inline(always)]
    fn of(word: u64) -> Self {
        Self { end: Address(word as u32), range_tombstones: ((word & !WITHDRAWN) >> 32) as u32 }
    }

    /// It rises with each write.
    pub fn writes(self) -> u64 {
        u64::from(self.end.0) + u64::from(self.range_tombstones)
    }
}

#[derive(Default)]
pub(super) struct Published {
    has_range_tombstones: AtomicBool,
    may_expire: AtomicBool,
    range_tombstones: ArcSwap<RangeTombstones>,
    last_commit: CachePadded<LastCommit>,
}

struct LastCommit {
    position: AtomicU64,
    oldest_row: AtomicI64,
    newest_row: AtomicI64,
}

impl Default for LastCommit {
    fn default() -> Self {
        let StampRange { oldest, newest } = StampRange::default();
        Self { position: 0.into(), oldest_row: oldest.0.into(), newest_row: newest.0.into() }
    }
}

impl Published {
    #[inline(always)]
    pub fn has_range_tombstones(&self) -> bool {
        self.has_range_tombstones.load(Acquire)
    }

    pub fn may_expire(&self) -> bool {
        self.may_expire.load(Acquire)
    }

    #[inline]
    pub fn row_stamps(&self) -> StampRange {
        let LastCommit { oldest_row, newest_row, .. } = &*self.last_commit;
        StampRange {
            oldest: Stamp(oldest_row.load(Relaxed)),
            newest: Stamp(newest_row.load(Relaxed)),
        }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        let word = &self.last_commit.position;
        Position::of(spin_until(|| Some(word.load(Acquire)).filter(|word| word & WITHDRAWN == 0)))
    }

    /// The position, and what `read` makes of the range tombstones at that position, if there are any.
    #[inline(always)]
    pub fn read<T>(&self, read: impl FnOnce(&RangeTombstones) -> T) -> (Position, Option<T>) {
        let mut position = self.position();
        while position.range_tombstones > 0 {
            let (all, later) = (self.range_tombstones.load(), self.position());
            if later.range_tombstones == position.range_tombstones {
                return (position, Some(read(&all)));
            }
            position = later;
        }
        (position, None)
    }

    /// Call before the commit's first range tombstone is published, so that a get which misses looks further.
    pub fn expect_range_tombstones(&self) {
        if !self.has_range_tombstones() {
            self.has_range_tombstones.store(true, Release);
        }
    }

    pub fn withdraw(&self) {
        let position = &self.last_commit.position;
        position.store(position.load(Relaxed) | WITHDRAWN, Release);
    }

    #[inline(always)]
    pub fn publish(
        &self,
        position: Position,
        range_tombstones: &RangeTombstones,
        rows: StampRange,
        may_expire: bool,
    ) {
        let last = &*self.last_commit;
        if Position::of(last.position.load(Relaxed)).range_tombstones != position.range_tombstones {
            self.publish_range_tombstones(range_tombstones);
        }
        if may_expire && !self.may_expire.load(Relaxed) {
            self.may_expire.store(true, Release);
        }
        last.oldest_row.store(rows.oldest.0, Relaxed);
        last.newest_row.store(rows.newest.0, Relaxed);
        let word = u64::from(position.range_tombstones) << 32 | u64::from(position.end.0);
        last.position.store(word, Release);
    }

    #[inline(never)]
    fn publish_range_tombstones(&self, all: &RangeTombstones) {
        let all = all.clone().into();
        self.withdraw();
        self.range_tombstones.store(all);
    }
}
