//! `widerow import`: loads a CSV file in two passes, in bounded memory.
//!
//! The first pass ([`survey`]) checks every row and infers types from all of them. Only then are
//! the database and the table created and the rows written ([`load`]), so a bad file changes nothing.
//!
//! Bytes come from a [`source`], are split into [`records`], and form a [`sheet`] under a header,
//! which a [`mapping`] ties to the table's columns. Numbers and dates are read in a [`notation`],
//! for which the file itself may give the [`evidence`].

mod evidence;
mod key;
mod load;
mod mapping;
mod notation;
mod profile;
mod records;
mod sheet;
mod source;
mod spelling;
mod survey;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use widerow::cql::quote_name;
use widerow::{Db, Schema, Table};

use self::key::Key;
use self::mapping::Mapping;
use self::notation::Notation;
use self::sheet::Sheet;
use self::source::Source;
use self::survey::Survey;
use crate::terminal::counted;
use crate::{database, names, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// The table to load into
    table: String,
    /// A CSV file whose first line names the columns, or - for standard input
    file: PathBuf,
    /// Create the table with this primary key, such as '(a), b desc', and infer its types
    #[arg(long)]
    key: Option<Key>,
    /// A word that marks an absent value, as an empty field does
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    null: Option<String>,
    #[command(flatten)]
    notation: Notation,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // A pipe is drained first, because its writer may be a query that holds this database.
    let source = Source::open(&arguments.file)?;
    let summary = match (database::find(&arguments.dir)?, &arguments.key) {
        (Some(db), key) => database::close_after(db, |db| {
            match (database::find_table(db, &arguments.table)?, key) {
                (Some(table), _) => into_existing(db, &table, source, arguments),
                (None, Some(key)) => {
                    Import::check(source, key.clone(), None, arguments)?.create(db)
                }
                (None, None) => {
                    bail!("{}; to create it, pass --key", database::no_table(db, &arguments.table))
                }
            }
        }),
        (None, Some(key)) => {
            let import = Import::check(source, key.clone(), None, arguments)?;
            database::close_after(Db::open(&arguments.dir)?, |db| import.create(db))
        }
        (None, None) => {
            let dir = arguments.dir.display();
            bail!("there is no database in {dir}; to create it and the table, pass --key")
        }
    }?;
    terminal::print(summary)
}

fn into_existing(db: &Db, table: &Table, source: Source, arguments: &Arguments) -> Result<String> {
    let schema = table.schema();
    let key = Key::of(&schema);
    if let Some(asked) = arguments.key.as_ref().filter(|asked| !asked.agrees_with(&key)) {
        bail!(
            "table {} exists with the key '{key}', not '{asked}'; leave out --key to load into \
             it, or name another table",
            arguments.table
        );
    }
    Import::check(source, key, Some(&schema), arguments)?.load(db, table)
}

/// A file that has passed the first pass.
struct Import {
    table_name: String,
    sheet: Sheet,
    mapping: Mapping,
    survey: Survey,
}

impl Import {
    fn check(
        source: Source,
        key: Key,
        schema: Option<&Schema>,
        arguments: &Arguments,
    ) -> Result<Self> {
        let table_name = names::of_table(&arguments.table);
        let file = source.name().to_owned();
        let check = || {
            let mut sheet = Sheet::open(source, &key.names().collect::<Vec<_>>())?;
            let null = arguments.null.as_deref();
            let mut mapping = Mapping::new(sheet.header(), key, schema, null, arguments.notation)?;
            let survey = survey_in_its_notation(&mut sheet, &mut mapping)?;
            ensure!(survey.rows > 0 || schema.is_some(), "there are no rows to infer types from");
            Ok(Self { table_name, sheet, mapping, survey })
        };
        let import = check().with_context(|| format!("nothing was imported from {file}"))?;
        for warning in &import.survey.warnings {
            terminal::tell(format_args!("warning: {warning}"));
        }
        Ok(import)
    }

    /// Creates the table through CQL, so that it is just as CQL would have it, and loads it.
    fn create(self, db: &Db) -> Result<String> {
        let columns: String = (self.mapping.columns.iter().zip(&self.survey.types))
            .map(|(column, of)| format!("{} {of}, ", quote_name(&column.name)))
            .collect();
        let (name, key) = (quote_name(&self.table_name), self.mapping.key.to_cql());
        let statement = format!("CREATE TABLE {name} ({columns}{key};");
        db.execute(&statement).with_context(|| format!("cannot create table {name}"))?;
        terminal::tell(&statement);
        let table = db.table(&self.table_name).open()?;
        self.load(db, &table)
    }

    fn load(mut self, db: &Db, table: &Table) -> Result<String> {
        let was_empty = table.scan().next_ref()?.is_none();
        let records = load::run(db, table, &mut self.sheet, &self.mapping, &self.survey.types)?;
        let name = quote_name(table.name());
        if !was_empty {
            return Ok(format!("Imported {} into {name}.", counted(records, "record")));
        }
        // A key that is not unique loses data without an error, so the user should see the count.
        let rows = count_rows(table)?;
        let summary = format!("Imported {} into {name}", counted(rows, "row"));
        Ok(match records.saturating_sub(rows) {
            0 => format!("{summary}."),
            repeats => {
                format!("{summary}; {repeats} of {records} records overwrote an earlier key.")
            }
        })
    }
}

/// Only a file whose plain reading fails or is in doubt pays for the passes that find its notation.
fn survey_in_its_notation(sheet: &mut Sheet, mapping: &mut Mapping) -> Result<Survey> {
    let survey = survey::run(sheet, mapping);
    if survey.as_ref().is_ok_and(|survey| !survey.depends_on_notation) {
        return survey;
    }
    let (notation, notes) = evidence::settle(sheet, mapping)?;
    if notation == mapping.notation {
        return survey;
    }
    notes.iter().for_each(|note| terminal::tell(format_args!("note: {note}")));
    mapping.notation = notation;
    survey::run(sheet, mapping)
}

fn count_rows(table: &Table) -> Result<u64> {
    let _spinner = terminal::spinner("Counting");
    let (mut scan, mut rows) = (table.scan(), 0);
    while scan.next_ref()?.is_some() {
        rows += 1;
    }
    Ok(rows)
}
