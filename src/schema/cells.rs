//! Finds the slot of a named column, and turns values into its bytes and back.
//!
//! A declared column's cell holds just the value. A dynamic table's cell has the name as its path,
//! and one byte for the type in front of the value.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Column, DYNAMIC, Schema, check_name};
use crate::error::{Error, Malformed, Result};
use crate::row::{Cell, LiveRow, Slot};
use crate::value::{Type, ValueRef};

const MAX_VALUE_BYTES: usize = 128 << 20;

/// How a column's values are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    Plain(Type),
    /// Any serde value, in MessagePack.
    Nested,
}

impl Codec {
    /// By their tags in a dynamic cell. Part of the file format.
    const TAGGED: [Self; 14] = [
        Self::Nested,
        Self::Plain(Type::Boolean),
        Self::Plain(Type::TinyInt),
        Self::Plain(Type::SmallInt),
        Self::Plain(Type::Int),
        Self::Plain(Type::BigInt),
        Self::Plain(Type::Varint),
        Self::Plain(Type::Float),
        Self::Plain(Type::Double),
        Self::Plain(Type::Text),
        Self::Plain(Type::Blob),
        Self::Plain(Type::Timestamp),
        Self::Plain(Type::Date),
        Self::Plain(Type::Uuid),
    ];

    #[inline]
    pub fn value_type(self) -> Type {
        match self {
            Self::Plain(of) => of,
            Self::Nested => Type::Blob,
        }
    }

    /// Whether a Rust type whose own codec is `rust` can stand for a column of this one.
    pub fn suits(self, rust: Self) -> bool {
        use Type::{BigInt, Counter, TimeUuid, Uuid};
        self == rust
            || matches!(
                (self, rust),
                (Self::Plain(Counter), Self::Plain(BigInt))
                    | (Self::Plain(TimeUuid), Self::Plain(Uuid))
            )
    }
}

impl std::fmt::Display for Codec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Plain(of) => of.fmt(f),
            Self::Nested => f.write_str("nested"),
        }
    }
}

/// A cell's value.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Stored<'a> {
    Plain(ValueRef<'a>),
    Nested(&'a [u8]),
}

impl<'a> Stored<'a> {
    #[inline(always)]
    fn decode(codec: Codec, bytes: &'a [u8]) -> Result<Self, Malformed> {
        match codec {
            Codec::Plain(of) => ValueRef::from_bytes(of, bytes).map(Self::Plain),
            Codec::Nested => Ok(Self::Nested(bytes)),
        }
    }

    fn decode_tagged(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (&tag, bytes) = bytes.split_first().ok_or(Malformed)?;
        Self::decode(*Codec::TAGGED.get(usize::from(tag)).ok_or(Malformed)?, bytes)
    }

    #[inline]
    pub fn value(self) -> ValueRef<'a> {
        match self {
            Self::Plain(value) => value,
            Self::Nested(bytes) => ValueRef::Blob(bytes),
        }
    }
}

/// Where the cell of some name lies.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    Declared(&'a Column),
    Dynamic(&'a str),
}

impl Schema {
    #[inline(always)]
    pub(crate) fn place<'a>(&'a self, name: &'a str) -> Result<Place<'a>> {
        match self.position_of(name) {
            Some(position) => Ok(Place::Declared(&self.columns[position])),
            None => self.undeclared_place(name),
        }
    }

    /// As `place`, but quicker if `name` is the column at `likely`.
    #[inline]
    pub(crate) fn place_near<'a>(&'a self, name: &'a str, likely: usize) -> Result<Place<'a>> {
        match self.columns.get(likely) {
            Some(column) if column.name == name => Ok(Place::Declared(column)),
            _ => self.place(name),
        }
    }

    fn undeclared_place<'a>(&self, name: &'a str) -> Result<Place<'a>> {
        check_name("column", name)?;
        if self.keys.column(name).is_some() {
            Err(Error::mismatch(format_args!("{name} is part of the key, and is not a cell")))
        } else if self.dynamic {
            Ok(Place::Dynamic(name))
        } else {
            Err(Error::mismatch(format_args!("there is no column {name}")))
        }
    }

    /// The name of the cell in a slot, dead or alive.
    #[cfg(feature = "cql")]
    pub(crate) fn name_of<'a>(&'a self, slot: Slot<'a>) -> Option<&'a str> {
        match (slot.column, slot.path) {
            (DYNAMIC, Some(name)) => str::from_utf8(name).ok(),
            (id, _) => self.column_with_id(id).map(Column::name),
        }
    }

    /// A cell's name and value. `None` for the row marker.
    #[inline(always)]
    pub(crate) fn read_cell<'a>(
        &'a self,
        cell: &Cell<'a>,
    ) -> Result<Option<(&'a str, Stored<'a>)>, Malformed> {
        if let (DYNAMIC, Some(name)) = (cell.slot.column, cell.slot.path) {
            let name = str::from_utf8(name).map_err(|_| Malformed)?;
            return Ok(Some((name, Stored::decode_tagged(cell.value)?)));
        }
        let Some(column) = self.column_with_id(cell.slot.column) else { return Ok(None) };
        Ok(Some((&column.name, Stored::decode(column.codec, cell.value)?)))
    }
}

impl<'a> Place<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Declared(column) => &column.name,
            Self::Dynamic(name) => name,
        }
    }

    /// `None` where any will do.
    #[inline]
    pub fn codec(self) -> Option<Codec> {
        match self {
            Self::Declared(column) => Some(column.codec),
            Self::Dynamic(_) => None,
        }
    }

    #[inline]
    pub fn slot(self) -> Slot<'a> {
        match self {
            Self::Declared(column) => Slot { column: column.id, path: None },
            Self::Dynamic(name) => Slot { column: DYNAMIC, path: Some(name.as_bytes()) },
        }
    }

    #[inline(always)]
    pub fn read<'r>(self, row: &LiveRow<'r>) -> Result<Option<Stored<'r>>, Malformed> {
        let Some(bytes) = row.get(self.slot())? else { return Ok(None) };
        match self {
            Self::Declared(column) => Stored::decode(column.codec, bytes).map(Some),
            Self::Dynamic(_) => Stored::decode_tagged(bytes).map(Some),
        }
    }

    /// `value` as this place would hold it.
    #[inline]
    pub fn convert<'v>(self, value: ValueRef<'v>) -> Result<ValueRef<'v>> {
        match self {
            Self::Declared(column) => column.convert(value),
            Self::Dynamic(_) => Ok(value),
        }
    }

    /// Lends the bytes of a cell that holds `value` to `write`.
    #[inline(always)]
    pub fn encode(self, value: Stored<'_>, write: impl FnOnce(&[u8])) -> Result<()> {
        self.convert(value.value())?.with_bytes(|bytes| {
            if bytes.len() > MAX_VALUE_BYTES {
                let what = format!("a value for {}", self.name());
                return Err(Error::too_large(&what, bytes.len(), MAX_VALUE_BYTES));
            }
            match self {
                Self::Declared(_) => write(bytes),
                Self::Dynamic(_) => write(&tagged(value, bytes)),
            }
            Ok(())
        })
    }
}

fn tagged(value: Stored<'_>, bytes: &[u8]) -> SmallVec<[u8; 128]> {
    let codec = match value {
        Stored::Plain(value) => Codec::Plain(value.value_type()),
        Stored::Nested(_) => Codec::Nested,
    };
    let tag = Codec::TAGGED.iter().take_while(|&&other| other != codec).count();
    let mut cell = SmallVec::from_slice(&[tag as u8]);
    cell.extend_from_slice(bytes);
    cell
}

impl Column {
    #[inline]
    pub(super) fn convert<'v>(&self, value: ValueRef<'v>) -> Result<ValueRef<'v>> {
        value.convert(self.value_type()).ok_or_else(|| self.refusal(value))
    }

    #[cold]
    fn refusal(&self, value: ValueRef<'_>) -> Error {
        let given = match (value.as_integer(), value) {
            (Some(number), _) => format!("the integer {number}"),
            (_, ValueRef::Uuid(uuid)) => format!("a uuid of version {}", uuid.get_version_num()),
            _ => format!("a value of type {}", value.value_type()),
        };
        Error::mismatch(format_args!(
            "{} is of type {}, and cannot hold {given}",
            self.name, self.codec
        ))
    }
}
