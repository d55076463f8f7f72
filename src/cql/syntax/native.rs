//! The types whose names are part of the language.

use crate::value::Type;

#[rustfmt::skip]
static NATIVE: [Type; 20] = [
    Type::Ascii, Type::BigInt, Type::Blob, Type::Boolean, Type::Counter, Type::Date, Type::Decimal,
    Type::Double, Type::Duration, Type::Float, Type::Inet, Type::Int, Type::SmallInt, Type::Text,
    Type::Time, Type::Timestamp, Type::TimeUuid, Type::TinyInt, Type::Uuid, Type::Varint,
];

pub(in crate::cql) fn native_names() -> impl Iterator<Item = String> {
    NATIVE.iter().map(Type::to_string)
}

pub(in crate::cql) fn native(name: &str) -> Option<Type> {
    let name = if name == "varchar" { "text" } else { name };
    native_names().position(|known| known == name).map(|at| NATIVE[at].clone())
}
