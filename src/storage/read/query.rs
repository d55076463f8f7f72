//! Scans and gets of one table at one instant, which together count as one read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use self_cell::self_cell;

use super::{Cursor, ReadState};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey, just_after};
use crate::stats::ReadStats;
use crate::storage::sstable::Slice;

/// The cursors that have been started, by their direction. Each stands on the last row that it gave.
type Ends<'a> = [Option<Cursor<'a>>; 2];

self_cell!(
    struct Scan {
        owner: (ReadState, KeyRange),
        #[covariant]
        dependent: Ends,
    }
);

/// It reads its range lazily and from either end, and adds its work to the table's counters when it is dropped.
pub(crate) struct Query {
    scan: Scan,
    /// Without the work of the cursors that it still has.
    stats: ReadStats,
    /// It is counted while a row is lent. No two threads do that at once, but a `Cell` would keep a scan from being `Sync`.
    bytes_returned: AtomicU64,
    /// Where the read set, if there is one, has what each end has passed.
    scanned: [Option<usize>; 2],
}

impl Query {
    #[inline]
    pub fn new(state: ReadState, range: KeyRange) -> Self {
        let stats = ReadStats { reads: 1, ..ReadStats::default() };
        Self {
            scan: Self::scan_of(state, range),
            stats,
            bytes_returned: 0.into(),
            scanned: [None; 2],
        }
    }

    #[inline]
    fn scan_of(state: ReadState, mut range: KeyRange) -> Scan {
        state.skip_dead_ranges(&mut range);
        Scan::new((state, range), |_| [None, None])
    }

    pub fn state(&self) -> &ReadState {
        &self.scan.borrow_owner().0
    }

    /// Without the dead ranges at its ends.
    pub fn range(&self) -> &KeyRange {
        &self.scan.borrow_owner().1
    }

    /// The part of its range that neither end has passed.
    pub fn rest(&self) -> KeyRange {
        let [front, back] = [Direction::Forward, Direction::Backward]
            .map(|direction| self.end(direction).map(Cursor::key));
        let mut rest = self.range().clone();
        let start = front.map(|key| just_after(key.bytes)).unwrap_or_default();
        rest.narrow(start, back.map(|key| key.bytes.to_vec()));
        rest
    }

    /// Goes on with another range.
    #[cfg(feature = "cql")]
    pub fn restart(&mut self, range: KeyRange) {
        self.stats = self.stats();
        (self.scan, self.scanned) = (Self::scan_of(self.state().clone(), range), [None; 2]);
    }

    /// Moves one end to its next live row. Returns false at the end of the range, or where the ends meet.
    #[inline(always)]
    pub fn advance(&mut self, direction: Direction) -> Result<bool> {
        self.scan.with_dependent_mut(|(state, range), [front, back]| {
            let forward = direction == Direction::Forward;
            let (own, other) = if forward { (front, back) } else { (back, front) };
            let cursor = match own {
                Some(cursor) => cursor,
                None if range.is_empty() => return Ok(false),
                None => start(own, state, range, direction)?,
            };
            let has_row = cursor.advance()?;
            if let Some(read_set) = &state.read_set {
                let reached = has_row.then(|| cursor.key().bytes);
                read_set.add_scanned(
                    &mut self.scanned[usize::from(forward)],
                    range,
                    direction,
                    reached,
                );
            }
            let is_before = |other: &Cursor<'_>| match forward {
                true => cursor.key().bytes < other.key().bytes,
                false => cursor.key().bytes > other.key().bytes,
            };
            Ok(has_row && other.as_ref().is_none_or(is_before))
        })
    }

    /// As [`Cursor::peek_slice`]. There are no slices once the other end has moved, or for a read set.
    #[inline(always)]
    pub fn peek_slice(
        &mut self,
        direction: Direction,
        most: usize,
        read: impl FnOnce(&mut Slice<'_, '_>) -> Result<bool>,
    ) -> Result<usize> {
        self.scan.with_dependent_mut(|(state, range), [front, back]| {
            let (own, other) =
                if direction == Direction::Forward { (front, back) } else { (back, front) };
            let cursor = match own {
                _ if other.is_some() || state.read_set.is_some() => return Ok(0),
                Some(cursor) => cursor,
                None if range.is_empty() => return Ok(0),
                None => start(own, state, range, direction)?,
            };
            cursor.peek_slice(most, read)
        })
    }

    /// As [`Cursor::pass`].
    pub fn pass(&mut self, rows: usize, reads_key: bool) -> Result<()> {
        self.scan.with_dependent_mut(|_, ends| {
            ends.iter_mut().flatten().try_for_each(|cursor| cursor.pass(rows, reads_key))
        })
    }

    /// The row to which [`advance`](Self::advance) has moved this end.
    #[inline(always)]
    pub fn current(&self, direction: Direction) -> Result<(RowKey<'_>, LiveRow<'_>)> {
        let cursor = self.end(direction).ok_or(crate::error::Malformed)?;
        Ok((cursor.key(), cursor.row()?))
    }

    #[inline(always)]
    fn end(&self, direction: Direction) -> Option<&Cursor<'_>> {
        self.scan.borrow_dependent()[usize::from(direction != Direction::Forward)].as_ref()
    }

    /// Lends a row to `use_row`, wherever it lies.
    #[cfg(feature = "cql")]
    pub fn get<T>(
        &mut self,
        key: RowKey<'_>,
        use_row: impl FnOnce(LiveRow<'_>) -> T,
    ) -> Result<Option<T>> {
        let state = &self.scan.borrow_owner().0;
        state.look_up(key).get(&state.snapshots, state.now, &mut self.stats, |row, _| use_row(row))
    }

    /// Counts the bytes of keys and values that the user has been given.
    #[inline(always)]
    pub fn count_returned(&self, bytes: usize) {
        self.bytes_returned.store(self.bytes_returned.load(Relaxed) + bytes as u64, Relaxed);
    }

    pub fn stats(&self) -> ReadStats {
        let mut stats =
            ReadStats { bytes_returned: self.bytes_returned.load(Relaxed), ..self.stats };
        self.scan.borrow_dependent().iter().flatten().for_each(|cursor| stats += cursor.stats());
        stats
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        self.state().version.reads.add(self.stats());
    }
}

/// It is out of line, since a cursor is large and would weigh on the frame of every step.
#[inline(never)]
fn start<'e, 'a>(
    end: &'e mut Option<Cursor<'a>>,
    state: &'a ReadState,
    range: &'a KeyRange,
    direction: Direction,
) -> Result<&'e mut Cursor<'a>> {
    Ok(end.insert(Cursor::new(state, range, direction)?))
}

impl ReadState {
    /// Shows `visit` the rows of a range until it makes something of one. That is the engine's own work, and
    /// counts as no read.
    pub fn find_map<T>(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut cursor = Cursor::new(self, range, Direction::Forward)?;
        let mut found = None;
        while found.is_none() && cursor.advance()? {
            found = visit(cursor.key(), cursor.row()?)?;
        }
        Ok(found)
    }
}
