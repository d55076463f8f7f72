//! Runs statements one at a time, and prints their rows and what they touched.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use widerow::cql::{Rows, Script, Session, Statement, Trace};
use widerow::{ErrorKind, Field};

use super::connection::Connection;
use crate::rows::{columns_of, csv, table};
use crate::terminal::{self, counted, printable};

const STATEMENT_COLUMN: &str = "create_statement";
/// The columns with which `DESCRIBE` gives statements.
const DESCRIPTION: [&str; 4] = ["keyspace_name", "type", "name", STATEMENT_COLUMN];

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

pub struct Runner<'a> {
    pub session: &'a mut Session,
    printing: Printing,
    /// The database, if it was to be opened for writing. Then only another process makes it read-only.
    meant_to_write: Option<PathBuf>,
}

impl<'a> Runner<'a> {
    pub fn new(
        connection: &'a mut Connection,
        script: Script<'_>,
        printing: Printing,
    ) -> Result<Self> {
        let meant_to_write = connection.may_write.then(|| connection.dir.clone());
        Ok(Self { session: connection.session_for(script)?, printing, meant_to_write })
    }

    /// An error names the statement's line.
    pub fn run(&mut self, statement: &Statement) -> Result<()> {
        let line = statement.line();
        self.run_and_print(statement).map_err(|error| {
            match (error.downcast_ref().map(widerow::Error::kind), &self.meant_to_write) {
                (Some(ErrorKind::ReadOnly), Some(dir)) => anyhow!(
                    "line {line}: the database {} is in use by another process, so it can only be read",
                    dir.display()
                ),
                // The library's errors name their line themselves.
                (Some(_), _) => error,
                (None, _) => error.context(format!("line {line}")),
            }
        })
    }

    /// A closed pipe ends this result alone: a script's writes do not depend on who reads its output.
    fn run_and_print(&mut self, statement: &Statement) -> Result<()> {
        let Self { session, printing, .. } = self;
        let mut rows = session.run(statement)?;
        if rows.columns().is_some_and(<[_]>::is_empty) {
            return Ok(());
        }
        let mut columns = |rows: &Rows| columns_of(rows, || session.run(statement));
        terminal::stream(|out| match printing.format {
            Format::Table if is_description(&rows) => print_description(&mut rows, out),
            Format::Table => table::print(&columns(&rows)?, &mut rows, out),
            Format::Csv => csv::print(&columns(&rows)?, &mut rows, out),
            Format::Json => rows.try_for_each(|row| Ok(writeln!(out, "{}", row?.to_json())?)),
        })?;
        if printing.trace {
            tell_trace(&rows.trace());
        }
        Ok(())
    }
}

fn is_description(rows: &Rows) -> bool {
    rows.columns().is_some_and(|columns| columns.iter().map(Field::name).eq(DESCRIPTION))
}

/// People read the statements best as they are, with a blank line after each.
fn print_description(rows: &mut Rows, out: &mut dyn Write) -> Result<()> {
    for row in rows {
        let text = row?.get_as::<String>(STATEMENT_COLUMN)?.unwrap_or_default();
        for line in text.lines().chain([""]) {
            writeln!(out, "{}", printable(line))?;
        }
    }
    Ok(())
}

fn tell_trace(Trace { access, rows_read, reads, .. }: &Trace) {
    let Some(access) = access else { return };
    terminal::tell(format_args!("Read {} through {access}", counted(*rows_read, "row")));
    for (name, figure) in [
        ("sorted runs consulted", reads.runs_consulted),
        ("filter probes", reads.filter_probes),
        ("false positives", reads.false_positives),
        ("blocks", reads.blocks),
        ("bytes touched", reads.bytes_touched),
        ("bytes returned", reads.bytes_returned),
        ("dead rows skipped", reads.dead_rows_skipped),
    ] {
        terminal::tell(format_args!("  {name:<22}{figure:>12}"));
    }
}
