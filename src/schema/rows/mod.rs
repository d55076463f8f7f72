//! Rows as Rust values: any serde type, whose fields are columns, or the untyped [`Row`].

mod count;
mod fields;
mod flattened;
mod form;
mod read;
mod sample;
mod shape;
mod study;
mod trace;
mod untyped;
mod value_serializer;
mod write;

use form::Packed;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use shape::{Field, Kind, Shape, null_slot};
pub use untyped::Row;
pub(crate) use write::serialize_cell;

use super::Schema;
use super::projection::ColumnBatch;
use crate::error::{Error, Result};
use crate::row::{LiveRow, RowBuilder, Slot, WriteKind};
use crate::value::Value;

/// The Rust type of a table's rows: [`Row`], or any type that serde can both write and read.
///
/// | Type | Columns |
/// |---|---|
/// | A struct | One for each field |
/// | A map with text keys, or [`Row`] | One for each entry |
/// | `()` | None: the table is a set of keys |
/// | Any other | One, named `value` |
///
/// Numbers, text, bytes, [`Timestamp`](crate::Timestamp), [`Date`](crate::Date) and
/// [`Uuid`](crate::Uuid) become columns of those types, and enums without data become text. Anything
/// nested is stored in one cell, as MessagePack.
///
/// What was put is what is read. An open tries the type on a few made-up values, and refuses one whose
/// attributes break that, such as `skip_serializing_if` without a `default`.
pub trait RowType: Sized + sealed::RowType {}

impl<R: sealed::RowType> RowType for R {}

mod sealed {
    #![expect(private_interfaces, reason = "nobody outside the crate can name this trait")]

    use super::{ColumnBatch, LiveRow, Result, RowBuilder, Schema, Shape, WriteKind};

    pub trait RowType: Sized {
        /// As yet without a table.
        fn shape() -> Shape;
        /// `effect` is that of `out`.
        fn write(
            &self,
            schema: &Schema,
            shape: &Shape,
            effect: WriteKind,
            out: &mut RowBuilder<'_>,
        ) -> Result<()>;
        fn read(schema: &Schema, shape: &Shape, row: &LiveRow<'_>) -> Result<Self>;

        /// From a batch of the columns that [`Shape::list_columns`] gives.
        fn read_at(schema: &Schema, shape: &Shape, batch: &ColumnBatch, row: usize)
        -> Result<Self>;
        /// Whether the two hold the same, even if that is NaN.
        fn is_same(&self, other: &Self) -> bool;
    }
}

#[expect(private_interfaces)]
impl<T: Serialize + DeserializeOwned> sealed::RowType for T {
    fn shape() -> Shape {
        let mut shape = Shape::new(trace::kind::<T>(), read::check_cell::<T>, repack::<T>);
        match shape.kind {
            Kind::Unit => {}
            Kind::Flattened => shape.reads_back = true,
            _ => study::study::<T>(&mut shape),
        }
        shape
    }

    #[inline]
    fn write(
        &self,
        schema: &Schema,
        shape: &Shape,
        effect: WriteKind,
        out: &mut RowBuilder<'_>,
    ) -> Result<()> {
        write::row(schema, shape, self, effect, out)
    }

    #[inline]
    fn read(schema: &Schema, shape: &Shape, row: &LiveRow<'_>) -> Result<Self> {
        read::row(schema, shape, row)
    }

    #[inline(always)]
    fn read_at(schema: &Schema, shape: &Shape, batch: &ColumnBatch, row: usize) -> Result<Self> {
        read::row_at(schema, shape, batch, row)
    }

    fn is_same(&self, other: &Self) -> bool {
        matches!((Packed::of(self), Packed::of(other)), (Ok(one), Ok(other)) if one.is_same(&other))
    }
}

fn repack<T: Serialize + DeserializeOwned>(entries: &flattened::Entries<'_>) -> Result<Packed> {
    Packed::of(&read::from_map::<T>(entries)?).map_err(Error::invalid)
}

#[expect(private_interfaces)]
impl sealed::RowType for Row {
    fn shape() -> Shape {
        Shape::new(Kind::Map { takes_none: false }, |_, _, _| Ok(()), repack::<()>)
    }

    fn write(
        &self,
        schema: &Schema,
        _: &Shape,
        _: WriteKind,
        out: &mut RowBuilder<'_>,
    ) -> Result<()> {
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

    fn read_at(schema: &Schema, _: &Shape, batch: &ColumnBatch, row: usize) -> Result<Self> {
        let mut result = Self::new();
        for (column, values) in schema.columns().iter().zip(batch.columns()) {
            values
                .get(row)
                .into_iter()
                .for_each(|value| result.set(column.name(), Value::from(value)));
        }
        Ok(result)
    }

    fn is_same(&self, other: &Self) -> bool {
        // This spells out every value, and all NaNs alike.
        format!("{self:?}") == format!("{other:?}")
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

/// Ends a deserialization whose cause does not matter.
#[derive(Debug)]
struct Stop;

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("stop")
    }
}

impl std::error::Error for Stop {}

impl serde::de::Error for Stop {
    fn custom<T>(_: T) -> Self {
        Self
    }
}
