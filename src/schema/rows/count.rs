//! Counts the parts of a serde value, to see whether any is lost or gained on its way through a row.
//!
//! MessagePack and `flatten` write `Some(None)` as they write `None`, so only serde's own calls show that.

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};

use super::value_serializer::NotPlain;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Count {
    somes: usize,
    scalars: usize,
}

impl Count {
    pub fn of(value: &impl Serialize) -> Option<Self> {
        let mut count = Self::default();
        value.serialize(&mut count).ok().map(|()| count)
    }
}

macro_rules! scalars {
    ($($method:ident($($argument:ty),*),)*) => {$(
        fn $method(self $(, _: $argument)*) -> Result<(), NotPlain> {
            self.scalars += 1;
            Ok(())
        }
    )*};
}

macro_rules! compounds {
    ($($kind:ident: $begin:ident($($argument:ty),*),)*) => {$(
        type $kind = Self;

        fn $begin(self $(, _: $argument)*) -> Result<Self, NotPlain> {
            Ok(self)
        }
    )*};
}

macro_rules! parts {
    ($($kind:ident: $($method:ident($($argument:ty),*))*,)*) => {$(
        impl $kind for &mut Count {
            type Ok = ();
            type Error = NotPlain;

            $(fn $method<V: Serialize + ?Sized>(&mut self $(, _: $argument)*, part: &V) -> Result<(), NotPlain> {
                part.serialize(&mut **self)
            })*

            fn end(self) -> Result<(), NotPlain> {
                Ok(())
            }
        }
    )*};
}

impl Serializer for &mut Count {
    type Ok = ();
    type Error = NotPlain;

    scalars! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128),
        serialize_f32(f32), serialize_f64(f64), serialize_none(), serialize_unit(),
        serialize_unit_struct(&'static str), serialize_unit_variant(&'static str, u32, &'static str),
    }

    compounds! {
        SerializeSeq: serialize_seq(Option<usize>),
        SerializeTuple: serialize_tuple(usize),
        SerializeTupleStruct: serialize_tuple_struct(&'static str, usize),
        SerializeTupleVariant: serialize_tuple_variant(&'static str, u32, &'static str, usize),
        SerializeMap: serialize_map(Option<usize>),
        SerializeStruct: serialize_struct(&'static str, usize),
        SerializeStructVariant: serialize_struct_variant(&'static str, u32, &'static str, usize),
    }

    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<(), NotPlain> {
        self.somes += 1;
        value.serialize(self)
    }

    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: &str,
        value: &V,
    ) -> Result<(), NotPlain> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<V: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        value: &V,
    ) -> Result<(), NotPlain> {
        value.serialize(self)
    }
}

parts! {
    SerializeSeq: serialize_element(),
    SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(),
    SerializeTupleVariant: serialize_field(),
    SerializeMap: serialize_key() serialize_value(),
    SerializeStruct: serialize_field(&'static str),
    SerializeStructVariant: serialize_field(&'static str),
}
