//! Rows as Rust values: any serde type, whose fields are columns, or the untyped [`Row`].

mod read;
mod trace;
mod untyped;
mod value_serializer;
mod write;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use trace::Outline;
pub use untyped::Row;
pub(crate) use write::serialize_cell;

use super::Schema;
use crate::error::{Error, Result};
use crate::row::{FreshRow, LiveRow, Slot};

/// The Rust type of a table's rows: [`Row`], or any type that serde can both write and read.
///
/// | Type | Columns |
/// |---|---|
/// | A struct | One for each field. `None` stores no cell |
/// | A map with text keys, or [`Row`] | One for each entry |
/// | `()` | None: the table is a set of keys |
/// | Any other | One, named `value` |
///
/// Numbers, text, bytes, [`Timestamp`](crate::Timestamp), [`Date`](crate::Date) and
/// [`Uuid`](crate::Uuid) become columns of those types, and enums without data become text. Anything
/// nested is stored in one cell, as MessagePack.
pub trait RowType: Sized + sealed::RowType {}

impl<R: sealed::RowType> RowType for R {}

/// How one Rust type lies in one table.
#[derive(Debug, Clone)]
pub(crate) enum Shape {
    Unit,
    /// The whole value is the cell of this name.
    Single {
        column: String,
        optional: bool,
    },
    /// Each field or entry is a cell.
    Named,
}

mod sealed {
    #![expect(private_interfaces, reason = "nobody outside the crate can name this trait")]

    use super::{FreshRow, LiveRow, Outline, Result, Schema, Shape};

    pub trait RowType: Sized {
        fn outline() -> Outline;
        fn write(&self, schema: &Schema, shape: &Shape, out: &mut FreshRow<'_>) -> Result<()>;
        fn read(schema: &Schema, shape: &Shape, row: &LiveRow<'_>) -> Result<Self>;
    }
}

#[expect(private_interfaces)]
impl<T: Serialize + DeserializeOwned> sealed::RowType for T {
    fn outline() -> Outline {
        trace::outline::<T>()
    }

    #[inline]
    fn write(&self, schema: &Schema, shape: &Shape, out: &mut FreshRow<'_>) -> Result<()> {
        // A value that must be there needs no marker to keep its row alive.
        if !matches!(shape, Shape::Single { optional: false, .. }) {
            out.set(Slot::MARKER, Some(&[]));
        }
        match shape {
            Shape::Unit => Ok(()),
            Shape::Single { column, .. } => {
                let place = schema.place(column)?;
                serialize_cell(place, self, |bytes| out.set(place.slot(), Some(bytes))).map(drop)
            }
            Shape::Named => write::named(schema, self, out),
        }
    }

    #[inline]
    fn read(schema: &Schema, shape: &Shape, row: &LiveRow<'_>) -> Result<Self> {
        match shape {
            Shape::Unit => read::unit(),
            Shape::Single { column, .. } => read::single(column, schema.place(column)?.read(row)?),
            Shape::Named => read::named(schema, row),
        }
    }
}

#[expect(private_interfaces)]
impl sealed::RowType for Row {
    fn outline() -> Outline {
        Outline::Map
    }

    fn write(&self, schema: &Schema, _: &Shape, out: &mut FreshRow<'_>) -> Result<()> {
        out.set(Slot::MARKER, Some(&[]));
        self.iter().try_for_each(|(name, value)| schema.place(name)?.write(value.as_ref(), out))
    }

    fn read(schema: &Schema, _: &Shape, row: &LiveRow<'_>) -> Result<Self> {
        let (mut cells, mut result) = (row.cells(), Self::new());
        while let Some(cell) = cells.next()? {
            if let Some((name, stored)) = schema.read_cell(&cell)? {
                let mut value = result.remove(name);
                stored.add_to(&mut value, &cell)?;
                value.into_iter().for_each(|value| result.set(name, value));
            }
        }
        Ok(result)
    }
}

/// Carries an [`Error`] through serde, without making serde's traits part of its public face.
#[derive(Debug)]
struct SerdeError(Error);

impl std::fmt::Display for SerdeError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for SerdeError {}

impl serde::ser::Error for SerdeError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Error::invalid(message))
    }
}

impl serde::de::Error for SerdeError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Error::mismatch(message))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!(
            "a row has no value for {field}: make the field an Option, or give it a serde default"
        ))
    }
}
