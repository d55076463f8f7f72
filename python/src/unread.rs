//! The rows of a result that are still to be read, of which the first can be looked at beforehand.

use std::collections::VecDeque;
use std::num::NonZeroUsize;

use widerow::cql::{ResultRow, Rows};
use widerow::{ColumnBatch, Result, ValueRef};

/// Rows are read ahead until they hold so many bytes.
const MOST_BYTES_AHEAD: u64 = 1 << 20;
/// The bytes are counted only after every so many rows.
const ROWS_BETWEEN_COUNTS: usize = 8;

pub struct Unread {
    first: VecDeque<Result<ResultRow>>,
    rest: Rows,
}

impl Unread {
    pub fn new(rows: Rows) -> Self {
        Self { first: VecDeque::new(), rest: rows }
    }

    /// The next rows, which stay unread: as many as are `wanted`, unless they are large or end.
    pub fn peek(&mut self, wanted: usize) -> &VecDeque<Result<ResultRow>> {
        let bytes_of = |rows: &Rows| rows.trace().reads.bytes_returned;
        let limit = bytes_of(&self.rest) + MOST_BYTES_AHEAD;
        while self.first.len() < wanted
            && (!self.first.len().is_multiple_of(ROWS_BETWEEN_COUNTS)
                || bytes_of(&self.rest) < limit)
            && let Some(row) = self.rest.next()
        {
            self.first.push_back(row);
        }
        &self.first
    }

    /// Takes what [`Self::peek`] gives.
    pub fn take(&mut self, wanted: usize) -> VecDeque<Result<ResultRow>> {
        self.peek(wanted);
        std::mem::take(&mut self.first)
    }

    /// As [`Rows::lend_batch`].
    pub fn lend_batch(
        &mut self,
        most: NonZeroUsize,
        take: impl FnOnce(&ColumnBatch),
    ) -> Result<usize> {
        if self.first.is_empty() { self.rest.lend_batch(most, take) } else { Ok(0) }
    }

    /// As [`Rows::lend`].
    #[inline]
    pub fn lend(
        &mut self,
        most: NonZeroUsize,
        mut take: impl FnMut(usize, usize, ValueRef<'_>),
    ) -> Result<usize> {
        let Some(row) = self.first.pop_front() else { return self.rest.lend(most, take) };
        for (place, (_, value)) in row?.iter().enumerate() {
            value.into_iter().for_each(|value| take(0, place, value.as_ref()));
        }
        Ok(1)
    }
}
