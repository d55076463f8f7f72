//! Reads the live rows in a range of keys, one way, lazily.

use super::{Crawls, Merge, Moment, SpansOf};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey, StoredRow, Sweep, Ticket};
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
    /// `None` in the engine's own scans.
    crawls: Option<&'a Crawls>,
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
            crawls: matches!(purpose, Purpose::Query).then_some(&moment.view.crawls),
        })
    }

    /// Moves to the next live row, and returns the size of its values.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<Option<usize>> {
        if !self.rows.advance()? {
            return Ok(None);
        }
        match self.live_bytes()? {
            None => self.pass_dead_rows(),
            live => Ok(live),
        }
    }

    /// The size of the current row's values, unless it is dead.
    #[inline(always)]
    fn live_bytes(&mut self) -> Result<Option<usize>> {
        self.hidden_up_to = self.spans.hidden_up_to(self.rows.key().bytes)?;
        let bytes = self.row()?.user_bytes()?;
        if bytes.is_none() || !Ticket::is(self.rows.row()) {
            return Ok(bytes);
        }
        self.rows.redeem()?;
        Ok(self.row()?.user_bytes()?)
    }

    /// As `advance`, from a dead row.
    #[inline(never)]
    fn pass_dead_rows(&mut self) -> Result<Option<usize>> {
        let mut hidden_rows = 0;
        loop {
            hidden_rows += u32::from(self.row()?.row.stamp() <= self.hidden_up_to);
            self.rows.tally.dead_rows_skipped += 1;
            if let Some(crawls) = self.crawls {
                crawls.count(self.rows.key(), self.rows.tally.dead_rows_skipped);
            }
            if hidden_rows == HIDDEN_ROWS_BEFORE_SKIP
                && let Some(edge) = self.spans.edge()
            {
                self.rows.skip_hidden(edge, self.hidden_up_to)?;
                hidden_rows = 0;
            }
            if !self.rows.advance()? {
                return Ok(None);
            }
            if let live @ Some(_) = self.live_bytes()? {
                return Ok(live);
            }
        }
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
