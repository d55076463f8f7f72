//! The types that a column can have, and their values.

mod cell;
mod scalar;
#[cfg(feature = "cql")]
mod text;

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use scalar::{AsValue, Scalar};

/// The type of a column. The names are CQL's.
// The order of the variants is part of the file format: add new ones at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Type {
    /// `bool`.
    Boolean,
    /// `i8`.
    TinyInt,
    /// `i16`, and `u8`.
    SmallInt,
    /// `i32`, and `u16`.
    Int,
    /// `i64`, and `u32`.
    BigInt,
    /// `i128`, and `u64`: an integer that takes only the bytes that it needs.
    Varint,
    /// `f32`.
    Float,
    /// `f64`.
    Double,
    /// `String`.
    Text,
    /// `Vec<u8>`.
    Blob,
    /// [`Timestamp`].
    Timestamp,
    /// [`Date`].
    Date,
    /// [`Uuid`].
    Uuid,
    /// A [`Uuid`] of version 1, ordered by its time.
    TimeUuid,
    /// An `i64` that CQL may only add to.
    Counter,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// An instant, in milliseconds since 1970-01-01 00:00 UTC.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename = "widerow::Timestamp")]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// What serde calls it, which tells it from any other newtype.
    pub(crate) const SERDE_NAME: &str = "widerow::Timestamp";
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let millis = |span: std::time::Duration| span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(time.duration_since(UNIX_EPOCH).map_or_else(|early| -millis(early.duration()), millis))
    }
}

/// A day, counted from 1970-01-01.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename = "widerow::Date")]
pub struct Date(pub i32);

impl Date {
    pub(crate) const SERDE_NAME: &str = "widerow::Date";
}

/// The value of a cell or of a key column. There is no null: an absent cell is `None`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)] // Each variant holds a value of the `Type` of the same name.
pub enum Value {
    Boolean(bool),
    TinyInt(i8),
    SmallInt(i16),
    Int(i32),
    /// Also the value of a counter.
    BigInt(i64),
    Varint(i128),
    Float(f32),
    Double(f64),
    Text(String),
    Blob(Vec<u8>),
    Timestamp(Timestamp),
    Date(Date),
    /// Also the value of a `timeuuid`.
    Uuid(Uuid),
}

/// A [`Value`] whose text or bytes are borrowed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
// As `Value`.
// Behind a one-byte tag, each copy would read across two recent stores and wait for them.
#[repr(u64)]
pub enum ValueRef<'a> {
    Boolean(bool),
    TinyInt(i8),
    SmallInt(i16),
    Int(i32),
    BigInt(i64),
    Varint(i128),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Blob(&'a [u8]),
    Timestamp(Timestamp),
    Date(Date),
    Uuid(Uuid),
}

impl Value {
    /// Borrows the value.
    #[inline]
    pub fn as_ref(&self) -> ValueRef<'_> {
        match *self {
            Self::Boolean(value) => ValueRef::Boolean(value),
            Self::TinyInt(value) => ValueRef::TinyInt(value),
            Self::SmallInt(value) => ValueRef::SmallInt(value),
            Self::Int(value) => ValueRef::Int(value),
            Self::BigInt(value) => ValueRef::BigInt(value),
            Self::Varint(value) => ValueRef::Varint(value),
            Self::Float(value) => ValueRef::Float(value),
            Self::Double(value) => ValueRef::Double(value),
            Self::Text(ref value) => ValueRef::Text(value),
            Self::Blob(ref value) => ValueRef::Blob(value),
            Self::Timestamp(value) => ValueRef::Timestamp(value),
            Self::Date(value) => ValueRef::Date(value),
            Self::Uuid(value) => ValueRef::Uuid(value),
        }
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Boolean(value) => Self::Boolean(value),
            ValueRef::TinyInt(value) => Self::TinyInt(value),
            ValueRef::SmallInt(value) => Self::SmallInt(value),
            ValueRef::Int(value) => Self::Int(value),
            ValueRef::BigInt(value) => Self::BigInt(value),
            ValueRef::Varint(value) => Self::Varint(value),
            ValueRef::Float(value) => Self::Float(value),
            ValueRef::Double(value) => Self::Double(value),
            ValueRef::Text(value) => Self::Text(value.to_owned()),
            ValueRef::Blob(value) => Self::Blob(value.to_owned()),
            ValueRef::Timestamp(value) => Self::Timestamp(value),
            ValueRef::Date(value) => Self::Date(value),
            ValueRef::Uuid(value) => Self::Uuid(value),
        }
    }
}

impl ValueRef<'_> {
    /// The type that this value has when no column says otherwise.
    #[inline]
    pub fn value_type(self) -> Type {
        match self {
            Self::Boolean(_) => Type::Boolean,
            Self::TinyInt(_) => Type::TinyInt,
            Self::SmallInt(_) => Type::SmallInt,
            Self::Int(_) => Type::Int,
            Self::BigInt(_) => Type::BigInt,
            Self::Varint(_) => Type::Varint,
            Self::Float(_) => Type::Float,
            Self::Double(_) => Type::Double,
            Self::Text(_) => Type::Text,
            Self::Blob(_) => Type::Blob,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Date(_) => Type::Date,
            Self::Uuid(_) => Type::Uuid,
        }
    }

    /// The number, if this is an integer of any width.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::TinyInt(value) => Some(value.into()),
            Self::SmallInt(value) => Some(value.into()),
            Self::Int(value) => Some(value.into()),
            Self::BigInt(value) => Some(value.into()),
            Self::Varint(value) => Some(value),
            _ => None,
        }
    }

    /// This value as a column of type `to` holds it, if nothing is lost on the way.
    #[inline]
    pub(crate) fn convert(self, to: Type) -> Option<Self> {
        if self.value_type() == to { Some(self) } else { self.convert_between_types(to) }
    }

    fn convert_between_types(self, to: Type) -> Option<Self> {
        match (self, to) {
            (Self::Uuid(uuid), Type::TimeUuid) => (uuid.get_version_num() == 1).then_some(self),
            (Self::Float(value), Type::Double) => Some(Self::Double(value.into())),
            (_, Type::TinyInt) => self.as_integer()?.try_into().ok().map(Self::TinyInt),
            (_, Type::SmallInt) => self.as_integer()?.try_into().ok().map(Self::SmallInt),
            (_, Type::Int) => self.as_integer()?.try_into().ok().map(Self::Int),
            (_, Type::BigInt | Type::Counter) => {
                self.as_integer()?.try_into().ok().map(Self::BigInt)
            }
            (_, Type::Varint) => self.as_integer().map(Self::Varint),
            (_, Type::Double) => {
                i32::try_from(self.as_integer()?).ok().map(|n| Self::Double(n.into()))
            }
            _ => None,
        }
    }
}
