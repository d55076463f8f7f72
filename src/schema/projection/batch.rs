//! Some columns of some rows, filled from slices and from whole rows.

use super::ColumnValues;
use crate::error::{Malformed, Result};
use crate::row::{ColumnId, LiveRow, RowKey};
use crate::schema::cells::static_error;
use crate::schema::derivation::Source;
use crate::schema::{Column, Place, Schema};
use crate::storage::{Slice, SliceKeys};

/// Where a column of a batch comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Wanted {
    Plain(Source),
    /// The cells of this name, in a dynamic table or of a collection. Only whole rows have those.
    Gathered(String),
    /// The newest of the cells that have a field's name or one of its aliases.
    Newest(Vec<&'static str>),
}

impl Wanted {
    pub fn named(schema: &Schema, name: &str) -> Result<Self> {
        let position = |key: &[Column]| key.iter().position(|column| column.name == name);
        let in_key = position(schema.partition_key()).map(Source::Partition);
        if let Some(source) =
            in_key.or_else(|| position(schema.clustering_key()).map(Source::Clustering))
        {
            return Ok(Self::Plain(source));
        }
        Ok(match schema.place(name)? {
            Place::Declared(column) if column.is_static() => return Err(static_error(column)),
            Place::Declared(column) if !column.is_thawed() => Self::Plain(Source::Cell(column.id)),
            _ => Self::Gathered(name.to_owned()),
        })
    }
}

/// Neighbouring rows, column by column, from [`ColumnScan::next_batch`](crate::ColumnScan::next_batch).
#[derive(Default)]
pub struct ColumnBatch {
    len: usize,
    pub(crate) wanted: Vec<Wanted>,
    /// Those past the wanted ones are spare.
    columns: Vec<ColumnValues>,
}

impl ColumnBatch {
    /// How many rows it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no rows, which is never so for one that a scan gives.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its columns, in the order in which they were asked for.
    #[inline]
    pub fn columns(&self) -> &[ColumnValues] {
        &self.columns[..self.wanted.len().min(self.columns.len())]
    }

    /// Empties it for rows of the wanted columns.
    #[inline]
    pub(crate) fn begin(&mut self, schema: &Schema) {
        self.len = 0;
        self.columns.resize_with(self.columns.len().max(self.wanted.len()), ColumnValues::default);
        for (values, wanted) in self.columns.iter_mut().zip(&self.wanted) {
            let column =
                if let Wanted::Plain(source) = wanted { schema.column_at(*source) } else { None };
            values.begin(column.map(|column| &column.codec));
        }
    }

    /// Call after the last row. Returns the size of the values outside the key.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<usize> {
        let mut bytes = 0;
        for (values, wanted) in self.columns.iter_mut().zip(&self.wanted) {
            values.finish()?;
            bytes += if is_key(wanted) { 0 } else { values.user_bytes() };
        }
        Ok(bytes)
    }

    pub(super) fn capacity(&self) -> usize {
        self.columns.iter().map(ColumnValues::capacity).sum()
    }

    pub(crate) fn wants_keys(&self) -> bool {
        self.wanted.iter().any(is_key)
    }

    /// Whether the rows of `slice` are all rows of the user's, and have the wanted values in columns of their own.
    #[inline]
    fn can_take(&self, schema: &Schema, slice: &Slice<'_, '_>) -> bool {
        self.wanted.iter().all(|wanted| matches!(wanted, Wanted::Plain(_)))
            && schema.derivation.is_none()
            && !schema.may_have_static_rows()
            && (schema.dropped.is_empty() || slice.all_have(|column| schema.knows(column)))
    }

    /// Adds the rows of `slice` if it can, and returns the size of their keys. Those are read into `keys`, and
    /// counted, only if a column needs them or `wants_keys`.
    #[inline]
    pub(crate) fn push_slice(
        &mut self,
        schema: &Schema,
        slice: &mut Slice<'_, '_>,
        (keys, wants_keys): (&mut SliceKeys, bool),
    ) -> Result<Option<usize>> {
        if !self.can_take(schema, slice) {
            return Ok(None);
        }
        let mut key_bytes = 0;
        if wants_keys || self.wants_keys() {
            slice.read_keys(keys)?;
            key_bytes = schema.keys.user_bytes_of_slice(keys, slice.len());
        }
        for (values, wanted) in self.columns.iter_mut().zip(&self.wanted) {
            let &Wanted::Plain(source) = wanted else { return Err(Malformed.into()) };
            match source {
                Source::Cell(id) => values.push_slice(
                    slice,
                    id,
                    schema.column_with_id(id).ok_or(Malformed)?.value_type(),
                )?,
                Source::Partition(_) => {
                    for (key, rows) in keys.partitions() {
                        schema.keys.lend_value(key, source, |value| values.push(Some(value)))?;
                        values.repeat_last(rows.len() - 1);
                    }
                }
                Source::Clustering(_) => {
                    if let Some(integers) = schema.keys.clustering_integers(keys) {
                        values.extend_integers(integers);
                        continue;
                    }
                    for row in 0..slice.len() {
                        schema
                            .keys
                            .lend_value(keys.key(row), source, |value| values.push(Some(value)))?;
                    }
                }
            }
        }
        self.len += slice.len();
        Ok(Some(key_bytes))
    }

    pub(crate) fn push_row(
        &mut self,
        schema: &Schema,
        key: RowKey<'_>,
        row: &LiveRow<'_>,
    ) -> Result<()> {
        let (mut cells, mut last) = (row.cells(), ColumnId::MARKER);
        for (values, wanted) in self.columns.iter_mut().zip(&self.wanted) {
            match *wanted {
                Wanted::Plain(Source::Cell(id)) => {
                    if std::mem::replace(&mut last, id) >= id {
                        cells = row.cells();
                    }
                    match cells.seek(id)?.zip(schema.column_with_id(id)) {
                        Some((bytes, column)) => values.push_bytes(column.value_type(), bytes)?,
                        None => values.push_nulls(1),
                    }
                }
                Wanted::Plain(source) => {
                    schema.keys.lend_value(key, source, |value| values.push(Some(value)))?
                }
                Wanted::Gathered(ref name) => gather(schema, row, name, values)?,
                Wanted::Newest(ref names) => match schema.newest_of(names, row)? {
                    Some(name) => gather(schema, row, name, values)?,
                    None => values.push_nulls(1),
                },
            }
        }
        self.len += 1;
        Ok(())
    }
}

fn is_key(wanted: &Wanted) -> bool {
    matches!(wanted, Wanted::Plain(Source::Partition(_) | Source::Clustering(_)))
}

fn gather(schema: &Schema, row: &LiveRow<'_>, name: &str, values: &mut ColumnValues) -> Result<()> {
    let (mut cells, mut whole) = (row.cells(), None);
    while let Some(cell) = cells.next()? {
        if let Some((_, stored)) = schema.read_cell(&cell)?.filter(|(own, _)| *own == name) {
            stored.add_to(&mut whole, &cell)?;
        }
    }
    match whole {
        Some(whole) => values.push_decoded(whole),
        None => values.push_nulls(1),
    }
    Ok(())
}

impl std::fmt::Debug for ColumnBatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.columns()).finish()
    }
}
