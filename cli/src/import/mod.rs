//! `widerow import`: loads a CSV or JSON file in two passes, in bounded memory.
//!
//! The first pass ([`survey`]) checks every row and infers types from all of them. Only then are
//! the database and the table created and the rows written ([`load`]), so a bad file changes nothing.
//! The rows land whole or not at all.
//!
//! Bytes come from a [`source`], are split into [`records`] or [`objects`], and form a [`sheet`]
//! under a header, which a [`mapping`] ties to the table's columns and its [`key`]. The
//! [`spelling`] of each field goes into its column's [`profile`], which gives the type. Numbers and
//! dates are read in a [`notation`], for which the file itself may give the [`evidence`].
//!
//! Nothing changes on the way in unless the user asks: no value by a [`conversion`] to its declared
//! type, no text by cqlsh's [`escapes`], and no key by [`collisions`] between its [`forms`].

mod ahead;
mod checked;
mod collisions;
mod conversion;
mod escapes;
mod evidence;
mod forms;
mod key;
mod load;
mod mapping;
mod notation;
mod objects;
mod profile;
mod records;
mod sheet;
mod source;
mod spelling;
mod survey;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use widerow::{Db, Loaded, Schema, Table, quote_name};

pub use self::checked::{Checked, Reading};
pub use self::key::Key;
pub use self::source::Source;
use crate::terminal::counted;
use crate::{database, names, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// The table to load into
    table: String,
    /// A CSV or TSV file with a header, a JSON array, JSON Lines, or - for standard input
    file: PathBuf,
    /// Create the table with this primary key, such as '(a), b desc', and infer its types
    #[arg(long)]
    key: Option<Key>,
    /// Let this column's declared type round its values, drop zeros in front, or take any count for a time
    #[arg(long, value_name = "COLUMN")]
    convert: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // A pipe is drained first, because its writer may be a query that holds this database.
    let source = Source::open(&arguments.file)?;
    let summary = match (database::find(&arguments.dir)?, &arguments.key) {
        (Some(db), key) => database::close_after(db, |db| {
            match (database::find_table(db, &arguments.table)?, key) {
                (Some(table), _) => into_existing(&table, source, arguments),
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
            database::close_after(database::options().open(&arguments.dir)?, |db| import.create(db))
        }
        (None, None) => {
            let dir = arguments.dir.display();
            bail!("there is no database in {dir}; to create it and the table, pass --key")
        }
    }?;
    terminal::print(summary)
}

fn into_existing(table: &Table, source: Source, arguments: &Arguments) -> Result<String> {
    let schema = table.schema();
    let key = Key::of(&schema);
    if let Some(asked) = arguments.key.as_ref().filter(|asked| !asked.agrees_with(&key)) {
        bail!(
            "table {} exists with the key '{key}', not '{asked}'; leave out --key to load into \
             it, or name another table",
            arguments.table
        );
    }
    // That is what an empty table gives as JSON Lines.
    if source.is_empty() {
        terminal::tell(format_args!("note: {} is empty", source.name()));
        return Ok(format!("Imported 0 rows into {}.", names::in_cql(table)));
    }
    Import::check(source, key, Some(&schema), arguments)?.load(table)
}

/// Refuses a value that its declared type would change, unless its column is to be `converted`.
fn refuse_changes(file: &Checked, converted: &[String]) -> Result<()> {
    let is_named = |name: &str, typed: &String| names::of_column(name) == names::of_column(typed);
    for typed in converted {
        let is_there = file.columns().any(|(name, _)| is_named(name, typed));
        ensure!(is_there, "--convert names {typed:?}, and the file has no such column");
    }
    for (name, change) in &file.survey.changes {
        ensure!(
            converted.iter().any(|typed| is_named(name, typed)),
            "column {}: {change}; to allow that, pass --convert {}",
            quote_name(name),
            names::of_column(name)
        );
    }
    Ok(())
}

/// A file that has been checked, and the table that it is meant for.
struct Import {
    table_name: String,
    file: Checked,
}

impl Import {
    /// Without a `schema`, the table is yet to be created.
    fn check(
        source: Source,
        key: Key,
        schema: Option<&Schema>,
        arguments: &Arguments,
    ) -> Result<Self> {
        let table_name = names::of_table(&arguments.table);
        let name = source.name().to_owned();
        let check = || -> Result<Self> {
            let file = Checked::new(source, key, schema, &arguments.reading)?;
            refuse_changes(&file, &arguments.convert)?;
            if schema.is_none() {
                file.survey.check_for_new_table()?;
            }
            Ok(Self { table_name, file })
        };
        check().with_context(|| format!("nothing was imported from {name}"))
    }

    /// Creates the table through CQL, so that it is just as CQL would have it, and loads it.
    fn create(self, db: &Db) -> Result<String> {
        let name = names::quote_table(&self.table_name);
        let statement = self.file.mapping.key.create_table(&name, self.file.columns());
        db.execute(&statement).with_context(|| format!("cannot create table {name}"))?;
        terminal::tell(&statement);
        let table = db.table(&self.table_name).open()?;
        self.load(&table)
    }

    fn load(mut self, table: &Table) -> Result<String> {
        let was_empty = table.scan().next_ref()?.is_none();
        let Checked { sheet, mapping, survey } = &mut self.file;
        let Loaded { rows, overwrites, .. } = load::run(table, sheet, mapping, &survey.types)?;
        let (records, name) = (rows + overwrites, names::in_cql(table));
        let imported = if was_empty { counted(rows, "row") } else { counted(records, "record") };
        // A key that is not unique loses data without an error, so the user should see the count.
        let summary = format!("Imported {imported} into {name}");
        Ok(match overwrites {
            0 => format!("{summary}."),
            _ => format!("{summary}; {overwrites} of {records} records overwrote an earlier key."),
        })
    }
}
