//! Rows for the wire, without making values of them: a cell is stored in the form in which it is sent.
//!
//! It serves a query that shows plain columns of each row that its keys lead to.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::Query;
use super::inputs::{Decoder, Input};
use super::select::Grouping;
use crate::error::Result;
use crate::row::{ColumnId, LiveRow, RowKey};
use crate::schema::Codec;
use crate::schema::keys::KeyBuffer;

#[derive(Clone)]
enum Found<'a> {
    Null,
    Cell(&'a [u8]),
    /// Where it lies among the key's values.
    Key(Range<usize>),
}

impl Query {
    /// Whether [`Decoder::put_row`] gives its results.
    pub(super) fn is_verbatim(&self) -> bool {
        let schema = &self.table.schema;
        let is_plain = |(.., input): &(_, _, Input)| matches!(input, Input::Value(one) if matches!(one.column.codec, Codec::Plain(_)));
        self.shows_inputs
            && self.decoder.len == self.columns.len()
            && self.decoder.cells.iter().all(is_plain)
            && !(schema.is_dynamic() || schema.derivation.is_some())
            && (!schema.has_statics() || self.reach.names_partitions && !self.reads_statics)
            && self.filters.is_empty()
            && self.restrictions.tokens.is_empty()
            && matches!(self.grouping, Grouping::None)
            && !(self.is_distinct || self.limits[0].is_some() || self.as_json.is_some())
    }
}

impl Decoder {
    /// Appends each input after its length, or -1 for null. Gives the bytes that the row holds for
    /// the user, if it is there.
    #[inline]
    pub(super) fn put_row(
        &self,
        (key, row): (RowKey<'_>, LiveRow<'_>),
        out: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        let mut found: SmallVec<[Found<'_>; 12]> = smallvec![Found::Null; self.len];
        let (mut cells, mut wanted) = (row.cells(), self.cells.as_slice());
        let (mut is_there, mut bytes) = (false, 0);
        while let Some(cell) = cells.next()? {
            let id = cell.slot.column;
            is_there = is_there || id == ColumnId::MARKER || self.schema.knows(id);
            while let [(other, place, _), rest @ ..] = wanted
                && *other <= id
            {
                if *other == id {
                    found[*place] = Found::Cell(cell.value);
                    bytes += cell.value.len();
                }
                wanted = rest;
            }
        }
        if !is_there {
            return Ok(None);
        }

        let mut of_key = KeyBuffer::new();
        bytes += match &self.keys {
            Some([partition, clustering]) => {
                self.schema.keys.lend_values(key, [partition, clustering], |place, value| {
                    found[place] = Found::Key(of_key.len()..of_key.len() + value.len());
                    of_key.extend_from_slice(value);
                })?
            }
            None => self.schema.keys.user_bytes(key),
        };
        for one in &found {
            let value = match one {
                Found::Null => None,
                Found::Cell(value) => Some(*value),
                Found::Key(range) => Some(&of_key[range.clone()]),
            };
            out.extend(value.map_or(-1, |value| value.len() as i32).to_be_bytes());
            value.into_iter().for_each(|value| out.extend_from_slice(value));
        }
        Ok(Some(bytes))
    }
}
