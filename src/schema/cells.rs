//! Finds the slot of a named column, and turns values into its bytes and back.
//!
//! A declared column's cell holds just the value. A dynamic table's cell has the name as its path,
//! and one byte for the type in front of the value.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::elements::{ListPlace, add_element, write_elements};
use super::{Column, DYNAMIC, Schema, check_name};
use crate::error::{Error, Malformed, Result};
use crate::row::{Cell, LiveRow, RowBuilder, Slot};
use crate::value::{Type, Value, ValueRef};

const MAX_VALUE_BYTES: usize = 128 << 20;

/// How a column's values are stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    Plain(Type),
    /// Any serde value, in MessagePack.
    Nested,
    /// A collection or a user type that is not frozen. See [`elements`](super::elements).
    Elements(Type),
    /// A key column of UUIDs that sort as their bytes, as they do in Rust, and not as in Cassandra.
    UuidAsBytes,
}

/// By their tags in a dynamic cell. Part of the file format.
static TAGGED: [Codec; 18] = [
    Codec::Nested,
    Codec::Plain(Type::Boolean),
    Codec::Plain(Type::TinyInt),
    Codec::Plain(Type::SmallInt),
    Codec::Plain(Type::Int),
    Codec::Plain(Type::BigInt),
    Codec::Plain(Type::Varint),
    Codec::Plain(Type::Float),
    Codec::Plain(Type::Double),
    Codec::Plain(Type::Text),
    Codec::Plain(Type::Blob),
    Codec::Plain(Type::Timestamp),
    Codec::Plain(Type::Date),
    Codec::Plain(Type::Uuid),
    Codec::Plain(Type::Time),
    Codec::Plain(Type::Inet),
    Codec::Plain(Type::Decimal),
    Codec::Plain(Type::Duration),
];

impl Codec {
    #[inline]
    pub fn value_type(&self) -> &Type {
        match self {
            Self::Plain(of) | Self::Elements(of) => of,
            Self::Nested => &Type::Blob,
            Self::UuidAsBytes => &Type::Uuid,
        }
    }

    /// As CQL declares it.
    #[cfg(feature = "cql")]
    pub fn in_cql(&self) -> String {
        if *self == Self::Nested { Type::Blob.to_string() } else { self.to_string() }
    }

    /// Whether a Rust type whose own codec is `rust` can stand for a column of this one.
    pub fn suits(&self, rust: &Self) -> bool {
        use Type::{Ascii, BigInt, Counter, Text, TimeUuid, Uuid};
        self == rust
            || matches!(
                (self, rust),
                (Self::Plain(Counter), Self::Plain(BigInt))
                    | (Self::Plain(TimeUuid) | Self::UuidAsBytes, Self::Plain(Uuid))
                    | (Self::Plain(Ascii), Self::Plain(Text))
            )
    }
}

/// As CQL declares it, except that it tells nested values from blobs.
impl std::fmt::Display for Codec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Plain(of) => of.frozen().fmt(f),
            Self::Elements(of) => of.fmt(f),
            Self::Nested => f.write_str("nested"),
            Self::UuidAsBytes => Type::Uuid.fmt(f),
        }
    }
}

/// A cell's value.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Stored<'a> {
    Plain(ValueRef<'a>),
    Nested(&'a [u8]),
    /// One that cannot be read where it lies, or one element of it.
    Serialized(&'a Codec, &'a [u8]),
}

impl<'a> Stored<'a> {
    #[inline(always)]
    fn decode(codec: &'a Codec, bytes: &'a [u8]) -> Self {
        match codec {
            Codec::Plain(of) => {
                ValueRef::from_bytes(of, bytes).map_or(Self::Serialized(codec, bytes), Self::Plain)
            }
            Codec::Nested => Self::Nested(bytes),
            Codec::Elements(_) | Codec::UuidAsBytes => Self::Serialized(codec, bytes),
        }
    }

    pub fn decode_tagged(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (&tag, bytes) = bytes.split_first().ok_or(Malformed)?;
        Ok(Self::decode(TAGGED.get(usize::from(tag)).ok_or(Malformed)?, bytes))
    }

    #[inline]
    pub fn lend(self) -> Result<ValueRef<'a>> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Nested(bytes) => Ok(ValueRef::Blob(bytes)),
            Self::Serialized(codec, bytes) => Err(cannot_lend(codec, bytes)),
        }
    }

    /// Puts its value in `whole`, or adds its element to those that are there.
    pub fn add_to(self, whole: &mut Option<Value>, cell: &Cell<'_>) -> Result<(), Malformed> {
        *whole = Some(match self {
            Self::Plain(value) => value.into(),
            Self::Nested(bytes) => bytes.into(),
            Self::Serialized(Codec::Elements(of), _) => return add_element(of, whole, cell),
            Self::Serialized(codec, bytes) => Value::decode(codec.value_type(), bytes)?,
        });
        Ok(())
    }
}

#[cold]
fn cannot_lend(codec: &Codec, bytes: &[u8]) -> Error {
    match codec {
        Codec::Plain(of) if Value::decode(of, bytes).is_err() => Malformed.into(),
        _ => Error::mismatch(format_args!("this value of type {codec} can only be read in a Row")),
    }
}

/// Where the cell of some name lies.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    Declared(&'a Column),
    Dynamic(&'a str),
}

impl Schema {
    /// Of a field's names, the one whose cell in `row` is the newest, if any has one.
    pub(crate) fn newest_of<'n>(
        &self,
        names: &[&'n str],
        row: &LiveRow<'_>,
    ) -> Result<Option<&'n str>> {
        let mut newest = (None, None);
        for &name in names {
            let Ok(place) = self.place(name) else { continue };
            let stamp = row.cell(place.slot())?.map(|cell| cell.stamp);
            if stamp > newest.0 {
                newest = (stamp, Some(name));
            }
        }
        Ok(newest.1)
    }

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
        Ok(Some((&column.name, Stored::decode(&column.codec, cell.value))))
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
    pub fn codec(self) -> Option<&'a Codec> {
        match self {
            Self::Declared(column) => Some(&column.codec),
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

    pub fn is_static(self) -> bool {
        matches!(self, Self::Declared(column) if column.is_static())
    }

    #[inline(always)]
    pub fn read(self, row: &LiveRow<'a>) -> Result<Option<Stored<'a>>> {
        let Some(bytes) = row.get(self.slot())? else { return self.check_absent().map(|()| None) };
        self.decode(bytes).map(Some)
    }

    /// The value of a cell that lies here.
    #[inline(always)]
    pub fn decode(self, bytes: &'a [u8]) -> Result<Stored<'a>> {
        Ok(match self {
            Self::Declared(column) => Stored::decode(&column.codec, bytes),
            Self::Dynamic(_) => Stored::decode_tagged(bytes)?,
        })
    }

    /// As `read`, for a value that can be read where it lies.
    #[inline(always)]
    pub fn lend<'r>(self, row: &LiveRow<'r>) -> Result<Option<ValueRef<'r>>> {
        let Some(bytes) = row.get(self.slot())? else { return self.check_absent().map(|()| None) };
        match self {
            Self::Declared(Column { codec, .. }) => ValueRef::from_bytes(codec.value_type(), bytes)
                .map_err(|_| cannot_lend(codec, bytes)),
            Self::Dynamic(_) => Stored::decode_tagged(bytes)?.lend(),
        }
        .map(Some)
    }

    /// Without a cell in its own slot, a column may still have a value.
    pub fn check_absent(self) -> Result<()> {
        match self {
            Self::Declared(column) if column.is_static() => Err(static_error(column)),
            Self::Declared(column) if column.is_thawed() => Err(cannot_lend(&column.codec, &[])),
            _ => Ok(()),
        }
    }

    /// `value` as this place would hold it.
    pub fn conform(self, value: ValueRef<'_>) -> Result<Value> {
        match self {
            Self::Declared(column) => column.conform(value),
            Self::Dynamic(name) => (Value::from(value).conform(&Type::Any))
                .ok_or_else(|| super::column::mismatch(name, "any native one", value)),
        }
    }

    /// Writes `value` into a row that is not the static one, in place of what the column has.
    pub fn write(self, value: ValueRef<'_>, out: &mut RowBuilder<'_>) -> Result<()> {
        match self {
            Self::Declared(column) if column.is_static() => Err(static_error(column)),
            _ => self.write_anywhere(value, out),
        }
    }

    #[inline]
    pub fn write_anywhere(self, value: ValueRef<'_>, out: &mut RowBuilder<'_>) -> Result<()> {
        match self {
            Self::Declared(column @ Column { codec: Codec::Elements(of), .. }) => {
                out.clear(column.id);
                write_elements((column.id, of), &column.conform(value)?, ListPlace::default(), out);
                Ok(())
            }
            _ => self.encode(Stored::Plain(value), |bytes| out.set(self.slot(), Some(bytes))),
        }
    }

    /// As `write_anywhere`, and quicker for a value that needs no conversion.
    #[inline(always)]
    pub fn write_plainly(self, value: ValueRef<'_>, out: &mut RowBuilder<'_>) -> Result<()> {
        let fits = matches!(self.codec(), Some(Codec::Plain(of)) if value.is_of(of));
        if !fits || value.with_bytes(<[u8]>::len) > MAX_VALUE_BYTES {
            return self.write_or_delete(Some(value), out);
        }
        value.with_bytes(
            #[inline(always)]
            |bytes| out.set(self.slot(), Some(bytes)),
        );
        Ok(())
    }

    #[inline(never)]
    pub fn write_or_delete(
        self,
        value: Option<ValueRef<'_>>,
        out: &mut RowBuilder<'_>,
    ) -> Result<()> {
        match value {
            Some(value) => return self.write_anywhere(value, out),
            None => out.set(self.slot(), None),
        }
        Ok(())
    }

    /// Lends the bytes of a cell that holds `value` to `write`.
    #[inline(always)]
    pub fn encode(self, value: Stored<'_>, write: impl FnOnce(&[u8])) -> Result<()> {
        let check_and_write = |bytes: &[u8]| {
            if bytes.len() > MAX_VALUE_BYTES {
                let what = format!("a value for {}", self.name());
                return Err(Error::too_large(&what, bytes.len(), MAX_VALUE_BYTES));
            }
            write(bytes);
            Ok(())
        };
        match self {
            Self::Declared(column) => {
                column.with_converted(value.lend()?, |value| value.with_bytes(check_and_write))
            }
            Self::Dynamic(_) => check_and_write(&self.tagged(value)?),
        }
    }

    fn tagged(self, stored: Stored<'_>) -> Result<SmallVec<[u8; 128]>> {
        let value = stored.lend()?;
        if let ValueRef::Other(_) = value {
            self.conform(value)?;
        }
        let of = value.value_type().filter(|_| !matches!(stored, Stored::Nested(_)));
        let codec = of.map_or(Codec::Nested, Codec::Plain);
        let mut cell = SmallVec::new();
        cell.push(TAGGED.iter().take_while(|&other| *other != codec).count() as u8);
        value.with_bytes(|bytes| cell.extend_from_slice(bytes));
        Ok(cell)
    }
}

#[cold]
pub(super) fn static_error(Column { name, .. }: &Column) -> Error {
    Error::mismatch(format_args!("{name} is static: set it in an update, and read it in CQL"))
}
