//! Serializes a Rust value into the cells of a row.

use serde::de::DeserializeOwned;
use serde::ser::{Impossible, Serialize, SerializeMap, SerializeStruct, Serializer};
use smallvec::{SmallVec, smallvec};

use super::count::Count;
use super::form::Packed;
use super::shape::{Field, Kind, Shape, WhenAbsent, null_slot};
use super::value_serializer::{NotPlain, lend, refuse, refuse_variants};
use super::{SerdeError, read};
use crate::error::{Error, Result};
use crate::row::{RowBuilder, Slot, WriteKind};
use crate::schema::{Codec, Column, Place, Schema, Stored};
use crate::value::ValueRef;

/// `effect` is that of `out`.
#[inline]
pub(super) fn row<T: Serialize + DeserializeOwned>(
    schema: &Schema,
    shape: &Shape,
    value: &T,
    effect: WriteKind,
    out: &mut RowBuilder<'_>,
) -> Result<()> {
    let is_partial = effect == WriteKind::PartialPut;
    // A value that must be there keeps its row alive, and needs a marker only for edits to expire with.
    let is_sole_value = matches!(shape.kind, Kind::Single { is_option: false, .. });
    if !is_sole_value || is_partial || out.expires() || schema.default_ttl.is_some() {
        out.set(Slot::MARKER, Some(&[]));
    }
    let mut reads_back = shape.reads_back;
    match &shape.kind {
        Kind::Unit => {}
        Kind::Single { column, codec, is_option, .. } => {
            let place = schema.place(column)?;
            let mut set = |bytes: &[u8]| out.set(place.slot(), Some(bytes));
            match serialize_cell(place, Some(codec), value, &mut set)? {
                false if !is_option => serialize_nested(place, value, set)?,
                false if is_partial => out.set(place.slot(), None),
                _ => {}
            }
        }
        kind => {
            let fields = if let Kind::Struct(of) = kind { &of.fields[..] } else { &[] };
            let is_named =
                if is_partial { smallvec![false; fields.len()] } else { SmallVec::new() };
            let (position, name) = Default::default();
            let mut cells = Cells {
                schema,
                shape,
                fields,
                out,
                is_partial,
                is_named,
                reads_back,
                position,
                name,
            };
            value.serialize(&mut cells).map_err(|error| error.0)?;
            reads_back = cells.reads_back;
            if is_partial {
                cells.delete_the_rest();
            }
        }
    }
    if reads_back { read_back(schema, shape, value, out) } else { Ok(()) }
}

#[inline(never)]
fn read_back<T: Serialize + DeserializeOwned>(
    schema: &Schema,
    shape: &Shape,
    put: &T,
    out: &mut RowBuilder<'_>,
) -> Result<()> {
    let read = read::row::<T>(schema, shape, &out.written()?).map_err(unreadable)?;
    if shape.unread.is_empty() && Count::of(put) != Count::of(&read) {
        return Err(unreadable(Error::mismatch(
            "a skipped field would come back as another default, or a nested Some(None) as None",
        )));
    }
    Ok(())
}

#[cold]
fn unreadable(error: Error) -> Error {
    error.within("this value would not read back")
}

/// Lends the bytes of a cell that holds `value` to `write`. Returns `false` for `None`, which has none.
/// `rust` is the codec of the row type's field, if it has one.
#[inline]
pub(crate) fn serialize_cell<V: Serialize + ?Sized>(
    place: Place<'_>,
    rust: Option<&Codec>,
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
        // A type that reads a plain value within two options has `with`, and makes this of a null.
        Err(NotPlain::SomeNone) if matches!(rust.or(place.codec()), Some(Codec::Plain(_))) => {
            Ok(false)
        }
        Err(NotPlain::Nested | NotPlain::SomeNone) => {
            serialize_nested(place, value, write).map(|()| true)
        }
    }
}

fn serialize_nested<V: Serialize + ?Sized>(
    place: Place<'_>,
    value: &V,
    write: impl FnOnce(&[u8]),
) -> Result<()> {
    let name = place.name();
    let packed = Packed::of(value).map_err(|cause| Error::invalid(cause).within(name))?;
    if let Some(Codec::Plain(of)) = place.codec() {
        return Err(Error::mismatch(format_args!(
            "{name} is of type {of}, and cannot hold a nested value"
        )));
    }
    place.encode(Stored::Nested(packed.bytes()), write)
}

struct Cells<'a, 'r> {
    schema: &'a Schema,
    shape: &'a Shape,
    fields: &'a [Field],
    out: &'a mut RowBuilder<'r>,
    /// Such a put hides no older cells, so it must delete those that it has no value for.
    is_partial: bool,
    /// In a partial put, whether each field has been written, be it as `None`.
    is_named: SmallVec<[bool; 32]>,
    reads_back: bool,
    /// Fields mostly come in their order, which is mostly that of the columns.
    position: usize,
    /// Of a map's current entry.
    name: String,
}

impl<'a> Cells<'a, '_> {
    #[inline(always)]
    fn next_field(&mut self, name: &str) -> Option<(usize, &'a Field)> {
        let is_likely = |field: &Field| std::ptr::eq(field.column, name) || field.column == name;
        let at = match &self.shape.kind {
            _ if self.fields.get(self.position).is_some_and(is_likely) => self.position,
            Kind::Struct(of) => of.position_of(name)?,
            _ => return None,
        };
        self.position = at + 1;
        Some((at, &self.fields[at]))
    }

    /// Writes the next field if that takes no search, conversion or check, and returns whether it did.
    #[inline(always)]
    fn write_plainly<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> bool {
        let field = self
            .fields
            .get(self.position)
            .filter(|field| field.column == name && !field.reads_back && !self.is_partial);
        let Some(&Column { codec: Codec::Plain(ref of), id, .. }) =
            field.and_then(|field| field.column_in(self.schema))
        else {
            return false;
        };
        let out = &mut *self.out;
        let is_written = lend(
            value,
            Some(of),
            #[inline(always)]
            |value| {
                value.is_of(of)
                    && value.with_bytes(
                        #[inline(always)]
                        |bytes| out.try_set(id, bytes),
                    )
            },
        );
        self.position += usize::from(is_written == Ok(true));
        is_written == Ok(true)
    }

    #[inline(never)]
    fn write<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<()> {
        let Some((at, field)) = self.next_field(name) else { return self.write_entry(name, value) };
        let place = self.schema.place_near(field.column, at)?;
        let mut checked = Ok(());
        let mut set = |bytes: &[u8]| {
            self.out.set(place.slot(), Some(bytes));
            if field.reads_back {
                checked =
                    place.decode(bytes).and_then(|cell| self.shape.check_cell(field.column, cell));
            }
        };
        if !serialize_cell(place, Some(&field.codec), value, &mut set)? {
            if field.takes_none {
                self.write_none(at, field);
                return Ok(());
            }
            serialize_nested(place, value, set)?;
        }
        if let Some(is_named) = self.is_named.get_mut(at) {
            *is_named = true;
        }
        checked.map_err(unreadable)
    }

    #[inline]
    fn write_none(&mut self, at: usize, field: &Field) {
        if self.is_partial {
            // Here the row stays in order, as it would not if this were left for the end.
            self.delete(field.column);
            self.is_named[at] = true;
        }
        if field.stores_null() {
            self.out.set(null_slot(field.column), Some(&[]));
        }
    }

    /// For a name that is no field's.
    fn write_entry<V: Serialize + ?Sized>(&mut self, name: &str, value: &V) -> Result<()> {
        let place = self.schema.place_near(name, self.position)?;
        self.position += usize::from(self.fields.is_empty());
        if !serialize_cell(place, None, value, |bytes| self.out.set(place.slot(), Some(bytes)))? {
            if self.is_partial {
                self.out.set(place.slot(), None);
            }
            if self.fields.is_empty() {
                self.out.set(null_slot(name), Some(&[]));
            }
        }
        Ok(())
    }

    #[inline]
    fn skip(&mut self, name: &str) {
        let field = self.next_field(name).map(|(_, field)| field);
        let may_be_absent = |field: &Field| {
            field.takes_none && !field.takes_any || field.when_absent == WhenAbsent::Default
        };
        self.reads_back |= !field.is_none_or(may_be_absent);
        if self.is_partial && field.is_none_or(|field| !field.is_written) {
            self.delete(field.map_or(name, |field| field.column));
        }
    }

    fn delete_the_rest(&mut self) {
        for (at, field) in self.fields.iter().enumerate().filter(|(_, field)| field.is_written) {
            if field.names.len() > 1 {
                field
                    .names
                    .iter()
                    .filter(|&&name| name != field.column)
                    .for_each(|name| self.delete(name));
            }
            if !self.is_named[at] {
                self.delete(field.column);
                if field.stores_null() {
                    self.out.set(null_slot(field.column), None);
                }
            }
        }
    }

    fn delete(&mut self, column: &str) {
        if self.schema.is_dynamic() || self.schema.column(column).is_some() {
            self.schema
                .place(column)
                .into_iter()
                .for_each(|place| self.out.set(place.slot(), None));
        }
    }
}

fn not_named() -> SerdeError {
    SerdeError(Error::mismatch("the row type is read as a struct or a map, but not written as one"))
}

impl Serializer for &mut Cells<'_, '_> {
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

impl SerializeStruct for &mut Cells<'_, '_> {
    type Ok = ();
    type Error = SerdeError;

    #[inline(always)]
    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), SerdeError> {
        if self.write_plainly(name, value) {
            Ok(())
        } else {
            self.write(name, value).map_err(SerdeError)
        }
    }

    #[inline]
    fn skip_field(&mut self, name: &'static str) -> Result<(), SerdeError> {
        self.skip(name);
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<(), SerdeError> {
        Ok(())
    }
}

impl SerializeMap for &mut Cells<'_, '_> {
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
        self.write(&name, value).map_err(SerdeError)
    }

    fn end(self) -> Result<(), SerdeError> {
        Ok(())
    }
}
