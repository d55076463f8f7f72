//! The second pass: writes the rows, as one bulk load.

use anyhow::{Context, Result};
use widerow::{ErrorKind, Load, Loaded, Table, Type, Value};

use super::mapping::Mapping;
use super::records::Record;
use super::sheet::Sheet;
use crate::terminal;

const NOTHING: &str = "nothing was imported";

pub fn run(table: &Table, sheet: &mut Sheet, mapping: &Mapping, types: &[Type]) -> Result<Loaded> {
    let (mut load, mut key) = (table.load().context(NOTHING)?, Vec::new());
    sheet
        .for_each_row("Loading", |record| add(&mut load, table, (mapping, types), record, &mut key))
        .context(NOTHING)?;
    let _spinner = terminal::spinner("Writing");
    load.commit().map_err(|error| {
        let outcome = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::Io => {
                "the import is whole or absent, and it is safe to import again"
            }
            _ => NOTHING,
        };
        anyhow::Error::new(error).context(outcome)
    })
}

/// As an INSERT of the file's columns: an absent cell removes an older one, and other columns stay.
fn add(
    load: &mut Load,
    table: &Table,
    (mapping, types): (&Mapping, &[Type]),
    record: &Record,
    key: &mut Vec<Value>,
) -> Result<()> {
    let mut columns = mapping.columns.iter().zip(types);
    key.clear();
    let is_static_only = mapping.is_static_only(record);
    let key_len =
        if is_static_only { mapping.key.partition_columns } else { mapping.key.columns.len() };
    for (column, of) in columns.by_ref().take(key_len) {
        key.push(mapping.parse(column, of, mapping.key_text(column, record)?, record)?);
    }
    let (partition, clustering) = key.split_at(mapping.key.partition_columns);
    let mut update = table.update(partition, clustering);
    // A row of counters is there only while it has one.
    if !is_static_only && !matches!(types.last(), Some(Type::Counter)) {
        update = update.insert();
    }
    for (column, of) in columns.filter(|(column, _)| column.is_static || !is_static_only) {
        update = match mapping.text(column, record) {
            Some(text) if matches!(of, Type::Text) => update.set(&column.name, text),
            Some(text) => update.set(&column.name, mapping.parse(column, of, text, record)?),
            None => update.remove(&column.name),
        };
    }
    load.update(update).with_context(|| format!("line {}", record.line))
}
