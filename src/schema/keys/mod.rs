//! Keys, encoded so that comparing bytes compares values.
//!
//! ```text
//! key:  [token, 8 bytes] | partition column+ | [0x01 | clustering column+]
//!     | [token, 8 bytes] | partition column+ | 0x00, for the static row
//! ```
//!
//! No column's encoding is a prefix of another, so the first columns of a key name a range of keys.

mod explain;
mod nan;
mod nested;
mod order;
mod range;
#[cfg(test)]
mod tests;
mod token;
mod types;

pub(crate) use nested::{put_sortable, take_sortable};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
pub(crate) use types::Picked;
pub use types::{AsKey, Key};

use super::Column;
use super::derivation::Source;
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::row::RowKey;
use crate::storage::SliceKeys;
use crate::value::{Nan, Type, ValueRef};

/// The limit for a partition key, and for a clustering key.
const MAX_KEY_BYTES: usize = 65_535;
const TOKEN_BYTES: usize = 8;
/// Begins a clustering key.
const ROW: u8 = 0x01;
/// Lies after every clustering key.
const END_OF_PARTITION: u8 = 0xff;

pub(crate) type KeyBuffer = SmallVec<[u8; 64]>;

/// A table's key columns. Only their names change, and the fields of their user types.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyLayout {
    pub partition: Vec<Column>,
    pub clustering: Vec<Column>,
    /// Partitions lie in the order of their Murmur3 tokens, as in Cassandra.
    pub token_order: bool,
}

/// The key of a row, or of a partition.
#[derive(Debug, Clone, Default)]
pub(crate) struct EncodedKey {
    bytes: KeyBuffer,
    partition_len: usize,
    pub user_bytes: usize,
}

impl EncodedKey {
    /// A copy of a stored key, to read by. It counts no bytes for the user.
    #[cfg(feature = "cql")]
    pub fn of(key: RowKey<'_>) -> Self {
        Self {
            bytes: KeyBuffer::from_slice(key.bytes),
            partition_len: key.partition_len,
            user_bytes: 0,
        }
    }

    /// As [`of`](Self::of), in place.
    #[cfg(feature = "server")]
    #[inline]
    pub fn set(&mut self, key: RowKey<'_>) {
        self.bytes.clear();
        self.bytes.extend_from_slice(key.bytes);
        self.partition_len = key.partition_len;
    }

    #[inline]
    pub fn as_row_key(&self) -> RowKey<'_> {
        RowKey { bytes: &self.bytes, partition_len: self.partition_len }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The key of this one's static row.
    pub fn to_static(&self) -> Self {
        let mut key = self.clone();
        key.bytes.truncate(self.partition_len);
        key.bytes.push(RowKey::STATIC);
        key
    }

    /// As a table with three blobs for a key would have it, but of any length.
    pub fn of_index_entry(term: &[u8], base: RowKey<'_>) -> Self {
        let mut key = Self::of_index_term(term);
        key.bytes.push(ROW);
        for part in [base.partition(), base.clustering()] {
            order::put(&Type::Blob, ValueRef::Blob(part), &mut key.bytes);
        }
        key
    }

    pub fn of_index_term(term: &[u8]) -> Self {
        let mut bytes = KeyBuffer::new();
        order::put(&Type::Blob, ValueRef::Blob(term), &mut bytes);
        Self { partition_len: bytes.len(), bytes, user_bytes: 0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Partition,
    Clustering,
}

impl KeyLayout {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.partition.iter().chain(&self.clustering).find(|column| column.name == name)
    }

    /// Fills an empty `key`. An argument, since a returned key would be copied on the hot path.
    ///
    /// `has_rows` tells whether the table has rows in a partition. It is asked only about a key with a
    /// [NaN](nan).
    #[inline]
    pub fn encode_stored_partition<P>(
        &self,
        partition: &impl AsKey<P>,
        key: &mut EncodedKey,
        has_rows: impl Fn(&EncodedKey) -> Result<bool>,
    ) -> Result<()> {
        self.encode_bits(partition, key)?;
        if self.token_order && nan::is_in(partition)? {
            *key = self.partition_of_nan(partition, key, &has_rows)?;
        }
        Ok(())
    }

    /// Encodes a partition key with its NaNs as they are.
    #[inline]
    fn encode_bits<P>(&self, partition: &impl AsKey<P>, key: &mut EncodedKey) -> Result<()> {
        if self.token_order {
            key.bytes.extend_from_slice(&[0; TOKEN_BYTES]);
        }
        let given = self.push(Part::Partition, partition, key)?;
        self.check_complete(Part::Partition, given)?;
        if self.token_order {
            let token = token::of(&self.partition, partition)?;
            key.bytes[..TOKEN_BYTES].copy_from_slice(&(token ^ i64::MIN).to_be_bytes());
        }
        key.partition_len = key.bytes.len();
        Ok(())
    }

    pub fn token<P>(&self, partition: &impl AsKey<P>) -> Result<i64> {
        let given = self.push(Part::Partition, partition, &mut EncodedKey::default())?;
        self.check_complete(Part::Partition, given)?;
        match nan::is_in(partition)? {
            true => token::of(&self.partition, &nan::replaced(partition, Nan::Canonical)?),
            false => token::of(&self.partition, partition),
        }
    }

    /// Whether a partition's key is one column of no bytes, which Cassandra refuses.
    #[inline]
    pub fn is_empty_partition(&self, partition: &EncodedKey) -> bool {
        self.partition.len() == 1 && partition.user_bytes == 0
    }

    /// As [`encode_stored_partition`](Self::encode_stored_partition), where nothing is stored.
    #[cfg(any(test, feature = "cql", feature = "lab", feature = "sim"))]
    #[inline]
    pub fn encode_partition<P>(
        &self,
        partition: &impl AsKey<P>,
        key: &mut EncodedKey,
    ) -> Result<()> {
        self.encode_stored_partition(partition, key, |_| Ok(false))
    }

    #[cfg(any(test, feature = "cql", feature = "lab", feature = "sim"))]
    #[inline]
    pub fn encode_row<P, C>(
        &self,
        (partition, clustering): (&impl AsKey<P>, &impl AsKey<C>),
        key: &mut EncodedKey,
    ) -> Result<()> {
        self.encode_partition(partition, key)?;
        self.encode_clustering(clustering, key)
    }

    /// Completes the key of a partition.
    #[inline]
    pub fn encode_clustering<C>(
        &self,
        clustering: &impl AsKey<C>,
        key: &mut EncodedKey,
    ) -> Result<()> {
        if !self.clustering.is_empty() {
            key.bytes.push(ROW);
        }
        let given = self.push(Part::Clustering, clustering, key)?;
        self.check_complete(Part::Clustering, given)
    }

    #[inline]
    fn columns(&self, part: Part) -> &[Column] {
        match part {
            Part::Partition => &self.partition,
            Part::Clustering => &self.clustering,
        }
    }

    /// Appends the first columns of a part, and returns how many.
    #[inline]
    fn push<K>(&self, part: Part, values: &impl AsKey<K>, key: &mut EncodedKey) -> Result<usize> {
        let (columns, mut given, mut bytes) = (self.columns(part), 0, 0);
        values.try_for_each(|value| {
            let column = columns.get(given).ok_or_else(|| self.wrong_count(part, "more"))?;
            // Apart from conversions, the type of a typed key is known when this is compiled.
            match value.is_of(column.value_type()) {
                true => push_value(column, value, &mut bytes, &mut key.bytes)?,
                false => push_converted(column, value, &mut bytes, &mut key.bytes)?,
            }
            given += 1;
            Ok(())
        })?;
        key.user_bytes += bytes;
        Ok(given)
    }

    #[inline]
    fn check_complete(&self, part: Part, given: usize) -> Result<()> {
        if given < self.columns(part).len() { Err(self.wrong_count(part, "fewer")) } else { Ok(()) }
    }

    #[cold]
    fn wrong_count(&self, part: Part, how: &str) -> Error {
        let names: Vec<_> = self.columns(part).iter().map(Column::name).collect();
        let part = if part == Part::Partition { "partition" } else { "clustering" };
        let names = names.join(", ");
        Error::mismatch(format_args!("the {part} key is ({names}), and {how} values were given"))
    }

    #[inline]
    fn values<'a>(&'a self, part: Part, key: RowKey<'a>) -> KeyValues<'a> {
        let bytes = match part {
            Part::Partition => key.partition().get(usize::from(self.token_order) * TOKEN_BYTES..),
            Part::Clustering => key.clustering().get(1..),
        };
        KeyValues { columns: self.columns(part), input: Decoder(bytes.unwrap_or_default()) }
    }

    #[inline]
    pub fn decode_partition<P: Key>(&self, key: RowKey<'_>) -> Result<P> {
        P::decode(&mut self.values(Part::Partition, key))
    }

    #[inline]
    pub fn decode_clustering<C: Key>(&self, key: RowKey<'_>) -> Result<C> {
        C::decode(&mut self.values(Part::Clustering, key))
    }

    /// Lends each column that `wanted` has a place for, and gives the [size](Self::user_bytes) of all.
    #[cfg(feature = "cql")]
    #[inline]
    pub fn lend_values(
        &self,
        key: RowKey<'_>,
        wanted: [&[Option<usize>]; 2],
        mut take: impl FnMut(usize, ValueRef<'_>),
    ) -> Result<usize> {
        let mut size = 0;
        for (part, wanted) in [Part::Partition, Part::Clustering].into_iter().zip(wanted) {
            let KeyValues { columns, mut input } = self.values(part, key);
            for (column, place) in columns.iter().zip(wanted) {
                size += match *place {
                    Some(place) => order::decode(column, &mut input, |value| {
                        take(place, value);
                        value.with_bytes(<[u8]>::len)
                    })?,
                    None => order::skip(column, &mut input)?,
                };
            }
        }
        Ok(size)
    }

    /// Lends one column of a key, if `source` is one.
    #[inline]
    pub fn lend_value<T>(
        &self,
        key: RowKey<'_>,
        source: Source,
        take: impl FnOnce(ValueRef<'_>) -> T,
    ) -> Result<T> {
        let (KeyValues { columns, mut input }, at) = match source {
            Source::Partition(at) => (self.values(Part::Partition, key), at),
            Source::Clustering(at) => (self.values(Part::Clustering, key), at),
            Source::Cell(_) => return Err(Malformed.into()),
        };
        for column in columns.iter().take(at) {
            order::skip(column, &mut input)?;
        }
        Ok(order::decode(columns.get(at).ok_or(Malformed)?, &mut input, take)?)
    }

    /// The values of a clustering key that is one integer, from the [numbers](SliceKeys::numbers) of its bytes.
    pub fn clustering_integers<'k>(
        &self,
        keys: &'k SliceKeys,
    ) -> Option<impl Iterator<Item = i64> + use<'k>> {
        use Type::{BigInt, Date, Int, SmallInt, Timestamp, TinyInt};
        let ([column], (len, numbers)) = (&self.clustering[..], keys.numbers()?) else {
            return None;
        };
        let is_integer =
            matches!(column.value_type(), TinyInt | SmallInt | Int | BigInt | Date | Timestamp);
        let unused =
            64 - 8 * order::width(column).filter(|width| is_integer && len == 1 + width)?;
        let flips = if column.is_descending() { i64::MAX } else { i64::MIN };
        Some(numbers.iter().map(move |number| ((number << unused).cast_signed() ^ flips) >> unused))
    }

    /// The [`user_bytes`](Self::user_bytes) of all keys of a slice of so many rows.
    pub fn user_bytes_of_slice(&self, keys: &mut SliceKeys, rows: usize) -> usize {
        let of_partition = |(key, rows): (_, std::ops::Range<usize>)| {
            self.values(Part::Partition, key).user_bytes() * rows.len()
        };
        let of_partitions: usize = keys.partitions().map(of_partition).sum();
        let of_row = |row| self.values(Part::Clustering, keys.key(row)).user_bytes();
        of_partitions
            + width_of(&self.clustering)
                .map_or_else(|| (0..rows).map(of_row).sum(), |width| width * rows)
    }

    /// Whether the partition part of a key from outside is its columns, and no more or less.
    #[cfg(feature = "cql")]
    pub fn is_split_rightly(&self, key: RowKey<'_>) -> bool {
        let start = if self.token_order { TOKEN_BYTES } else { 0 };
        key.bytes.get(start..key.partition_len).map(Decoder).is_some_and(|mut input| {
            self.partition.iter().all(|column| order::skip(column, &mut input).is_ok())
                && input.0.is_empty()
        })
    }

    /// The size of the values in a key.
    #[inline(always)]
    pub fn user_bytes(&self, key: RowKey<'_>) -> usize {
        self.values(Part::Partition, key).user_bytes()
            + self.values(Part::Clustering, key).user_bytes()
    }

    /// The [`user_bytes`](Self::user_bytes) of each row's key, if they are the same for all.
    #[cfg(feature = "cql")]
    pub fn one_size(&self) -> Option<usize> {
        Some(width_of(&self.partition)? + width_of(&self.clustering)?)
    }

    /// Whether [`user_bytes`](Self::user_bytes) is the same for all keys, or all in one partition.
    pub fn has_one_size(&self, in_one_partition: bool) -> bool {
        width_of(&self.clustering).is_some()
            && (in_one_partition || width_of(&self.partition).is_some())
    }
}

/// Of their values together, if each column's are all of one size.
fn width_of(columns: &[Column]) -> Option<usize> {
    columns.iter().map(order::width).sum()
}

/// Also adds the value's size to `bytes`.
#[inline(always)]
fn push_value(
    column: &Column,
    value: ValueRef<'_>,
    bytes: &mut usize,
    out: &mut KeyBuffer,
) -> Result<()> {
    *bytes += value.with_bytes(<[u8]>::len);
    if *bytes > MAX_KEY_BYTES {
        return Err(Error::too_large("a key", *bytes, MAX_KEY_BYTES));
    }
    order::encode(column, value, out);
    Ok(())
}

#[inline(never)]
fn push_converted(
    column: &Column,
    value: ValueRef<'_>,
    bytes: &mut usize,
    out: &mut KeyBuffer,
) -> Result<()> {
    column.with_converted(value, |value| push_value(column, value, bytes, out))
}

/// The columns of a stored key that are still to be decoded.
#[expect(missing_debug_implementations, reason = "nobody outside the crate can name it")]
pub struct KeyValues<'a> {
    columns: &'a [Column],
    input: Decoder<'a>,
}

impl KeyValues<'_> {
    #[inline(always)]
    fn next<T>(&mut self, convert: impl FnOnce(ValueRef<'_>) -> Option<T>) -> Result<T> {
        let column = self.columns.split_off_first().ok_or(Malformed)?;
        // Each result that an array of bytes is moved through would stall the processor.
        let mut converted = None;
        order::decode(column, &mut self.input, |value| converted = convert(value))?;
        converted.ok_or_else(|| {
            let (name, rust) = (column.name(), std::any::type_name::<T>());
            Error::mismatch(format_args!("a stored value of {name} does not fit a {rust}"))
        })
    }

    #[inline(always)]
    fn user_bytes(mut self) -> usize {
        let mut bytes = 0;
        for column in self.columns {
            bytes += order::skip(column, &mut self.input).unwrap_or(0);
        }
        bytes
    }
}
