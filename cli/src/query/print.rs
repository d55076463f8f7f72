//! Runs one statement, and prints its rows and what it touched.

use std::collections::HashSet;

use anyhow::Result;
use widerow::Value;
use widerow::cql::{ResultRow, Rows, Session, Statement, Trace};

use super::{csv, table};
use crate::terminal::{self, counted};

#[derive(Clone, Copy, clap::Args)]
pub struct Printing {
    /// How to print rows
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Tell on standard error what each query touched
    #[arg(long)]
    pub trace: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Aligned columns, for people
    Table,
    /// A header, then a record for each row
    Csv,
    /// An object on a line for each row, as Cassandra's SELECT JSON
    Json,
}

/// A closed pipe ends this result alone: a script's writes do not depend on who reads its output.
pub fn run(session: &mut Session, statement: &Statement, how: Printing) -> Result<()> {
    let mut rows = session.run(statement)?;
    if rows.columns().is_some_and(<[_]>::is_empty) {
        return Ok(());
    }
    let mut columns = |rows: &Rows| columns_of(rows, || session.run(statement));
    let is_description =
        rows.columns().and_then(<[_]>::last).is_some_and(|last| last.name() == DESCRIPTION);
    terminal::stream(|out| match how.format {
        Format::Table if is_description => rows.try_for_each(|row| {
            let text = row?.get_as::<String>(DESCRIPTION)?.unwrap_or_default();
            text.lines()
                .chain([""])
                .try_for_each(|line| Ok(writeln!(out, "{}", terminal::printable(line))?))
        }),
        Format::Table => table::print(&columns(&rows)?, &mut rows, out),
        Format::Csv => csv::print(&columns(&rows)?, &mut rows, out),
        Format::Json => rows.try_for_each(|row| Ok(writeln!(out, "{}", row?.to_json())?)),
    })?;
    if how.trace {
        tell_trace(&rows.trace());
    }
    Ok(())
}

/// The column in which `DESCRIBE` gives statements, which people read as they are.
const DESCRIPTION: &str = "create_statement";

fn tell_trace(Trace { access, rows_read, reads, .. }: &Trace) {
    let Some(access) = access else { return };
    terminal::tell(format_args!("Read {} through {access}", counted(*rows_read, "row")));
    let figures = [
        ("sorted runs consulted", reads.runs_consulted),
        ("filter probes", reads.filter_probes),
        ("false positives", reads.false_positives),
        ("blocks", reads.blocks),
        ("bytes touched", reads.bytes_touched),
        ("bytes returned", reads.bytes_returned),
        ("dead rows skipped", reads.dead_rows_skipped),
    ];
    figures
        .iter()
        .for_each(|(name, figure)| terminal::tell(format_args!("  {name:<22}{figure:>12}")));
}

/// The names of a result's columns. Where its rows differ, the query is run `again` to find them
/// all, in the order in which they appear.
pub fn columns_of(
    rows: &Rows,
    again: impl FnOnce() -> widerow::Result<Rows>,
) -> Result<Vec<String>> {
    if let Some(columns) = rows.columns() {
        return Ok(columns.iter().map(|column| column.name().to_owned()).collect());
    }
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for row in again()? {
        for (name, _) in row?.iter() {
            if !seen.contains(name) {
                seen.insert(name.to_owned());
                names.push(name.to_owned());
            }
        }
    }
    Ok(names)
}

/// A row's value for each of the result's columns.
pub fn cells<'a>(
    row: &'a ResultRow,
    columns: &'a [String],
) -> impl Iterator<Item = Option<&'a Value>> {
    // By position where that fits, since two columns may have one name.
    let mut in_order = row.iter();
    columns.iter().map(move |column| match in_order.next() {
        Some((name, value)) if name == column => value,
        _ => row.get(column),
    })
}
