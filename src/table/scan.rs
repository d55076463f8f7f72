//! Lazy scans, from either end.

use std::ops::RangeBounds;
use std::sync::Arc;

use self_cell::self_cell;

use super::{Binding, RowRef};
use crate::error::{Error, Result};
use crate::row::{Direction, KeyRange, just_after};
use crate::schema::Schema;
use crate::schema::keys::{AsKey, Key, KeyLayout};
use crate::schema::rows::{Row, RowType};
use crate::stats::ReadStats;
use crate::tree::{Cursor, Moment};
use crate::value::Value;

/// Rows in the table's order, read as they are asked for; `rev` reads them the other way.
///
/// The items are `(clustering key, row)` in one partition, and `(partition key, clustering key, row)`
/// across partitions. A scan sees the table as it was when the scan was made, and keeps that state's
/// files alive. An error in reading ends it; a row that does not fit the Rust type does not.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let readings: widerow::Table<String, i64, f64> =
///     db.table("readings").partition_key("sensor").clustering_key("at").open()?;
/// for at in 0..100 {
///     readings.put("s1", at, &20.5)?;
/// }
///
/// let last_two = readings.partition("s1").range(..50).rev().take(2);
/// assert_eq!(last_two.collect::<Result<Vec<_>, _>>()?, [(49, 20.5), (48, 20.5)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Scan<P = Vec<Value>, C = Vec<Value>, R = Row, T = (C, R)> {
    walk: Walk,
    decode: fn(RowRef<'_, P, C, R>) -> Result<T>,
}

/// A scan without its types.
struct Walk {
    state: State,
    schema: Arc<Schema>,
    bytes_returned: usize,
    /// The user bytes of each key, once one has been seen, if all are alike.
    key_bytes: Option<usize>,
    /// Whether the table may have static rows, or rows that only a dropped column is left of.
    skips_rows: bool,
    binding: Arc<Binding>,
}

enum State {
    Planned(Moment, KeyRange),
    Running(Running),
    Failed(Error),
    Ended,
}

/// The cursors that have been started. Each stands on the last row that it gave.
#[derive(Default)]
struct Ends<'a> {
    front: Option<Cursor<'a>>,
    back: Option<Cursor<'a>>,
}

self_cell!(
    struct Running {
        owner: (Moment, KeyRange),
        #[covariant]
        dependent: Ends,
    }
);

impl<P: Key, C: Key, R: RowType, T> Scan<P, C, R, T> {
    pub(super) fn new(
        binding: Arc<Binding>,
        plan: Result<(Moment, KeyRange)>,
        decode: fn(RowRef<'_, P, C, R>) -> Result<T>,
    ) -> Self {
        let state =
            plan.map_or_else(State::Failed, |(moment, range)| State::Planned(moment, range));
        let schema = binding.entry.schema.load_full();
        let skips_rows = schema.has_statics() || !schema.dropped.is_empty();
        let walk = Walk { state, schema, bytes_returned: 0, key_bytes: None, skips_rows, binding };
        Self { walk, decode }
    }

    /// As `next`, but lends the row where it lies and decodes nothing.
    #[inline(always)]
    pub fn next_ref(&mut self) -> Result<Option<RowRef<'_, P, C, R>>> {
        self.walk.next(Direction::Forward)
    }

    /// As `next_back`, but lends the row where it lies and decodes nothing.
    #[inline(always)]
    pub fn next_back_ref(&mut self) -> Result<Option<RowRef<'_, P, C, R>>> {
        self.walk.next(Direction::Backward)
    }
}

impl<P: Key, C: Key, R: RowType> Scan<P, C, R> {
    /// Keeps only the rows whose clustering key lies within `bounds`.
    ///
    /// Bounds are values, lowest first, even for a descending column. With several clustering
    /// columns, a bound may give just the first ones: `(2024,)..=(2025,)` holds all rows of both
    /// years. The columns in which the two bounds differ must all be stored in the same direction.
    /// A range that runs backward is empty, as in Rust.
    pub fn range<Q: AsKey<C>>(self, bounds: impl RangeBounds<Q>) -> Self {
        self.narrowed(|keys, range| keys.narrow_to_rows(range, &bounds))
    }

    /// Keeps only the rows that follow this key in the table's order, whichever way its columns run.
    /// So a page goes on from the last row of the page before, even if that row is gone.
    pub fn after(self, clustering: impl AsKey<C>) -> Self {
        self.narrowed(|keys, range| keys.narrow_past(range, &clustering, Direction::Forward))
    }

    /// As [`after`](Self::after), for the rows that precede the key. It pages a scan that is reversed.
    pub fn before(self, clustering: impl AsKey<C>) -> Self {
        self.narrowed(|keys, range| keys.narrow_past(range, &clustering, Direction::Backward))
    }

    fn narrowed(mut self, narrow: impl FnOnce(&KeyLayout, &mut KeyRange) -> Result<()>) -> Self {
        self.walk.replan();
        if let State::Planned(_, range) = &mut self.walk.state
            && let Err(error) = narrow(&self.walk.schema.keys, range)
        {
            self.walk.state = State::Failed(self.walk.binding.entry.blame(error));
        }
        self
    }

    /// Keeps only the rows whose clustering key begins with these columns. If they are all of its
    /// columns, and the last is text or a blob, that may be just a beginning too, as in `prefix("user:")`.
    pub fn prefix<Q: AsKey<C>>(self, first_columns: Q) -> Self {
        self.narrowed(|keys, range| keys.narrow_to_prefix(range, &first_columns))
    }
}

impl<P: Key, C: Key, R: RowType, T> Iterator for Scan<P, C, R, T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Result<T>> {
        Some(self.walk.next(Direction::Forward).transpose()?.and_then(self.decode))
    }
}

impl<P: Key, C: Key, R: RowType, T> DoubleEndedIterator for Scan<P, C, R, T> {
    #[inline]
    fn next_back(&mut self) -> Option<Result<T>> {
        Some(self.walk.next(Direction::Backward).transpose()?.and_then(self.decode))
    }
}

impl<P: Key, C: Key, R: RowType, T> std::iter::FusedIterator for Scan<P, C, R, T> {}

impl Walk {
    #[inline(always)]
    fn next<P: Key, C: Key, R: RowType>(
        &mut self,
        direction: Direction,
    ) -> Result<Option<RowRef<'_, P, C, R>>> {
        if let end @ (Ok(false) | Err(_)) = self.advance(direction) {
            self.stop();
            return end.map(|_| None);
        }
        let State::Running(running) = &self.state else { return Ok(None) };
        let Ends { front, back } = running.borrow_dependent();
        let Some(cursor) = (if direction == Direction::Forward { front } else { back }) else {
            return Ok(None);
        };
        let (key, row) = (cursor.key(), cursor.row()?);
        let key_bytes = self.key_bytes.unwrap_or_else(|| {
            let (keys, (_, range)) = (&self.schema.keys, running.borrow_owner());
            let bytes = keys.user_bytes(key);
            self.key_bytes = keys.has_one_size(range.split.is_some()).then_some(bytes);
            bytes
        });
        self.bytes_returned += key_bytes + row.user_bytes()?.unwrap_or(0);
        Ok(Some(RowRef::new(&self.binding, &self.schema, key, row)))
    }

    /// Moves one end to its next row, and returns whether there is one.
    #[inline(always)]
    fn advance(&mut self, direction: Direction) -> Result<bool> {
        if !matches!(self.state, State::Running(_)) {
            self.start()?;
        }
        let State::Running(running) = &mut self.state else { return Ok(false) };
        self.binding.registry.engine.check_open()?;
        running.with_dependent_mut(|(moment, range), Ends { front, back }| {
            let forward = direction == Direction::Forward;
            let (own, other) = if forward { (front, back) } else { (back, front) };
            let cursor = match own {
                Some(cursor) => cursor,
                None => start_end(own, (moment, range), direction)?,
            };
            let mut has_row = cursor.advance()?;
            if self.skips_rows && has_row && (forward || !planted!(StaticRowShown)) {
                has_row = skip_hidden_rows(cursor, &self.schema)?;
            }
            let is_before = |other: &Cursor<'_>| match forward {
                true => cursor.key().bytes < other.key().bytes,
                false => cursor.key().bytes > other.key().bytes,
            };
            Ok(has_row && other.as_ref().is_none_or(is_before))
        })
    }

    fn start(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Ended) {
            State::Planned(moment, range) if !range.is_empty() => {
                self.state = State::Running(Running::new((moment, range), |_| Ends::default()));
            }
            State::Failed(error) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// Goes back to a plan, for the rows that have not been given yet.
    fn replan(&mut self) {
        let State::Running(running) = &self.state else { return };
        let ((moment, range), Ends { front, back }) =
            (running.borrow_owner(), running.borrow_dependent());
        let (moment, mut range) = (moment.clone(), range.clone());
        let start = front.as_ref().map(|cursor| just_after(cursor.key().bytes)).unwrap_or_default();
        range.narrow(start, back.as_ref().map(|cursor| cursor.key().bytes.to_vec()));
        self.stop();
        self.state = State::Planned(moment, range);
    }

    /// Counts the work, and lets the files go.
    fn stop(&mut self) {
        if let State::Running(running) = &self.state {
            let bytes_returned = std::mem::take(&mut self.bytes_returned) as u64;
            let mut tally = ReadStats { reads: 1, bytes_returned, ..ReadStats::default() };
            let Ends { front, back } = running.borrow_dependent();
            front.iter().chain(back).for_each(|cursor| tally += cursor.tally());
            self.binding.entry.tree.reads.add(tally);
        }
        self.state = State::Ended;
    }
}

#[inline(never)]
fn skip_hidden_rows(cursor: &mut Cursor<'_>, schema: &Schema) -> Result<bool> {
    while cursor.key().is_static() || schema.existing(Some(cursor.row()?))?.is_none() {
        if !cursor.advance()? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Out of line, since a cursor is large and would weigh on the frame of every step.
#[inline(never)]
fn start_end<'e, 'a>(
    end: &'e mut Option<Cursor<'a>>,
    (moment, range): (&'a Moment, &'a KeyRange),
    direction: Direction,
) -> Result<&'e mut Cursor<'a>> {
    Ok(end.insert(Cursor::new(moment, range, direction, moment.purpose)?))
}

impl Drop for Walk {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<P, C, R, T> std::fmt::Debug for Scan<P, C, R, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Scan").field(&self.walk.binding.entry.tree.name).finish_non_exhaustive()
    }
}
