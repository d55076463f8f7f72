//! Reads the live rows in a range of keys, one way, lazily.

use super::dead_rows::DeadRows;
use super::{Merge, ReadState, Tombstones};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RangeTombstoneCursor, RowKey, StoredRow};
use crate::stats::ReadStats;
use crate::storage::sstable::Purpose;
use crate::time::{Millis, Stamp};

/// Seeking past a range tombstone costs more than stepping over a few rows.
const HIDDEN_ROWS_BEFORE_SKIP: u32 = 4;

pub(crate) struct Cursor<'a> {
    rows: Merge<'a>,
    range_tombstones: RangeTombstoneCursor<Tombstones<'a>>,
    deleted_through: Stamp,
    now: Millis,
    direction: Direction,
    /// `None` in the engine's own scans, which leave no dead ranges.
    state: Option<&'a ReadState>,
}

impl<'a> Cursor<'a> {
    pub fn new(state: &'a ReadState, range: &'a KeyRange, direction: Direction) -> Result<Self> {
        let purpose = state.purpose;
        let runs = &state.version.runs;
        let tombstones = Tombstones::of(state.snapshots.iter(), runs, range, purpose);
        Ok(Self {
            rows: Merge::new(state.memtables(), runs, range, (direction, purpose))?,
            range_tombstones: RangeTombstoneCursor::new(tombstones, direction),
            deleted_through: Stamp::MIN,
            now: state.now,
            direction,
            state: (purpose != Purpose::Rewrite).then_some(state),
        })
    }

    /// Moves to the next live row, and returns whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        if !self.rows.advance()? {
            return Ok(false);
        }
        if self.is_live()? { Ok(true) } else { self.pass_dead_rows() }
    }

    /// Also resolves the current row, if it is a blob reference and lives.
    #[inline(always)]
    fn is_live(&mut self) -> Result<bool> {
        self.deleted_through = self.range_tombstones.deleted_through(self.rows.key().bytes)?;
        let is_covered = self.deleted_through > Stamp::MIN;
        Ok(!is_covered && StoredRow::is_plainly_live(self.rows.row(), self.now)
            || self.has_a_live_cell()?)
    }

    #[inline(never)]
    fn has_a_live_cell(&mut self) -> Result<bool> {
        let is_live = self.row()?.cells().next()?.is_some();
        if is_live { self.rows.resolve_blob().map(|()| true) } else { Ok(false) }
    }

    /// As `advance`, from a dead row.
    #[inline(never)]
    fn pass_dead_rows(&mut self) -> Result<bool> {
        let mut run = self.state.and_then(|state| DeadRows::new(state, self.direction));
        let mut hidden_rows = 0;
        let has_row = loop {
            self.rows.stats.dead_rows_skipped += 1;
            if let Some(edge) = run.as_mut().and_then(|run| run.add(self.rows.key().bytes)) {
                self.rows.jump_to(&edge)?;
            } else if self.deleted_through > Stamp::MIN
                && self.row()?.row.stamp() <= self.deleted_through
            {
                hidden_rows += 1;
                if hidden_rows >= HIDDEN_ROWS_BEFORE_SKIP
                    && let Some(edge) = self.range_tombstones.edge()
                {
                    self.rows.skip_hidden(edge, self.deleted_through)?;
                    hidden_rows = 0;
                }
            }
            if !self.rows.advance()? {
                break false;
            }
            if self.is_live()? {
                break true;
            }
        };
        run.into_iter().for_each(DeadRows::finish);
        Ok(has_row)
    }

    #[inline(always)]
    pub fn key(&self) -> RowKey<'_> {
        self.rows.key()
    }

    #[inline(always)]
    pub fn row(&self) -> Result<LiveRow<'_>> {
        let row = StoredRow::parse(self.rows.row())?;
        Ok(LiveRow { row, deleted_through: self.deleted_through, now: self.now })
    }

    pub fn stats(&self) -> ReadStats {
        self.rows.stats
    }
}
