//! Stretches of keys in which scans have found the whole table dead, so that later ones can jump them.
//!
//! The active memtable keeps them, since it sees every write that could end one. A freeze hands them to the next.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use crate::row::{KeyRange, just_after};
use crate::time::Millis;

const BYTES_BESIDE_KEYS: usize = 128;

/// How far a table had come. What is dead in one epoch stays so at later ones until it is written, unless the table's
/// files have changed in a way that may show it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Epoch {
    pub revivals: u64,
    pub writes: u64,
    pub now: Millis,
}

impl Epoch {
    fn follows(self, other: Self) -> bool {
        self.revivals == other.revivals && self.writes >= other.writes && self.now >= other.now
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
    /// The limit that came with the last range.
    most_bytes: usize,
    has_grown: bool,
}

impl DeadRanges {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Takes them for the next memtable, unless scans have stopped finding any. Each write pays for them.
    pub fn hand_on(&mut self) -> Self {
        let all = std::mem::take(self);
        if all.has_grown { Self { has_grown: false, ..all } } else { Self::default() }
    }

    /// The one around `key`, if a reader at `epoch` may jump it.
    pub fn find(&self, key: &[u8], epoch: Epoch) -> Option<&DeadRange> {
        self.around(key).filter(|range| epoch.follows(range.since))
    }

    /// Takes those at its two ends off `range`.
    pub fn narrow(&self, range: &mut KeyRange, epoch: Epoch) {
        if let Some(first) = self.find(&range.start, epoch) {
            let start = range.end.as_deref().map_or(&*first.end, |end| end.min(&first.end));
            range.start = start.max(&range.start).to_vec();
        }
        if let Some(end) = range.end.as_mut().filter(|end| **end > range.start)
            && let Some(last) = self.last(Excluded(end))
            && *last.end >= **end
            && epoch.follows(last.since)
        {
            *end = Ord::max(&range.start[..], &last.start).to_vec();
        }
    }

    /// It joins its neighbours, and takes the place of what it overlaps. Others go until all fit `most_bytes`, and
    /// those of them that are still of use will be found again.
    pub fn add(&mut self, mut range: DeadRange, most_bytes: usize) {
        (self.most_bytes, self.has_grown) = (most_bytes, true);
        let joins = |other: &&DeadRange| range.since.follows(other.since);
        let before = self.last(Excluded(&range.start)).filter(|own| own.end >= range.start);
        let before = before.filter(joins).map(|own| own.start.clone());
        let after = self.around(&range.end).filter(joins).map(|own| own.end.clone());
        (range.start, range.end) = (before.unwrap_or(range.start), after.unwrap_or(range.end));
        while let Some(other) = self.last(Excluded(&range.end)).filter(|own| own.end > range.start)
        {
            self.cut(other.clone(), &range.start, &range.end);
        }
        while self.bytes + range.bytes() > most_bytes
            && let Some(other) = self.last(Excluded(&range.start)).or_else(|| self.last(Unbounded))
        {
            let other = other.clone();
            self.cut(other.clone(), &other.start, &other.end);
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
        if self.bytes + range.bytes() <= self.most_bytes {
            self.bytes += range.bytes();
            self.by_start.insert(range.start.clone(), range);
        }
    }
}
