//! Rows as CSV, streamed. An absent cell is an empty field.

use std::io::{self, Write};

use anyhow::Result;
use widerow::Value;
use widerow::cql::Rows;

use super::cells;
use crate::formula::guarded;

pub fn print(columns: &[String], rows: &mut Rows, out: &mut dyn Write) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    write_record(columns.iter().map(|name| guarded(name).into_owned()), out)?;
    for row in rows {
        write_record(cells(&row?, columns).map(text_of), out)?;
    }
    Ok(())
}

fn text_of(cell: Option<&Value>) -> String {
    match cell {
        None => String::new(),
        Some(Value::Text(text)) => guarded(text).into_owned(),
        Some(value) => value.to_string(),
    }
}

/// Quotes more than the `csv` crate would: padding, which readers trim, and the separators of other
/// locales, at which a spreadsheet would start a new cell and maybe a formula.
fn write_record(fields: impl Iterator<Item = String>, out: &mut dyn Write) -> io::Result<()> {
    let fields = fields.map(|text| {
        match text.contains([',', ';', '\t', '|', '"', '\r', '\n']) || text.trim() != text {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text,
        }
    });
    let line = fields.collect::<Vec<_>>().join(",");
    // A blank line would be no record at all.
    writeln!(out, "{}", if line.is_empty() { "\"\"" } else { &line })
}
