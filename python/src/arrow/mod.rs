//! Arrow's streams, through its PyCapsule interface. So no Python library of Arrow's is needed.
//!
//! Rows come in by `batch` and `column`, and go out by `export` and `builder`.

mod batch;
mod builder;
mod column;
mod export;
mod types;

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, Schema, SchemaRef};
pub use batch::{Columns, has_finer_times};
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

/// Another library's batches.
pub struct Incoming(RecordBatchStreamReader);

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
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream) };
        Ok(Self(reader.map_err(unreadable)?))
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}

impl Iterator for Incoming {
    type Item = widerow::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.map_err(unreadable))
    }
}

fn unreadable(cause: ArrowError) -> widerow::Error {
    invalid(format_args!("the Arrow stream cannot be read: {cause}"))
}
