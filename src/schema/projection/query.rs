//! A query that decodes a slice at once, and gives its rows one by one.

use std::cell::Cell;
use std::ops::Range;

use super::{ColumnBatch, Wanted};
use crate::error::Result;
use crate::row::{Direction, RowKey};
use crate::schema::Schema;
use crate::stats::ReadStats;
use crate::storage::{Query, Slice, SliceKeys};

/// A reader that has not said how many rows it wants may stop at any, so its slices begin small and then grow.
const FIRST_SLICE_ROWS: usize = 8;
const GROWTH: usize = 4;
/// Larger buffers are not kept for the thread's next query.
const MOST_BYTES_KEPT: usize = 256 << 10;

thread_local! {
    /// A short scan would spend more on its allocations than on its rows.
    static SPARE: Cell<Option<Box<SliceRows>>> = const { Cell::new(None) };
}

/// What a reader wants of the next slice.
pub(crate) struct Plan<'a, F> {
    pub schema: &'a Schema,
    pub direction: Direction,
    pub wants_keys: bool,
    /// Lists the columns, and says whether the reader can take rows from a batch at all.
    pub columns: F,
}

/// A decoded slice.
#[derive(Default)]
pub(crate) struct SliceRows {
    pub batch: ColumnBatch,
    pub keys: SliceKeys,
    /// The rows that have not been given.
    pub left: Range<usize>,
    is_backward: bool,
    user_bytes: usize,
    is_planned: bool,
}

impl SliceRows {
    /// Gives the next row, of which there must be one.
    #[inline(always)]
    pub fn take(&mut self) -> (RowKey<'_>, &ColumnBatch, usize) {
        let row =
            if self.is_backward { self.left.next_back() } else { self.left.next() }.unwrap_or(0);
        (self.keys.key(row), &self.batch, row)
    }

    /// Whether it is to be read forward, and no row has been given.
    #[cfg(feature = "cql")]
    pub fn is_whole(&self) -> bool {
        !self.is_backward && self.left.len() == self.batch.len()
    }

    /// How many rows have been given, and their share of the bytes.
    fn given(&self) -> (usize, usize) {
        let rows = self.batch.len() - self.left.len();
        (rows, self.user_bytes * rows / self.batch.len().max(1))
    }

    fn read(
        &mut self,
        slice: &mut Slice<'_, '_>,
        plan: Plan<'_, impl FnOnce(&mut Vec<Wanted>) -> bool>,
    ) -> Result<bool> {
        let Plan { schema, direction, wants_keys, columns } = plan;
        if !self.is_planned {
            self.batch.wanted.clear();
            self.is_planned = columns(&mut self.batch.wanted);
        }
        if !self.is_planned {
            return Ok(false);
        }
        self.batch.begin(schema);
        let Some(key_bytes) = self.batch.push_slice(schema, slice, (&mut self.keys, wants_keys))?
        else {
            return Ok(false);
        };
        self.user_bytes = key_bytes + self.batch.finish()?;
        (self.left, self.is_backward) = (0..slice.len(), direction == Direction::Backward);
        Ok(true)
    }
}

pub(crate) struct SlicedQuery {
    query: Query,
    rows: Option<Box<SliceRows>>,
    /// Whether `rows` has a slice that the query has not yet passed.
    is_in_slice: bool,
    /// The most rows for the next slice, and how many all slices have had.
    next_rows: usize,
    rows_so_far: usize,
}

impl SlicedQuery {
    #[inline]
    pub fn new(query: Query) -> Self {
        Self { query, rows: None, is_in_slice: false, next_rows: FIRST_SLICE_ROWS, rows_so_far: 0 }
    }

    /// Says how many rows the reader will take.
    #[inline]
    pub fn expect(&mut self, rows: usize) {
        self.next_rows = rows.max(1);
    }

    /// The slice that has the next row, if one does. Otherwise the [query](Self::settled) has that.
    #[inline(always)]
    pub fn slice(
        &mut self,
        plan: Plan<'_, impl FnOnce(&mut Vec<Wanted>) -> bool>,
    ) -> Result<Option<&mut SliceRows>> {
        let goes_on = |rows: &SliceRows| {
            !rows.left.is_empty() && rows.is_backward == (plan.direction == Direction::Backward)
        };
        let has_rows = self.is_in_slice && self.rows.as_deref().is_some_and(goes_on)
            || self.read_slice(plan)?;
        Ok(self.rows.as_deref_mut().filter(|_| has_rows))
    }

    /// What [`slice`](Self::slice) has just given.
    #[inline(always)]
    pub fn current_slice(&mut self) -> Option<&mut SliceRows> {
        self.rows.as_deref_mut()
    }

    #[inline(always)]
    fn read_slice(
        &mut self,
        plan: Plan<'_, impl FnOnce(&mut Vec<Wanted>) -> bool>,
    ) -> Result<bool> {
        if self.is_in_slice {
            // Only the other end would have to know where this one stands.
            let turns = self
                .rows
                .as_ref()
                .is_some_and(|rows| rows.is_backward != (plan.direction == Direction::Backward));
            self.leave_slice(turns)?;
        }
        let spare = || SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let direction = plan.direction;
        let read =
            |slice: &mut Slice<'_, '_>| self.rows.get_or_insert_with(spare).read(slice, plan);
        let len = self.query.peek_slice(direction, self.next_rows, read)?;
        if len > 0 {
            self.rows_so_far += len;
            self.next_rows = Some(self.next_rows - len)
                .filter(|&left| left > 1)
                .unwrap_or(GROWTH * self.rows_so_far);
            self.is_in_slice = true;
        }
        Ok(len > 0)
    }

    /// The query, which stands on the last row that was given.
    #[inline(always)]
    pub fn settled(&mut self) -> Result<&mut Query> {
        if self.is_in_slice {
            self.leave_slice(true)?;
        }
        Ok(&mut self.query)
    }

    #[inline(never)]
    fn leave_slice(&mut self, reads_key: bool) -> Result<()> {
        let (rows, bytes) = self.given();
        self.is_in_slice = false;
        self.query.count_returned(bytes);
        self.query.pass(rows, reads_key)
    }

    fn given(&self) -> (usize, usize) {
        self.rows.as_ref().filter(|_| self.is_in_slice).map_or((0, 0), |rows| rows.given())
    }

    /// The query as it was last [settled](Self::settled).
    #[inline(always)]
    pub fn query(&self) -> &Query {
        &self.query
    }

    #[cfg_attr(not(feature = "cql"), expect(dead_code))]
    pub fn stats(&self) -> ReadStats {
        let stats = self.query.stats();
        ReadStats { bytes_returned: stats.bytes_returned + self.given().1 as u64, ..stats }
    }
}

impl Drop for SlicedQuery {
    fn drop(&mut self) {
        self.query.count_returned(self.given().1);
        if let Some(mut rows) =
            self.rows.take().filter(|rows| rows.batch.capacity() <= MOST_BYTES_KEPT)
        {
            rows.is_planned = false;
            _ = SPARE.try_with(|spare| spare.set(Some(rows)));
        }
    }
}
