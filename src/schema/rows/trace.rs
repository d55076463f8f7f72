//! Finds the columns of a serde type without a value of it.
//!
//! A type that is being deserialized says what it wants next. So a deserializer that has nothing to
//! give can ask it, one field at a time, and end each attempt with the answer as its error.

use std::any::type_name;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::de::value::{StrDeserializer, U8Deserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use uuid::Uuid;

use super::shape::{Field, Kind, Struct};
use crate::schema::Codec;
use crate::value::{Date, Timestamp, Type};

/// Ends the descent into a type that contains itself.
const MAX_DEPTH: u8 = 16;

/// The column of a row type that has no fields, unless the table has just one of another name.
const SINGLE_COLUMN: &str = "value";

pub(super) fn kind<T: DeserializeOwned>() -> Kind {
    match ask::<T>(None, 0) {
        Want::Unit => Kind::Unit,
        Want::Flattened => Kind::Flattened,
        // A map whose keys cannot be guessed does not tell.
        Want::Map => Kind::Map {
            takes_none: matches!(ask::<T>(Some("a"), 0), Want::Option(_) | Want::Key(_)),
        },
        Want::Struct(names) => Kind::Struct(struct_of::<T>(names)),
        want => Kind::Single {
            column: SINGLE_COLUMN.to_owned(),
            codec: codec::<T>(None),
            is_option: matches!(want, Want::Option(_)),
        },
    }
}

/// Serde lists a field's aliases beside its name, and only their key shows that they belong together.
fn struct_of<T: DeserializeOwned>(names: &[&'static str]) -> Struct {
    let key_of = |name| match T::deserialize(Tracer {
        field: Some(name),
        stops_at_key: true,
        ..Tracer::default()
    }) {
        Err(Want::Key(key)) => key,
        _ => Key::Unknown,
    };
    let (mut fields, mut last_key) = (Vec::<Field>::new(), Key::Unknown);
    let mut is_derived = true;
    for &name in names {
        let key = key_of(name);
        is_derived &= matches!(key, Key::Derived(_));
        match fields.last_mut() {
            Some(field) if matches!(key, Key::Derived(_)) && key == last_key => {
                field.names.push(name)
            }
            _ => {
                let want = ask::<T>(Some(name), 0);
                let takes_none = matches!(want, Want::Option(_) | Want::Any);
                let field = Field::new(name, codec::<T>(Some(name)), takes_none);
                fields.push(Field { takes_any: matches!(want, Want::Any), ..field });
            }
        }
        last_key = key;
    }
    Struct::new(fields, key_of("\0") == Key::Refused, is_derived)
}

fn codec<T: DeserializeOwned>(field: Option<&'static str>) -> Codec {
    let want = |variant| match ask::<T>(field, variant) {
        Want::Option(inner) => *inner,
        want => want,
    };
    let is_plain_variant = |variant| matches!(want(variant), Want::UnitVariant { .. });
    match want(0) {
        Want::Plain(of) => Codec::Plain(of),
        Want::UnitVariant { of } if (1..of).all(is_plain_variant) => Codec::Plain(Type::Text),
        _ => Codec::Nested,
    }
}

fn ask<T: DeserializeOwned>(field: Option<&'static str>, variant: usize) -> Want {
    T::deserialize(Tracer { field, variant, ..Tracer::default() }).err().unwrap_or(Want::Other)
}

#[derive(Debug)]
enum Want {
    Plain(Type),
    Option(Box<Want>),
    Unit,
    Struct(&'static [&'static str]),
    Map,
    Flattened,
    /// Whatever it is given.
    Any,
    Key(Key),
    /// The variant that was tried holds no data. The enum has `of` variants.
    UnitVariant {
        of: usize,
    },
    Other,
}

/// What a struct or a map makes of a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Key {
    /// A hash of the field's variant, in the enum that serde derives for them.
    Derived(u64),
    Unknown,
    Refused,
}

fn is_derived_key<K>() -> bool {
    type_name::<K>().contains("::__Field")
}

impl std::fmt::Display for Want {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for Want {}

impl serde::de::Error for Want {
    fn custom<T>(_: T) -> Self {
        Self::Other
    }
}

#[derive(Clone, Copy, Default)]
struct Tracer {
    /// The field to enter, in the first struct on the way.
    field: Option<&'static str>,
    /// The variant to try, in the first enum on the way.
    variant: usize,
    stops_at_key: bool,
    depth: u8,
}

impl Tracer {
    fn deeper(self) -> Result<Self, Want> {
        if self.depth == MAX_DEPTH {
            Err(Want::Other)
        } else {
            Ok(Self { depth: self.depth + 1, ..self })
        }
    }
}

macro_rules! wants {
    ($($method:ident => $want:expr,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Want> {
            Err($want)
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer {
    type Error = Want;

    wants! {
        deserialize_bool => Want::Plain(Type::Boolean),
        deserialize_i8 => Want::Plain(Type::TinyInt),
        deserialize_i16 => Want::Plain(Type::SmallInt),
        deserialize_i32 => Want::Plain(Type::Int),
        deserialize_i64 => Want::Plain(Type::BigInt),
        deserialize_i128 => Want::Plain(Type::Varint),
        deserialize_u8 => Want::Plain(Type::SmallInt),
        deserialize_u16 => Want::Plain(Type::Int),
        deserialize_u32 => Want::Plain(Type::BigInt),
        deserialize_u64 => Want::Plain(Type::Varint),
        deserialize_u128 => Want::Other,
        deserialize_f32 => Want::Plain(Type::Float),
        deserialize_f64 => Want::Plain(Type::Double),
        deserialize_char => Want::Plain(Type::Text),
        deserialize_string => Want::Plain(Type::Text),
        deserialize_bytes => Want::Plain(Type::Blob),
        deserialize_byte_buf => Want::Plain(Type::Blob),
        deserialize_unit => Want::Unit,
        deserialize_any => Want::Any,
        deserialize_identifier => Want::Other,
        deserialize_ignored_any => Want::Other,
    }

    fn deserialize_str<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Want> {
        // Serde gives a `Uuid` no name of its own.
        let is_uuid = type_name::<V::Value>() == type_name::<Uuid>();
        Err(Want::Plain(if is_uuid { Type::Uuid } else { Type::Text }))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Want> {
        let inner = visitor.visit_some(self.deeper()?).err();
        Err(Want::Option(Box::new(inner.unwrap_or(Want::Other))))
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, _: V) -> Result<V::Value, Want> {
        Err(Want::Unit)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Want> {
        match name {
            Timestamp::SERDE_NAME => Err(Want::Plain(Type::Timestamp)),
            Date::SERDE_NAME => Err(Want::Plain(Type::Date)),
            _ => visitor.visit_newtype_struct(self.deeper()?),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Want> {
        self.deserialize_tuple(2, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Want> {
        let all_bytes = len > 0 && visitor.visit_seq(Bytes { left: len }).is_ok();
        Err(if all_bytes { Want::Plain(Type::Blob) } else { Want::Other })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        _: V,
    ) -> Result<V::Value, Want> {
        Err(Want::Other)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Want> {
        match self.field {
            Some(_) => visitor.visit_map(self),
            None => Err(visitor
                .visit_map(Keys)
                .err()
                .filter(|want| matches!(want, Want::Flattened))
                .unwrap_or(Want::Map)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Want> {
        match self.field {
            Some(_) => visitor.visit_map(self),
            None => Err(Want::Struct(fields)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Want> {
        let name = variants.get(self.variant).ok_or(Want::Other)?;
        visitor.visit_enum(Variant { name, of: variants.len() })
    }
}

impl<'de> MapAccess<'de> for Tracer {
    type Error = Want;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Want> {
        let Some(name) = self.field.take() else { return Ok(None) };
        match seed.deserialize(StrDeserializer::<Want>::new(name)) {
            Err(_) => Err(Want::Key(Key::Refused)),
            Ok(key) if !self.stops_at_key => Ok(Some(key)),
            Ok(key) if is_derived_key::<S::Value>() => Err(Want::Key(Key::Derived(
                FixedState::default().hash_one(std::mem::discriminant(&key)),
            ))),
            Ok(_) => Err(Want::Key(Key::Unknown)),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Want> {
        seed.deserialize(*self)
    }
}

/// Tells a struct with `flatten`, which asks for a map too, by the type of its keys.
struct Keys;

impl<'de> MapAccess<'de> for Keys {
    type Error = Want;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<Option<S::Value>, Want> {
        Err(if is_derived_key::<S::Value>() { Want::Flattened } else { Want::Map })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<S::Value, Want> {
        Err(Want::Map)
    }
}

/// A sequence that only a container of `u8` accepts.
struct Bytes {
    left: usize,
}

impl<'de> SeqAccess<'de> for Bytes {
    type Error = Want;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Want> {
        if type_name::<S::Value>() != type_name::<u8>() {
            return Err(Want::Other);
        }
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(U8Deserializer::new(0)).map(Some)
    }
}

struct Variant {
    name: &'static str,
    of: usize,
}

impl<'de> EnumAccess<'de> for Variant {
    type Error = Want;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Want> {
        Ok((seed.deserialize(StrDeserializer::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant {
    type Error = Want;

    fn unit_variant(self) -> Result<(), Want> {
        Err(Want::UnitVariant { of: self.of })
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, Want> {
        Err(Want::Other)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Want> {
        Err(Want::Other)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], _: V) -> Result<V::Value, Want> {
        Err(Want::Other)
    }
}
