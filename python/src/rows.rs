//! A statement's result, which is read once: as Python's tuples, or as Arrow's batches.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use widerow::Field;
use widerow::cql::{self, ResultRow};

use crate::arrow::{
    Batches, DEFAULT_SCALE, Digits, Uuids, schema_capsule, schema_of, stream_capsule,
};
use crate::errors::{Result, invalid};
use crate::objects::row_of;
use crate::process::OfProcess;
use crate::unread::Unread;

/// To take the GIL back can mean a wait of milliseconds, so rows are fetched in rising numbers up to this.
const MOST_ROWS_AHEAD: usize = 4096;
/// Signals are checked after every so many rows of a twin.
const ROWS_BETWEEN_SIGNALS: usize = 1 << 16;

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
    rows: Option<Unread>,
    fetched: usize,
    scales: Scales,
}

/// The scale of each column's decimals in Arrow, which must be told before the first row.
pub enum Scales {
    /// A column past the end has the default.
    Given(Vec<i8>),
    /// They are found from the first rows, and from a twin: the same query, run once more. A write
    /// between the two runs can thus upset no short result.
    Sought { twin: Option<Box<cql::Rows>>, digits: Vec<Digits> },
}

impl Scales {
    pub fn sought_in(twin: Option<cql::Rows>) -> Self {
        Self::Sought { twin: twin.map(Box::new), digits: Vec::new() }
    }
}

impl Source {
    /// Takes a step towards the scales, and gives them if it has found them.
    fn seek_scales(&mut self, columns: usize) -> Option<Vec<i8>> {
        let (twin, digits) = match &mut self.scales {
            Scales::Given(scales) => {
                scales.resize(columns, DEFAULT_SCALE);
                return Some(scales.clone());
            }
            Scales::Sought { twin, digits } => (twin, digits),
        };
        digits.resize(columns, Digits::default());
        let mut observe = |row: &ResultRow| {
            let cells = digits.iter_mut().zip(row.iter());
            cells
                .for_each(|(digits, (_, value))| value.into_iter().for_each(|v| digits.observe(v)));
        };
        // An error is left for the reader, which meets it in its place among the rows.
        let step = twin.iter_mut().flatten().take(ROWS_BETWEEN_SIGNALS).flatten();
        if step.map(|row| observe(&row)).count() < ROWS_BETWEEN_SIGNALS {
            let first = self.rows.iter_mut().flat_map(|rows| rows.peek(MOST_ROWS_AHEAD));
            first.flatten().for_each(observe);
            self.scales = Scales::Given(digits.iter().map(|digits| digits.scale()).collect());
        }
        None
    }
}

fn read_already() -> widerow::Error {
    invalid(
        "these rows have been read already: execute the query again, or keep what was made of them",
    )
}

impl Rows {
    pub fn new(rows: cql::Rows, uuids: Uuids, scales: Scales) -> Self {
        let columns = rows.columns().map(<[Field]>::to_vec);
        let source = Source { rows: Some(Unread::new(rows)), fetched: 0, scales };
        let source = Arc::new(OfProcess::new(Mutex::new(source)));
        Self { columns, uuids, source, ahead: Mutex::default() }
    }

    /// Returns whether there may be more.
    fn fetch(&self) -> widerow::Result<bool> {
        let Source { rows, fetched, scales } = &mut *self.source.get()?.lock();
        let rows = rows.as_mut().ok_or_else(read_already)?;
        // No stream can follow now, and a twin would keep the table's files alive.
        if let Scales::Sought { twin, .. } = scales {
            *twin = None;
        }
        let taken = rows.take((*fetched).clamp(1, MOST_ROWS_AHEAD));
        *fetched += taken.len();
        let has_any = !taken.is_empty();
        self.ahead.lock().extend(taken);
        Ok(has_any)
    }

    fn schema(&self, py: Python<'_>) -> Result<SchemaRef> {
        let columns = match self.columns.as_deref() {
            None => Err(invalid(
                "each row of this table has its own columns: select some, each with a CAST",
            )),
            Some([]) => Err(invalid("this statement gives no rows")),
            Some(columns) => Ok(columns),
        }?;
        let source = self.source.get()?;
        loop {
            if let Some(scales) = py.detach(|| source.lock().seek_scales(columns.len())) {
                return Ok(schema_of(columns, self.uuids, &scales)?.into());
            }
            py.check_signals()?;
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
        schema_capsule(py, &*self.schema(py)?)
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
            let Source { rows, fetched, .. } = &mut *source.get()?.lock();
            rows.take_if(|_| *fetched == 0).ok_or_else(read_already)
        };
        stream_capsule(py, Batches::new(self.schema(py)?, claim))
    }

    fn __repr__(&self) -> String {
        let describe = |column: &Field| format!("{} {}", column.name(), column.value_type());
        format!(
            "<widerow.Rows ({})>",
            Vec::from_iter(self.columns.iter().flatten().map(describe)).join(", ")
        )
    }
}
