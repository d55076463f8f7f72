//! Lazy scans, from either end.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::row_ref::Types;
use super::{Binding, ColumnScan, RowRef};
use crate::error::{Error, Result};
use crate::row::{Direction, KeyRange, RowKey};
use crate::schema::Schema;
use crate::schema::keys::{AsKey, Key, KeyLayout};
use crate::schema::projection::{Plan, SlicedQuery};
use crate::schema::rows::{Row, RowType};
use crate::storage::{Query, ReadState};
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
    untyped: Untyped,
    /// It makes the whole item, which so is written once, in the caller's place for it.
    next_item: fn(&mut Untyped, Direction) -> Option<Result<T>>,
    types: Types<P, C, R>,
}

/// What a scan gives for a row.
pub(super) trait Item<P, C, R>: Sized {
    fn join(keys: &KeyLayout, key: RowKey<'_>, row: impl FnOnce() -> Result<R>) -> Result<Self>;
}

impl<P, C: Key, R> Item<P, C, R> for (C, R) {
    #[inline(always)]
    fn join(keys: &KeyLayout, key: RowKey<'_>, row: impl FnOnce() -> Result<R>) -> Result<Self> {
        Ok((keys.decode_clustering(key)?, row()?))
    }
}

impl<P: Key, C: Key, R> Item<P, C, R> for (P, C, R) {
    #[inline(always)]
    fn join(keys: &KeyLayout, key: RowKey<'_>, row: impl FnOnce() -> Result<R>) -> Result<Self> {
        Ok((keys.decode_partition(key)?, keys.decode_clustering(key)?, row()?))
    }
}

/// A scan without its types.
struct Untyped {
    state: State,
    schema: Arc<Schema>,
    /// The user bytes of each key, once one has been seen, if all are alike.
    key_bytes: Option<usize>,
    are_keys_alike: bool,
    /// Whether the table may have static rows, or rows that only a dropped column is left of.
    skips_rows: bool,
    /// How many rows the caller will take, if it has said.
    expected: Option<usize>,
    binding: Arc<Binding>,
}

enum State {
    Planned(ReadState, KeyRange),
    Running(SlicedQuery),
    Failed(Error),
    Ended,
}

impl<P: Key, C: Key, R: RowType, T> Scan<P, C, R, T> {
    pub(super) fn new(binding: Arc<Binding>, plan: Result<(ReadState, KeyRange)>) -> Self
    where
        T: Item<P, C, R>,
    {
        let state = plan
            .map_or_else(State::Failed, |(read_state, range)| State::Planned(read_state, range));
        let schema = binding.entry.schema.load_full();
        let skips_rows = schema.has_statics() || !schema.dropped.is_empty();
        let untyped = Untyped {
            state,
            schema,
            key_bytes: None,
            are_keys_alike: false,
            skips_rows,
            expected: None,
            binding,
        };
        Self { untyped, next_item: Untyped::next_item::<P, C, R, T>, types: PhantomData }
    }

    /// As [`Iterator::take`], and the scan then decodes no rows beyond those.
    #[inline]
    pub fn take(mut self, rows: usize) -> std::iter::Take<Self> {
        self.untyped.expected = Some(rows);
        Iterator::take(self, rows)
    }

    /// Reads the remaining rows in batches, column by column, which is many times quicker than row by row.
    /// The columns may be part of the key, and need no field in the row type.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if there is no such column, or it is static.
    pub fn columns(
        mut self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<ColumnScan> {
        self.untyped.replan();
        let Untyped { state, schema, binding, .. } = self.untyped;
        let query = match state {
            State::Planned(state, range) => Some(Query::new(state.for_projection(), range)),
            State::Failed(error) => return Err(error),
            State::Running(_) | State::Ended => None,
        };
        ColumnScan::new(binding, schema, query, names)
    }

    /// As `next`, but lends the row where it lies and decodes nothing.
    #[inline(always)]
    pub fn next_ref(&mut self) -> Result<Option<RowRef<'_, P, C, R>>> {
        self.untyped.next(Direction::Forward)
    }

    /// As `next_back`, but lends the row where it lies and decodes nothing.
    #[inline(always)]
    pub fn next_back_ref(&mut self) -> Result<Option<RowRef<'_, P, C, R>>> {
        self.untyped.next(Direction::Backward)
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
        self.untyped.replan();
        if let State::Planned(_, range) = &mut self.untyped.state
            && let Err(error) = narrow(&self.untyped.schema.keys, range)
        {
            self.untyped.state = State::Failed(self.untyped.binding.entry.with_table(error));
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
        (self.next_item)(&mut self.untyped, Direction::Forward)
    }
}

impl<P: Key, C: Key, R: RowType, T> DoubleEndedIterator for Scan<P, C, R, T> {
    #[inline]
    fn next_back(&mut self) -> Option<Result<T>> {
        (self.next_item)(&mut self.untyped, Direction::Backward)
    }
}

impl<P: Key, C: Key, R: RowType, T> std::iter::FusedIterator for Scan<P, C, R, T> {}

impl Untyped {
    fn next_item<P: Key, C: Key, R: RowType, T: Item<P, C, R>>(
        &mut self,
        direction: Direction,
    ) -> Option<Result<T>> {
        match self.enter_slice(direction) {
            Ok(true) => {}
            Ok(false) => return self.next_whole_item::<P, C, R, T>(direction),
            Err(error) => {
                self.state = State::Ended;
                return Some(Err(error));
            }
        }
        let Self { state: State::Running(query), schema, binding, .. } = self else { return None };
        let (key, batch, row) = query.current_slice()?.take();
        let item = T::join(
            &schema.keys,
            key,
            #[inline(always)]
            || R::read_at(schema, &binding.shape, batch, row),
        );
        Some(item.map_err(|error| binding.entry.with_table(error)))
    }

    /// Returns whether the next row lies in a slice.
    #[inline(always)]
    fn enter_slice(&mut self, direction: Direction) -> Result<bool> {
        if !matches!(self.state, State::Running(_)) {
            self.start()?;
        }
        let Self { state: State::Running(query), schema, binding, .. } = self else {
            return Ok(false);
        };
        binding.registry.store.check_open()?;
        let columns = |wanted: &mut _| binding.shape.list_columns(schema, wanted);
        Ok(query.slice(Plan { schema, direction, wants_keys: true, columns })?.is_some())
    }

    #[inline(never)]
    fn next_whole_item<P: Key, C: Key, R: RowType, T: Item<P, C, R>>(
        &mut self,
        direction: Direction,
    ) -> Option<Result<T>> {
        self.next::<P, C, R>(direction).transpose().map(|row| row?.item())
    }

    #[inline(always)]
    fn next<P: Key, C: Key, R: RowType>(
        &mut self,
        direction: Direction,
    ) -> Result<Option<RowRef<'_, P, C, R>>> {
        if let end @ (Ok(false) | Err(_)) = self.advance(direction) {
            // That counts the work, and lets the files go.
            self.state = State::Ended;
            return end.map(|_| None);
        }
        let State::Running(query) = &self.state else { return Ok(None) };
        let query = query.query();
        let (key, row) = query.current(direction)?;
        let keys = &self.schema.keys;
        let key_bytes = self.key_bytes.unwrap_or_else(|| {
            let bytes = keys.user_bytes(key);
            self.key_bytes = self.are_keys_alike.then_some(bytes);
            bytes
        });
        query.count_returned(key_bytes + row.user_bytes()?.unwrap_or(0));
        Ok(Some(RowRef::new(&self.binding, &self.schema, key, row)))
    }

    /// Moves one end to its next row, and returns whether there is one.
    #[inline(always)]
    fn advance(&mut self, direction: Direction) -> Result<bool> {
        if !matches!(self.state, State::Running(_)) {
            self.start()?;
        }
        let State::Running(query) = &mut self.state else { return Ok(false) };
        self.binding.registry.store.check_open()?;
        let query = query.settled()?;
        let has_row = query.advance(direction)?;
        match has_row
            && self.skips_rows
            && !(planted!(StaticRowShown) && direction == Direction::Backward)
        {
            true => skip_hidden_rows(query, direction, &self.schema),
            false => Ok(has_row),
        }
    }

    #[inline(never)]
    fn start(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Ended) {
            State::Planned(state, range) if !range.is_empty() => {
                self.are_keys_alike = self.schema.keys.has_one_size(range.partition_len.is_some());
                let mut query = SlicedQuery::new(Query::new(state, range));
                self.expected.into_iter().for_each(|rows| query.expect(rows));
                self.state = State::Running(query);
            }
            State::Failed(error) => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// Goes back to a plan, for the rows that have not been given yet.
    fn replan(&mut self) {
        if let State::Running(query) = &mut self.state {
            self.state = query.settled().map_or_else(State::Failed, |query| {
                State::Planned(query.state().clone(), query.rest())
            });
        }
    }
}

#[inline(never)]
fn skip_hidden_rows(query: &mut Query, direction: Direction, schema: &Schema) -> Result<bool> {
    loop {
        let (key, row) = query.current(direction)?;
        if !key.is_static() && schema.existing(Some(row))?.is_some() {
            return Ok(true);
        }
        if !query.advance(direction)? {
            return Ok(false);
        }
    }
}

impl<P, C, R, T> std::fmt::Debug for Scan<P, C, R, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Scan").field(&self.untyped.binding.entry.tree.name).finish_non_exhaustive()
    }
}
