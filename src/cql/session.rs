//! A current keyspace, for the statements that are run or prepared in it.

use std::sync::Arc;

use super::call::Call;
use super::catalog::{Catalog, MAIN};
use super::interrupter::Interrupter;
use super::plan::Plan;
use super::prepared::Prepared;
use super::rows::Rows;
use super::script::Statement;
use super::syntax::Parser;
use super::syntax::ast::Command;
use crate::db::Db;
use crate::error::Result;
use crate::table::Table;

/// A database and a current keyspace, from [`Db::session`]. It starts in `main`, and `USE` moves it.
/// A clone has a current keyspace of its own, and the same [`Interrupter`].
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let mut session = db.session();
/// session.execute(
///     "CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
/// )?;
/// session.execute("USE shop")?;
/// session.execute("CREATE TABLE prices (item text PRIMARY KEY, price decimal)")?;
/// assert_eq!(db.table_names(), ["shop.prices"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Session {
    db: Db,
    keyspace: Arc<str>,
    interrupter: Interrupter,
}

impl Session {
    pub(super) fn new(db: Db) -> Self {
        Self { db, keyspace: MAIN.into(), interrupter: Interrupter::default() }
    }

    /// The keyspace of the names that have none.
    pub fn keyspace(&self) -> &str {
        &self.keyspace
    }

    /// What stops this session's queries, also those that were prepared in it.
    pub fn interrupter(&self) -> &Interrupter {
        &self.interrupter
    }

    /// As [`Db::execute`], in the current keyspace.
    pub fn execute(&mut self, statement: &str) -> Result<Rows> {
        self.run(&Parser::new(statement).sole_statement()?)
    }

    /// As [`execute`](Self::execute), for a statement of a [`Script`](super::Script).
    pub fn run(&mut self, statement: &Statement) -> Result<Rows> {
        let Command::Use(name) = &statement.command else { return self.run_in_place(statement) };
        self.keyspace = self.catalog().destination(name)?;
        Ok(Rows::none())
    }

    /// The table that a statement here would mean by `name`, such as `Shop."Price list"`.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if there is none, and
    /// [`Unauthorized`](crate::ErrorKind::Unauthorized) for a table of the system.
    pub fn table(&self, name: &str) -> Result<Table> {
        let found = self.catalog().table(&Parser::new(name).sole_table_name()?)?;
        self.db.table(&found.own_entry()?.tree.name).open()
    }

    fn catalog(&self) -> Catalog {
        crate::cql::define::catalog_of(&self.db.registry, self.keyspace.clone())
    }

    pub(super) fn run_in_place(&self, statement: &Statement) -> Result<Rows> {
        let plan = Plan::new(&self.db, &self.keyspace, statement)?;
        plan.run(Call::new(&self.db, &self.interrupter), statement, Vec::new())
    }

    /// As [`Db::prepare`]. The statement stays in the keyspace that is current now.
    pub fn prepare(&self, statement: &str) -> Result<Prepared> {
        let statement = Parser::new(statement).sole_statement()?;
        let plan = Plan::new(&self.db, &self.keyspace, &statement)?;
        Ok(Prepared::new(self.db.clone(), statement, plan, self.interrupter.clone()))
    }
}
