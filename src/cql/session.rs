//! Sessions, and the statements that are prepared in them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;

use super::Statement;
use super::call::Call;
use super::catalog::{Catalog, MAIN};
use super::params::Params;
use super::plan::{Plan, Work};
use super::rows::Rows;
use super::syntax::Parser;
use super::syntax::ast::Command;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::value::Field;

/// A database and a current keyspace, from [`Db::session`]. It starts in `main`, and `USE` moves it.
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
#[derive(Debug)]
pub struct Session {
    db: Db,
    keyspace: Arc<str>,
    interrupter: Interrupter,
}

/// Stops the queries of a [`Session`] from another thread or a signal handler.
#[derive(Debug, Clone, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    /// While this flag is set, the session's [`Rows`] end with [`ErrorKind::Interrupted`], even in
    /// the middle of an aggregate or a filter. Writes are never interrupted.
    pub fn flag(&self) -> &Arc<AtomicBool> {
        &self.0
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        match self.0.load(Relaxed) {
            true => Err(Error::new(ErrorKind::Interrupted, "the query was interrupted")),
            false => Ok(()),
        }
    }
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

    /// As [`Db::execute`].
    pub fn execute(&mut self, statement: &str) -> Result<Rows> {
        self.run(&Parser::new(statement).sole_statement()?)
    }

    /// As [`execute`](Self::execute), for a statement of a [`Script`](super::Script).
    pub fn run(&mut self, statement: &Statement) -> Result<Rows> {
        let Command::Use(name) = &statement.command else { return self.run_in_place(statement) };
        let published = self.db.registry.published.load_full();
        Catalog { published, current: self.keyspace.clone() }.check_keyspace(name)?;
        self.keyspace = name.text.as_str().into();
        Ok(Rows::none())
    }

    pub(super) fn run_in_place(&self, statement: &Statement) -> Result<Rows> {
        let plan = Plan::new(&self.db, &self.keyspace, statement)?;
        plan.run(Call::new(&self.db, &self.interrupter), statement, Vec::new())
    }

    /// As [`Db::prepare`]. The statement stays in the keyspace that is current now.
    pub fn prepare(&self, statement: &str) -> Result<Prepared> {
        let statement = Parser::new(statement).sole_statement()?;
        let plan = ArcSwap::from_pointee(Plan::new(&self.db, &self.keyspace, &statement)?);
        Ok(Prepared { statement, plan, interrupter: self.interrupter.clone(), db: self.db.clone() })
    }
}

/// A statement that has been parsed and checked, from [`Db::prepare`]. Any thread may run it.
///
/// After a change of schema it is checked again, so `SELECT *` gains a new column.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// db.execute("CREATE TABLE users (id bigint PRIMARY KEY, name text, city text)")?;
/// let insert = db.prepare("INSERT INTO users (id, name, city) VALUES (?, ?, ?)")?;
/// insert.execute((1, "Ada", None::<&str>))?;
///
/// let select = db.prepare("SELECT name FROM users WHERE id = :id")?;
/// let row = select.execute((1,))?.next().unwrap()?;
/// assert_eq!(row.get_as::<String>("name")?.as_deref(), Some("Ada"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Prepared {
    statement: Statement,
    plan: ArcSwap<Plan>,
    interrupter: Interrupter,
    db: Db,
}

impl Prepared {
    /// Runs it with one value for each bind marker. An integer fits any integer type that holds it,
    /// and a list also fits a set or a vector.
    ///
    /// # Errors
    ///
    /// Those of [`Db::execute`], and [`SchemaMismatch`](ErrorKind::SchemaMismatch) for a value of
    /// another type than its marker's.
    #[inline]
    pub fn execute(&self, values: impl Params) -> Result<Rows> {
        self.execute_with(values.into_params())
    }

    fn execute_with(&self, params: Vec<super::Param>) -> Result<Rows> {
        let mut plan = self.plan.load();
        if !plan.is_current(&self.db) {
            let fresh = Arc::new(Plan::new(&self.db, &plan.catalog.current, &self.statement)?);
            self.plan.store(fresh.clone());
            plan = arc_swap::Guard::from_inner(fresh);
        }
        plan.run(Call::new(&self.db, &self.interrupter), &self.statement, params)
    }

    /// The name and type of each bind marker, in order. A `?` is named after its column.
    pub fn markers(&self) -> Vec<Field> {
        self.plan.load().markers.clone()
    }

    /// The columns of a `SELECT`, as of its last run. None for any other statement.
    pub fn columns(&self) -> Vec<Field> {
        match &self.plan.load().work {
            Work::Query(query) => query.columns.to_vec(),
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prepared").field("markers", &self.markers()).finish_non_exhaustive()
    }
}
