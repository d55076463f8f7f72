//! Rows as CSV, streamed. An absent cell is an empty field.

use std::io::Write;

use anyhow::Result;
use widerow::Value;
use widerow::cql::Rows;

pub fn print(columns: &[String], rows: Rows, out: &mut impl Write) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.iter().map(|name| inert(name))).map_err(cause)?;
    for row in rows {
        writer.write_record(super::cells(&row?, columns).map(field)).map_err(cause)?;
    }
    Ok(writer.flush()?)
}

fn field(cell: Option<&Value>) -> String {
    match cell {
        None => String::new(),
        Some(Value::Text(text)) => inert(text),
        Some(value) => value.to_string(),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> String {
    let runs =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if runs { format!("'{text}") } else { text.to_owned() }
}

/// Unwraps an I/O error, so that the caller can recognise a closed pipe.
fn cause(error: csv::Error) -> anyhow::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => anyhow::anyhow!("cannot write CSV: {other:?}"),
    }
}
