//! Turns any bytes that bound a range of keys back into values, for people to read.
//!
//! As in a scan, the first columns of a key stand for all keys that begin with them. Where bytes say
//! more than values can, the range that comes out is the wider.

use std::ops::Bound;

use super::{KeyBuffer, KeyLayout, ROW, TOKEN_BYTES, order};
use crate::codec::Decoder;
use crate::row::RowKey;
use crate::schema::Column;
use crate::value::{Value, ValueRef};

/// The widest column of a fixed width.
const WIDEST: usize = 17;

/// Where some bytes lie among the keys that begin with some values.
enum Side {
    Before,
    Among,
    After,
}

impl KeyLayout {
    /// The partition's columns, then the clustering columns.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> {
        self.partition.iter().chain(&self.clustering)
    }

    /// Whether `key` is just what some row's values encode to.
    pub fn is_row_key(&self, key: RowKey<'_>) -> bool {
        let (mut ends, mut partition_len) = (0, 0);
        let len = self.read_columns(key.bytes, key.bytes.len(), |_, end| {
            ends += 1;
            partition_len = if ends == self.partition.len() { end } else { partition_len };
        });
        if key.is_static() && !self.clustering.is_empty() {
            return (ends, len) == (self.partition.len(), key.partition_len);
        }
        (ends, len, partition_len)
            == (self.all_columns().count(), key.bytes.len(), key.partition_len)
    }

    /// The values of the whole columns with which `bytes` begin.
    pub fn leading_values(&self, bytes: &[u8]) -> Vec<Value> {
        self.values_up_to(bytes, bytes.len()).0
    }

    /// The bound of the keys from `start` on.
    pub fn explain_start(&self, start: &[u8]) -> Bound<Vec<Value>> {
        match self.locate(start) {
            (values, _) if values.is_empty() => Bound::Unbounded,
            (values, Side::Before | Side::Among) => Bound::Included(values),
            (values, Side::After) => Bound::Excluded(values),
        }
    }

    /// The bound of the keys below `end`.
    pub fn explain_end(&self, end: &[u8]) -> Bound<Vec<Value>> {
        match self.locate(end) {
            (values, _) if values.is_empty() => Bound::Unbounded,
            (values, Side::Before) => Bound::Excluded(values),
            (values, Side::Among | Side::After) => Bound::Included(values),
        }
    }

    fn locate(&self, bytes: &[u8]) -> (Vec<Value>, Side) {
        let (values, len) = self.values_up_to(bytes, bytes.len());
        if len == bytes.len() {
            return (values, Side::Before);
        }
        if values.len() == self.all_columns().count() {
            return (values, Side::After);
        }
        // The key after all that begin with some values is theirs, counted up by one.
        if let Some((&last @ 1.., first)) = bytes.split_last() {
            let counted_down = [first, &[last - 1], &[0xff; WIDEST]].concat();
            let (values, len) = self.values_up_to(&counted_down, bytes.len());
            if len >= bytes.len() {
                return (values, Side::After);
            }
        }
        (values, Side::Among)
    }

    fn values_up_to(&self, bytes: &[u8], enough: usize) -> (Vec<Value>, usize) {
        let mut values = Vec::new();
        let len = self.read_columns(bytes, enough, |value, _| values.push(value.into()));
        (values, len)
    }

    /// Shows `visit` each column that decodes and where it ends, until they have taken `enough`
    /// bytes. Returns how many they took.
    fn read_columns(
        &self,
        bytes: &[u8],
        enough: usize,
        mut visit: impl FnMut(ValueRef<'_>, usize),
    ) -> usize {
        let (mut len, mut encoded) = (0, KeyBuffer::new());
        for (position, column) in self.all_columns().enumerate() {
            let start = match position {
                _ if len >= enough => break,
                0 if self.token_order => TOKEN_BYTES,
                _ if position != self.partition.len() => len,
                _ if bytes.get(len) == Some(&ROW) => len + 1,
                _ => break,
            };
            let rest = bytes.get(start..).unwrap_or_default();
            // Some bytes decode though no value encodes to them, and those sort otherwise.
            let is_canonical = order::decode(column, &mut Decoder(rest), |value| {
                encoded.clear();
                order::encode(column, value, &mut encoded);
                rest.starts_with(&encoded).then(|| visit(value, start + encoded.len())).is_some()
            });
            if is_canonical != Ok(true) {
                break;
            }
            len = start + encoded.len();
        }
        len
    }
}
