//! Sessions, and the statements that are prepared in them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::{ArcSwap, Guard};

use super::Statement;
use super::call::Call;
use super::catalog::{Catalog, MAIN};
use super::params::{Param, Params};
use super::plan::{Plan, Work};
use super::read::{Query, Split};
use super::rows::Rows;
use super::syntax::Parser;
use super::syntax::ast::Command;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::table::Table;
use crate::value::Field;

/// A database and a current keyspace, from [`Db::session`]. It starts in `main`, and `USE` moves it.
/// A clone moves apart from it, and shares its [`Interrupter`].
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
        self.catalog().check_keyspace(name)?;
        self.keyspace = name.text.as_str().into();
        Ok(Rows::none())
    }

    /// The table that a statement here would mean by `name`, such as `Shop."Price list"`.
    pub fn table(&self, name: &str) -> Result<Table> {
        let found = self.catalog().table(&Parser::new(name).sole_table_name()?)?;
        self.db.table(&found.own_entry()?.tree.name).open()
    }

    fn catalog(&self) -> Catalog {
        Catalog {
            published: self.db.registry.published.load_full(),
            current: self.keyspace.clone(),
        }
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
        self.execute_with(None, values.into_params())
    }

    /// Cuts a query into ranges of partitions that store about `split_bytes` each, before compression.
    /// Run [in each](Self::execute_in), it gives all of its rows, each once and in order. So threads can
    /// share a scan, or processes that each open the same [backup](Db::backup).
    ///
    /// A query by an index is one split. So is one that names its partitions, or none if it has no rows.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let db = widerow::Db::open(directory.path())?;
    /// # db.execute("CREATE TABLE visits (id int PRIMARY KEY)")?;
    /// # (0..1000).try_for_each(|id| db.execute(&format!("INSERT INTO visits (id) VALUES ({id})")).map(drop))?;
    /// let (all, mut rows) = (db.prepare("SELECT * FROM visits")?, 0);
    /// for split in all.split((), 10_000)? {
    ///     rows += all.execute_in(&split, ())?.count();
    /// }
    /// assert_eq!(rows, 1000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) unless it is a query whose rows each come from one
    /// partition: one without `LIMIT`, an order across partitions or an aggregate of all rows.
    pub fn split(&self, values: impl Params, split_bytes: u64) -> Result<Vec<Split>> {
        let plan = self.current_plan()?;
        let (query, call) = (query_of(&plan)?, Call::new(&self.db, &self.interrupter));
        // It also checks the values.
        let mut rows = plan.run(call, &self.statement, values.into_params())?;
        let splits = query.split((call, &plan.catalog), split_bytes)?;
        let is_empty = query.names_partitions() && rows.next().transpose()?.is_none();
        Ok(if is_empty { Vec::new() } else { splits })
    }

    /// As [`execute`](Self::execute), for a query's rows in one [split](Self::split) of its table.
    pub fn execute_in(&self, split: &Split, values: impl Params) -> Result<Rows> {
        query_of(&self.plan.load())?;
        self.execute_with(Some(split), values.into_params())
    }

    fn execute_with(&self, split: Option<&Split>, params: Vec<Param>) -> Result<Rows> {
        let call = Call { split, ..Call::new(&self.db, &self.interrupter) };
        self.current_plan()?.run(call, &self.statement, params)
    }

    #[inline]
    fn current_plan(&self) -> Result<Guard<Arc<Plan>>> {
        let plan = self.plan.load();
        if plan.is_current(&self.db) {
            return Ok(plan);
        }
        let fresh = Arc::new(Plan::new(&self.db, &plan.catalog.current, &self.statement)?);
        self.plan.store(fresh.clone());
        Ok(Guard::from_inner(fresh))
    }

    /// The name and type of each bind marker, in order. A `?` is named after its column.
    pub fn markers(&self) -> Vec<Field> {
        // Where the statement no longer fits the schema, its next run says why.
        self.current_plan().unwrap_or_else(|_| self.plan.load()).markers.clone()
    }

    /// The columns of a `SELECT`, as of its last run. None for any other statement.
    pub fn columns(&self) -> Vec<Field> {
        match &self.plan.load().work {
            Work::Query(query) => query.columns.to_vec(),
            _ => Vec::new(),
        }
    }
}

fn query_of(plan: &Plan) -> Result<&Query> {
    match &plan.work {
        Work::Query(query) => Ok(query),
        _ => Err(Error::invalid("only a SELECT can be split")),
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prepared").field("markers", &self.markers()).finish_non_exhaustive()
    }
}
