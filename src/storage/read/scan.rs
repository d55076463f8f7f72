//! Reads the live rows in a range of keys, one way, lazily.

use super::dead_rows::DeadRows;
use super::{Merge, ReadState, Tombstones};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RangeTombstoneCursor, RowKey, StoredRow};
use crate::stats::ReadStats;
use crate::storage::sstable::{Purpose, Slice};
use crate::time::{Millis, Stamp};

/// Seeking past a range tombstone costs more than stepping over a few rows.
const HIDDEN_ROWS_BEFORE_SKIP: u32 = 4;

/// After a try at a slice has failed, twice as many rows are read without one, up to this.
const MOST_ROWS_BETWEEN_TRIES: u8 = 32;

/// What a cursor has moved to without giving it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Peeked {
    Nothing,
    Row,
    Slice,
}

pub(crate) struct Cursor<'a> {
    rows: Merge<'a>,
    range_tombstones: RangeTombstoneCursor<Tombstones<'a>>,
    deleted_through: Stamp,
    now: Millis,
    direction: Direction,
    /// `None` in the engine's own scans, which leave no dead ranges.
    state: Option<&'a ReadState>,
    /// Its range, until it has given a row.
    unstarted: Option<&'a KeyRange>,
    peeked: Peeked,
    /// The rows before the next try at a slice, and how many those were at first.
    wait: u8,
    backoff: u8,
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
            unstarted: Some(range),
            peeked: Peeked::Nothing,
            wait: 0,
            backoff: 0,
        })
    }

    /// Moves to the next live row, and returns whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        match self.peeked {
            Peeked::Nothing if !self.rows.advance_key()? => return Ok(false),
            Peeked::Nothing => {}
            Peeked::Row | Peeked::Slice => self.peeked = Peeked::Nothing,
        }
        self.rows.load_row()?;
        let from = self.unstarted.take();
        if self.is_live()? { Ok(true) } else { self.pass_dead_rows(from) }
    }

    /// If the next rows are a slice, shows `read` up to `most` of them, and returns how many. It may refuse them.
    /// They stay the next rows until they are [passed](Self::pass).
    #[inline(always)]
    pub fn peek_slice(
        &mut self,
        most: usize,
        read: impl FnOnce(&mut Slice<'_, '_>) -> Result<bool>,
    ) -> Result<usize> {
        if self.peeked != Peeked::Nothing || !self.rows.advance_key()? {
            return Ok(0);
        }
        self.peeked = Peeked::Row;
        if self.rows.is_in_columns() { self.try_slice(most, read) } else { Ok(0) }
    }

    #[inline(never)]
    fn try_slice(
        &mut self,
        most: usize,
        read: impl FnOnce(&mut Slice<'_, '_>) -> Result<bool>,
    ) -> Result<usize> {
        if self.wait > 0 {
            self.wait -= 1;
            return Ok(0);
        }
        let is_covered = self.range_tombstones.deleted_through(self.rows.key().bytes)? > Stamp::MIN;
        let edge = self.range_tombstones.edge().filter(|_| !planted!(SlicePassesRangeTombstone));
        if !is_covered
            && let Some(mut slice) = self.rows.slice(edge.map(|edge| &**edge), most, self.now)?
            && slice.len() > 1
            && read(&mut slice)?
        {
            (self.peeked, self.backoff) = (Peeked::Slice, 0);
            return Ok(slice.len());
        }
        self.wait = self.backoff;
        self.backoff = (2 * self.backoff).clamp(1, MOST_ROWS_BETWEEN_TRIES);
        Ok(0)
    }

    /// Counts the first rows of the slice that was just peeked at as given. Without `reads_key`, the next call must
    /// move on.
    pub fn pass(&mut self, rows: usize, reads_key: bool) -> Result<()> {
        if self.peeked != Peeked::Slice || rows == 0 {
            return Ok(());
        }
        (self.peeked, self.unstarted) = (Peeked::Nothing, None);
        self.rows.skip(rows - 1, reads_key)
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
    fn pass_dead_rows(&mut self, from: Option<&'a KeyRange>) -> Result<bool> {
        let mut run = self.state.and_then(|state| DeadRows::new(state, self.direction, from));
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
