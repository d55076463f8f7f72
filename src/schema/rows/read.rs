//! Deserializes Rust values from the cells of a row.

use std::marker::PhantomData;

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer, UnitDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde::forward_to_deserialize_any;
use uuid::Uuid;

use super::shape::{Entry, Kind, Shape, Struct, WhenAbsent, entry_of};
use super::{SerdeError, Stop, fields, flattened};
use crate::error::{Error, Malformed, Result};
use crate::row::{ColumnId, LiveCells, LiveRow};
use crate::schema::derivation::Source;
use crate::schema::projection::{ColumnBatch, ColumnValues, Wanted};
use crate::schema::{Schema, Stored};
use crate::value::{Date, Timestamp, ValueRef};

/// What MessagePack makes of `None` and `()`.
const NIL: &[u8] = &[0xc0];

#[inline]
pub(super) fn row<T: DeserializeOwned>(
    schema: &Schema,
    shape: &Shape,
    row: &LiveRow<'_>,
) -> Result<T> {
    match &shape.kind {
        Kind::Unit => {
            T::deserialize(UnitDeserializer::<SerdeError>::new()).map_err(|error| error.0)
        }
        Kind::Single { column, .. } => match schema.place(column)?.read(row)? {
            Some(cell) => from_cell(column, cell, PhantomData),
            None => T::deserialize(Absent(column)).map_err(|error| error.0),
        },
        Kind::Struct(of) if of.picks_cells => from_entries(pick_fields(schema, of, row)?),
        Kind::Struct(of)
            if of.is_in_column_order
                && let Ok(row) = fields::of_row(schema, &of.fields, row) =>
        {
            Ok(row)
        }
        Kind::Flattened => flattened::read(schema, row, from_map),
        Kind::Map { takes_none: true } if has_nulls(row)? => {
            from_map(&flattened::entries_of(schema, row)?)
        }
        _ => by_names(Cells { schema, cells: row.cells(), current: None }),
    }
}

#[inline(never)]
fn by_names<'de, T: DeserializeOwned>(
    entries: impl MapAccess<'de, Error = SerdeError>,
) -> Result<T> {
    T::deserialize(Named(entries)).map_err(|error| error.0)
}

/// As [`row`], from a batch of the columns that the type reads.
#[inline(always)]
pub(super) fn row_at<T: DeserializeOwned>(
    schema: &Schema,
    shape: &Shape,
    batch: &ColumnBatch,
    row: usize,
) -> Result<T> {
    match &shape.kind {
        Kind::Struct(of)
            if of.is_derived
                && of.fields.len() == batch.columns().len()
                && let Ok(row) = fields::of_batch(batch.columns(), &of.fields, row) =>
        {
            Ok(row)
        }
        _ => other_row_at(schema, shape, batch, row),
    }
}

#[inline(never)]
fn other_row_at<T: DeserializeOwned>(
    schema: &Schema,
    shape: &Shape,
    batch: &ColumnBatch,
    row: usize,
) -> Result<T> {
    match &shape.kind {
        Kind::Unit => {
            T::deserialize(UnitDeserializer::<SerdeError>::new()).map_err(|error| error.0)
        }
        Kind::Single { column, .. } => {
            match batch.columns().first().and_then(|values| values.stored(row)) {
                Some(cell) => from_cell(column, cell, PhantomData),
                None => T::deserialize(Absent(column)).map_err(|error| error.0),
            }
        }
        _ => by_names(BatchRow {
            schema,
            columns: batch.wanted.iter().zip(batch.columns()),
            row,
            current: None,
        }),
    }
}

/// Fails if a `T` could not read `value` under `name`, whatever else its row has or lacks.
pub(super) fn check_cell<T: DeserializeOwned>(
    shape: &Shape,
    name: &str,
    value: Stored<'_>,
) -> Result<()> {
    if let Kind::Single { .. } = shape.kind {
        return from_cell(name, value, PhantomData::<T>).map(drop);
    }
    let mut outcome = Ok(());
    _ = T::deserialize(Named(OneCell { name, value, outcome: &mut outcome }));
    outcome
}

#[inline(never)]
fn from_entries<T: DeserializeOwned>(entries: Vec<Entry<'_>>) -> Result<T> {
    T::deserialize(Named(Entries { rest: entries.into_iter(), current: ("", None) }))
        .map_err(|error| error.0)
}

/// One entry at most for each field: the newest value under any of its names, or else its `None`.
fn pick_fields<'a>(schema: &'a Schema, of: &Struct, row: &LiveRow<'a>) -> Result<Vec<Entry<'a>>> {
    let (mut picked, mut cells) = (vec![None; of.fields.len()], row.cells());
    while let Some(cell) = cells.next()? {
        let Some((name, value)) = entry_of(schema, &cell)? else { continue };
        let Some(at) =
            of.position_of(name).filter(|&at| value.is_some() || of.fields[at].takes_none)
        else {
            continue;
        };
        let rank = (value.is_some(), cell.stamp);
        if picked[at].is_none_or(|(other, _)| other < rank) {
            picked[at] = Some((rank, value));
        }
    }
    let entries = of.fields.iter().zip(picked).filter_map(|(field, picked)| {
        // Serde gives no `None` to an `Option` that has `with` and no default.
        let none = (field.takes_none && field.when_absent == WhenAbsent::Error).then_some(None);
        Some((field.column, picked.map(|(_, value)| value).or(none)?))
    });
    Ok(entries.collect())
}

fn has_nulls(row: &LiveRow<'_>) -> Result<bool> {
    let mut cells = row.cells();
    while let Some(cell) = cells.next()?.filter(|cell| cell.slot.column == ColumnId::MARKER) {
        if cell.slot.path.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn from_map<T: DeserializeOwned>(entries: &flattened::Entries<'_>) -> Result<T> {
    from_entries(entries.iter().map(|(&name, &value)| (name, value)).collect())
}

#[inline(always)]
pub(super) fn from_cell<'de, S: DeserializeSeed<'de>>(
    name: &str,
    cell: Stored<'de>,
    seed: S,
) -> Result<S::Value> {
    match cell {
        Stored::Plain(value) => seed.deserialize(Plain(value)).map_err(|error| error.0),
        Stored::Nested(bytes) => unpack(bytes, seed),
        Stored::Serialized(..) => seed.deserialize(Foreign(cell)).map_err(|error| error.0),
    }
    .map_err(|error| in_column(name, error))
}

#[inline(never)]
fn unpack<'de, S: DeserializeSeed<'de>>(bytes: &'de [u8], seed: S) -> Result<S::Value> {
    if bytes == NIL {
        return seed.deserialize(Nil { is_some: true }).map_err(|error| error.0);
    }
    let mut unpacker = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    seed.deserialize(&mut unpacker).map_err(Error::mismatch)
}

#[cold]
fn in_column(name: &str, error: Error) -> Error {
    error.within(format_args!("column {name}"))
}

/// A row's entries, for a struct, a map, or a newtype around one.
struct Named<A>(A);

impl<'de, A: MapAccess<'de>> Deserializer<'de> for Named<A> {
    type Error = A::Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.0)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Cells<'de> {
    schema: &'de Schema,
    cells: LiveCells<'de>,
    current: Option<(&'de str, Stored<'de>)>,
}

impl<'de> MapAccess<'de> for Cells<'de> {
    type Error = SerdeError;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, SerdeError> {
        let malformed = |cause| SerdeError(Error::from(cause));
        while let Some(cell) = self.cells.next().map_err(malformed)? {
            self.current = self.schema.read_cell(&cell).map_err(malformed)?;
            if let Some((name, _)) = self.current {
                return seed.deserialize(Plain(ValueRef::Text(name))).map(Some);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, SerdeError> {
        let (name, cell) =
            self.current.ok_or_else(|| SerdeError::custom("a value was read before its key"))?;
        from_cell(name, cell, seed).map_err(SerdeError)
    }

    #[inline(always)]
    fn next_value<V: serde::Deserialize<'de>>(&mut self) -> Result<V, SerdeError> {
        self.next_value_seed(PhantomData)
    }
}

struct BatchRow<'de> {
    schema: &'de Schema,
    columns: std::iter::Zip<std::slice::Iter<'de, Wanted>, std::slice::Iter<'de, ColumnValues>>,
    row: usize,
    current: Option<(&'de str, &'de ColumnValues)>,
}

impl<'de> MapAccess<'de> for BatchRow<'de> {
    type Error = SerdeError;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, SerdeError> {
        for (wanted, values) in &mut self.columns {
            if !values.is_null(self.row)
                && let &Wanted::Plain(Source::Cell(id)) = wanted
                && let Some(column) = self.schema.column_with_id(id)
            {
                self.current = Some((column.name(), values));
                return seed.deserialize(Plain(ValueRef::Text(column.name()))).map(Some);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, SerdeError> {
        let (name, values) =
            self.current.ok_or_else(|| SerdeError::custom("a value was read before its key"))?;
        let cell = values.stored(self.row).ok_or_else(|| SerdeError(Malformed.into()))?;
        from_cell(name, cell, seed).map_err(SerdeError)
    }

    #[inline(always)]
    fn next_value<V: serde::Deserialize<'de>>(&mut self) -> Result<V, SerdeError> {
        self.next_value_seed(PhantomData)
    }
}

struct Entries<'de> {
    rest: std::vec::IntoIter<Entry<'de>>,
    current: Entry<'de>,
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = SerdeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, SerdeError> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(Plain(ValueRef::Text(entry.0))).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, SerdeError> {
        match self.current {
            (name, Some(cell)) => from_cell(name, cell, seed).map_err(SerdeError),
            (name, None) => seed
                .deserialize(Nil { is_some: false })
                .map_err(|error| SerdeError(in_column(name, error.0))),
        }
    }
}

/// Gives one entry, notes how that went, and stops.
struct OneCell<'de, 'o> {
    name: &'de str,
    value: Stored<'de>,
    outcome: &'o mut Result<()>,
}

impl<'de> MapAccess<'de> for OneCell<'de, '_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        seed.deserialize(Plain(ValueRef::Text(self.name))).map(Some).map_err(|error| {
            *self.outcome = Err(error.0);
            Stop
        })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        *self.outcome = from_cell(self.name, self.value, seed).map(drop);
        Err(Stop)
    }
}

/// A null, or a cell that holds nil.
struct Nil {
    /// A cell is there, and so the outermost option is `Some`.
    is_some: bool,
}

impl<'de> Deserializer<'de> for Nil {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        if self.is_some {
            visitor.visit_some(Self { is_some: false })
        } else {
            visitor.visit_none()
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The cell of this name, which the row does not have.
pub(super) struct Absent<'a>(pub &'a str);

impl<'de> Deserializer<'de> for Absent<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, SerdeError> {
        Err(SerdeError::custom(format_args!(
            "a row has no value for {}: read it as an Option",
            self.0
        )))
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// A cell that no serde type can read, and that any may ignore.
struct Foreign<'a>(Stored<'a>);

impl<'de> Deserializer<'de> for Foreign<'de> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        Plain(self.0.lend().map_err(SerdeError)?).deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

pub(super) struct Plain<'de>(pub ValueRef<'de>);

impl<'de> Deserializer<'de> for Plain<'de> {
    type Error = SerdeError;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.0 {
            ValueRef::Boolean(value) => visitor.visit_bool(value),
            ValueRef::TinyInt(value) => visitor.visit_i8(value),
            ValueRef::SmallInt(value) => visitor.visit_i16(value),
            ValueRef::Int(value) | ValueRef::Date(Date(value)) => visitor.visit_i32(value),
            ValueRef::BigInt(value) | ValueRef::Timestamp(Timestamp(value)) => {
                visitor.visit_i64(value)
            }
            // Few types accept 128 bits, even when the value would fit.
            ValueRef::Varint(value) => match (u64::try_from(value), i64::try_from(value)) {
                (Ok(value), _) => visitor.visit_u64(value),
                (_, Ok(value)) => visitor.visit_i64(value),
                _ => visitor.visit_i128(value),
            },
            ValueRef::Float(value) => visitor.visit_f32(value),
            ValueRef::Double(value) => visitor.visit_f64(value),
            ValueRef::Text(text) => visitor.visit_borrowed_str(text),
            ValueRef::Blob(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            ValueRef::Uuid(uuid) => {
                visitor.visit_str(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
            }
            ValueRef::Other(_) => Err(SerdeError::custom("this value can only be read in a Row")),
        }
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.0 {
            ValueRef::Blob(bytes) => visitor.visit_borrowed_bytes(bytes),
            ValueRef::Uuid(uuid) => visitor.visit_bytes(uuid.as_bytes()),
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match self.0 {
            ValueRef::Text(variant) => visitor.visit_enum(BorrowedStrDeserializer::new(variant)),
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_unit()
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        !matches!(self.0, ValueRef::Uuid(_))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string
        unit unit_struct seq tuple tuple_struct map struct identifier
    }
}
