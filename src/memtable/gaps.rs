//! Stretches of keys in which scans have found the whole table dead, so that later ones can jump them.
//!
//! The active memtable keeps them, since it sees every write that could end one. They go with it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use crate::row::just_after;
use crate::time::Millis;

/// They are outside the memory budget.
const MOST_BYTES: usize = 1 << 20;
const BYTES_BESIDE_KEYS: usize = 128;

/// How far a table had come. What is dead at one stage stays so at later ones of the same view, until
/// it is written. A new view may lack a tombstone whose grace has passed, and so show a late write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stage {
    pub view: u64,
    pub writes: u64,
    pub now: Millis,
}

impl Stage {
    fn follows(self, other: Self) -> bool {
        self.view == other.view && self.writes >= other.writes && self.now >= other.now
    }
}

/// From `start` up to, but without, `end`.
#[derive(Debug, Clone)]
pub(crate) struct Gap {
    pub start: Arc<[u8]>,
    pub end: Arc<[u8]>,
    pub since: Stage,
}

impl Gap {
    fn bytes(&self) -> usize {
        BYTES_BESIDE_KEYS + self.start.len() + self.end.len()
    }
}

#[derive(Default)]
pub(super) struct Gaps {
    /// They do not overlap.
    by_start: BTreeMap<Arc<[u8]>, Gap>,
    bytes: usize,
}

impl Gaps {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The one around `key`, if a reader at `stage` may jump it.
    pub fn find(&self, key: &[u8], stage: Stage) -> Option<&Gap> {
        self.around(key).filter(|gap| stage.follows(gap.since))
    }

    /// It takes the place of those that it overlaps, but for their parts beyond it.
    pub fn add(&mut self, gap: Gap) {
        let overlaps = |gaps: &Self| {
            let mut before = gaps.by_start.range::<[u8], _>((Unbounded, Excluded(&*gap.end)));
            before
                .next_back()
                .filter(|(_, other)| other.end > gap.start)
                .map(|(_, other)| other.clone())
        };
        while let Some(other) = overlaps(self) {
            self.cut(other, &gap.start, &gap.end);
        }
        self.insert(gap);
    }

    /// Call for each row that is written.
    pub fn revive(&mut self, key: &[u8]) {
        if let Some(gap) = self.around(key).cloned() {
            self.cut(gap, key, &just_after(key));
        }
    }

    fn around(&self, key: &[u8]) -> Option<&Gap> {
        let (_, gap) = self.by_start.range::<[u8], _>((Unbounded, Included(key))).next_back()?;
        (*key < *gap.end).then_some(gap)
    }

    fn cut(&mut self, gap: Gap, start: &[u8], end: &[u8]) {
        self.by_start.remove(&gap.start);
        self.bytes -= gap.bytes();
        if *gap.start < *start {
            self.insert(Gap { end: start.into(), ..gap.clone() });
        }
        if *end < *gap.end {
            self.insert(Gap { start: end.into(), ..gap });
        }
    }

    fn insert(&mut self, gap: Gap) {
        if self.bytes + gap.bytes() > MOST_BYTES {
            // Those that are still of use will be found again.
            *self = Self::default();
        }
        self.bytes += gap.bytes();
        self.by_start.insert(gap.start.clone(), gap);
    }
}
