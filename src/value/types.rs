//! The types that a column can have.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::quote_type_name;

/// The type of a column. The names are CQL's.
///
/// The types up to `Ascii` stand for the Rust types that they name. The later ones are read and
/// written as [`Value`](super::Value)s, in a [`Row`](crate::Row) or through CQL.
// The order of the variants is part of the file format: add new ones at the end.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// `i128`, and `u64`: an integer that takes only the bytes that it needs. CQL can store larger ones.
    Varint,
    /// `f32`.
    Float,
    /// `f64`.
    Double,
    /// `String`.
    Text,
    /// `Vec<u8>`.
    Blob,
    /// [`Timestamp`](super::Timestamp).
    Timestamp,
    /// [`Date`](super::Date).
    Date,
    /// [`Uuid`](crate::Uuid).
    Uuid,
    /// A [`Uuid`](crate::Uuid) of version 1, ordered by its time.
    TimeUuid,
    /// An `i64` that CQL may only add to.
    Counter,
    /// A `String` of ASCII characters.
    Ascii,
    /// A time of day.
    Time,
    /// An IP address.
    Inet,
    /// An exact decimal fraction.
    Decimal,
    /// Months, days and nanoseconds. It has no order.
    Duration,
    /// Any number of values, in the order given.
    List(Arc<Type>),
    /// Distinct values, in their order.
    Set(Arc<Type>),
    /// Values under distinct keys, in the order of the keys.
    Map(Arc<Type>, Arc<Type>),
    /// One value or null for each type.
    Tuple(Arc<[Type]>),
    /// One value or null for each named field.
    User(Arc<UserType>),
    /// Exactly so many values.
    Vector(Arc<Type>, usize),
    /// A column of a dynamic table, in which each value has a type of its own. It cannot be declared.
    Any,
}

/// A type from CQL's `CREATE TYPE`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserType {
    /// The keyspace that holds it.
    pub keyspace: String,
    /// Its name there.
    pub name: String,
    /// Its fields, oldest first.
    pub fields: Vec<Field>,
}

/// A name and a type: of a user type's field, a result's column or a statement's parameter.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub(crate) name: Arc<str>,
    pub(crate) of: Type,
    /// In a user type: it was declared as a collection that is not frozen.
    pub(crate) is_thawed: bool,
}

impl Field {
    #[cfg(feature = "cql")]
    pub(crate) fn new(name: &str, of: Type) -> Self {
        Self { name: name.into(), of, is_thawed: false }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type.
    pub fn value_type(&self) -> &Type {
        &self.of
    }
}

impl Type {
    /// The types that it is made of, without theirs.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::List(of) | Self::Set(of) | Self::Vector(of, _) => vec![of],
            Self::Map(key, value) => vec![key, value],
            Self::Tuple(fields) => fields.iter().collect(),
            Self::User(user) => user.fields.iter().map(|field| &field.of).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it, or any type inside it, passes `test`.
    pub(crate) fn holds(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.holds(test))
    }

    /// A duration has no order, and nor has what holds one.
    pub(crate) fn is_ordered(&self) -> bool {
        !self.holds(&|of| *of == Self::Duration)
    }

    pub(crate) fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..))
    }

    pub(crate) fn is_compound(&self) -> bool {
        self.is_collection() || matches!(self, Self::Tuple(_) | Self::User(_) | Self::Vector(..))
    }

    /// The type of a tuple's or a user type's field.
    pub(crate) fn field(&self, position: usize) -> Option<&Self> {
        match self {
            Self::Tuple(fields) => fields.get(position),
            Self::User(user) => user.fields.get(position).map(|field| &field.of),
            _ => None,
        }
    }

    /// As CQL spells it for a value that is written whole: `frozen<list<int>>`.
    pub(crate) fn frozen(&self) -> impl Display {
        fmt::from_fn(move |f| match self.is_compound() && !matches!(self, Self::Vector(..)) {
            true => write!(f, "frozen<{self}>"),
            false => write!(f, "{self}"),
        })
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::List(of) => format!("list<{}>", of.frozen()),
            Self::Set(of) => format!("set<{}>", of.frozen()),
            Self::Map(key, value) => format!("map<{}, {}>", key.frozen(), value.frozen()),
            Self::Tuple(fields) => {
                let fields: Vec<_> = fields.iter().map(|of| of.frozen().to_string()).collect();
                format!("tuple<{}>", fields.join(", "))
            }
            Self::User(user) => quote_type_name(&user.name),
            Self::Vector(of, len) => format!("vector<{}, {len}>", of.frozen()),
            native => format!("{native:?}").to_lowercase(),
        })
    }
}
