//! Judges and explains stored keys and rows by their table's schema.

use std::collections::BTreeMap;

use super::report::{Keys, Prefix};
use crate::error::{Malformed, Result};
use crate::row::{BlobRef, RowKey, State, StoredRow};
use crate::schema::{Schema, Stored};
use crate::storage::raw::manifest::ManifestState;
use crate::storage::raw::sstable::Entry;
use crate::storage::raw::wal::{Intact, Mutation, TableId};
use crate::value::Value;

pub(super) type Schemas = BTreeMap<TableId, Schema>;

pub(super) fn schemas_of(catalog: &ManifestState) -> Result<Schemas> {
    catalog.tables.iter().map(|(&id, table)| Ok((id, Schema::from_bytes(&table.schema)?))).collect()
}

/// Whether an entry decodes. Without a schema, that says nothing of its key and its values.
pub(super) fn entry_fits(schema: Option<&Schema>, entry: &Entry<'_>) -> bool {
    match entry {
        Entry::Row(key, row) => row_fits(schema, *key, row),
        Entry::RangeTombstone(tombstone) => partition_fits(schema, tombstone.partition()),
    }
}

/// Whether a record decodes. Without schemas, or for a table that has been dropped, that says nothing
/// of keys and values.
pub(super) fn record_fits(schemas: Option<&Schemas>, record: &Intact<'_>) -> bool {
    let mut mutations = record.mutations();
    loop {
        match mutations.next() {
            Ok(Some(next))
                if mutation_fits(schemas.and_then(|all| all.get(&next.table)), &next) => {}
            last => return matches!(last, Ok(None)),
        }
    }
}

fn mutation_fits(schema: Option<&Schema>, mutation: &Mutation<'_>) -> bool {
    if BlobRef::is(mutation.row) {
        return false;
    }
    if mutation.range_end.is_none() {
        return row_fits(schema, mutation.key, mutation.row);
    }
    StoredRow::parse(mutation.row).is_ok_and(|row| row.deletion().is_some())
        && check_cells(None, mutation.row).is_ok()
        && partition_fits(schema, mutation.key.partition())
}

fn row_fits(schema: Option<&Schema>, key: RowKey<'_>, row: &[u8]) -> bool {
    schema.is_none_or(|schema| schema.keys.is_row_key(key)) && check_cells(schema, row).is_ok()
}

fn partition_fits(schema: Option<&Schema>, partition: &[u8]) -> bool {
    schema.is_none_or(|schema| {
        schema.keys.leading_values(partition).len() == schema.partition_key().len()
    })
}

fn check_cells(schema: Option<&Schema>, row: &[u8]) -> Result<(), Malformed> {
    let schema = schema.filter(|_| !BlobRef::is(row));
    let (mut cells, mut previous) = (StoredRow::parse(row)?.cells(), None);
    while let Some(cell) = cells.next()? {
        if previous.replace(cell.slot) >= Some(cell.slot) {
            return Err(Malformed);
        }
        if let Some(schema) = schema.filter(|_| cell.state == State::Written)
            && let Some((_, stored @ Stored::Serialized(..))) = schema.read_cell(&cell)?
        {
            stored.add_to(&mut None, &cell)?;
        }
    }
    Ok(())
}

/// The keys from `start` up to, but without, `end`.
pub(super) fn keys_between(schema: &Schema, start: &[u8], end: &[u8]) -> Keys {
    let named = |values| named(schema, values);
    let keys = &schema.keys;
    Keys { start: keys.explain_start(start).map(named), end: keys.explain_end(end).map(named) }
}

pub(super) fn named(schema: &Schema, values: Vec<Value>) -> Prefix {
    schema.keys.all_columns().map(|column| column.name().to_owned()).zip(values).collect()
}
