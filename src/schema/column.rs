//! One column of a table.

use serde::{Deserialize, Serialize};

use super::Codec;
use crate::error::{Error, Result};
use crate::row::ColumnId;
use crate::value::{Type, Value, ValueRef};

/// A column of a table.
// The order of the fields is part of the file format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub(crate) name: String,
    pub(crate) codec: Codec,
    pub(crate) role: Role,
    pub(crate) id: ColumnId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    Partition,
    Ascending,
    Descending,
    Regular,
    /// Its cells lie in a row that the whole partition shares.
    Static,
}

impl Column {
    pub(crate) fn of_key(name: &str, of: Type, role: Role) -> Self {
        Self { name: name.to_owned(), codec: Codec::Plain(of), role, id: ColumnId::MARKER }
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type. A column of nested Rust values is a blob, in MessagePack.
    #[inline]
    pub fn value_type(&self) -> &Type {
        self.codec.value_type()
    }

    /// The type in whose order its values lie.
    #[inline]
    pub(crate) fn order(&self) -> &Type {
        if matches!(self.codec, Codec::UuidAsBytes) { &Type::Blob } else { self.value_type() }
    }

    /// Whether it is a clustering column whose highest values come first.
    #[inline]
    pub fn is_descending(&self) -> bool {
        self.role == Role::Descending
    }

    /// Whether it has one value for a whole partition. Only CQL makes and reads such columns, but
    /// [`Update::set`](crate::Update::set) can write one.
    #[inline]
    pub fn is_static(&self) -> bool {
        self.role == Role::Static
    }

    /// Whether each element has a cell of its own.
    pub(crate) fn is_thawed(&self) -> bool {
        matches!(self.codec, Codec::Elements(_))
    }

    /// Lends `value`, as this column holds it, to `use_value`.
    #[inline(always)]
    pub(crate) fn with_converted<T>(
        &self,
        value: ValueRef<'_>,
        use_value: impl FnOnce(ValueRef<'_>) -> Result<T>,
    ) -> Result<T> {
        let conformed;
        use_value(match value.convert(self.value_type()) {
            Some(converted) => converted,
            None => {
                conformed = self.conform(value)?;
                conformed.as_ref()
            }
        })
    }

    #[inline(never)]
    pub(crate) fn conform(&self, value: ValueRef<'_>) -> Result<Value> {
        let conformed = match value {
            ValueRef::Other(value) => value.conform(self.value_type()),
            plain => Value::from(plain).conform(self.value_type()),
        };
        conformed.ok_or_else(|| mismatch(&self.name, &self.codec, value))
    }
}

/// The error for a value that does not fit the type `of`.
#[cold]
pub(crate) fn mismatch(name: &str, of: impl std::fmt::Display, value: ValueRef<'_>) -> Error {
    let given = match (value.as_integer(), value, value.value_type()) {
        (Some(number), ..) => format!("the integer {number}"),
        (_, ValueRef::Uuid(uuid), _) => format!("a uuid of version {}", uuid.get_version_num()),
        (_, _, Some(of)) => format!("this value of type {of}"),
        _ => "this collection or tuple".to_owned(),
    };
    Error::mismatch(format_args!("{name} is of type {of}, and cannot hold {given}"))
}
