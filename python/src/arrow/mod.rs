//! Arrow's streams, through its PyCapsule interface. So no Python library of Arrow's is needed.
//!
//! Rows come in by `batch` and `column`, and go out by `export` and `builder`.

mod batch;
mod builder;
mod column;
mod decimals;
mod export;
mod types;

use std::ffi::CStr;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{
    Array, ArrayReader, ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader,
};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
pub use batch::Columns;
pub use decimals::{DEFAULT_SCALE, Digits, holds_decimals};
pub use export::Batches;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
pub use types::{Uuids, cql_type_of, schema_of};

use crate::errors::{Result, invalid, mismatch};

const STREAM: &CStr = c"arrow_array_stream";

pub fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> Result<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(invalid)?;
    Ok(PyCapsule::new_with_value(py, schema, c"arrow_schema")?)
}

pub fn stream_capsule(py: Python<'_>, batches: Batches) -> Result<Bound<'_, PyCapsule>> {
    // A name that C cannot hold is refused here, where that can be an exception.
    schema_capsule(py, &batches.schema())?;
    Ok(PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)?)
}

/// Another library's batches. They are read as structs, since Arrow's reader of batches would take a
/// null row for whatever lies beneath it.
pub struct Incoming {
    structs: ArrayStreamReader,
    schema: SchemaRef,
    rows: usize,
}

impl Incoming {
    pub fn of(data: &Bound<'_, PyAny>) -> Result<Self> {
        let Some(export) = data.getattr_opt("__arrow_c_stream__")? else {
            let (class, wanted) =
                (data.get_type().name()?, "a data frame, a table or a reader of batches");
            return Err(
                mismatch(format_args!("a {class} is no Arrow stream: pass {wanted}")).into()
            );
        };
        let capsule = export.call0()?.cast_into::<PyCapsule>().map_err(PyErr::from)?;
        let stream = capsule.pointer_checked(Some(STREAM))?.cast().as_ptr();
        #[allow(unsafe_code)]
        // SAFETY: A capsule of this name holds an `ArrowArrayStream`, and lives until this returns. The
        // stream is moved out and marked as released there, as the interface asks.
        let structs = unsafe { ArrayStreamReader::from_raw(stream) }.map_err(unreadable)?;
        let DataType::Struct(fields) = structs.field().data_type() else {
            return Err(invalid("the Arrow stream is of one column's values: pass a table").into());
        };
        Ok(Self { schema: Schema::new(fields.clone()).into(), structs, rows: 0 })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn batch_of(&mut self, structs: &ArrayRef) -> widerow::Result<RecordBatch> {
        let mut validity = structs.nulls().into_iter().flatten();
        if let Some(row) = validity.position(|is_valid| !is_valid) {
            let row = self.rows + row;
            return Err(invalid(format_args!("row {row}: the row itself is null: filter it out")));
        }
        self.rows += structs.len();
        let options = RecordBatchOptions::new().with_row_count(Some(structs.len()));
        let columns = structs.as_struct().columns().to_vec();
        RecordBatch::try_new_with_options(self.schema(), columns, &options).map_err(unreadable)
    }
}

impl Iterator for Incoming {
    type Item = widerow::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.structs.next()?.map_err(unreadable).and_then(|structs| self.batch_of(&structs)))
    }
}

fn unreadable(cause: ArrowError) -> widerow::Error {
    invalid(format_args!("the Arrow stream cannot be read: {cause}"))
}
