//! Serializes a struct or a map into the cells of a row.

use serde::ser::{Impossible, Serialize, SerializeMap, SerializeStruct, Serializer};

use super::SerdeError;
use super::value_serializer::{NotPlain, lend, refuse, refuse_variants};
use crate::error::{Error, Result};
use crate::row::FreshRow;
use crate::schema::{Codec, Place, Schema, Stored};
use crate::value::ValueRef;

/// Lends the bytes of a cell that holds `value` to `write`. Returns `false` for `None`, which has none.
#[inline]
pub(crate) fn serialize_cell<V: Serialize + ?Sized>(
    place: Place<'_>,
    value: &V,
    mut write: impl FnMut(&[u8]),
) -> Result<bool> {
    let outcome = match place.codec() {
        Some(Codec::Nested) => lend(value, None, |_| ()).and(Err(NotPlain::Nested)),
        Some(Codec::Elements(of)) => {
            let name = place.name();
            return Err(Error::mismatch(format_args!(
                "{name} is a {of}, which only a Value can set"
            )));
        }
        codec => lend(value, codec.map(Codec::value_type), |value| {
            place.encode(Stored::Plain(value), &mut write)
        }),
    };
    match outcome {
        Ok(encoded) => encoded.map(|()| true),
        Err(NotPlain::None) => Ok(false),
        Err(NotPlain::Nested) => serialize_nested(place, value, write).map(|()| true),
    }
}

fn serialize_nested<V: Serialize + ?Sized>(
    place: Place<'_>,
    value: &V,
    write: impl FnOnce(&[u8]),
) -> Result<()> {
    let (name, mut bytes) = (place.name(), Vec::new());
    let mut packer = rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable();
    value.serialize(&mut packer).map_err(|cause| Error::invalid(cause).within(name))?;
    if let Some(Codec::Plain(of)) = place.codec() {
        return Err(Error::mismatch(format_args!(
            "{name} is of type {of}, and cannot hold a nested value"
        )));
    }
    place.encode(Stored::Nested(&bytes), write)
}

#[inline]
pub(super) fn named(schema: &Schema, row: &impl Serialize, out: &mut FreshRow<'_>) -> Result<()> {
    row.serialize(Cells { schema, out, position: 0, name: String::new() }).map_err(|error| error.0)
}

struct Cells<'a, 'r> {
    schema: &'a Schema,
    out: &'a mut FreshRow<'r>,
    /// Fields mostly come in the order of the columns.
    position: usize,
    /// Of a map's current entry.
    name: String,
}

impl Cells<'_, '_> {
    #[inline]
    fn write<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<(), SerdeError> {
        let place = self.schema.place_near(name, self.position).map_err(SerdeError)?;
        self.position += 1;
        serialize_cell(place, value, |bytes| self.out.set(place.slot(), Some(bytes)))
            .map(drop)
            .map_err(SerdeError)
    }
}

fn not_named() -> SerdeError {
    SerdeError(Error::mismatch("the row type is read as a struct or a map, but not written as one"))
}

impl Serializer for Cells<'_, '_> {
    type Ok = ();
    type Error = SerdeError;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Impossible<(), SerdeError>;
    type SerializeTuple = Impossible<(), SerdeError>;

    refuse_variants!(not_named());

    refuse! { not_named();
        serialize_bool(bool) -> Ok, serialize_char(char) -> Ok,
        serialize_i8(i8) -> Ok, serialize_i16(i16) -> Ok, serialize_i32(i32) -> Ok, serialize_i64(i64) -> Ok,
        serialize_u8(u8) -> Ok, serialize_u16(u16) -> Ok, serialize_u32(u32) -> Ok, serialize_u64(u64) -> Ok,
        serialize_f32(f32) -> Ok, serialize_f64(f64) -> Ok,
        serialize_str(&str) -> Ok, serialize_bytes(&[u8]) -> Ok,
        serialize_none() -> Ok, serialize_some<V>(&V) -> Ok,
        serialize_unit_variant(&'static str, u32, &'static str) -> Ok,
        serialize_seq(Option<usize>) -> SerializeSeq, serialize_tuple(usize) -> SerializeTuple,
    }

    #[inline]
    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        row: &V,
    ) -> Result<(), SerdeError> {
        row.serialize(self)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, SerdeError> {
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, SerdeError> {
        Ok(self)
    }
}

impl SerializeStruct for Cells<'_, '_> {
    type Ok = ();
    type Error = SerdeError;

    #[inline]
    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), SerdeError> {
        self.write(name, value)
    }

    #[inline]
    fn end(self) -> Result<(), SerdeError> {
        Ok(())
    }
}

impl SerializeMap for Cells<'_, '_> {
    type Ok = ();
    type Error = SerdeError;

    fn serialize_key<V: Serialize + ?Sized>(&mut self, key: &V) -> Result<(), SerdeError> {
        let name = lend(key, None, |key| {
            if let ValueRef::Text(name) = key { Some(name.to_owned()) } else { None }
        });
        let not_text =
            || SerdeError(Error::mismatch("the keys of a map name columns, so they must be text"));
        self.name = name.ok().flatten().ok_or_else(not_text)?;
        Ok(())
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), SerdeError> {
        let name = std::mem::take(&mut self.name);
        self.write(&name, value)
    }

    fn end(self) -> Result<(), SerdeError> {
        Ok(())
    }
}
