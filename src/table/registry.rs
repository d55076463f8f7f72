//! An open database as all its handles share it: the engine, and its tables by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::engine::{Engine, Tree, Workers};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::schema::keys::KeyLayout;
use crate::threading::Mutex;

/// Dropping it closes the database.
pub(crate) struct Registry {
    pub engine: Arc<Engine>,
    /// Held through each change of a table's definition.
    pub tables: Mutex<BTreeMap<String, Arc<Entry>>>,
    workers: Mutex<Workers>,
}

/// A table, whatever Rust types it is used with.
pub(crate) struct Entry {
    pub tree: Arc<Tree>,
    pub keys: Arc<KeyLayout>,
    /// A reader loads it after finding its rows, so that it knows every column in them.
    pub schema: ArcSwap<Schema>,
}

impl Entry {
    pub fn new(tree: Arc<Tree>, schema: Schema) -> Arc<Self> {
        Arc::new(Self { tree, keys: schema.keys.clone(), schema: ArcSwap::from_pointee(schema) })
    }

    /// Names the table in an error that does not name a file.
    #[cold]
    pub fn blame(&self, error: Error) -> Error {
        blame(&self.tree.name, error)
    }
}

pub(super) fn blame(table: &str, error: Error) -> Error {
    use ErrorKind::{ConditionFailed, InvalidInput, SchemaMismatch, TooLarge};
    match error.kind() {
        InvalidInput | TooLarge | SchemaMismatch | ConditionFailed => {
            error.within(format_args!("table {table}"))
        }
        _ => error,
    }
}

pub(super) fn no_such_table(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format_args!("there is no table {name}"))
}

impl Registry {
    pub fn start(engine: Engine) -> Result<Self> {
        let mut tables = BTreeMap::new();
        for tree in engine.trees() {
            let schema = Schema::from_bytes(&engine.definition(&tree)?.schema)
                .map_err(|error| error.within(format_args!("table {}", tree.name)))?;
            tables.insert(tree.name.clone(), Entry::new(tree, schema));
        }
        let registry = Self {
            engine: Arc::new(engine),
            tables: Mutex::new(tables),
            workers: Mutex::default(),
        };
        registry.workers.lock().start(&registry.engine)?;
        Ok(registry)
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.tables.lock().values().cloned().collect()
    }

    pub fn drop_table(&self, name: &str) -> Result<()> {
        let mut tables = self.tables.lock();
        self.engine.check_open()?;
        self.engine.drop_table(&tables.get(name).ok_or_else(|| no_such_table(name))?.tree)?;
        tables.remove(name);
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        self.engine.close(&mut self.workers.lock())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Nothing is lost by a failure: the next open replays the log.
        _ = self.close();
    }
}
