//! Reads a batch row by row, as values of the types that a table wants.

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{Array, RecordBatch, make_array};
use arrow_schema::{DataType, TimeUnit};
use widerow::{Result, Type, Value, ValueRef};

use super::column::{Column, Lend, Make};
use super::types::scalar_type_of;
use crate::errors::at;
use crate::fit::{fit, has_timestamps_as_keys, is_integer, is_rounded, too_precise};

/// So many rows are read, column by column, before any is used. To copy a value that has only just been
/// stored stalls the processor.
const CHUNK_ROWS: usize = 32;

/// A batch's columns, each with its place in a row. Only those that must be are converted.
pub struct Columns<'a> {
    rows: usize,
    len: usize,
    lent: Vec<(usize, Lend<'a>)>,
    made: Vec<(usize, Make<'a>)>,
}

impl<'a> Columns<'a> {
    /// `is_key` says of a place whether its values must not be rounded.
    pub fn new(
        batch: &'a RecordBatch,
        types: &'a [Type],
        is_key: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let mut columns =
            Self { rows: batch.num_rows(), len: types.len(), lent: Vec::new(), made: Vec::new() };
        let fields = batch.schema_ref().fields().iter().zip(batch.columns());
        for (place, ((field, array), wanted)) in fields.zip(types).enumerate() {
            let is_key = is_key(place);
            if (is_key || has_timestamps_as_keys(wanted)) && has_finer_times(array) {
                return Err(too_precise(field.name()));
            }
            // The engine converts between integers.
            let suits = |own: Type| own == *wanted || is_integer(&own) && is_integer(wanted);
            match Column::of(field, array).map_err(at(field.name()))? {
                Column::Lent(lend) if scalar_type_of(field).is_some_and(suits) => {
                    columns.lent.push((place, lend))
                }
                column => columns.made.push((
                    place,
                    Box::new(move |row| match column.value(row).map_err(at(field.name()))? {
                        Some(value) if is_key && is_rounded(&value, wanted) => {
                            Err(too_precise(field.name()))
                        }
                        Some(value) => fit(value, wanted).map(Some).map_err(at(field.name())),
                        None => Ok(None),
                    }),
                )),
            }
        }
        Ok(columns)
    }

    /// Reads the few rows from `start` on. An error names its row, where the batch begins with row `first`.
    pub fn visit_chunk(
        &self,
        start: usize,
        first: usize,
        mut take: impl FnMut(&[Option<ValueRef<'_>>]) -> Result<()>,
    ) -> Result<()> {
        let blame = |row| move |error| at(format_args!("row {}", first + row))(error);
        let chunk = start..self.rows.min(start + CHUNK_ROWS);
        let mut made = Vec::with_capacity(chunk.len() * self.made.len());
        let mut values = vec![None; chunk.len() * self.len];
        for (row, values) in chunk.clone().zip(values.chunks_mut(self.len)) {
            self.lent.iter().for_each(|(place, lend)| lend(row, &mut values[*place]));
            for (place, make) in &self.made {
                made.push(((row - start) * self.len + place, make(row).map_err(blame(row))?));
            }
        }
        // Now it may also borrow from `made`.
        let mut values: Vec<Option<ValueRef<'_>>> = values;
        made.iter().for_each(|(at, value)| values[*at] = value.as_ref().map(Value::as_ref));
        chunk
            .zip(values.chunks(self.len))
            .try_for_each(|(row, values)| take(values).map_err(blame(row)))
    }

    pub fn chunk_starts(&self) -> impl Iterator<Item = usize> {
        (0..self.rows).step_by(CHUNK_ROWS)
    }
}

/// Whether any timestamp in it, at any depth, has digits past the millisecond.
fn has_finer_times(array: &dyn Array) -> bool {
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, _) => array
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .flatten()
            .any(|at| at % 1000 != 0),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => array
            .as_primitive::<TimestampNanosecondType>()
            .iter()
            .flatten()
            .any(|at| at % 1_000_000 != 0),
        _ => array
            .to_data()
            .child_data()
            .iter()
            .any(|part| has_finer_times(&make_array(part.clone()))),
    }
}
