//! Checks a syntax tree against its table, and carries it out through the table API.
//!
//! A statement that fails has written nothing, and its error says where in the text the fault is.

mod columns;
mod keys;
mod literal;
mod merge;
mod mutation;
mod options;
mod projection;
mod rank;
mod restrictions;
mod schema;
mod select;
mod walk;
mod write;

use super::syntax::ast::{Command, Name};
use super::{Rows, Statement};
use crate::{Db, Result, Table};

pub(super) fn run(db: &Db, statement: &Statement) -> Result<Rows> {
    match &statement.command {
        Command::Select(select) => return select::run(db, select),
        Command::Write(write) => write::run(db, write),
        Command::Batch(batch) => write::run_batch(db, batch, statement.at),
        Command::CreateTable(create) => schema::create_table(db, create),
        Command::AddColumns(add) => schema::add_columns(db, add),
        Command::SetOptions { table, if_exists, options } => {
            schema::set_options(db, table, *if_exists, options)
        }
        Command::DropTable { table, if_exists } => schema::drop_table(db, table, *if_exists),
        Command::Truncate { table } => open(db, table)?.truncate().map_err(table.at.blame()),
    }
    .map(|()| Rows::none())
}

fn open(db: &Db, table: &Name) -> Result<Table> {
    db.table(&table.text).open().map_err(table.at.blame())
}
