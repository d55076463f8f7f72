//! Statements that are checked once and run many times.

use std::fmt;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use super::call::Call;
use super::interrupter::Interrupter;
use super::params::{Param, Params};
use super::plan::{Plan, Work};
use super::read::Query;
use super::rows::Rows;
use super::script::Statement;
use super::split::Split;
use crate::db::Db;
use crate::error::{Error, Result};
use crate::value::Field;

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
    pub(super) fn new(db: Db, statement: Statement, plan: Plan, interrupter: Interrupter) -> Self {
        Self { statement, plan: ArcSwap::from_pointee(plan), interrupter, db }
    }

    /// Runs it with one value for each bind marker. An integer fits any integer type that holds it,
    /// and a list also fits a set or a vector.
    ///
    /// # Errors
    ///
    /// Those of [`Db::execute`], and [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) for a value of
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
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless it is a query whose rows each come from one
    /// partition: one without `LIMIT`, an order across partitions or an aggregate of all rows.
    pub fn split(&self, values: impl Params, split_bytes: u64) -> Result<Vec<Split>> {
        let plan = self.current_plan()?;
        let (query, call) = (query_of(&plan)?, Call::new(&self.db, &self.interrupter));
        // Running it checks the values, and reads nothing yet of a scan.
        let mut rows = plan.run(call, &self.statement, values.into_params())?;
        let splits = query.split(call, &plan.catalog, split_bytes)?;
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

    /// Where the statement no longer fits the schema, its next run says why.
    fn latest_plan(&self) -> Guard<Arc<Plan>> {
        self.current_plan().unwrap_or_else(|_| self.plan.load())
    }

    /// The name and type of each bind marker, in order. A `?` is named after its column.
    pub fn markers(&self) -> Vec<Field> {
        self.latest_plan().markers.clone()
    }

    /// Whether a marker stands for the key of a row, or of a map's entry, that the statement writes. A
    /// binding that rounds such a value would make different keys one.
    pub fn writes_key(&self, marker: usize) -> bool {
        self.latest_plan().written_keys.contains(&marker)
    }

    /// The columns that a `SELECT` would give now. Empty for any other statement.
    pub fn columns(&self) -> Vec<Field> {
        match &self.latest_plan().work {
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

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("markers", &self.markers()).finish_non_exhaustive()
    }
}
