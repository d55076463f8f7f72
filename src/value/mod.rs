//! The types that a column can have, and their values.

mod cell;
mod compare;
mod conform;
mod decimal;
mod names;
mod nan;
mod scalar;
mod serialized;
mod temporal;
#[cfg(feature = "cql")]
mod text;
mod types;

use std::net::IpAddr;
use std::sync::Arc;

pub use decimal::Decimal;
pub use names::quote_name;
pub(crate) use nan::Nan;
use num_bigint::BigInt;
pub use scalar::{AsValue, Scalar};
#[cfg(feature = "server")]
pub(crate) use serialized::put_sized;
pub use temporal::{Date, Period, Time, Timestamp};
pub use types::{Field, Type, UserType};
use uuid::Uuid;
#[cfg(feature = "cql")]
pub(crate) use {
    compare::compare_floats,
    decimal::{MAX_DIGITS, is_within_limit},
    names::{is_reserved, quote_type_name},
    temporal::MILLIS_PER_DAY,
    text::{NonFinite, add_months, month_of},
};

/// The value of a cell or of a key column. There is no null: an absent cell is `None`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A `boolean`.
    Boolean(bool),
    /// A `tinyint`.
    TinyInt(i8),
    /// A `smallint`.
    SmallInt(i16),
    /// An `int`.
    Int(i32),
    /// A `bigint` or a `counter`.
    BigInt(i64),
    /// A `varint` that fits 128 bits.
    Varint(i128),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// A `text` or an `ascii`.
    Text(String),
    /// A `blob`.
    Blob(Vec<u8>),
    /// A `timestamp`.
    Timestamp(Timestamp),
    /// A `date`.
    Date(Date),
    /// A `uuid` or a `timeuuid`.
    Uuid(Uuid),
    /// A `varint` that does not fit 128 bits.
    BigVarint(Box<BigInt>),
    /// A `time`.
    Time(Time),
    /// An `inet`.
    Inet(IpAddr),
    /// A `decimal`.
    Decimal(Box<Decimal>),
    /// A `duration`.
    Duration(Period),
    /// A `list`.
    List(Vec<Value>),
    /// A `set`. It is stored in order, and without repeats.
    Set(Vec<Value>),
    /// A `map`. It is stored in the order of its keys.
    Map(Vec<(Value, Value)>),
    /// A `tuple`, whose fields may be null.
    Tuple(Vec<Option<Value>>),
    /// A user type's fields, each under its name. One that is left out is null.
    User(Vec<(Arc<str>, Option<Value>)>),
    /// A `vector`.
    Vector(Vec<Value>),
}

/// A [`Value`] whose text or bytes are borrowed.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
// Behind a one-byte tag, each copy would read across two recent stores and wait for them.
#[repr(u64)]
pub enum ValueRef<'a> {
    /// A `boolean`.
    Boolean(bool),
    /// A `tinyint`.
    TinyInt(i8),
    /// A `smallint`.
    SmallInt(i16),
    /// An `int`.
    Int(i32),
    /// A `bigint` or a `counter`.
    BigInt(i64),
    /// A `varint` that fits 128 bits.
    Varint(i128),
    /// A `float`.
    Float(f32),
    /// A `double`.
    Double(f64),
    /// A `text` or an `ascii`.
    Text(&'a str),
    /// A `blob`.
    Blob(&'a [u8]),
    /// A `timestamp`.
    Timestamp(Timestamp),
    /// A `date`.
    Date(Date),
    /// A `uuid` or a `timeuuid`.
    Uuid(Uuid),
    /// A value that has none of the variants above.
    Other(&'a Value),
}

impl Value {
    /// In a column that is not frozen, this is the same as null.
    #[cfg(feature = "cql")]
    pub(crate) fn is_empty_collection(&self) -> bool {
        match self {
            Self::List(items) | Self::Set(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
            _ => false,
        }
    }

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
            _ => ValueRef::Other(self),
        }
    }
}

impl From<BigInt> for Value {
    fn from(number: BigInt) -> Self {
        i128::try_from(&number).map_or_else(|_| Self::BigVarint(number.into()), Self::Varint)
    }
}

impl From<Decimal> for Value {
    fn from(number: Decimal) -> Self {
        Self::Decimal(number.into())
    }
}

impl From<ValueRef<'_>> for Value {
    #[inline]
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
            ValueRef::Other(value) => value.clone(),
        }
    }
}

impl ValueRef<'_> {
    /// The type that this value has when no column says otherwise. `None` for one that is made of others.
    #[inline]
    pub fn value_type(self) -> Option<Type> {
        Some(match self {
            Self::Boolean(_) => Type::Boolean,
            Self::TinyInt(_) => Type::TinyInt,
            Self::SmallInt(_) => Type::SmallInt,
            Self::Int(_) => Type::Int,
            Self::BigInt(_) => Type::BigInt,
            Self::Varint(_) | Self::Other(Value::BigVarint(_)) => Type::Varint,
            Self::Float(_) => Type::Float,
            Self::Double(_) => Type::Double,
            Self::Text(_) => Type::Text,
            Self::Blob(_) => Type::Blob,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Date(_) => Type::Date,
            Self::Uuid(_) => Type::Uuid,
            Self::Other(Value::Time(_)) => Type::Time,
            Self::Other(Value::Inet(_)) => Type::Inet,
            Self::Other(Value::Decimal(_)) => Type::Decimal,
            Self::Other(Value::Duration(_)) => Type::Duration,
            Self::Other(_) => return None,
        })
    }

    /// The number, if this is an integer of up to 128 bits.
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
}
