//! The rows that a `WHERE` clause lets through, each with its partition's static columns.

use std::mem;
use std::sync::Arc;

use super::Query;
use super::scanner::{KeySpan, Scanner};
use crate::cql::interrupter::Interrupter;
use crate::cql::restrictions::Check;
use crate::cql::rows::{Trace, Values};
use crate::error::Result;
use crate::row::{KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;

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
    /// The keys that its tokens and its split leave. A scan needs no such check: it reads no others.
    pub(super) stretch: Option<KeyRange>,
}

impl RowFilter {
    #[inline]
    fn passes(&self, row: &Match) -> bool {
        let holds_it = |range: &KeyRange| {
            range.start.as_slice() <= row.partition() && range.ends_after(row.partition())
        };
        self.stretch.as_ref().is_none_or(holds_it)
            && self.checks.iter().all(|check| check.passes(&row.inputs))
    }
}

pub(super) struct Matches {
    pub(super) query: Arc<Query>,
    scanner: Scanner,
    filter: Option<Arc<RowFilter>>,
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
        Self { query, scanner, filter, interrupter, statics: None, waiting: None, rows_read: 0 }
    }

    /// Leaves out the row `last` and those before it.
    pub(super) fn resume(&mut self, last: EncodedKey) {
        let statics = self.query.reads_statics.then(|| KeySpan::Row(last.to_static()));
        self.scanner.resume(last, statics);
    }

    pub(super) fn next(&mut self) -> Result<Option<Match>> {
        while let Some(row) = self.next_row()? {
            if self.filter.as_ref().is_none_or(|filter| filter.passes(&row)) {
                return Ok(Some(row));
            }
        }
        Ok(None)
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
        mut pass: impl FnMut(&Query, usize, (RowKey<'_>, LiveRow<'_>)) -> Result<Option<usize>>,
    ) -> Result<usize> {
        let (query, interrupter, mut rows, mut bytes) = (&*self.query, &self.interrupter, 0, 0);
        let ended = self.scanner.find_map(
            #[inline(always)]
            |key, row| {
                interrupter.check()?;
                if let Some(own) = pass(query, rows, (key, row))? {
                    (rows, bytes) = (rows + 1, bytes + own);
                }
                Ok((rows == most || bytes >= PASSED_BYTES).then_some(()))
            },
        );
        self.rows_read += rows as u64;
        self.scanner.count_returned(bytes);
        ended.map(|_| rows)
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
