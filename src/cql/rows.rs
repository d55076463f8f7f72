//! The result of a statement.

use std::fmt;
use std::iter::FusedIterator;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::position::Position;
use crate::error::{Error, Result};
use crate::schema::projection::ColumnBatch;
use crate::stats::ReadStats;
use crate::value::{Field, NonFinite, Scalar, Value, ValueRef};

pub(super) type Values = Vec<Option<Value>>;
/// Takes the numbers of a row and of a column, and the value there.
pub(super) type Borrower<'a> = &'a mut dyn FnMut(usize, usize, ValueRef<'_>);

/// Makes the rows of a query.
pub(super) trait Source: Send {
    fn next(&mut self) -> Result<Option<Values>>;

    /// As [`Rows::lend`], for no more than so many rows.
    fn lend(&mut self, _most: usize, take: Borrower<'_>) -> Result<usize> {
        Ok(lend_values(self.next()?, take))
    }

    /// As [`Rows::lend_batch`].
    fn lend_batch(&mut self, _most: usize) -> Result<Option<&ColumnBatch>> {
        Ok(None)
    }

    /// Adds what it has read so far.
    fn count(&self, _: &mut Trace) {}

    /// Where to go on after the last row given. `None` if no row can follow, or no key leads there.
    #[cfg(feature = "server")]
    fn paging_state(&self) -> Option<Vec<u8>> {
        None
    }

    /// Appends the next row as it goes on the wire, and returns whether there was one.
    #[cfg(feature = "server")]
    fn put_next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        Ok(put_values(self.next()?, out))
    }
}

pub(super) fn lend_values(row: Option<Values>, take: Borrower<'_>) -> usize {
    for (place, value) in row.iter().flatten().enumerate() {
        value.iter().for_each(|value| take(0, place, value.as_ref()));
    }
    row.is_some().into()
}

#[cfg(feature = "server")]
pub(super) fn put_values(row: Option<Values>, out: &mut Vec<u8>) -> bool {
    row.iter().flatten().for_each(|value| crate::value::put_sized(value.as_ref(), out));
    row.is_some()
}

impl Source for std::vec::IntoIter<Values> {
    fn next(&mut self) -> Result<Option<Values>> {
        Ok(Iterator::next(self))
    }
}

/// What a query has touched, from [`Rows::trace`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Trace {
    /// How it finds its rows, in words that may change. `None` for any statement but a `SELECT`.
    pub access: Option<Arc<str>>,
    /// The live rows that it has looked at, before any filter.
    pub rows_read: u64,
    /// The work beneath that, in the table and in any index.
    pub reads: ReadStats,
}

/// The rows that a statement gives, read as they are asked for.
///
/// They show the table as it was when the statement ran. An error is the last item.
pub struct Rows {
    /// `None` for a statement that gives no rows.
    pub(super) columns: Option<Arc<[Field]>>,
    /// The last value of each row holds the row's own columns, as the fields of a user type.
    pub(super) has_own_columns: bool,
    pub(super) ready: Option<Values>,
    /// Dropped at the end, to let go of the files that it reads.
    pub(super) unread: Option<Box<dyn Source>>,
    pub(super) trace: Trace,
    pub(super) at: Position,
}

impl Rows {
    /// The result of a statement that is not a query.
    #[inline]
    pub(super) fn none() -> Self {
        let (columns, has_own_columns, ready, unread, trace) = Default::default();
        Self { columns, has_own_columns, ready, unread, trace, at: Position::START }
    }

    pub(super) fn of(columns: Vec<Field>, rows: Vec<Values>) -> Self {
        Self {
            columns: Some(columns.into()),
            unread: Some(Box::new(rows.into_iter())),
            ..Self::none()
        }
    }

    /// The columns. The slice is empty for a statement that gives no rows, such as a plain write.
    ///
    /// `None` where they differ from row to row: in `SELECT *` from a dynamic table.
    pub fn columns(&self) -> Option<&[Field]> {
        (!self.has_own_columns).then(|| self.columns.as_deref().unwrap_or_default())
    }

    /// Lends the values of the next rows, up to `most`, and returns how many those were. Only at the end is
    /// that 0. Plain columns are not copied, which makes a large result several times as quick.
    ///
    /// `take` gets each value that is not null, after the numbers of its row in this call and of its
    /// column. The rows come in order, and the values of one in any order.
    ///
    /// # Errors
    ///
    /// An error can come after some values. Rows without fixed [`columns`](Self::columns) are refused.
    #[inline]
    pub fn lend(
        &mut self,
        most: NonZeroUsize,
        mut take: impl FnMut(usize, usize, ValueRef<'_>),
    ) -> Result<usize> {
        if self.has_own_columns {
            return Err(Error::invalid("each row of this table has its own columns: name some"));
        }
        let Some(source) = &mut self.unread else {
            return Ok(lend_values(self.ready.take(), &mut take));
        };
        let lent = source.lend(most.get(), &mut take);
        if !matches!(lent, Ok(1..)) {
            self.end();
        }
        lent.map_err(self.at.with_position())
    }

    /// Lends the next rows to `take` as one batch, if up to `most` of them lie together in columns, and returns how
    /// many those were. That is quicker still than [`lend`](Self::lend), which gives the rows where this returns 0.
    pub fn lend_batch(
        &mut self,
        most: NonZeroUsize,
        take: impl FnOnce(&ColumnBatch),
    ) -> Result<usize> {
        let Some(source) = &mut self.unread else { return Ok(0) };
        let lent = source
            .lend_batch(most.get())
            .map(|batch| batch.inspect(|batch| take(batch)).map_or(0, ColumnBatch::len));
        lent.inspect_err(|_| self.end()).map_err(self.at.with_position())
    }

    fn end(&mut self) {
        (self.trace, self.unread) = (self.trace(), None);
    }

    /// What has been read for the rows so far.
    pub fn trace(&self) -> Trace {
        let mut trace = self.trace.clone();
        self.unread.iter().for_each(|source| source.count(&mut trace));
        trace
    }

    #[inline]
    fn row(&self, values: Values) -> ResultRow {
        let row = ResultRow { columns: self.columns.clone().unwrap_or_default(), values };
        if self.has_own_columns { row.spread() } else { row }
    }
}

impl Iterator for Rows {
    type Item = Result<ResultRow>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let next = match self.ready.take() {
            Some(values) => return Some(Ok(self.row(values))),
            None => self.unread.as_mut()?.next().transpose(),
        };
        if !matches!(next, Some(Ok(_))) {
            self.end();
        }
        Some(next?.map(|values| self.row(values)).map_err(self.at.with_position()))
    }
}

impl FusedIterator for Rows {}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// One row of a result.
#[derive(Debug, Clone, PartialEq)]
pub struct ResultRow {
    pub(super) columns: Arc<[Field]>,
    pub(super) values: Values,
}

impl ResultRow {
    /// Each column's name and value, in order. `None` is CQL's null.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Option<&Value>)> {
        self.columns.iter().map(Field::name).zip(self.values.iter().map(Option::as_ref))
    }

    /// The value in the first column of that name, unless it is null or there is no such column.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|&(column, _)| column == name)?.1
    }

    /// The value in the first column of that name as a Rust type, or `None` if it is null.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if there is no such column, or its value
    /// does not fit the type.
    pub fn get_as<T: Scalar>(&self, name: &str) -> Result<Option<T>> {
        let column = self.iter().find(|&(column, _)| column == name);
        let (_, value) = column
            .ok_or_else(|| Error::mismatch(format_args!("the result has no column {name}")))?;
        let misfit = || {
            let rust = std::any::type_name::<T>();
            Error::mismatch(format_args!("the value of {name} does not fit a {rust}"))
        };
        value.map(|value| T::from_value(value.as_ref()).ok_or_else(misfit)).transpose()
    }

    /// The values, in the order of the columns.
    pub fn into_values(self) -> Vec<Option<Value>> {
        self.values
    }

    /// The row as one JSON object, as Cassandra's `SELECT JSON` writes it.
    pub fn to_json(&self) -> String {
        let members = self.iter().map(|(name, value)| {
            format!("{}: {}", Value::json_name(name), Value::json(value, NonFinite::Null))
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
    }

    /// Makes a column of each field in the last value.
    pub(super) fn spread(mut self) -> Self {
        let cells = self.values.pop().flatten();
        let mut columns = self.columns[..self.values.len()].to_vec();
        if let Some(Value::User(cells)) = cells {
            for (name, value) in cells {
                columns.push(Field::new(&name, crate::Type::Any));
                self.values.push(value);
            }
        }
        Self { columns: columns.into(), values: self.values }
    }
}
