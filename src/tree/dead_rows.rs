//! What a scan does about a run of dead rows: it jumps the gaps that earlier scans have found, and
//! leaves a long run as a gap for later ones. So a queue's head is found at once.

use std::sync::Arc;

use super::Moment;
use crate::memtable::{Gap, Mark, Memtable, Stage};
use crate::row::{Direction, just_after};

/// Leaving a gap costs about as much as stepping over this many rows.
const ROWS_WORTH_A_GAP: u64 = 4;
/// A new gap is held against the writes since the scan began, and given up if they are too many.
const WRITES_CHECKED_PER_ROW: u64 = 16;

pub(super) struct DeadRows<'a> {
    memtable: &'a Memtable,
    mark: &'a Mark,
    stage: Stage,
    direction: Direction,
    /// How far the run reaches so far: to a row that was stepped over, or the edge of a jumped gap.
    low: Edge,
    high: Edge,
    stepped: u64,
}

#[derive(Default)]
enum Edge {
    #[default]
    Unknown,
    Row(Vec<u8>),
    Gap(Arc<[u8]>),
}

impl Edge {
    fn move_to(&mut self, key: &[u8]) {
        match self {
            Self::Row(own) => key.clone_into(own),
            _ => *self = Self::Row(key.to_vec()),
        }
    }

    fn into_start(self) -> Option<Arc<[u8]>> {
        match self {
            Self::Unknown => None,
            Self::Row(key) => Some(key.into()),
            Self::Gap(edge) => Some(edge),
        }
    }

    fn into_end(self) -> Option<Arc<[u8]>> {
        match self {
            Self::Row(key) => Some(just_after(&key).into()),
            other => other.into_start(),
        }
    }
}

impl<'a> DeadRows<'a> {
    pub fn new(moment: &'a Moment, direction: Direction) -> Option<Self> {
        let (memtable, mark) = moment.memtables().next()?;
        let stage = Stage { view: moment.view.number, writes: mark.writes, now: moment.now };
        let (low, high) = Default::default();
        Some(Self { memtable, mark, stage, direction, low, high, stepped: 0 })
    }

    /// Adds the next dead row. Returns how far the scan may jump from it.
    pub fn add(&mut self, key: &[u8]) -> Option<Arc<[u8]>> {
        let forward = self.direction == Direction::Forward;
        let (near, far) =
            if forward { (&mut self.low, &mut self.high) } else { (&mut self.high, &mut self.low) };
        let gap = self.mark.has_gaps.then(|| self.memtable.gap_around(key, self.stage)).flatten();
        let Some(Gap { start, end, .. }) = gap else {
            if matches!(near, Edge::Unknown) {
                near.move_to(key);
            }
            far.move_to(key);
            self.stepped += 1;
            return None;
        };
        let (behind, ahead) = if forward { (start, end) } else { (end, start) };
        if matches!(near, Edge::Unknown) {
            *near = Edge::Gap(behind);
        }
        *far = Edge::Gap(ahead.clone());
        Some(ahead)
    }

    /// Call once the scan has met a live row, or its end.
    pub fn finish(self) {
        if self.stepped < ROWS_WORTH_A_GAP {
            return;
        }
        if let (Some(start), Some(end)) = (self.low.into_start(), self.high.into_end()) {
            let gap = Gap { start, end, since: self.stage };
            self.memtable.add_gap(gap, self.mark, WRITES_CHECKED_PER_ROW * self.stepped);
        }
    }
}
