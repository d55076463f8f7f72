//! What a scan does about a run of dead rows: it jumps the dead ranges that earlier scans have found, and
//! leaves a long run as a dead range for later ones. So a queue's head is found at once.

use std::ops::Range;
use std::sync::Arc;

use super::ReadState;
use crate::row::{Direction, KeyRange};
use crate::storage::memtable::{DeadRange, Epoch, Memtable, MemtableSnapshot};

/// Leaving a dead range costs about as much as stepping over this many rows.
const ROWS_WORTH_A_DEAD_RANGE: usize = 4;
/// A new dead range is held against the writes since the scan began, and given up if they are too many.
const WRITES_CHECKED_PER_ROW: usize = 16;

impl ReadState {
    fn epoch(&self, active: &MemtableSnapshot) -> Epoch {
        Epoch { revivals: self.version.revivals, writes: active.writes, now: self.now }
    }

    /// Takes the dead ranges off the ends of a scan's range, so that no file is opened for them. A read set must have
    /// the whole range, since a row may be written there.
    #[inline]
    pub(super) fn skip_dead_ranges(&self, range: &mut KeyRange) {
        if let Some((memtable, snapshot)) = self.memtables().next()
            && snapshot.has_dead_ranges
            && self.read_set.is_none()
        {
            memtable.skip_dead_ranges(range, self.epoch(snapshot));
        }
    }
}

pub(super) struct DeadRows<'a> {
    memtable: &'a Memtable,
    snapshot: &'a MemtableSnapshot,
    epoch: Epoch,
    most_bytes: usize,
    direction: Direction,
    /// The keys that the run covers so far. Its end is empty before the first row.
    keys: Range<Vec<u8>>,
    stepped: usize,
    /// The scan's range, if the run is at its beginning.
    from: Option<&'a KeyRange>,
}

impl<'a> DeadRows<'a> {
    pub fn new(
        state: &'a ReadState,
        direction: Direction,
        from: Option<&'a KeyRange>,
    ) -> Option<Self> {
        let (memtable, snapshot) = state.memtables().next()?;
        let (epoch, most_bytes) = (state.epoch(snapshot), state.version.sizes.dead_range_bytes);
        Some(Self {
            memtable,
            snapshot,
            epoch,
            most_bytes,
            direction,
            keys: Range::default(),
            stepped: 0,
            from,
        })
    }

    /// Adds the next dead row. Returns how far the scan may jump from it.
    pub fn add(&mut self, key: &[u8]) -> Option<Arc<[u8]>> {
        let around = || self.memtable.dead_range_around(key, self.epoch);
        let Some(range) = self.snapshot.has_dead_ranges.then(around).flatten() else {
            self.cover(key, [key, &[0]]);
            self.stepped += 1;
            return None;
        };
        self.cover(&range.start, [&range.end, &[]]);
        Some(if self.direction == Direction::Forward { range.end } else { range.start })
    }

    /// Extends the run over the next keys, whose end comes in two parts.
    fn cover(&mut self, start: &[u8], end: [&[u8]; 2]) {
        let is_first = self.keys.end.is_empty();
        if is_first || self.direction == Direction::Backward {
            start.clone_into(&mut self.keys.start);
        }
        if is_first || self.direction == Direction::Forward {
            end[0].clone_into(&mut self.keys.end);
            self.keys.end.extend_from_slice(end[1]);
        }
    }

    /// Call once the scan has met a live row, or its end.
    pub fn finish(self) {
        let Self { keys: Range { start, end }, stepped, .. } = self;
        if stepped >= ROWS_WORTH_A_DEAD_RANGE {
            let (start, end) = match (self.from, self.direction) {
                (Some(scan), Direction::Forward) => (start.min(scan.start.clone()), end),
                (Some(KeyRange { end: Some(scan), .. }), _) => (start, end.max(scan.clone())),
                _ => (start, end),
            };
            let range = DeadRange { start: start.into(), end: end.into(), since: self.epoch };
            self.memtable.add_dead_range(
                range,
                self.snapshot,
                WRITES_CHECKED_PER_ROW * stepped,
                self.most_bytes,
            );
        }
    }
}
