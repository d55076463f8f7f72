//! A query's rows as batches, each made when it is asked for.

use std::num::NonZeroUsize;

use arrow_array::{RecordBatch, RecordBatchReader, make_array};
use arrow_schema::{ArrowError, Field, SchemaRef};
use widerow::quote_name;

use super::builder::{Builder, unfit};
use crate::errors::at;
use crate::process::OfProcess;
use crate::unread::Unread;

const BATCH_ROWS: usize = 1 << 16;
/// For its values of fixed width, and again for the others. A batch ends soon after it passes this.
const BATCH_BYTES: usize = 8 << 20;

type Claim = Box<dyn FnOnce() -> widerow::Result<Unread> + Send>;

pub struct Batches {
    schema: SchemaRef,
    state: OfProcess<State>,
}

enum State {
    /// Some readers ask for a stream only to learn its schema, so the rows are claimed on first use.
    Unclaimed(Claim),
    Reading(Box<Unread>),
    /// It is repeated, so that no reader takes a part for the whole.
    Failed(widerow::Error),
    Ended,
}

impl Batches {
    pub fn new(
        schema: SchemaRef,
        claim: impl FnOnce() -> widerow::Result<Unread> + Send + 'static,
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

fn next_batch(schema: &SchemaRef, rows: &mut Unread) -> widerow::Result<Option<RecordBatch>> {
    let mut columns =
        Vec::from_iter(schema.fields().iter().map(|field| Builder::new(field.data_type())));
    let least_bytes = columns.iter().map(Builder::least_bytes).fold(0, usize::saturating_add);
    let (most, mut len, mut bytes) =
        (BATCH_ROWS.min(BATCH_BYTES.div_ceil(least_bytes.max(1))), 0, 0);
    while bytes < BATCH_BYTES
        && let Some(room) = NonZeroUsize::new(most - len)
    {
        let lent = rows.lend_batch(room, |batch| {
            for (column, values) in columns.iter_mut().zip(batch.columns()) {
                column.pad_to(len);
                bytes += column.extend(values);
            }
        })?;
        if lent > 0 {
            len += lent;
            continue;
        }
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
    let arrays = columns.into_iter().zip(schema.fields()).map(|(mut column, field)| {
        column.pad_to(len);
        column.finish(&cast_of(field)).map(make_array).map_err(at(field.name()))
    });
    let arrays = arrays.collect::<widerow::Result<_>>()?;
    RecordBatch::try_new(schema.clone(), arrays).map(Some).map_err(unfit)
}

/// What gives a column's numbers in a type that holds them all.
fn cast_of(field: &Field) -> String {
    let name = quote_name(field.name());
    match field.data_type().is_nested() {
        true => format!("to_json({name})"),
        false => format!("CAST({name} AS double) or CAST({name} AS text)"),
    }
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
