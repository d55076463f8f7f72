//! Opening and closing a database, and finding a table by the name that a user typed.

use std::path::Path;

use anyhow::{Context, Result};
use widerow::{Db, ErrorKind, Options, Table};

use crate::{names, terminal};

/// What every command opens a database with. No sector that fails can then end the program with a signal.
pub fn options() -> Options {
    Options::new().mapped_reads(false)
}

/// The database in `dir`, which must be there already.
pub fn open(dir: &Path) -> Result<Db> {
    find(dir)?.with_context(|| no_database(dir))
}

/// The database in `dir` as it is now. Another process may have it open.
pub fn open_read_only(dir: &Path) -> Result<Db> {
    find_with(options().read_only(true), dir)?.with_context(|| no_database(dir))
}

fn no_database(dir: &Path) -> String {
    let dir = dir.display();
    format!(
        "there is no database in {dir}; a CREATE in `widerow cql`, or `widerow import`, makes one"
    )
}

/// The database in `dir`, if there is one. Creates nothing.
pub fn find(dir: &Path) -> Result<Option<Db>> {
    find_with(options().create_if_missing(false), dir)
}

/// The database in `dir`, if there is one that `options` open.
pub fn find_with(options: Options, dir: &Path) -> Result<Option<Db>> {
    match options.open(dir) {
        Ok(db) => Ok(Some(db)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Does the work and closes the database, whatever came of it. Neither error hides the other.
pub fn close_after<T>(db: Db, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    let outcome = work(&db);
    match (outcome, db.close().context("cannot close the database")) {
        (outcome, Ok(())) => outcome,
        (Ok(_), Err(closing)) => Err(closing),
        (Err(error), Err(closing)) => {
            terminal::tell(format_args!("error: {closing:#}"));
            Err(error)
        }
    }
}

/// The table that `typed` names, which must exist.
pub fn table(db: &Db, typed: &str) -> Result<Table> {
    find_table(db, typed)?.with_context(|| no_table(db, typed))
}

/// Says that a table is missing, and which there are.
pub fn no_table(db: &Db, typed: &str) -> String {
    let tables: Vec<_> = db.table_names().iter().map(|name| names::quote_table(name)).collect();
    match tables.as_slice() {
        [] => format!("there is no table {typed}, nor any other"),
        _ => format!("there is no table {typed}, only {}", tables.join(", ")),
    }
}

/// The table that CQL would find under `typed`, or else the one spelled exactly so.
pub fn find_table(db: &Db, typed: &str) -> Result<Option<Table>> {
    let tables = db.table_names();
    let candidates = [names::of_table(typed), typed.to_owned()];
    let name = candidates.iter().find(|name| tables.contains(name));
    Ok(name.map(|name| db.table(name).open()).transpose()?)
}
