//! Visits the stored rows that a query leads to, key span by key span, all at one moment.

use std::sync::Arc;

use super::decoder::Decoder;
use super::lookup::Lookup;
use super::paging_state::rest_of;
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;
use crate::schema::projection::{Plan, SliceRows, SlicedQuery};
use crate::stats::ReadStats;
use crate::storage::{Query, ReadState};
use crate::table::Entry;

/// To read past this many rows costs about what it does to seek past any number.
const ROWS_WORTH_A_SEEK: usize = 16;

/// One get, or one scan.
pub(in crate::cql) enum KeySpan {
    Row(EncodedKey),
    Range(KeyRange),
}

impl KeySpan {
    /// The one partition that it lies in.
    pub(super) fn partition(&self) -> Option<&[u8]> {
        match self {
            Self::Row(key) => Some(key.as_row_key().partition()),
            Self::Range(range) => range.partition(),
        }
    }
}

pub(in crate::cql) enum KeySpans {
    Listed(std::vec::IntoIter<KeySpan>),
    Indexed(Box<Lookup>),
}

impl FromIterator<KeySpan> for KeySpans {
    fn from_iter<I: IntoIterator<Item = KeySpan>>(spans: I) -> Self {
        Self::Listed(Vec::from_iter(spans).into_iter())
    }
}

/// Where a page of results starts.
struct Resumed {
    /// The last row of the page before.
    last: EncodedKey,
    /// A key span to take before the others.
    first: Option<KeySpan>,
}

pub(in crate::cql) struct Scanner {
    /// Errors name it. A system table has none.
    entry: Option<Arc<Entry>>,
    query: SlicedQuery,
    direction: Direction,
    spans: KeySpans,
    /// Whether the query is in the middle of a range.
    is_scanning: bool,
    /// A partition of which no more rows are wanted, and how many have been passed since.
    skipped: Option<(Vec<u8>, usize)>,
    resumed: Option<Box<Resumed>>,
}

impl Scanner {
    pub(in crate::cql) fn new(
        entry: Option<Arc<Entry>>,
        read_state: ReadState,
        spans: KeySpans,
        direction: Direction,
    ) -> Self {
        let query = SlicedQuery::new(Query::new(read_state, KeyRange::default()));
        Self { entry, query, direction, spans, is_scanning: false, skipped: None, resumed: None }
    }

    /// Takes the key span `first`, and then goes on after the row `last`.
    pub(super) fn resume(&mut self, last: EncodedKey, first: Option<KeySpan>) {
        self.resumed = Some(Box::new(Resumed { last, first }));
    }

    pub(super) fn resumes_in(&self, partition: &[u8]) -> bool {
        self.resumed.as_ref().is_some_and(|at| at.last.as_row_key().partition() == partition)
    }

    /// Hands the next row to `read`, and gives what that makes of it. `None` is the end.
    #[inline(always)]
    pub(in crate::cql) fn next<T>(
        &mut self,
        read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.advance(read).map_err(|error| match &self.entry {
            Some(entry) => entry.with_table(error),
            None => error,
        })
    }

    #[inline(always)]
    fn advance<T>(
        &mut self,
        mut read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            if self.is_scanning {
                self.is_scanning = self.query.settled()?.advance(self.direction)?;
                if !self.is_scanning {
                    continue;
                }
                let (key, row) = self.query.query().current(self.direction)?;
                if let KeySpans::Indexed(lookup) = &mut self.spans
                    && lookup.takes_over_at(key)?
                {
                    self.is_scanning = false;
                    continue;
                }
                match &mut self.skipped {
                    Some((partition, passed)) if partition == key.partition() => {
                        *passed += 1;
                        if *passed > ROWS_WORTH_A_SEEK {
                            let after = EncodedKey::of(key).whole_partition().end;
                            self.seek(after)?;
                        }
                    }
                    _ => return read(key, row).map(Some),
                }
                continue;
            }
            match self.next_span()? {
                None => return Ok(None),
                Some(KeySpan::Range(range)) => self.start_scan(range)?,
                Some(KeySpan::Row(key)) => {
                    let key = key.as_row_key();
                    if self.skipped.as_ref().is_some_and(|(done, _)| done == key.partition()) {
                        continue;
                    }
                    let found = self.query.settled()?.get(key, |row| read(key, row))?;
                    if let Some(made) = found.transpose()? {
                        return Ok(Some(made));
                    }
                }
            }
        }
    }

    fn next_span(&mut self) -> Result<Option<KeySpan>> {
        if let Some(first) = self.resumed.as_mut().and_then(|resumed| resumed.first.take()) {
            return Ok(Some(first));
        }
        loop {
            let span = match &mut self.spans {
                KeySpans::Listed(spans) => spans.next(),
                KeySpans::Indexed(lookup) => lookup.next()?,
            };
            let (span, last) = match (span, &self.resumed) {
                (Some(span), Some(resumed)) => (span, &resumed.last),
                (span, _) => return Ok(span),
            };
            if let Some(rest) = rest_of(span, last, self.direction) {
                return Ok(Some(rest));
            }
        }
    }

    fn start_scan(&mut self, range: KeyRange) -> Result<()> {
        self.query.settled()?.restart(range);
        self.is_scanning = true;
        Ok(())
    }

    /// Goes on at `start`. A backward scan stays in one partition, so it ends if that is the end of it.
    pub(super) fn seek(&mut self, start: Option<Vec<u8>>) -> Result<()> {
        self.is_scanning = false;
        let Some(start) = start else { return Ok(()) };
        let mut rest = self.query.query().range().clone();
        rest.narrow(start, None);
        self.start_scan(rest)
    }

    /// Says how many rows will be taken.
    pub(super) fn expect(&mut self, rows: usize) {
        self.query.expect(rows);
    }

    /// The decoded slice that has the next row, if one does. The first row of each key span comes without one.
    #[inline(always)]
    pub(super) fn slice(
        &mut self,
        decoder: &Decoder,
        wants_keys: bool,
    ) -> Result<Option<&mut SliceRows>> {
        let lookup = match &mut self.spans {
            KeySpans::Indexed(lookup) => Some(lookup),
            KeySpans::Listed(_) => None,
        };

        if !self.is_scanning
            || self.skipped.is_some()
            || lookup.as_ref().is_some_and(|own| !own.allows_slices())
        {
            return Ok(None);
        }
        let columns = |wanted: &mut _| decoder.list_columns(wanted);
        let plan = Plan { schema: &decoder.schema, direction: self.direction, wants_keys, columns };
        let rows = self.query.slice(plan)?;
        if let Some((lookup, rows)) = lookup.zip(rows.as_deref())
            && rows.is_whole()
        {
            lookup.note_slice(rows.left.len())?;
        }
        Ok(rows)
    }

    /// Leaves out what is left of `partition`.
    pub(super) fn skip(&mut self, partition: &[u8]) {
        self.skipped = Some((partition.to_vec(), 0));
    }

    pub(super) fn count_returned(&mut self, bytes: usize) {
        self.query.query().count_returned(bytes);
    }

    /// What has been read so far.
    pub(super) fn stats(&self) -> ReadStats {
        let mut stats = self.query.stats();
        if let KeySpans::Indexed(lookup) = &self.spans {
            stats += lookup.stats();
        }
        stats
    }
}
