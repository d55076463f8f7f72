//! Says which of a number of equal ranges of tokens holds a partition.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use widerow::{Column, Schema, Value, ValueRef};

use crate::arrow::{Columns, Incoming};
use crate::errors::{Result, invalid, mismatch};
use crate::load::name_in;
use crate::objects::value_of;

#[pyclass(frozen, module = "widerow._native")]
pub struct Partitioner {
    pub schema: Arc<Schema>,
    pub shards: NonZeroU32,
}

#[pymethods]
impl Partitioner {
    fn shard_of(&self, key: Vec<Bound<'_, PyAny>>) -> Result<u32> {
        let columns = self.schema.partition_key();
        if key.len() != columns.len() {
            let (names, given) = (self.columns(), key.len());
            return Err(mismatch(format_args!(
                "the partition key is {names:?}, and {given} values were given"
            ))
            .into());
        }
        let values = key.iter().zip(columns).map(|(one, column)| {
            value_of(one, column.name(), column.value_type(), &Cell::default())
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(self.shard(values.iter().map(|value| value.as_ref().map(Value::as_ref)))?)
    }

    /// The shard of each row, in four bytes.
    fn shards_of<'py>(&self, data: &Bound<'py, PyAny>) -> Result<Bound<'py, PyBytes>> {
        let batches = Incoming::of(data)?;
        let (given, key) = (batches.schema(), self.schema.partition_key());
        let place_of = |column: &Column| {
            let found = given
                .fields()
                .iter()
                .position(|field| name_in(&self.schema, field.name()) == column.name());
            found.ok_or_else(|| mismatch(format_args!("the data lacks the key {}", column.name())))
        };
        let places = key.iter().map(place_of).collect::<widerow::Result<Vec<_>>>()?;
        let types = Vec::from_iter(key.iter().map(|column| column.value_type().clone()));
        let shards = data.py().detach(|| -> widerow::Result<_> {
            let mut shards = Vec::new();
            for batch in batches {
                let batch = batch?.project(&places).map_err(invalid)?;
                let columns = Columns::new(&batch, &types, |_| true)?;
                for start in columns.chunk_starts() {
                    columns.visit_chunk(start, 0, |key| {
                        self.shard(key.iter().copied())
                            .map(|shard| shards.extend(shard.to_ne_bytes()))
                    })?;
                }
            }
            Ok(shards)
        })?;
        Ok(PyBytes::new(data.py(), &shards))
    }
}

impl Partitioner {
    fn columns(&self) -> Vec<&str> {
        self.schema.partition_key().iter().map(Column::name).collect()
    }

    fn shard<'v>(&self, key: impl Iterator<Item = Option<ValueRef<'v>>>) -> widerow::Result<u32> {
        let key: Option<smallvec::SmallVec<[_; 3]>> = key.collect();
        let key = key.ok_or_else(|| {
            invalid(format_args!("the partition key {:?} cannot hold null", self.columns()))
        })?;
        let from_lowest = self.schema.token(&key[..])?.abs_diff(i64::MIN);
        Ok(((u128::from(from_lowest) * u128::from(self.shards.get())) >> u64::BITS) as u32)
    }
}
