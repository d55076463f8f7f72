//! Deserializes Rust values from the cells of a row.

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer, UnitDeserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde::forward_to_deserialize_any;
use uuid::Uuid;

use super::SerdeError;
use crate::error::{Error, Result};
use crate::row::{LiveCells, LiveRow};
use crate::schema::{Schema, Stored};
use crate::value::{Date, Timestamp, ValueRef};

pub(super) fn unit<T: DeserializeOwned>() -> Result<T> {
    T::deserialize(UnitDeserializer::<SerdeError>::new()).map_err(|error| error.0)
}

#[inline]
pub(super) fn single<T: DeserializeOwned>(name: &str, cell: Option<Stored<'_>>) -> Result<T> {
    match cell {
        Some(cell) => from_cell(name, cell, std::marker::PhantomData),
        None => T::deserialize(Absent(name)).map_err(|error| error.0),
    }
}

#[inline]
pub(super) fn named<T: DeserializeOwned>(schema: &Schema, row: &LiveRow<'_>) -> Result<T> {
    T::deserialize(Cells { schema, cells: row.cells(), current: None }).map_err(|error| error.0)
}

#[inline(always)]
fn from_cell<'de, S: DeserializeSeed<'de>>(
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
    let mut unpacker = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    seed.deserialize(&mut unpacker).map_err(Error::mismatch)
}

#[cold]
fn in_column(name: &str, error: Error) -> Error {
    error.within(format_args!("column {name}"))
}

struct Cells<'de> {
    schema: &'de Schema,
    cells: LiveCells<'de>,
    current: Option<(&'de str, Stored<'de>)>,
}

impl<'de> Deserializer<'de> for Cells<'de> {
    type Error = SerdeError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_map(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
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
}

/// The cell of this name, which the row does not have.
struct Absent<'a>(&'a str);

impl<'de> Deserializer<'de> for Absent<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, SerdeError> {
        Err(SerdeError::custom(format_args!(
            "a row has no value for {}: read it as an Option",
            self.0
        )))
    }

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

struct Plain<'de>(ValueRef<'de>);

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
