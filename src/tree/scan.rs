//! Reads the live rows in a range of keys, one way, lazily.

use super::dead_rows::DeadRows;
use super::{Merge, Moment, SpansOf};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey, StoredRow, Sweep};
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::time::{Millis, Stamp};

/// Seeking past a span costs more than stepping over a few rows.
const HIDDEN_ROWS_BEFORE_SKIP: u32 = 4;

pub(crate) struct Cursor<'a> {
    rows: Merge<'a>,
    spans: Sweep<SpansOf<'a>>,
    hidden_up_to: Stamp,
    now: Millis,
    direction: Direction,
    /// `None` in the engine's own scans, which leave no notes and no gaps.
    moment: Option<&'a Moment>,
}

impl<'a> Cursor<'a> {
    pub fn new(
        moment: &'a Moment,
        range: &'a KeyRange,
        direction: Direction,
        purpose: Purpose,
    ) -> Result<Self> {
        let runs = &moment.view.runs;
        let spans = moment.marks.iter().flat_map(|mark| mark.spans.layers()).map(SpansOf::Memtable);
        let spans = spans.chain(runs.iter().filter_map(|run| run.spans(range, purpose)));
        Ok(Self {
            rows: Merge::new(moment.memtables(), runs, range, (direction, purpose))?,
            spans: Sweep::new(spans, direction),
            hidden_up_to: Stamp::MIN,
            now: moment.now,
            direction,
            moment: (purpose != Purpose::Rewrite).then_some(moment),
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

    /// Also redeems the current row, if it is a ticket and lives.
    #[inline(always)]
    fn is_live(&mut self) -> Result<bool> {
        self.hidden_up_to = self.spans.hidden_up_to(self.rows.key().bytes)?;
        if self.hidden_up_to == Stamp::MIN && StoredRow::is_plainly_live(self.rows.row(), self.now)
        {
            return Ok(true);
        }
        self.has_a_live_cell()
    }

    #[inline(never)]
    fn has_a_live_cell(&mut self) -> Result<bool> {
        let is_live = self.row()?.cells().next()?.is_some();
        if is_live { self.rows.redeem().map(|()| true) } else { Ok(false) }
    }

    /// As `advance`, from a dead row.
    #[inline(never)]
    fn pass_dead_rows(&mut self) -> Result<bool> {
        let mut run = self.moment.and_then(|moment| DeadRows::new(moment, self.direction));
        let mut hidden_rows = 0;
        let has_row = loop {
            self.rows.tally.dead_rows_skipped += 1;
            if let Some(moment) = self.moment {
                moment.view.crawls.count(self.rows.key(), self.rows.tally.dead_rows_skipped);
            }
            if let Some(edge) = run.as_mut().and_then(|run| run.add(self.rows.key().bytes)) {
                self.rows.jump_to(&edge)?;
            } else if self.hidden_up_to > Stamp::MIN && self.row()?.row.stamp() <= self.hidden_up_to
            {
                hidden_rows += 1;
                if hidden_rows >= HIDDEN_ROWS_BEFORE_SKIP
                    && let Some(edge) = self.spans.edge()
                {
                    self.rows.skip_hidden(edge, self.hidden_up_to)?;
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
        Ok(LiveRow {
            row: StoredRow::parse(self.rows.row())?,
            hidden_up_to: self.hidden_up_to,
            now: self.now,
        })
    }

    pub fn tally(&self) -> ReadStats {
        self.rows.tally
    }
}
