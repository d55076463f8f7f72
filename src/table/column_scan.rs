//! Scans that give some columns of many rows at once.

use std::sync::Arc;

use super::Binding;
use crate::error::Result;
use crate::row::Direction;
use crate::schema::Schema;
use crate::schema::projection::{ColumnBatch, Wanted};
use crate::storage::{Query, Slice, SliceKeys};

/// A batch ends once it has so many rows, or has taken whole rows of so many bytes.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// Some columns of a [`Scan`](super::Scan)'s rows, in batches, from [`Scan::columns`](super::Scan::columns).
///
/// It has just the rows that the scan would have given, in their order.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let readings: widerow::Table<String, i64, f64> =
///     db.table("readings").partition_key("sensor").clustering_key("at").open()?;
/// for at in 0..100 {
///     readings.put("s1", at, &0.5)?;
/// }
///
/// let (mut scan, mut sum) = (readings.partition("s1").range(..50).columns(["value"])?, 0.0);
/// while let Some(batch) = scan.next_batch()? {
///     sum += batch.columns()[0].doubles().ok_or("no column of doubles")?.iter().sum::<f64>();
/// }
/// assert_eq!(sum, 25.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a scan reads nothing until it is asked for a batch"]
pub struct ColumnScan {
    /// It is dropped at the end, which lets the files go.
    query: Option<Query>,
    batch: ColumnBatch,
    keys: SliceKeys,
    schema: Arc<Schema>,
    binding: Arc<Binding>,
}

impl ColumnScan {
    pub(super) fn new(
        binding: Arc<Binding>,
        schema: Arc<Schema>,
        query: Option<Query>,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut batch = ColumnBatch::default();
        let wanted = names.into_iter().map(|name| {
            let name = name.as_ref();
            let is_there = |name: &&&str| schema.place(name).is_ok();
            match binding.shape.aliases_of(name) {
                Some(field) if field.names.iter().filter(is_there).count() > 1 => {
                    Ok(Wanted::Newest(field.names.to_vec()))
                }
                _ => Wanted::named(&schema, binding.shape.column_of(name)),
            }
        });
        batch.wanted =
            wanted.collect::<Result<_>>().map_err(|error| binding.entry.with_table(error))?;
        Ok(Self { query, batch, keys: SliceKeys::default(), schema, binding })
    }

    /// The next rows, or `None` at the end. An error ends the scan.
    pub fn next_batch(&mut self) -> Result<Option<&ColumnBatch>> {
        let has_more = self.fill().inspect_err(|_| self.query = None)?;
        if !has_more {
            self.query = None;
        }
        Ok(Some(&self.batch).filter(|batch| !batch.is_empty()))
    }

    /// Returns whether more rows may follow.
    fn fill(&mut self) -> Result<bool> {
        let Self { query, batch, keys, schema, binding } = self;
        batch.begin(schema);
        let Some(query) = query else { return Ok(false) };
        binding.registry.store.check_open()?;
        let (wants_keys, mut key_bytes, mut row_bytes, mut has_more) =
            (batch.wants_keys(), 0, 0, true);
        while has_more && batch.len() < BATCH_ROWS && row_bytes < BATCH_BYTES {
            let read = |slice: &mut Slice<'_, '_>| {
                let pushed = batch.push_slice(schema, slice, (keys, false))?;
                Ok(pushed.inspect(|bytes| key_bytes += bytes).is_some())
            };
            if let len @ 1.. = query.peek_slice(Direction::Forward, BATCH_ROWS, read)? {
                query.pass(len, false)?;
                continue;
            }
            has_more = query.advance(Direction::Forward)?;
            if has_more
                && let (key, row) = query.current(Direction::Forward)?
                && !key.is_static()
                && let Some(row) = schema.existing(Some(row))?
            {
                batch.push_row(schema, key, &row)?;
                row_bytes += key.bytes.len() + row.row.cell_bytes();
                key_bytes += if wants_keys { schema.keys.user_bytes(key) } else { 0 };
            }
        }
        query.count_returned(key_bytes + batch.finish()?);
        Ok(has_more)
    }
}

impl std::fmt::Debug for ColumnScan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ColumnScan").field(&self.binding.entry.tree.name).finish_non_exhaustive()
    }
}
