//! One column of a batch.

use std::ops::Range;

use uuid::Uuid;

use crate::error::{Malformed, Result};
use crate::row::ColumnId;
use crate::schema::{Codec, Stored};
use crate::storage::{Form, Slice, span, word_of};
use crate::value::{Date, Timestamp, Type, Value, ValueRef};

/// What a column's words are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    // The value itself, or a float's bits, with its sign extended.
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Timestamp,
    Date,
    Varint,
    Float,
    Double,
    // Its span in the heap.
    Text,
    Blob,
    Nested,
    Uuid,
    /// Its position among the decoded values.
    #[default]
    Decoded,
}

impl Kind {
    fn of(codec: &Codec) -> Self {
        match codec.value_type() {
            _ if matches!(codec, Codec::Nested) => Self::Nested,
            Type::Boolean => Self::Boolean,
            Type::TinyInt => Self::TinyInt,
            Type::SmallInt => Self::SmallInt,
            Type::Int => Self::Int,
            Type::BigInt | Type::Counter => Self::BigInt,
            Type::Timestamp => Self::Timestamp,
            Type::Date => Self::Date,
            Type::Varint => Self::Varint,
            Type::Float => Self::Float,
            Type::Double => Self::Double,
            Type::Text | Type::Ascii => Self::Text,
            Type::Blob => Self::Blob,
            Type::Uuid | Type::TimeUuid => Self::Uuid,
            _ => Self::Decoded,
        }
    }

    /// The size of each value, if it is a number of one size.
    fn width(self) -> Option<u8> {
        match self {
            Self::Boolean | Self::TinyInt => Some(1),
            Self::SmallInt => Some(2),
            Self::Int | Self::Date | Self::Float => Some(4),
            Self::BigInt | Self::Timestamp | Self::Double => Some(8),
            _ => None,
        }
    }
}

/// The values of one column in a [`ColumnBatch`](crate::ColumnBatch), one for each row.
#[derive(Default)]
pub struct ColumnValues {
    kind: Kind,
    /// One for each row, and 0 for a null.
    words: Vec<u64>,
    /// It is empty if there are none, and may be short until the batch is finished.
    nulls: Vec<bool>,
    heap: Vec<u8>,
    /// The heap of a column of text, once it has been checked.
    text: String,
    decoded: Vec<Value>,
}

impl ColumnValues {
    /// The value in a row, or `None` if it is null or there is no such row.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<ValueRef<'_>> {
        let word = *self.words.get(row).filter(|_| !self.is_null(row))?;
        Some(match self.kind {
            Kind::Boolean => ValueRef::Boolean(word != 0),
            Kind::TinyInt => ValueRef::TinyInt(word as i8),
            Kind::SmallInt => ValueRef::SmallInt(word as i16),
            Kind::Int => ValueRef::Int(word as i32),
            Kind::BigInt => ValueRef::BigInt(word as i64),
            Kind::Timestamp => ValueRef::Timestamp(Timestamp(word as i64)),
            Kind::Date => ValueRef::Date(Date(word as i32)),
            Kind::Varint => ValueRef::Varint((word as i64).into()),
            Kind::Float => ValueRef::Float(f32::from_bits(word as u32)),
            Kind::Double => ValueRef::Double(f64::from_bits(word)),
            Kind::Text => ValueRef::Text(self.text.get(span(word))?),
            Kind::Blob | Kind::Nested => ValueRef::Blob(self.heap.get(span(word))?),
            Kind::Uuid => ValueRef::Uuid(Uuid::from_slice(self.heap.get(span(word))?).ok()?),
            Kind::Decoded => self.decoded.get(word as usize)?.as_ref(),
        })
    }

    /// Each row's value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<ValueRef<'_>>> {
        (0..self.words.len()).map(|row| self.get(row))
    }

    /// All values of a declared column of integers, timestamps or dates, with 0 for each null. `None` for any other
    /// column, and if a varint here does not fit.
    #[inline]
    pub fn integers(&self) -> Option<&[i64]> {
        use Kind::{BigInt, Date, Int, SmallInt, Timestamp, TinyInt, Varint};
        let is_integer =
            matches!(self.kind, TinyInt | SmallInt | Int | BigInt | Timestamp | Date | Varint);
        is_integer.then(|| bytemuck::cast_slice(&self.words))
    }

    /// All values of a declared column of `f64`, with 0 for each null. `None` for any other column.
    #[inline]
    pub fn doubles(&self) -> Option<&[f64]> {
        (self.kind == Kind::Double).then(|| bytemuck::cast_slice(&self.words))
    }

    /// All values of a declared column of text, with an empty one for each null. `None` for any other column.
    #[inline]
    pub fn texts(&self) -> Option<impl ExactSizeIterator<Item = &str>> {
        let text = |&word: &u64| self.text.get(span(word)).unwrap_or_default();
        (self.kind == Kind::Text).then(|| self.words.iter().map(text))
    }

    /// Whether each row is null. `None` if no row is.
    #[inline]
    pub fn nulls(&self) -> Option<&[bool]> {
        (!self.nulls.is_empty()).then_some(&self.nulls)
    }

    #[inline(always)]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    #[inline(always)]
    pub(crate) fn is_nested(&self) -> bool {
        self.kind == Kind::Nested
    }

    /// As [`integers`](Self::integers), for a column whose values are `i64`s to serde.
    #[inline(always)]
    pub(crate) fn bigints(&self) -> Option<&[i64]> {
        matches!(self.kind, Kind::BigInt | Kind::Timestamp)
            .then(|| bytemuck::cast_slice(&self.words))
    }

    /// The value in a row that is not null, if this is a column of text.
    #[inline(always)]
    pub(crate) fn text(&self, row: usize) -> Option<&str> {
        self.text.get(span(*self.words.get(row).filter(|_| self.kind == Kind::Text)?))
    }

    /// As [`get`](Self::get), for serde.
    #[inline(always)]
    pub(crate) fn stored(&self, row: usize) -> Option<Stored<'_>> {
        Some(match self.get(row)? {
            ValueRef::Blob(bytes) if self.kind == Kind::Nested => Stored::Nested(bytes),
            value => Stored::Plain(value),
        })
    }

    /// Empties it for values of `codec`, or with `None` of any type.
    #[inline]
    pub(super) fn begin(&mut self, codec: Option<&Codec>) {
        if self.text.capacity() > self.heap.capacity() {
            self.heap = std::mem::take(&mut self.text).into_bytes();
        }
        self.kind = codec.map_or(Kind::Decoded, Kind::of);
        self.words.clear();
        self.nulls.clear();
        self.heap.clear();
        self.decoded.clear();
    }

    /// Call after the last value, and before any is read.
    #[inline]
    pub(super) fn finish(&mut self) -> Result<(), Malformed> {
        if !self.nulls.is_empty() {
            self.nulls.resize(self.words.len(), false);
        }
        if self.kind == Kind::Text {
            self.text = String::from_utf8(std::mem::take(&mut self.heap)).map_err(|_| Malformed)?;
        }
        Ok(())
    }

    /// The size of its values as they are stored in rows.
    pub(super) fn user_bytes(&self) -> usize {
        let nulls = self.nulls.iter().filter(|&&is_null| is_null).count();
        match (self.kind.width(), self.kind) {
            (Some(width), _) => (self.words.len() - nulls) * usize::from(width),
            (_, Kind::Varint) => {
                self.words.iter().map(|&word| Form::Varint.len_of(word)).sum::<usize>() - nulls
            }
            (_, Kind::Decoded) => {
                self.decoded.iter().map(|value| value.as_ref().with_bytes(<[u8]>::len)).sum()
            }
            _ => self
                .words
                .iter()
                .map(|&word| (word as u32).wrapping_sub((word >> 32) as u32) as usize)
                .sum(),
        }
    }

    /// The memory that it would keep if it were emptied.
    pub(super) fn capacity(&self) -> usize {
        8 * self.words.capacity() + self.heap.capacity() + self.text.capacity()
    }

    #[inline]
    pub(super) fn push(&mut self, value: Option<ValueRef<'_>>) {
        let Some(value) = value else { return self.push_nulls(1) };
        let mut in_heap = |bytes: &[u8]| {
            self.heap.extend_from_slice(bytes);
            word_of(self.heap.len() - bytes.len()..self.heap.len())
        };
        let word = match value {
            _ if self.kind == Kind::Decoded => return self.push_decoded(value.into()),
            ValueRef::Boolean(truth) => truth.into(),
            ValueRef::TinyInt(number) => number as u64,
            ValueRef::SmallInt(number) => number as u64,
            ValueRef::Int(number) | ValueRef::Date(Date(number)) => number as u64,
            ValueRef::BigInt(number) | ValueRef::Timestamp(Timestamp(number)) => number as u64,
            ValueRef::Varint(number) if i64::try_from(number).is_ok() => number as u64,
            ValueRef::Float(number) => number.to_bits().into(),
            ValueRef::Double(number) => number.to_bits(),
            ValueRef::Text(text) => in_heap(text.as_bytes()),
            ValueRef::Blob(bytes) => in_heap(bytes),
            ValueRef::Uuid(uuid) => in_heap(uuid.as_bytes()),
            ValueRef::Varint(_) | ValueRef::Other(_) => return self.push_decoded(value.into()),
        };
        self.words.push(word);
    }

    /// Adds the value of a cell.
    #[inline]
    pub(super) fn push_bytes(&mut self, of: &Type, bytes: &[u8]) -> Result<(), Malformed> {
        match ValueRef::from_bytes(of, bytes) {
            Ok(value) => self.push(Some(value)),
            Err(_) => self.push_decoded(Value::decode(of, bytes)?),
        }
        Ok(())
    }

    /// After a varint that fits no word, all values of the column are decoded ones.
    #[inline(never)]
    pub(super) fn push_decoded(&mut self, value: Value) {
        if self.kind != Kind::Decoded {
            for row in 0..self.words.len() {
                if let Some(earlier) = self.get(row).map(Value::from) {
                    self.words[row] = self.decoded.len() as u64;
                    self.decoded.push(earlier);
                }
            }
            self.kind = Kind::Decoded;
        }
        self.words.push(self.decoded.len() as u64);
        self.decoded.push(value);
    }

    pub(super) fn push_nulls(&mut self, count: usize) {
        self.nulls.resize(self.words.len(), false);
        self.words.resize(self.words.len() + count, 0);
        self.nulls.resize(self.words.len(), true);
    }

    /// Gives so many more rows the last value.
    pub(super) fn repeat_last(&mut self, count: usize) {
        self.words.resize(self.words.len() + count, self.words.last().copied().unwrap_or(0));
    }

    pub(super) fn extend_integers(&mut self, integers: impl Iterator<Item = i64>) {
        self.words.extend(integers.map(i64::cast_unsigned));
    }

    #[inline]
    pub(super) fn push_slice(
        &mut self,
        slice: &mut Slice<'_, '_>,
        column: ColumnId,
        of: &Type,
    ) -> Result<()> {
        let rows = self.words.len()..self.words.len() + slice.len();
        self.words.resize(rows.end, 0);
        let nulls = (&mut self.nulls, rows.start);
        let Some((form, count)) =
            slice.read(column, &mut self.words[rows.start..], &mut self.heap, nulls)?
        else {
            self.words.truncate(rows.start);
            self.push_nulls(rows.len());
            return Ok(());
        };
        let dense = rows.start..rows.start + count;
        if !self.adopt(form, dense.clone()) {
            self.decode_each(form, dense, of)?;
            self.words.resize(rows.end, 0);
        }
        if count < rows.len() {
            spread(&mut self.words[rows.clone()], &self.nulls[rows], count);
        }
        Ok(())
    }

    /// Turns a block's words into this column's, if that needs no decoding of single values.
    #[inline(always)]
    fn adopt(&mut self, form: Form, places: Range<usize>) -> bool {
        let (words, kind) = (&mut self.words[places], self.kind);
        match (kind, form) {
            (Kind::Text | Kind::Blob | Kind::Nested, _) => form.into_spans(words, &mut self.heap),
            (Kind::Uuid, Form::Spans) => {
                return words.iter().all(|&word| span(word).len() == size_of::<Uuid>());
            }
            (Kind::Varint, Form::Varint)
            | (Kind::Varint | Kind::BigInt | Kind::Timestamp | Kind::Double, Form::Fixed(8)) => {}
            (_, Form::Fixed(width)) if kind == Kind::Varint || kind.width() == Some(width) => {
                // A date is stored without a sign, from the middle of its range.
                let (unused, flip) =
                    (64 - 8 * width, if kind == Kind::Date { i64::MIN } else { 0 });
                words
                    .iter_mut()
                    .for_each(|word| *word = (((*word << unused) as i64 ^ flip) >> unused) as u64);
            }
            _ => return false,
        }
        true
    }

    #[inline(never)]
    fn decode_each(
        &mut self,
        form: Form,
        places: Range<usize>,
        of: &Type,
    ) -> Result<(), Malformed> {
        let (stored, mut bytes) = (self.words[places.clone()].to_vec(), Vec::new());
        // The values come without gaps, so the rows' nulls must not be taken for theirs.
        let nulls = self.nulls.split_off(places.start.min(self.nulls.len()));
        self.words.truncate(places.start);
        for word in stored {
            bytes.clear();
            form.put(word, &self.heap, &mut bytes);
            self.push_bytes(of, &bytes)?;
        }
        self.nulls.extend(nulls);
        Ok(())
    }
}

/// Moves the first `count` words to the rows that are not null. It takes no branch, since nulls fall at random.
fn spread(words: &mut [u64], nulls: &[bool], mut count: usize) {
    for (row, &is_null) in nulls.iter().enumerate().rev() {
        count -= usize::from(!is_null);
        words[row] = std::hint::select_unpredictable(is_null, 0, words[count]);
    }
}

impl std::fmt::Debug for ColumnValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
