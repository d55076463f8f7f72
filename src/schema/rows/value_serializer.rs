//! Serializes a value that fits one plain column, and tells when it does not.

use std::any::type_name;

use serde::ser::{Impossible, Serialize, SerializeSeq, SerializeTuple, Serializer};
use uuid::Uuid;

use crate::value::{Date, Scalar, Timestamp, Type, ValueRef};

/// Why a value is not a plain one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NotPlain {
    None,
    SomeNone,
    /// Or it failed to serialize, which the attempt to store it nested will report.
    Nested,
}

impl std::fmt::Display for NotPlain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for NotPlain {}

impl serde::ser::Error for NotPlain {
    fn custom<T>(_: T) -> Self {
        Self::Nested
    }
}

/// Lends `value` to `take`. The type that is `wanted` settles what serde leaves open.
#[inline]
pub(super) fn lend<T, V: Serialize + ?Sized>(
    value: &V,
    wanted: Option<&Type>,
    take: impl FnOnce(ValueRef<'_>) -> T,
) -> Result<T, NotPlain> {
    value.serialize(Plain { wanted: wanted.and_then(Hint::of), newtype: None, take })
}

/// The types that serde's data model does not tell from others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hint {
    Timestamp,
    Date,
    Uuid,
    Blob,
}

impl Hint {
    #[inline]
    fn of(wanted: &Type) -> Option<Self> {
        match wanted {
            Type::Uuid | Type::TimeUuid => Some(Self::Uuid),
            Type::Blob => Some(Self::Blob),
            _ => None,
        }
    }
}

struct Plain<F> {
    wanted: Option<Hint>,
    /// Set inside a `Timestamp` or a `Date`.
    newtype: Option<Hint>,
    take: F,
}

macro_rules! scalars {
    ($($method:ident($rust:ty),)*) => {$(
        #[inline]
        fn $method(self, value: $rust) -> Result<Self::Ok, NotPlain> {
            Ok((self.take)(value.to_value()))
        }
    )*};
}

/// Implements methods of `Serializer` that fail with `$error`.
macro_rules! refuse {
    ($error:expr; $($method:ident$(<$generic:ident>)?($($argument:ty),*) -> $output:ident,)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self $(, _: $argument)*) -> Result<Self::$output, Self::Error> {
            Err($error)
        }
    )*};
}
pub(super) use refuse;

/// The associated types and methods for the compound values that neither serializer here takes.
macro_rules! refuse_variants {
    ($error:expr) => {
        type SerializeTupleStruct = Impossible<Self::Ok, Self::Error>;
        type SerializeTupleVariant = Impossible<Self::Ok, Self::Error>;
        type SerializeStructVariant = Impossible<Self::Ok, Self::Error>;

        refuse! { $error;
            serialize_unit() -> Ok,
            serialize_unit_struct(&'static str) -> Ok,
            serialize_newtype_variant<V>(&'static str, u32, &'static str, &V) -> Ok,
            serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct,
            serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant,
            serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant,
        }
    };
}
pub(super) use refuse_variants;

impl<T, F: FnOnce(ValueRef<'_>) -> T> Serializer for Plain<F> {
    type Ok = T;
    type Error = NotPlain;
    type SerializeSeq = Blob<F>;
    type SerializeTuple = Blob<F>;
    type SerializeMap = Impossible<T, NotPlain>;
    type SerializeStruct = Impossible<T, NotPlain>;

    refuse_variants!(NotPlain::Nested);

    refuse! { NotPlain::Nested;
        serialize_map(Option<usize>) -> SerializeMap,
        serialize_struct(&'static str, usize) -> SerializeStruct,
    }

    scalars! {
        serialize_bool(bool),
        serialize_i8(i8),
        serialize_i16(i16),
        serialize_i128(i128),
        serialize_u8(u8),
        serialize_u16(u16),
        serialize_u32(u32),
        serialize_u64(u64),
        serialize_f32(f32),
        serialize_f64(f64),
    }

    #[inline]
    fn serialize_i32(self, value: i32) -> Result<T, NotPlain> {
        let is_date = self.newtype == Some(Hint::Date);
        Ok((self.take)(if is_date { ValueRef::Date(Date(value)) } else { ValueRef::Int(value) }))
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Result<T, NotPlain> {
        Ok((self.take)(match self.newtype {
            Some(Hint::Timestamp) => ValueRef::Timestamp(Timestamp(value)),
            _ => ValueRef::BigInt(value),
        }))
    }

    fn serialize_char(self, value: char) -> Result<T, NotPlain> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<T, NotPlain> {
        Ok((self.take)(ValueRef::Text(text)))
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<T, NotPlain> {
        let uuid = Uuid::from_slice(bytes).ok().filter(|_| !self.is_human_readable());
        Ok((self.take)(uuid.map_or(ValueRef::Blob(bytes), ValueRef::Uuid)))
    }

    fn serialize_none(self) -> Result<T, NotPlain> {
        Err(NotPlain::None)
    }

    #[inline]
    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<T, NotPlain> {
        value
            .serialize(self)
            .map_err(|why| if why == NotPlain::None { NotPlain::SomeNone } else { why })
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<T, NotPlain> {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &V,
    ) -> Result<T, NotPlain> {
        let newtype = match name {
            Timestamp::SERDE_NAME => Some(Hint::Timestamp),
            Date::SERDE_NAME => Some(Hint::Date),
            _ => None,
        };
        value.serialize(Self { newtype, ..self })
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Blob<F>, NotPlain> {
        Ok(Blob { bytes: Vec::with_capacity(len.unwrap_or(0)), value: self })
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Blob<F>, NotPlain> {
        self.serialize_seq(Some(len))
    }

    /// Serde has no way to lend a `Vec<u8>` whole. Written like this, the loop becomes a copy.
    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<T, NotPlain> {
        let mut all_bytes = true;
        let mut byte_or_note = |item| {
            byte(&item).unwrap_or_else(|| {
                all_bytes = false;
                0
            })
        };
        let mut items = items.into_iter();
        let mut stack = [0; 256];
        let heap: Vec<u8>;
        let bytes = match items.size_hint() {
            (len, Some(most)) if len == most && len <= stack.len() => {
                stack.iter_mut().zip(&mut items).for_each(|(out, item)| *out = byte_or_note(item));
                &stack[..len]
            }
            _ => {
                heap = items.map(byte_or_note).collect();
                &heap
            }
        };
        if all_bytes { self.finish_blob(bytes) } else { Err(NotPlain::Nested) }
    }

    /// Makes a `Uuid` give its bytes, and all else the form that people know.
    #[inline]
    fn is_human_readable(&self) -> bool {
        self.wanted != Some(Hint::Uuid)
    }
}

impl<T, F: FnOnce(ValueRef<'_>) -> T> Plain<F> {
    #[inline]
    fn finish_blob(self, bytes: &[u8]) -> Result<T, NotPlain> {
        // An empty sequence does not tell what it would hold.
        if bytes.is_empty() && self.wanted != Some(Hint::Blob) {
            return Err(NotPlain::Nested);
        }
        Ok((self.take)(ValueRef::Blob(bytes)))
    }
}

/// `item`, if it is a `u8` or a reference to one.
#[inline(always)]
fn byte<V: Serialize + ?Sized>(item: &V) -> Option<u8> {
    let is_byte = type_name::<V>() == type_name::<u8>() || type_name::<V>() == type_name::<&u8>();
    let as_byte = |value: ValueRef<'_>| match value {
        ValueRef::SmallInt(byte) => byte as u8,
        _ => 0,
    };
    if is_byte { lend(item, None, as_byte).ok() } else { None }
}

/// A sequence, as long as it is one of bytes.
struct Blob<F> {
    bytes: Vec<u8>,
    value: Plain<F>,
}

impl<T, F: FnOnce(ValueRef<'_>) -> T> SerializeSeq for Blob<F> {
    type Ok = T;
    type Error = NotPlain;

    #[inline]
    fn serialize_element<V: Serialize + ?Sized>(&mut self, item: &V) -> Result<(), NotPlain> {
        self.bytes.push(byte(item).ok_or(NotPlain::Nested)?);
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<T, NotPlain> {
        self.value.finish_blob(&self.bytes)
    }
}

impl<T, F: FnOnce(ValueRef<'_>) -> T> SerializeTuple for Blob<F> {
    type Ok = T;
    type Error = NotPlain;

    #[inline]
    fn serialize_element<V: Serialize + ?Sized>(&mut self, item: &V) -> Result<(), NotPlain> {
        SerializeSeq::serialize_element(self, item)
    }

    #[inline]
    fn end(self) -> Result<T, NotPlain> {
        SerializeSeq::end(self)
    }
}
