//! The second pass: writes the rows, as one bulk load.

use anyhow::{Context, Result};
use widerow::{ErrorKind, Inserts, Loaded, Table, Type, Value, ValueRef};

use super::mapping::Mapping;
use super::records::Record;
use super::sheet::Sheet;
use crate::terminal;

const NOTHING: &str = "nothing was imported";

pub fn run(table: &Table, sheet: &mut Sheet, mapping: &Mapping, types: &[Type]) -> Result<Loaded> {
    let mut load = table.load().context(NOTHING)?;
    let names = Vec::from_iter(mapping.columns.iter().map(|column| column.name.as_str()));
    let mut inserts = load.inserts(&names).context(NOTHING)?;
    sheet
        .for_each_row("Loading", |record| add(&mut inserts, mapping, types, record))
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

/// A field's value. Text stays in its record.
enum Field<'a> {
    Text(&'a str),
    Parsed(Value),
}

fn add(
    inserts: &mut Inserts<'_>,
    mapping: &Mapping,
    types: &[Type],
    record: &Record,
) -> Result<()> {
    let mut fields = Vec::with_capacity(types.len());
    for (column, of) in mapping.columns.iter().zip(types) {
        fields.push(match mapping.text(column, record) {
            Some(text) if matches!(of, Type::Text) => Some(Field::Text(text)),
            Some(text) => Some(Field::Parsed(mapping.parse(column, of, text, record)?)),
            None => None,
        });
    }
    let values = Vec::from_iter(fields.iter().map(|field| match field.as_ref()? {
        Field::Text(text) => Some(ValueRef::Text(text)),
        Field::Parsed(value) => Some(value.as_ref()),
    }));
    inserts.add(&values).with_context(|| format!("line {}", record.line))
}
