//! An open database. Whatever may wait or read is done without the GIL.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, RwLock};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use quick_cache::sync::Cache;
use widerow::cql::{Param, Prepared, Session};
use widerow::{Clock, Db, Durability, Options};

use crate::arrow::{DEFAULT_SCALE, Incoming, Uuids, holds_decimals};
use crate::errors::{Result, invalid};
use crate::fit::{has_timestamps_as_keys, too_precise};
use crate::load::{self, Key};
use crate::objects::params_of;
use crate::partitioner::Partitioner;
use crate::process::OfProcess;
use crate::rows::{Rows, Scales};

const PREPARED_STATEMENTS: usize = 256;

#[pyclass(frozen, module = "widerow._native")]
pub struct Database(OfProcess<Open>);

struct Open {
    db: Db,
    /// Each statement runs in a clone, so that threads do not wait for each other.
    session: Mutex<Session>,
    /// Shared by all statements and loads, so that a failed load can tell that nobody uses its new table.
    writers: RwLock<()>,
    /// By keyspace and text.
    prepared: Cache<(String, String), Arc<Prepared>>,
}

struct StoppedClock(SystemTime);

impl Clock for StoppedClock {
    fn now(&self) -> SystemTime {
        self.0
    }
}

impl Open {
    fn session(&self) -> Session {
        self.session.lock().clone()
    }

    /// The statement, which is prepared once, and the values for its markers.
    fn bind(&self, cql: &str, values: &Bound<'_, PyAny>) -> Result<(Arc<Prepared>, Vec<Param>)> {
        let session = self.session();
        let key = (session.keyspace().to_owned(), cql.to_owned());
        let prepare = || session.prepare(cql).map(Arc::new);
        let statement = self.prepared.get_or_insert_with(&key, prepare)?;
        let markers = statement.markers();
        let params = params_of(values, &markers, |at| {
            let is_element =
                has_timestamps_as_keys(markers[at].value_type()) && statement.columns().is_empty();
            match is_element || statement.writes_key(at) {
                true => Err(too_precise(markers[at].name())),
                false => Ok(()),
            }
        })?;
        Ok((statement, params))
    }

    fn execute(&self, cql: &str) -> widerow::Result<widerow::cql::Rows> {
        let (mut session, _writing) = (self.session(), self.writers.read());
        let (keyspace, rows) = (session.keyspace().to_owned(), session.execute(cql)?);
        if session.keyspace() != keyspace {
            *self.session.lock() = session;
        }
        Ok(rows)
    }
}

impl Database {
    fn work<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Open) -> widerow::Result<T> + Send,
    ) -> Result<T> {
        let open = self.0.get()?;
        Ok(py.detach(|| work(open))?)
    }

    /// A query's rows once more. A conditional write gives a row too, and must not be repeated.
    fn twin(
        &self,
        py: Python<'_>,
        cql: &str,
        values: Option<&Bound<'_, PyAny>>,
    ) -> Option<widerow::cql::Rows> {
        let none = PyTuple::empty(py);
        let (statement, params) = self.0.get().ok()?.bind(cql, values.unwrap_or(&none)).ok()?;
        let is_query = !statement.columns().is_empty();
        is_query.then(|| py.detach(|| statement.execute(params)).ok())?
    }
}

impl From<Db> for Database {
    fn from(db: Db) -> Self {
        let session = Mutex::new(db.session());
        Self(OfProcess::new(Open {
            db,
            session,
            writers: RwLock::default(),
            prepared: Cache::new(PREPARED_STATEMENTS),
        }))
    }
}

impl Database {
    pub fn db(&self) -> widerow::Result<&Db> {
        Ok(&self.0.get()?.db)
    }
}

pub fn durability_named(name: &str) -> widerow::Result<Durability> {
    match name {
        "process" => Ok(Durability::Process),
        "sync" => Ok(Durability::Sync),
        other => Err(invalid(format_args!("durability is 'process' or 'sync', not {other:?}"))),
    }
}

#[pymethods]
impl Database {
    #[new]
    #[pyo3(signature = (path, *, read_only, create_if_missing = false, durability = "process", memory_budget = None, stopped_at = None))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        read_only: bool,
        create_if_missing: bool,
        durability: &str,
        memory_budget: Option<usize>,
        stopped_at: Option<u64>,
    ) -> Result<Self> {
        // A sector that fails must raise an error, and not end the interpreter with a signal.
        let mut options = Options::new()
            .mapped_reads(false)
            .read_only(read_only)
            .create_if_missing(create_if_missing)
            .durability(durability_named(durability)?);
        if let Some(bytes) = memory_budget {
            options = options.memory_budget(bytes);
        }
        if let Some(millis) = stopped_at {
            options = options.clock(Arc::new(StoppedClock(
                SystemTime::UNIX_EPOCH + Duration::from_millis(millis),
            )));
        }
        Ok(py.detach(|| options.open(path))?.into())
    }

    fn execute(
        &self,
        py: Python<'_>,
        cql: &str,
        values: Option<&Bound<'_, PyAny>>,
    ) -> Result<Rows> {
        let values = values.filter(|values| !values.is_empty().unwrap_or(false));
        let rows = match values {
            None => self.work(py, |open| open.execute(cql))?,
            Some(values) => {
                let (statement, params) = self.0.get()?.bind(cql, values)?;
                self.work(py, |open| {
                    let _writing = open.writers.read();
                    statement.execute(params)
                })?
            }
        };
        let mut columns = rows.columns().into_iter().flatten();
        let scales = match columns.any(|column| holds_decimals(column.value_type())) {
            true => Scales::sought_in(self.twin(py, cql, values)),
            false => Scales::Given(Vec::new()),
        };
        Ok(Rows::new(rows, Uuids::Native, scales))
    }

    fn load(
        &self,
        table: &str,
        data: &Bound<'_, PyAny>,
        partition: Vec<String>,
        clustering: Vec<String>,
    ) -> Result<(u64, u64)> {
        let (open, batches) = (self.0.get()?, Incoming::of(data)?);
        let loaded = data.py().detach(|| {
            load::run(open.session(), &open.writers, table, &Key { partition, clustering }, batches)
        })?;
        Ok((loaded.rows, loaded.overwrites))
    }

    fn sync(&self, py: Python<'_>) -> Result<()> {
        self.work(py, |open| open.db.sync())
    }

    fn compact(&self, py: Python<'_>) -> Result<()> {
        self.work(py, |open| open.db.compact())
    }

    fn backup(&self, py: Python<'_>, destination: PathBuf) -> Result<()> {
        self.work(py, |open| open.db.backup(destination).map(drop))
    }

    /// In a forked child it does nothing, so that a `with` block can end there.
    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.get().map_or(Ok(()), |_| self.work(py, |open| open.db.close()))
    }

    fn partitioner(&self, table: &str, shards: NonZeroU32) -> Result<Partitioner> {
        Ok(Partitioner { schema: self.0.get()?.session().table(table)?.schema(), shards })
    }

    fn split(
        &self,
        py: Python<'_>,
        cql: &str,
        values: &Bound<'_, PyAny>,
        split_bytes: u64,
    ) -> Result<Vec<Vec<u8>>> {
        let (statement, params) = self.0.get()?.bind(cql, values)?;
        let splits = py.detach(|| statement.split(params, split_bytes))?;
        splits.iter().map(|split| Ok(postcard::to_stdvec(split).map_err(invalid)?)).collect()
    }

    fn execute_for_spark(
        &self,
        py: Python<'_>,
        cql: &str,
        values: &Bound<'_, PyAny>,
        split: Option<&[u8]>,
        scales: HashMap<String, i8>,
    ) -> Result<Rows> {
        let (prepared, params) = self.0.get()?.bind(cql, values)?;
        let rows = py.detach(|| match split {
            Some(split) => {
                prepared.execute_in(&postcard::from_bytes(split).map_err(invalid)?, params)
            }
            None => prepared.execute(params),
        })?;
        let columns = rows.columns().into_iter().flatten();
        let scales = columns.map(|column| *scales.get(column.name()).unwrap_or(&DEFAULT_SCALE));
        let scales = Scales::Given(scales.collect());
        Ok(Rows::new(rows, Uuids::AsText, scales))
    }
}
