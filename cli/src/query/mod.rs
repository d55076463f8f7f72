//! `widerow cql`: runs a script and prints what its statements return.
//!
//! The whole script is parsed before the database is opened, so a syntax error changes nothing.

mod csv;
mod table;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use widerow::cql::{ResultRow, Rows, Script, Statement};
use widerow::{Db, ErrorKind};

use crate::{database, encoding, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Run these statements [default: those on standard input]
    #[arg(short, long, value_name = "STATEMENTS", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run the statements in this file
    #[arg(short, long, conflicts_with = "execute")]
    file: Option<PathBuf>,
    /// How to print rows
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Change no file and take no lock, as happens anyway while another process has the database open
    #[arg(long)]
    read_only: bool,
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

pub fn run(arguments: &Arguments) -> Result<()> {
    let script = match (&arguments.execute, &arguments.file) {
        (Some(statements), _) => Script::parse(statements)?,
        (None, Some(path)) if path != Path::new("-") => {
            let file =
                File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            read_script(file).with_context(|| path.display().to_string())?
        }
        (None, _) => {
            if io::stdin().is_terminal() {
                terminal::tell("Type statements, then Ctrl-D to run them.");
            }
            read_script(io::stdin())?
        }
    };
    if script.statements().is_empty() {
        terminal::tell("warning: there are no statements to run");
    }
    let db = open(arguments)?;
    database::close_after(db, |db| {
        script.statements().iter().try_for_each(|statement| {
            let rows = db
                .run(statement)
                .map_err(|error| explain_read_only(error, statement, arguments))?;
            print_result(db, statement, rows, arguments.format).map_err(|error| {
                // The library's errors name their line themselves.
                let is_placed = error.is::<widerow::Error>();
                if is_placed { error } else { error.context(format!("line {}", statement.line())) }
            })
        })
    })
}

fn open(Arguments { dir, read_only, .. }: &Arguments) -> Result<Db> {
    if *read_only {
        return database::open_read_only(dir);
    }
    match Db::open(dir) {
        Err(error) if error.kind() == ErrorKind::InUse => database::open_read_only(dir),
        opened => Ok(opened?),
    }
}

fn explain_read_only(
    error: widerow::Error,
    statement: &Statement,
    arguments: &Arguments,
) -> anyhow::Error {
    if error.kind() != ErrorKind::ReadOnly || arguments.read_only {
        return error.into();
    }
    let (line, dir) = (statement.line(), arguments.dir.display());
    anyhow!("line {line}: the database {dir} is in use by another process, so it can only be read")
}

fn read_script(input: impl Read) -> Result<Script> {
    let mut bytes = Vec::new();
    encoding::to_utf8(input).read_to_end(&mut bytes).context("cannot read the statements")?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow!("line {line} is not valid UTF-8; save the file as UTF-8")
    })?;
    Ok(Script::parse(text)?)
}

/// A closed pipe ends this result alone: a script's writes do not depend on who reads its output.
fn print_result(db: &Db, statement: &Statement, rows: Rows, format: Format) -> Result<()> {
    if rows.columns().is_some_and(<[String]>::is_empty) {
        return Ok(());
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let columns = |rows: &Rows| match rows.columns() {
        Some(columns) => Ok(columns.to_vec()),
        // Only a SELECT has rows that differ, so running it a second time is harmless.
        None => names_in_any(db.run(statement)?),
    };
    let printed = match format {
        Format::Table => table::print(&columns(&rows)?, rows, &mut out),
        Format::Csv => csv::print(&columns(&rows)?, rows, &mut out),
        Format::Json => print_json(rows, &mut out),
    };
    let Err(error) = printed.and_then(|()| Ok(out.flush()?)) else { return Ok(()) };
    terminal::ignore_closed_pipe(Err(error.downcast()?)).context("cannot write the result")
}

fn print_json(rows: Rows, out: &mut impl Write) -> Result<()> {
    for row in rows {
        writeln!(out, "{}", row?.to_json())?;
    }
    Ok(())
}

/// The columns of a result whose rows differ, in order of first appearance.
fn names_in_any(rows: Rows) -> Result<Vec<String>> {
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for row in rows {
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
fn cells<'a>(
    row: &'a ResultRow,
    columns: &'a [String],
) -> impl Iterator<Item = Option<&'a widerow::Value>> {
    // By position where that fits, since two columns may have one name.
    let mut in_order = row.iter();
    columns.iter().map(move |column| match in_order.next() {
        Some((name, value)) if name == column => value,
        _ => row.get(column),
    })
}
