//! A statement's result, which is read once: as Python's tuples, or as Arrow's batches.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use widerow::Field;
use widerow::cql::{self, ResultRow};

use crate::arrow::{Batches, Uuids, schema_capsule, schema_of, stream_capsule};
use crate::errors::{Result, invalid};
use crate::objects::row_of;
use crate::process::OfProcess;

/// To take the GIL back can mean a wait of milliseconds, so rows are fetched in rising numbers up to this.
const MOST_ROWS_AHEAD: usize = 4096;
/// And until they hold so many bytes.
const MOST_BYTES_AHEAD: u64 = 1 << 20;
/// The bytes are counted only after every so many rows.
const ROWS_BETWEEN_COUNTS: usize = 8;

#[pyclass(frozen, module = "widerow")]
pub struct Rows {
    /// `None` where each row has its own.
    columns: Option<Vec<Field>>,
    uuids: Uuids,
    /// Locked only without the GIL.
    source: Arc<OfProcess<Mutex<Source>>>,
    /// Never held while the GIL is awaited.
    ahead: Mutex<VecDeque<widerow::Result<ResultRow>>>,
}

struct Source {
    /// `None` once a stream has them.
    rows: Option<cql::Rows>,
    fetched: usize,
}

fn read_already() -> widerow::Error {
    invalid(
        "these rows have been read already: execute the query again, or keep what was made of them",
    )
}

impl Rows {
    pub fn new(rows: cql::Rows, uuids: Uuids) -> Self {
        let columns = rows.columns().map(<[Field]>::to_vec);
        let source = Arc::new(OfProcess::new(Mutex::new(Source { rows: Some(rows), fetched: 0 })));
        Self { columns, uuids, source, ahead: Mutex::default() }
    }

    /// Returns whether there may be more.
    fn fetch(&self) -> widerow::Result<bool> {
        let Source { rows, fetched } = &mut *self.source.get()?.lock();
        let (rows, mut taken) = (rows.as_mut().ok_or_else(read_already)?, Vec::new());
        let bytes_of = |rows: &cql::Rows| rows.trace().reads.bytes_returned;
        let (wanted, limit) =
            ((*fetched).clamp(1, MOST_ROWS_AHEAD), bytes_of(rows) + MOST_BYTES_AHEAD);
        while taken.len() < wanted
            && (taken.len() % ROWS_BETWEEN_COUNTS != 0 || bytes_of(rows) < limit)
            && let Some(row) = rows.next()
        {
            taken.push(row);
        }
        *fetched += taken.len();
        let has_any = !taken.is_empty();
        self.ahead.lock().extend(taken);
        Ok(has_any)
    }

    fn schema(&self) -> Result<SchemaRef> {
        match self.columns.as_deref() {
            None => Err(invalid(
                "each row of this table has its own columns: select some, each with a CAST",
            )
            .into()),
            Some([]) => Err(invalid("this statement gives no rows").into()),
            Some(columns) => Ok(schema_of(columns, self.uuids)?.into()),
        }
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.columns.as_ref().map(|all| PyTuple::new(py, all.iter().map(Field::name))).transpose()
    }

    fn one<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        self.__next__(py)
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        loop {
            let next = self.ahead.lock().pop_front();
            if let Some(row) = next {
                return Ok(Some(row_of(py, &row?, self.columns.as_deref())?));
            }
            // `list(rows)` runs no bytecode, which would otherwise see to Ctrl-C.
            py.check_signals()?;
            if !py.detach(|| self.fetch())? {
                return Ok(None);
            }
        }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        schema_capsule(py, &*self.schema()?)
    }

    /// The interface lets it ignore a request, and the reader then casts.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let source = self.source.clone();
        let claim = move || {
            let Source { rows, fetched } = &mut *source.get()?.lock();
            rows.take_if(|_| *fetched == 0).ok_or_else(read_already)
        };
        stream_capsule(py, Batches::new(self.schema()?, claim))
    }

    fn __repr__(&self) -> String {
        let describe = |column: &Field| format!("{} {}", column.name(), column.value_type());
        format!(
            "<widerow.Rows ({})>",
            Vec::from_iter(self.columns.iter().flatten().map(describe)).join(", ")
        )
    }
}
