//! Opens a table: creates it, or checks it and brings its columns and settings up to date.

use std::sync::Arc;
use std::time::Duration;

use super::Tables;
use super::definition::{Columns, RustTypes, check_can_put};
use super::registry::{no_such_table, with_table};
use super::{Binding, Entry, FOREVER, Reader, Registry, Table, Using};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::keys::Key;
use crate::schema::rows::{RowType, Shape};
use crate::schema::{Schema, check_name};
use crate::storage::Definition;
use crate::storage::Filter;
use crate::storage::{Compression, Settings};
use crate::storage::{Leveled, Strategy, spec_of};
use crate::value::Type;

/// Such a row would have a block to itself anyway.
const DEFAULT_APART_BYTES: u32 = 4096;

/// Describes a table, from [`Db::table`](crate::Db::table).
///
/// For a table that exists, keys must match, new columns are added without a rewrite, the settings
/// given here replace the stored ones, and all others stay. In a read-only database only the keys and
/// types are checked, and nothing is changed.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// use widerow::{Table, Type, compaction::SizeTiered};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reading { temperature: f64, note: Option<String> }
///
/// let readings: Table<(String, i32), i64, Reading> = db
///     .table("readings")
///     .partition_key("sensor")
///     .partition_key("day")
///     .clustering_key_desc("at")
///     .compaction(SizeTiered::default())
///     .open()?;
///
/// // The same table, untyped, and with one more column.
/// let untyped: Table = db.table("readings").column("humidity", Type::Double).open()?;
/// assert_eq!(untyped.schema().columns().len(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a table is not opened until `open` or `create`"]
pub struct TableBuilder<'a> {
    registry: &'a Arc<Registry>,
    name: String,
    columns: Columns,
    default_ttl: Option<Duration>,
    grace: Option<Duration>,
    strategy: Option<Arc<dyn Strategy>>,
    compression: Option<Compression>,
    filter: Option<Filter>,
    apart_bytes: Option<Option<u32>>,
}

impl<'a> TableBuilder<'a> {
    pub(crate) fn new(registry: &'a Arc<Registry>, name: &str) -> Self {
        let (columns, default_ttl, grace, strategy, compression, filter, apart_bytes) =
            Default::default();
        Self {
            registry,
            name: name.to_owned(),
            columns,
            default_ttl,
            grace,
            strategy,
            compression,
            filter,
            apart_bytes,
        }
    }

    /// Names the next column of the partition key. A new table needs at least one.
    pub fn partition_key(mut self, name: &str) -> Self {
        self.columns.partition.push((name.to_owned(), false));
        self
    }

    /// Names the next column of the clustering key, whose lowest values come first.
    pub fn clustering_key(mut self, name: &str) -> Self {
        self.columns.clustering.push((name.to_owned(), false));
        self
    }

    /// Names the next column of the clustering key, whose highest values come first.
    pub fn clustering_key_desc(mut self, name: &str) -> Self {
        self.columns.clustering.push((name.to_owned(), true));
        self
    }

    /// Declares a column, or gives the type of a key column. Needed only for what the Rust types do
    /// not say.
    pub fn column(mut self, name: &str, of: Type) -> Self {
        self.columns.declared.push((name.to_owned(), of));
        self
    }

    /// Makes a new table accept only declared columns.
    ///
    /// Otherwise a table of [`Row`](crate::Row)s or maps that declares none is dynamic: each row may
    /// have cells of any name and type.
    pub fn fixed_columns(mut self) -> Self {
        self.columns.fixed = true;
        self
    }

    /// Orders a new table's partitions by their Murmur3 tokens, as Cassandra does, and not by key.
    pub fn token_order(mut self) -> Self {
        self.columns.token_order = true;
        self
    }

    /// Lets writes from now on expire after `ttl`, unless they have their own. [`FOREVER`](crate::FOREVER) or zero
    /// takes the default away.
    pub fn default_ttl(self, ttl: Duration) -> Self {
        Self { default_ttl: Some(ttl), ..self }
    }

    /// Allows [`Table::using_timestamp`]. Deletes and expired cells are then remembered for `grace`,
    /// so that they also hide older writes that arrive that late.
    pub fn caller_timestamps(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// How the table's files are merged. A new table's default is [`Leveled`].
    pub fn compaction(self, strategy: impl Strategy) -> Self {
        Self { strategy: Some(Arc::new(strategy)), ..self }
    }

    #[cfg(feature = "lab")]
    pub(crate) fn shared_compaction(self, strategy: Arc<dyn Strategy>) -> Self {
        Self { strategy: Some(strategy), ..self }
    }

    /// Which files are compressed from now on.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// The bloom filter of the files that are written from now on.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// The size in bytes from which a row is kept apart from now on, or `None` for never. A new
    /// table's default is 4,096.
    ///
    /// Such a row is written once, to a blob file, and compactions copy only a small blob reference for it. A
    /// read costs one more lookup, and dead rows stay until they are half of their file.
    pub fn rows_apart(self, from_bytes: Option<u32>) -> Self {
        Self { apart_bytes: Some(from_bytes), ..self }
    }

    /// Opens the table, and creates it if it is missing and a partition key was named.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::SchemaMismatch`] if the keys or types differ from the table's, or the row type cannot
    /// read back what it writes.
    /// [`ErrorKind::NotFound`] if there is no such table, and no key to create it with or the
    /// database is read-only.
    pub fn open<P: Key, C: Key, R: RowType>(self) -> Result<Table<P, C, R>> {
        self.finish(IfExists::Open)
    }

    /// As [`open`](Self::open), but fails with [`ErrorKind::AlreadyExists`] if the table exists.
    pub fn create<P: Key, C: Key, R: RowType>(self) -> Result<Table<P, C, R>> {
        self.finish(IfExists::Fail)
    }

    fn finish<P: Key, C: Key, R: RowType>(self, if_exists: IfExists) -> Result<Table<P, C, R>> {
        let types = RustTypes { partition: P::TYPES, clustering: C::TYPES, row: R::shape() };
        let (entry, shape) =
            self.bind(&types, if_exists).map_err(|error| with_table(&self.name, error))?;
        let binding = Arc::new(Binding { registry: self.registry.clone(), entry, shape });
        Ok(Table { reader: Reader::new(binding), using: Using::default() })
    }

    fn bind(&self, types: &RustTypes, if_exists: IfExists) -> Result<(Arc<Entry>, Shape)> {
        let store = &self.registry.store;
        store.check_open()?;
        if let Some(Filter::Blocked(0) | Filter::Classic(0)) = self.filter {
            return Err(Error::invalid(
                "a filter needs at least one bit for each key; or use Filter::None",
            ));
        }
        // The build of an index holds the lock for as long as it takes, and most opens change nothing.
        if let Some(entry) = self.registry.published.load().tables.get(&self.name)
            && if_exists == IfExists::Open
            && !entry.is_derived()
            && let Ok((shape, None)) = self.changes_to(entry, types)
        {
            return Ok((entry.clone(), shape));
        }
        let mut tables = self.registry.lock_schema();
        store.check_open()?;
        if let Some(entry) = tables.get(&self.name) {
            if entry.is_derived() {
                return Err(Error::invalid("it is an index or a view, which only CQL can read"));
            }
            return match if_exists {
                IfExists::Open => Ok((entry.clone(), self.alter(&tables, entry, types)?)),
                IfExists::Fail => Err(Error::new(
                    ErrorKind::AlreadyExists,
                    format_args!("table {} exists already", self.name),
                )),
            };
        }
        let names_no_key = self.columns.partition.is_empty() && self.columns.clustering.is_empty();
        if if_exists == IfExists::Open && (names_no_key || store.config().read_only) {
            return Err(no_such_table(&self.name));
        }
        check_name("table", &self.name)?;
        let (schema, shape) =
            self.columns.extend(Arc::new(self.columns.new_schema(types)?), types)?;
        check_can_put(&schema, &shape)?;
        let schema = Arc::unwrap_or_clone(self.with_times(schema));
        let definition = self.applied_to(default_definition());
        let entry = self.registry.create(&mut tables, &self.name, schema, definition)?;
        Ok((entry, shape))
    }

    fn alter(&self, tables: &Tables, entry: &Arc<Entry>, types: &RustTypes) -> Result<Shape> {
        let (shape, schema) = self.changes_to(entry, types)?;
        if let Some(schema) = schema {
            let definition = self.applied_to(self.registry.store.definition(&entry.tree)?);
            let altered = (entry.clone(), Arc::unwrap_or_clone(schema), definition);
            self.registry.alter(tables, vec![altered], None)?;
        }
        Ok(shape)
    }

    /// With the table's next schema, if that or its settings may have to change.
    fn changes_to(&self, entry: &Entry, types: &RustTypes) -> Result<(Shape, Option<Arc<Schema>>)> {
        let (store, before) = (&self.registry.store, entry.schema.load_full());
        self.columns.check_keys(&before, types)?;
        let (schema, shape) = self.columns.extend(before.clone(), types)?;
        // Settings concern only writes, and a column that the table lacks reads as absent.
        if store.config().read_only {
            return Ok((shape, None));
        }
        check_can_put(&schema, &shape)?;
        let schema = self.with_times(schema);
        let has_settings = self.grace.is_some()
            || self.strategy.is_some()
            || self.compression.is_some()
            || self.filter.is_some()
            || self.apart_bytes.is_some();
        Ok((shape, (has_settings || !Arc::ptr_eq(&schema, &before)).then_some(schema)))
    }

    fn with_times(&self, mut schema: Arc<Schema>) -> Arc<Schema> {
        if let Some(ttl) = self.default_ttl {
            Arc::make_mut(&mut schema).default_ttl =
                Some(ttl).filter(|&ttl| !ttl.is_zero() && ttl != FOREVER);
        }
        if self.grace.is_some() {
            Arc::make_mut(&mut schema).takes_timestamps = true;
        }
        schema
    }

    fn applied_to(&self, Definition { schema, settings, strategy }: Definition) -> Definition {
        let settings = Settings {
            strategy: self.strategy.as_deref().map_or(settings.strategy, spec_of),
            compression: self.compression.unwrap_or(settings.compression),
            filter: self.filter.unwrap_or(settings.filter),
            apart_bytes: self.apart_bytes.unwrap_or(settings.apart_bytes),
            grace: self.grace.or(settings.grace),
            dropped_columns: settings.dropped_columns,
        };
        Definition { schema, settings, strategy: self.strategy.clone().or(strategy) }
    }
}

/// A new table's settings, as yet without its schema.
pub(crate) fn default_definition() -> Definition {
    let strategy = Arc::new(Leveled::default());
    let settings = Settings {
        strategy: spec_of(&*strategy),
        apart_bytes: Some(DEFAULT_APART_BYTES),
        ..Settings::default()
    };
    Definition { schema: Arc::default(), settings, strategy: Some(strategy) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum IfExists {
    Open,
    Fail,
}

impl std::fmt::Debug for TableBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TableBuilder").field(&self.name).finish()
    }
}
