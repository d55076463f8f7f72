//! A query's rows as batches, each made when it is asked for.

use std::num::NonZeroUsize;

use arrow_array::{RecordBatch, RecordBatchReader, make_array};
use arrow_schema::{ArrowError, SchemaRef};
use widerow::cql::Rows;

use super::builder::Builder;
use crate::errors::invalid;
use crate::process::OfProcess;

const BATCH_ROWS: usize = 1 << 16;
/// For its values of fixed width, and again for the others. A batch ends soon after it passes this.
const BATCH_BYTES: usize = 8 << 20;

type Claim = Box<dyn FnOnce() -> widerow::Result<Rows> + Send>;

pub struct Batches {
    schema: SchemaRef,
    state: OfProcess<State>,
}

enum State {
    /// Some readers ask for a stream only to learn its schema, so the rows are claimed on first use.
    Unclaimed(Claim),
    Reading(Box<Rows>),
    /// It is repeated, so that no reader takes a part for the whole.
    Failed(widerow::Error),
    Ended,
}

impl Batches {
    pub fn new(
        schema: SchemaRef,
        claim: impl FnOnce() -> widerow::Result<Rows> + Send + 'static,
    ) -> Self {
        Self { schema, state: OfProcess::new(State::Unclaimed(Box::new(claim))) }
    }

    fn advance(&mut self) -> widerow::Result<Option<RecordBatch>> {
        let state = self.state.get_mut()?;
        let rows = match std::mem::replace(state, State::Ended) {
            State::Unclaimed(claim) => claim().map(Box::new),
            State::Reading(rows) => Ok(rows),
            State::Failed(error) => Err(error),
            State::Ended => return Ok(None),
        };
        let batch = rows.and_then(|mut rows| {
            let batch = next_batch(&self.schema, &mut rows)?;
            *state = State::Reading(rows);
            Ok(batch)
        });
        batch.inspect_err(|error| *state = State::Failed(error.clone()))
    }
}

fn next_batch(schema: &SchemaRef, rows: &mut Rows) -> widerow::Result<Option<RecordBatch>> {
    let mut columns =
        Vec::from_iter(schema.fields().iter().map(|field| Builder::new(field.data_type())));
    let least_bytes = columns.iter().map(Builder::least_bytes).fold(0, usize::saturating_add);
    let (most, mut len, mut bytes) =
        (BATCH_ROWS.min(BATCH_BYTES.div_ceil(least_bytes.max(1))), 0, 0);
    while bytes < BATCH_BYTES
        && let Some(room) = NonZeroUsize::new(most - len)
    {
        let lent = rows.lend(room, |row, place, value| {
            let column = &mut columns[place];
            column.pad_to(len + row);
            bytes += column.push(value);
        })?;
        if lent == 0 {
            break;
        }
        len += lent;
    }
    if len == 0 {
        return Ok(None);
    }
    let arrays = columns.into_iter().map(|mut column| {
        column.pad_to(len);
        column.finish().map(make_array)
    });
    let batch = arrays
        .collect::<Result<_, _>>()
        .and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays));
    batch.map(Some).map_err(|cause| invalid(format_args!("the rows do not fit Arrow: {cause}")))
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // The message becomes a C string, and a zero in it would end the process.
        let for_c = |error: widerow::Error| {
            ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into())
        };
        self.advance().map_err(for_c).transpose()
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
