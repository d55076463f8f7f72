//! The quick way into a derived struct: its fields in their order, without their names.
//!
//! It gives what [`read`](super::read) gives, or else nothing, and that then finds the error.

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::SerdeError;
use super::read::{Absent, Plain, from_cell};
use super::shape::{Field, WhenAbsent};
use crate::error::Malformed;
use crate::row::{LiveCells, LiveRow};
use crate::schema::projection::ColumnValues;
use crate::schema::{Codec, Column, Place, Schema, Stored};
use crate::value::{Type, ValueRef};

/// `fields` must be bound to columns in the order of their numbers.
#[inline(always)]
pub(super) fn of_row<T: DeserializeOwned>(
    schema: &Schema,
    fields: &[Field],
    row: &LiveRow<'_>,
) -> Result<T, SerdeError> {
    T::deserialize(Sequence { fields: fields.iter(), values: InRow(schema, row.cells()) })
}

/// There must be a column for each field.
#[inline(always)]
pub(super) fn of_batch<T: DeserializeOwned>(
    columns: &[ColumnValues],
    fields: &[Field],
    row: usize,
) -> Result<T, SerdeError> {
    T::deserialize(Sequence { fields: fields.iter(), values: InBatch(columns.iter(), row) })
}

/// Makes a method for each type that gives only its values. Once that is inlined, the other types cost nothing.
macro_rules! narrow_types {
    ($($method:ident: $variant:ident -> $rust:ty),*) => {$(
        #[inline(always)]
        fn $method(self) -> Option<$rust> {
            match self.stored()? {
                Stored::Plain(ValueRef::$variant(value)) => Some(value),
                _ => None,
            }
        }
    )*};
}

/// A value that is not null. The commonest types need no [`ValueRef`] on their way.
trait Cell<'de>: Copy {
    fn double(self) -> Option<f64>;
    fn bigint(self) -> Option<i64>;
    fn text(self) -> Option<&'de str>;
    fn is_nested(self) -> bool;
    fn stored(self) -> Option<Stored<'de>>;

    narrow_types!(boolean: Boolean -> bool, smallint: SmallInt -> i16, int: Int -> i32, float: Float -> f32);
}

trait Values<'de> {
    type Cell: Cell<'de>;

    fn next(&mut self, field: &Field) -> Result<Option<Self::Cell>, Malformed>;
}

struct InRow<'de>(&'de Schema, LiveCells<'de>);

impl<'de> Values<'de> for InRow<'de> {
    type Cell = (&'de Column, &'de [u8]);

    #[inline(always)]
    fn next(&mut self, field: &Field) -> Result<Option<Self::Cell>, Malformed> {
        let column = field.column_in(self.0).ok_or(Malformed)?;
        Ok(self.1.seek(column.id)?.map(|bytes| (column, bytes)))
    }
}

impl<'de> Cell<'de> for (&'de Column, &'de [u8]) {
    #[inline(always)]
    fn double(self) -> Option<f64> {
        self.1
            .try_into()
            .ok()
            .filter(|_| matches!(self.0.codec, Codec::Plain(Type::Double)))
            .map(f64::from_be_bytes)
    }

    #[inline(always)]
    fn bigint(self) -> Option<i64> {
        let is_bigint = matches!(self.0.codec, Codec::Plain(Type::BigInt | Type::Timestamp));
        self.1.try_into().ok().filter(|_| is_bigint).map(i64::from_be_bytes)
    }

    #[inline(always)]
    fn text(self) -> Option<&'de str> {
        matches!(self.0.codec, Codec::Plain(Type::Text))
            .then(|| str::from_utf8(self.1).ok())
            .flatten()
    }

    #[inline(always)]
    fn is_nested(self) -> bool {
        matches!(self.0.codec, Codec::Nested)
    }

    #[inline]
    fn stored(self) -> Option<Stored<'de>> {
        Place::Declared(self.0).decode(self.1).ok()
    }
}

struct InBatch<'de>(std::slice::Iter<'de, ColumnValues>, usize);

impl<'de> Values<'de> for InBatch<'de> {
    type Cell = (&'de ColumnValues, usize);

    #[inline(always)]
    fn next(&mut self, _: &Field) -> Result<Option<Self::Cell>, Malformed> {
        let values = self.0.next().ok_or(Malformed)?;
        Ok(Some((values, self.1)).filter(|_| !values.is_null(self.1)))
    }
}

impl<'de> Cell<'de> for (&'de ColumnValues, usize) {
    #[inline(always)]
    fn double(self) -> Option<f64> {
        self.0.doubles()?.get(self.1).copied()
    }

    #[inline(always)]
    fn bigint(self) -> Option<i64> {
        self.0.bigints()?.get(self.1).copied()
    }

    #[inline(always)]
    fn text(self) -> Option<&'de str> {
        self.0.text(self.1)
    }

    #[inline(always)]
    fn is_nested(self) -> bool {
        self.0.is_nested()
    }

    #[inline(always)]
    fn stored(self) -> Option<Stored<'de>> {
        self.0.stored(self.1)
    }
}

#[cold]
fn malformed() -> SerdeError {
    SerdeError(Malformed.into())
}

struct Sequence<'f, V> {
    fields: std::slice::Iter<'f, Field>,
    values: V,
}

impl<'de, V: Values<'de>> Deserializer<'de> for Sequence<'_, V> {
    type Error = SerdeError;

    #[inline(always)]
    fn deserialize_any<W: Visitor<'de>>(self, visitor: W) -> Result<W::Value, SerdeError> {
        visitor.visit_seq(self)
    }

    #[inline(always)]
    fn deserialize_newtype_struct<W: Visitor<'de>>(
        self,
        _: &str,
        visitor: W,
    ) -> Result<W::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'de>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, V: Values<'de>> SeqAccess<'de> for Sequence<'_, V> {
    type Error = SerdeError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, SerdeError> {
        let field = self.fields.next().ok_or_else(malformed)?;
        match self.values.next(field).map_err(|_| malformed())? {
            Some(cell) if !cell.is_nested() => seed.deserialize(Quick(cell)).map(Some),
            Some(cell) => read_nested(field, cell, seed),
            None if field.when_absent == WhenAbsent::None => {
                seed.deserialize(Absent(field.column)).map(Some)
            }
            // A derived struct then takes the field's default, and goes on with the next.
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn next_element<T: serde::Deserialize<'de>>(&mut self) -> Result<Option<T>, SerdeError> {
        self.next_element_seed(std::marker::PhantomData)
    }
}

#[inline(never)]
fn read_nested<'de, S: DeserializeSeed<'de>>(
    field: &Field,
    cell: impl Cell<'de>,
    seed: S,
) -> Result<Option<S::Value>, SerdeError> {
    from_cell(field.column, cell.stored().ok_or_else(malformed)?, seed)
        .map(Some)
        .map_err(SerdeError)
}

struct Quick<C>(C);

impl<'de, C: Cell<'de>> Quick<C> {
    #[inline(always)]
    fn plain(self) -> Result<Plain<'de>, SerdeError> {
        match self.0.stored() {
            Some(Stored::Plain(value)) if !matches!(value, ValueRef::Other(_)) => Ok(Plain(value)),
            _ => Err(malformed()),
        }
    }
}

/// Implements each method by the cell's own for that type, if it gives a value.
macro_rules! directly {
    ($($method:ident: $take:ident => $visit:ident,)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
            match self.0.$take() {
                Some(value) => visitor.$visit(value),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de, C: Cell<'de>> Deserializer<'de> for Quick<C> {
    type Error = SerdeError;

    directly! {
        deserialize_bool: boolean => visit_bool,
        deserialize_f32: float => visit_f32,
        deserialize_f64: double => visit_f64,

        deserialize_i16: smallint => visit_i16,
        deserialize_i32: int => visit_i32,
        deserialize_i64: bigint => visit_i64,
        deserialize_u32: bigint => visit_i64,

        deserialize_str: text => visit_borrowed_str,
        deserialize_string: text => visit_borrowed_str,
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.plain()?.deserialize_any(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.plain()?.deserialize_bytes(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.deserialize_bytes(visitor)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_some(self)
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        self.plain()?.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_unit()
    }

    fn is_human_readable(&self) -> bool {
        !matches!(self.0.stored(), Some(Stored::Plain(ValueRef::Uuid(_))))
    }

    forward_to_deserialize_any! {
        i8 i128 u8 u16 u64 u128 char unit unit_struct seq tuple tuple_struct map struct identifier
    }
}
