//! Hands rows on without making values of them. Each cell is lent where it lies, or copied to the wire,
//! whose form of a value is the stored one.
//!
//! It serves a query that shows plain columns of each row that its keys lead to.

use super::Query;
use super::decoder::Decoder;
use super::select::Grouping;
use crate::cql::expr::Input;
use crate::error::Result;
use crate::row::{LiveRow, RowKey};
use crate::schema::Codec;
use crate::schema::projection::ColumnBatch;
use crate::value::{Field, Value, ValueRef};

impl Query {
    /// Whether the methods below give its results, where it has no filter.
    pub(super) fn can_be_verbatim(&self) -> bool {
        let schema = &self.table.schema;
        let is_plain = |(.., input): &(_, _, Input)| match input {
            Input::Value(one) => matches!(one.column.codec, Codec::Plain(_)),
            _ => false,
        };
        self.shows_inputs
            && self.decoder.len == self.columns.len()
            && self.decoder.cells.iter().all(is_plain)
            && !(schema.is_dynamic() || schema.derivation.is_some())
            && (!schema.has_statics() || self.access_path.names_partitions && !self.reads_statics)
            && matches!(self.grouping, Grouping::None)
            && !(self.is_distinct || self.per_partition_limit.is_some() || self.as_json.is_some())
    }
}

/// A row as it is stored, or by its position in a batch of the inputs.
pub(super) enum Found<'a> {
    Stored(LiveRow<'a>),
    Decoded(&'a ColumnBatch, usize),
}

/// Each method gives the bytes that the row holds for the user, if the row is there. A batch counts its own.
impl Decoder {
    #[inline(always)]
    pub(super) fn lend_row(
        &self,
        (key, row): (RowKey<'_>, Found<'_>),
        columns: &[Field],
        mut take: impl FnMut(usize, ValueRef<'_>),
    ) -> Result<Option<usize>> {
        let row = match row {
            Found::Stored(row) => row,
            Found::Decoded(batch, row) => {
                let values = batch.columns().iter().enumerate();
                values.for_each(|(place, values)| {
                    values.get(row).into_iter().for_each(|value| take(place, value))
                });
                return Ok(Some(0));
            }
        };
        let of_cells = self.find_cells(
            row,
            #[inline(always)]
            |place, bytes| {
                let of = &columns[place].of;
                match ValueRef::from_bytes(of, bytes) {
                    Ok(value) => take(place, value),
                    Err(_) => take(place, Value::decode(of, bytes)?.as_ref()),
                }
                Ok(())
            },
        )?;
        let Some(of_cells) = of_cells else { return Ok(None) };
        Ok(Some(of_cells + self.lend_key(key, take)?))
    }

    /// Appends each input after its length, or -1 for null.
    #[cfg(feature = "server")]
    #[inline]
    pub(super) fn put_row(
        &self,
        (key, row): (RowKey<'_>, Found<'_>),
        out: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        #[derive(Clone)]
        enum Place<'a> {
            Null,
            Cell(&'a [u8]),
            /// Where it lies among the key's values.
            Key(std::ops::Range<usize>),
        }

        let row = match row {
            Found::Stored(row) => row,
            Found::Decoded(batch, row) => {
                for values in batch.columns() {
                    match values.get(row) {
                        Some(value) => value.with_bytes(|bytes| put_value(Some(bytes), out)),
                        None => put_value(None, out),
                    }
                }
                return Ok(Some(0));
            }
        };
        let mut found: smallvec::SmallVec<[_; 12]> = smallvec::smallvec![Place::Null; self.len];
        let of_cells = self.find_cells(row, |place, bytes| {
            found[place] = Place::Cell(bytes);
            Ok(())
        })?;
        let Some(of_cells) = of_cells else { return Ok(None) };
        let mut of_key = crate::schema::keys::KeyBuffer::new();
        let key_bytes = self.lend_key(key, |place, value| {
            let start = of_key.len();
            value.with_bytes(|bytes| of_key.extend_from_slice(bytes));
            found[place] = Place::Key(start..of_key.len());
        })?;
        for one in &found {
            let value = match one {
                Place::Null => None,
                Place::Cell(value) => Some(*value),
                Place::Key(range) => Some(&of_key[range.clone()]),
            };
            put_value(value, out);
        }
        Ok(Some(of_cells + key_bytes))
    }

    /// The cells of a dropped column do not keep a row there.
    #[inline(always)]
    fn find_cells<'r>(
        &self,
        row: LiveRow<'r>,
        mut take: impl FnMut(usize, &'r [u8]) -> Result<()>,
    ) -> Result<Option<usize>> {
        let (mut cells, mut bytes, mut has_any) = (row.cells(), 0, false);
        for &(column, place, _) in &self.cells {
            if let Some(value) = cells.seek(column)? {
                take(place, value)?;
                (bytes, has_any) = (bytes + value.len(), true);
            }
        }
        if !has_any {
            cells = row.cells();
            while !has_any && let Some(cell) = cells.next()? {
                has_any = self.schema.knows(cell.slot.column);
            }
        }
        Ok(has_any.then_some(bytes))
    }
}

#[cfg(feature = "server")]
#[inline(always)]
fn put_value(value: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
    value.into_iter().for_each(|value| out.extend_from_slice(value));
}
