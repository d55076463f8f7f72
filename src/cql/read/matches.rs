//! The rows that a `WHERE` clause lets through, each with its partition's static columns.

use std::mem;
use std::sync::Arc;

use super::Query;
use super::raw::Found;
use super::scanner::{KeySpan, Scanner};
use crate::cql::expr::Accumulator;
use crate::cql::interrupter::Interrupter;
use crate::cql::restrictions::Check;
use crate::cql::rows::{Trace, Values};
use crate::error::Result;
use crate::row::{KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;
use crate::schema::projection::{ColumnBatch, SliceRows};
use crate::value::Value;

/// [`Matches::pass`] stops after rows of so many bytes.
const PASSED_BYTES: usize = 64 << 10;

pub(super) struct Match {
    pub(super) inputs: Values,
    pub(super) key: EncodedKey,
}

impl Match {
    #[inline]
    pub(super) fn partition(&self) -> &[u8] {
        self.key.as_row_key().partition()
    }
}

/// What a query's values make of its filters.
pub(super) struct RowFilter {
    pub(super) checks: Vec<Check>,
    /// The keys that its tokens and its split leave. Only partitions that it names can lie outside.
    pub(super) stretch: Option<KeyRange>,
}

impl RowFilter {
    /// Makes `passing` say which rows of a slice pass. It says so already if some have been given.
    #[inline]
    fn apply(&self, rows: &SliceRows, passing: &mut Vec<bool>) {
        if rows.left.len() == rows.batch.len() {
            passing.clear();
            passing.resize(rows.batch.len(), true);
            self.checks.iter().for_each(|check| check.apply(&rows.batch, passing));
        }
    }

    #[inline]
    fn passes(&self, row: &Match) -> bool {
        self.stretch.as_ref().is_none_or(|range| range.contains(row.partition()))
            && self.checks.iter().all(|check| check.passes(&row.inputs))
    }
}

pub(super) struct Matches {
    pub(super) query: Arc<Query>,
    scanner: Scanner,
    filter: Option<Arc<RowFilter>>,
    /// For each row of the current slice, if there is a filter.
    passing: Vec<bool>,
    interrupter: Interrupter,
    /// The last static row, and whether no row of its partition has followed yet.
    statics: Option<(Match, bool)>,
    /// A row that was read to learn that the static row before it stands alone.
    waiting: Option<Match>,
    rows_read: u64,
}

impl Matches {
    pub(super) fn new(
        query: Arc<Query>,
        scanner: Scanner,
        filter: Option<Arc<RowFilter>>,
        interrupter: Interrupter,
    ) -> Self {
        Self {
            query,
            scanner,
            filter,
            passing: Vec::new(),
            interrupter,
            statics: None,
            waiting: None,
            rows_read: 0,
        }
    }

    /// Leaves out the row `last` and those before it.
    pub(super) fn resume(&mut self, last: EncodedKey) {
        let statics = self.query.reads_statics.then(|| KeySpan::Row(last.to_static()));
        self.scanner.resume(last, statics);
    }

    /// Says how many rows will be taken.
    pub(super) fn expect(&mut self, rows: usize) {
        self.scanner.expect(if self.filter.is_some() { usize::MAX } else { rows });
    }

    pub(super) fn next(&mut self) -> Result<Option<Match>> {
        loop {
            if let Some(rows) =
                slice_of(&mut self.scanner, &self.query, self.filter.as_deref(), true)?
            {
                self.interrupter.check()?;
                self.filter.iter().for_each(|filter| filter.apply(rows, &mut self.passing));
                while !rows.left.is_empty() {
                    let (key, batch, row) = rows.take();
                    self.rows_read += 1;
                    if self.filter.is_none() || self.passing[row] {
                        let inputs =
                            batch.columns().iter().map(|values| values.get(row).map(Value::from));
                        return Ok(Some(Match {
                            inputs: inputs.collect(),
                            key: EncodedKey::of(key),
                        }));
                    }
                }
                continue;
            }
            let Some(row) = self.next_row()? else { return Ok(None) };
            if self.filter.as_ref().is_none_or(|filter| filter.passes(&row)) {
                return Ok(Some(row));
            }
        }
    }

    /// Adds the next rows to `totals` for as long as they lie in slices. With `reached`, they must be in its
    /// partition, and it moves on with them.
    pub(super) fn aggregate_slices(
        &mut self,
        totals: &mut [Accumulator],
        mut reached: Option<&mut EncodedKey>,
    ) -> Result<()> {
        let (query, filter) = (&*self.query, self.filter.as_deref());
        while let Some(rows) = slice_of(&mut self.scanner, query, filter, reached.is_some())? {
            self.interrupter.check()?;
            filter.inspect(|filter| filter.apply(rows, &mut self.passing));
            let mut own = rows.left.clone();
            if let Some(reached) = &mut reached {
                let partition = reached.as_row_key().partition();
                let found = rows.keys.partitions().find(|(key, _)| key.bytes == partition);
                own.end = found.map_or(0, |(_, rows)| rows.end);
                if own.is_empty() {
                    break;
                }
                **reached = EncodedKey::of(rows.keys.key(own.end - 1));
            }
            rows.left.start = own.end;
            self.rows_read += own.len() as u64;
            let passing = own.clone().filter(|&row| self.passing[row]);
            for (total, one) in totals.iter_mut().zip(&query.aggregates) {
                match filter {
                    Some(_) => total.add_all(one, &rows.batch, passing.clone())?,
                    None => total.add_all(one, &rows.batch, own.clone())?,
                }
            }
        }
        Ok(())
    }

    /// Where it is verbatim: the next rows, if they are a whole slice of no more than `most`.
    pub(super) fn pass_batch(&mut self, most: usize) -> Result<Option<&ColumnBatch>> {
        self.interrupter.check()?;
        let rows = slice_of(&mut self.scanner, &self.query, None, true)?;
        let Some(rows) = rows.filter(|rows| rows.is_whole() && rows.left.len() <= most) else {
            return Ok(None);
        };
        self.rows_read += std::mem::take(&mut rows.left).len() as u64;
        Ok(Some(&rows.batch))
    }

    fn next_row(&mut self) -> Result<Option<Match>> {
        if let Some(row) = self.waiting.take() {
            return Ok(Some(row));
        }
        loop {
            self.interrupter.check()?;
            let (query, statics) = (&*self.query, self.statics.as_ref().map(|(row, _)| row));
            let Some(read) = self.scanner.next(|key, row| decode(query, statics, key, row))? else {
                let last = self.statics.take();
                return Ok(self.if_alone(last));
            };
            let Some((row, is_static, bytes)) = read else {
                continue;
            };
            self.rows_read += 1;
            self.scanner.count_returned(bytes);
            if is_static {
                let earlier = self.statics.replace((row, true));
                match self.if_alone(earlier) {
                    Some(alone) => return Ok(Some(alone)),
                    None => continue,
                }
            }
            return Ok(Some(match &mut self.statics {
                Some((statics, is_alone)) if statics.partition() == row.partition() => {
                    *is_alone = false;
                    row
                }
                statics => {
                    let earlier = mem::take(statics);
                    match self.if_alone(earlier) {
                        Some(alone) => {
                            self.waiting = Some(row);
                            alone
                        }
                        None => row,
                    }
                }
            }));
        }
    }

    pub(super) fn is_verbatim(&self) -> bool {
        self.filter.is_none() && self.query.is_verbatim
    }

    /// Where it is verbatim: hands stored rows to `pass`, with how many were there so far, until that is
    /// `most` or they are large. Gives that number.
    #[inline]
    pub(super) fn pass(
        &mut self,
        most: usize,
        mut pass: impl FnMut(&Query, usize, (RowKey<'_>, Found<'_>)) -> Result<Option<usize>>,
    ) -> Result<usize> {
        let (query, mut rows, mut bytes) = (&*self.query, 0, 0);
        while rows < most && bytes < PASSED_BYTES {
            self.interrupter.check()?;
            if let Some(slice) = slice_of(&mut self.scanner, query, None, true)? {
                // The caller may prefer to take it whole.
                let count = if rows > 0 { 0 } else { most.min(slice.left.len()) };
                for number in 0..count {
                    let (key, batch, row) = slice.take();
                    pass(query, number, (key, Found::Decoded(batch, row)))?;
                }
                rows += count;
                break;
            }
            let Some(own) = self.scanner.next(
                #[inline(always)]
                |key, row| pass(query, rows, (key, Found::Stored(row))),
            )?
            else {
                break;
            };
            (rows, bytes) = (rows + usize::from(own.is_some()), bytes + own.unwrap_or(0));
        }
        self.rows_read += rows as u64;
        self.scanner.count_returned(bytes);
        Ok(rows)
    }

    /// A partition with static columns and no rows shows as one row, if the query asks for all.
    fn if_alone(&self, statics: Option<(Match, bool)>) -> Option<Match> {
        let (row, is_alone) = statics?;
        // The page before has shown something of the partition in which it ended.
        let is_new = !self.scanner.resumes_in(row.partition());
        (is_alone && is_new && self.query.takes_whole_partitions).then_some(row)
    }

    pub(super) fn skip(&mut self, partition: &[u8]) {
        self.scanner.skip(partition);
    }

    pub(super) fn count(&self, trace: &mut Trace) {
        trace.rows_read += self.rows_read;
        trace.reads += self.scanner.stats();
    }
}

/// The slice that has the next row, if the query can take rows from one.
#[inline(always)]
fn slice_of<'s>(
    scanner: &'s mut Scanner,
    query: &Query,
    filter: Option<&RowFilter>,
    wants_keys: bool,
) -> Result<Option<&'s mut SliceRows>> {
    let skips_rows = query.is_distinct || query.per_partition_limit.is_some();
    match skips_rows || query.reads_statics || filter.is_some_and(|filter| filter.stretch.is_some())
    {
        true => Ok(None),
        false => scanner.slice(&query.decoder, wants_keys),
    }
}

/// The row, whether it is the static one, and the bytes that it holds for the user.
fn decode(
    query: &Query,
    statics: Option<&Match>,
    key: RowKey<'_>,
    row: LiveRow<'_>,
) -> Result<Option<(Match, bool, usize)>> {
    let mut inputs = match statics {
        Some(statics) if statics.partition() == key.partition() => statics.inputs.clone(),
        _ => query.decoder.blank(),
    };
    let Some(bytes) = query.decoder.read_cells(row, &mut inputs)? else {
        return Ok(None);
    };
    let bytes = bytes + query.decoder.read_key(key, &mut inputs)?;
    Ok(Some((Match { inputs, key: EncodedKey::of(key) }, key.is_static(), bytes)))
}
