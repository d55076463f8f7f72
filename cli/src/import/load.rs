//! The second pass: writes the rows, a batch at a time.

use anyhow::{Context, Result};
use widerow::{Batch, Db, Table, Type};

use super::mapping::Mapping;
use super::records::Record;
use super::sheet::Sheet;
use crate::terminal::counted;

const BATCH_BYTES: usize = 256 << 10;

pub fn run(
    db: &Db,
    table: &Table,
    sheet: &mut Sheet,
    mapping: &Mapping,
    types: &[Type],
) -> Result<u64> {
    let mut batch = db.batch();
    let (mut added, mut committed) = (0, 0);
    let loaded = sheet.for_each_row("Loading", |record| {
        add(&mut batch, table, mapping, types, record)?;
        added += 1;
        if batch.bytes() >= BATCH_BYTES {
            std::mem::replace(&mut batch, db.batch()).commit()?;
            committed = added;
        }
        Ok(())
    });
    loaded.and_then(|rows| Ok(batch.commit().map(|()| rows)?)).with_context(|| {
        format!(
            "stopped after loading {}; it is safe to import again",
            counted(committed, "record")
        )
    })
}

/// As an INSERT of the file's columns: an absent cell removes an older one, and other columns stay.
fn add(
    batch: &mut Batch,
    table: &Table,
    mapping: &Mapping,
    types: &[Type],
    record: &Record,
) -> Result<()> {
    let mut columns = mapping.columns.iter().zip(types);
    let key = (columns.by_ref().take(mapping.key.columns.len()))
        .map(|(column, &of)| mapping.parse(column, of, mapping.key_text(column, record)?, record))
        .collect::<Result<Vec<_>>>()?;
    let (partition, clustering) = key.split_at(mapping.key.partition_columns);
    let mut update = table.update(partition, clustering).insert();
    for (column, &of) in columns {
        update = match mapping.text(column, record) {
            Some(text) => update.set(&column.name, mapping.parse(column, of, text, record)?),
            None => update.remove(&column.name),
        };
    }
    batch.update(update).with_context(|| format!("line {}", record.line))
}
