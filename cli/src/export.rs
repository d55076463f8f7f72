//! `widerow export`: one table as a file. Another process may be writing to it meanwhile.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use widerow::ErrorKind;
use widerow::cql::Rows;

use crate::rows::{columns_of, csv};
use crate::{database, names, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// The table or view to print
    table: String,
    /// The kind of file
    #[arg(long, value_enum, default_value_t = Format::Csv)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A header, then a record for each row
    Csv,
    /// JSON Lines: an object on a line for each row
    Json,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    database::close_after(database::open_read_only(&arguments.dir)?, |db| {
        let name = match database::find_table(db, &arguments.table)? {
            Some(table) => names::in_cql(&table),
            // Only CQL knows views.
            None => names::quote_table(&names::of_table(&arguments.table)),
        };
        let select = format!("SELECT * FROM {name}");
        let mut rows = db.execute(&select).map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!(database::no_table(db, &arguments.table)),
            _ => error.into(),
        })?;
        terminal::stream(|out| match arguments.format {
            Format::Csv => csv::print(&columns_of(&rows, || db.execute(&select))?, &mut rows, out),
            Format::Json => print_json(rows, out),
        })
    })
}

/// Unlike `SELECT JSON`, it leaves names unquoted and keeps NaN and the infinities.
fn print_json(rows: Rows, out: &mut dyn Write) -> Result<()> {
    for row in rows {
        let row = row?;
        let members = row.iter().map(|(name, value)| {
            let value =
                value.map_or_else(|| "null".to_owned(), |value| value.to_json().to_string());
            format!("{}: {value}", serde_json::Value::from(name))
        });
        writeln!(out, "{{{}}}", members.collect::<Vec<_>>().join(", "))?;
    }
    Ok(())
}
