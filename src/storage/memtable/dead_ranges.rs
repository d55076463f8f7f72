//! Stretches of keys in which scans have found the whole table dead, so that later ones can jump them.
//!
//! The active memtable keeps them, since it sees every write that could end one. They go with it.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use crate::row::just_after;
use crate::time::Millis;

/// They are outside the memory budget.
const MOST_BYTES: usize = 1 << 20;
const BYTES_BESIDE_KEYS: usize = 128;

/// How far a table had come. What is dead in one epoch stays so at later ones of the same version, until
/// it is written. A new version may lack a tombstone whose grace has passed, and so show a late write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Epoch {
    pub version: u64,
    pub writes: u64,
    pub now: Millis,
}

impl Epoch {
    fn follows(self, other: Self) -> bool {
        self.version == other.version && self.writes >= other.writes && self.now >= other.now
    }
}

/// From `start` up to, but without, `end`.
#[derive(Debug, Clone)]
pub(crate) struct DeadRange {
    pub start: Arc<[u8]>,
    pub end: Arc<[u8]>,
    pub since: Epoch,
}

impl DeadRange {
    fn bytes(&self) -> usize {
        BYTES_BESIDE_KEYS + self.start.len() + self.end.len()
    }
}

#[derive(Default)]
pub(super) struct DeadRanges {
    /// They do not overlap.
    by_start: BTreeMap<Arc<[u8]>, DeadRange>,
    bytes: usize,
}

impl DeadRanges {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The one around `key`, if a reader at `epoch` may jump it.
    pub fn find(&self, key: &[u8], epoch: Epoch) -> Option<&DeadRange> {
        self.around(key).filter(|range| epoch.follows(range.since))
    }

    /// It takes the place of those that it overlaps, but for their parts beyond it.
    pub fn add(&mut self, range: DeadRange) {
        while let Some(other) = self.last(Excluded(&range.end)).filter(|own| own.end > range.start)
        {
            self.cut(other.clone(), &range.start, &range.end);
        }
        self.insert(range);
    }

    /// Call for each row that is written.
    pub fn invalidate(&mut self, key: &[u8]) {
        if let Some(range) = self.around(key).cloned() {
            self.cut(range, key, &just_after(key));
        }
    }

    fn around(&self, key: &[u8]) -> Option<&DeadRange> {
        self.last(Included(key)).filter(|range| *key < *range.end)
    }

    fn last(&self, start: Bound<&[u8]>) -> Option<&DeadRange> {
        self.by_start.range::<[u8], _>((Unbounded, start)).next_back().map(|(_, range)| range)
    }

    fn cut(&mut self, range: DeadRange, start: &[u8], end: &[u8]) {
        self.by_start.remove(&range.start);
        self.bytes -= range.bytes();
        if *range.start < *start {
            self.insert(DeadRange { end: start.into(), ..range.clone() });
        }
        if *end < *range.end {
            self.insert(DeadRange { start: end.into(), ..range });
        }
    }

    fn insert(&mut self, range: DeadRange) {
        if self.bytes + range.bytes() > MOST_BYTES {
            // Those that are still of use will be found again.
            *self = Self::default();
        }
        self.bytes += range.bytes();
        self.by_start.insert(range.start.clone(), range);
    }
}
