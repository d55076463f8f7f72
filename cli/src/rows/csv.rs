//! Rows as CSV, streamed. An absent cell is an empty field.

use std::io::{self, Write};

use anyhow::Result;
use widerow::Value;
use widerow::cql::Rows;

use super::cells;
use crate::formula::guarded;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub fn print(columns: &[String], rows: &mut Rows, out: &mut dyn Write) -> Result<()> {
    if columns.is_empty() {
        return Ok(());
    }
    let header = Vec::from_iter(columns.iter().map(|name| guarded(name).into_owned()));
    write_record(&header, |name| needs_quotes(name) || starts_another_format(name), out)?;
    for row in rows {
        let fields = Vec::from_iter(cells(&row?, columns).map(text_of));
        // Quotes around every field tell `import` that such a row is data.
        let misleads = is_label_of_totals(&fields[0])
            || is_header(fields.iter().map(String::as_str), header.iter().map(String::as_str));
        write_record(&fields, |text| misleads || needs_quotes(text), out)?;
    }
    Ok(())
}

/// Whether a row repeats the header, as where two files were joined with their byte-order marks.
pub fn is_header<'a>(
    row: impl Iterator<Item = &'a str>,
    header: impl Iterator<Item = &'a str>,
) -> bool {
    let unmarked = |field: &'a str| field.strip_prefix(BYTE_ORDER_MARK).unwrap_or(field);
    row.map(unmarked).eq(header.map(unmarked))
}

/// Whether a row that starts with this field may be a report's totals.
pub fn is_label_of_totals(field: &str) -> bool {
    let label = field.strip_suffix(':').unwrap_or(field);
    ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
}

fn text_of(cell: Option<&Value>) -> String {
    match cell {
        None => String::new(),
        Some(Value::Text(text)) => guarded(text).into_owned(),
        Some(value) => value.to_string(),
    }
}

/// It quotes more than the `csv` crate would: padding, which readers trim; the separators of other
/// locales, at which a spreadsheet would start a new cell and maybe a formula; and doubled backslashes,
/// which could pass for cqlsh's escapes.
fn needs_quotes(text: &str) -> bool {
    text.contains([',', ';', '\t', '|', '"', '\r', '\n'])
        || text.trim() != text
        || text.contains(r"\\")
}

/// Whether a file that starts so could be taken for JSON, or for having a mark or a line for Excel.
fn starts_another_format(name: &str) -> bool {
    ["[", "{", BYTE_ORDER_MARK, "sep="].iter().any(|start| name.starts_with(start))
}

fn write_record(
    fields: &[String],
    is_quoted: impl Fn(&str) -> bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (at, text) in fields.iter().enumerate() {
        out.write_all(if at == 0 { b"" } else { b"," })?;
        // A blank line would be no record at all.
        match is_quoted(text) || (text.is_empty() && fields.len() == 1) {
            true => write!(out, "\"{}\"", text.replace('"', "\"\""))?,
            false => out.write_all(text.as_bytes())?,
        }
    }
    writeln!(out)
}
