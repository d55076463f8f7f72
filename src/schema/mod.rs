//! Names and types: how a table's keys and rows become the engine's bytes and numbered cells.

mod cells;
mod column;
mod column_stats;
pub(crate) mod derivation;
pub(crate) mod dropped;
pub(crate) mod elements;
pub(crate) mod keys;
pub(crate) mod projection;
pub(crate) mod rows;
pub(crate) mod view_row;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use cells::{Codec, Place, Stored};
pub use column::Column;
pub(crate) use column::Role;
#[cfg(feature = "cql")]
pub(crate) use column::mismatch;
use derivation::{Derivation, Source};
use dropped::DropTime;
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use keys::{AsKey, KeyLayout};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::row::ColumnId;
use crate::value::Value;

/// The longest name of a table or a column.
const MAX_NAME_BYTES: usize = 65_535;
/// Holds every cell of a dynamic table, each under its name.
pub(crate) const DYNAMIC: ColumnId = ColumnId(1);
/// Up to here, comparing names beats hashing one.
const FEW_COLUMNS: usize = 6;

/// A table's keys and columns, as of one moment.
// The order of the fields is part of the file format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(crate) keys: Arc<KeyLayout>,
    /// By rising id.
    pub(crate) columns: Vec<Column>,
    pub(crate) last_column: ColumnId,
    dynamic: bool,
    pub(crate) default_ttl: Option<Duration>,
    pub(crate) takes_timestamps: bool,
    /// `None` for the default one. Otherwise the table's name begins with this and a point.
    pub(crate) keyspace: Option<String>,
    /// Those that CQL was given, for `DESCRIBE`.
    pub(crate) options: BTreeMap<String, Setting>,
    /// The names and types of dropped columns, since Cassandra lets one come back only as it was.
    pub(crate) dropped: Vec<Column>,
    pub(crate) derivation: Option<Derivation>,
    /// By name. They are stored after the rest, where format 1 has nothing.
    #[serde(skip)]
    drop_times: BTreeMap<String, DropTime>,
    #[serde(skip)]
    positions: HashMap<String, usize, FixedState>,
}

/// The value of a CQL option.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Setting {
    Single(String),
    Map(BTreeMap<String, String>),
}

impl Schema {
    pub(crate) fn new(keys: KeyLayout) -> Self {
        Self {
            keys: Arc::new(keys),
            columns: Vec::new(),
            last_column: DYNAMIC,
            dynamic: false,
            default_ttl: None,
            takes_timestamps: false,
            keyspace: None,
            options: BTreeMap::new(),
            dropped: Vec::new(),
            derivation: None,
            drop_times: BTreeMap::new(),
            positions: HashMap::default(),
        }
    }

    pub(crate) fn into_dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    #[cfg(feature = "cql")]
    pub(crate) fn without_dynamic_columns(&self) -> Self {
        Self { dynamic: false, ..self.clone() }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let malformed = |_| Error::new(ErrorKind::Corruption, "its schema is malformed");
        let (mut schema, rest) = postcard::take_from_bytes::<Self>(bytes).map_err(malformed)?;
        if !rest.is_empty() {
            schema.drop_times = postcard::from_bytes(rest).map_err(malformed)?;
        }
        schema.index_columns();
        Ok(schema)
    }

    /// To be called after a change to `columns`.
    pub(crate) fn index_columns(&mut self) {
        self.positions = self.columns.iter().map(|column| column.name.clone()).zip(0..).collect();
    }

    pub(crate) fn to_bytes(&self) -> Result<Arc<[u8]>> {
        let bytes = match self.drop_times.is_empty() {
            true => postcard::to_stdvec(self),
            false => postcard::to_stdvec(&(self, &self.drop_times)),
        };
        Ok(bytes.map_err(|cause| Error::new(ErrorKind::Internal, cause))?.into())
    }

    /// The columns that pick a partition.
    pub fn partition_key(&self) -> &[Column] {
        &self.keys.partition
    }

    /// The columns that order the rows of a partition.
    pub fn clustering_key(&self) -> &[Column] {
        &self.keys.clustering
    }

    /// The columns outside the key, oldest first. A dynamic table has none.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column of this name, in the key or outside it.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.keys.column(name).or_else(|| Some(&self.columns[self.position_of(name)?]))
    }

    /// Whether each row has columns of its own, of any name and type.
    pub fn is_dynamic(&self) -> bool {
        self.dynamic
    }

    /// The CQL keyspace, unless that is `main`. The table's name then starts with it and a dot.
    pub fn keyspace(&self) -> Option<&str> {
        self.keyspace.as_deref()
    }

    /// A partition key's token, as Cassandra's `Murmur3Partitioner` and CQL's `token` give it. Tokens
    /// spread evenly, so ranges of them make shards.
    pub fn token(&self, partition: impl AsKey<Vec<Value>>) -> Result<i64> {
        self.keys.token(&partition)
    }

    pub(crate) fn has_statics(&self) -> bool {
        self.columns.iter().any(Column::is_static)
    }

    #[cfg(feature = "cql")]
    pub(crate) fn holds_counters(&self) -> bool {
        self.columns.iter().any(|column| *column.value_type() == crate::value::Type::Counter)
    }

    /// Whether static rows may be stored, even if their columns have been dropped.
    pub(crate) fn may_have_static_rows(&self) -> bool {
        self.has_statics() || self.dropped.iter().any(Column::is_static)
    }

    /// Whether a cell of this column counts, as one of a dropped column does not.
    #[inline]
    pub(crate) fn knows(&self, id: ColumnId) -> bool {
        id <= DYNAMIC || self.column_with_id(id).is_some()
    }

    pub(crate) fn column_at(&self, source: Source) -> Option<&Column> {
        match source {
            Source::Partition(at) => self.keys.partition.get(at),
            Source::Clustering(at) => self.keys.clustering.get(at),
            Source::Cell(id) => self.column_with_id(id),
        }
    }

    #[inline(always)]
    fn position_of(&self, name: &str) -> Option<usize> {
        match self.columns.len() {
            ..=FEW_COLUMNS => self.columns.iter().position(|column| column.name == name),
            _ => self.positions.get(name).copied(),
        }
    }

    #[inline(always)]
    pub(crate) fn column_with_id(&self, id: ColumnId) -> Option<&Column> {
        // Ids rise, and have no gaps unless a column was dropped.
        let likely = id.0.checked_sub(self.columns.first()?.id.0)?;
        self.columns.get(likely as usize).filter(|column| column.id == id).or_else(|| {
            let position = self.columns.binary_search_by_key(&id, |column| column.id);
            position.ok().map(|position| &self.columns[position])
        })
    }

    /// Adds a column whose name is free.
    pub(crate) fn add_column(&mut self, name: &str, codec: Codec, role: Role) -> Result<()> {
        check_name("column", name)?;
        let id = self.last_column.0.checked_add(1);
        self.last_column = ColumnId(id.ok_or_else(|| Error::invalid("it has too many columns"))?);
        self.positions.insert(name.to_owned(), self.columns.len());
        let name = name.to_owned();
        self.columns.push(Column { name, codec, role, id: self.last_column });
        Ok(())
    }
}

pub(crate) fn check_name(of: &str, name: &str) -> Result<()> {
    match name.len() {
        0 => Err(Error::invalid(format_args!("a {of} needs a name"))),
        1..=MAX_NAME_BYTES => Ok(()),
        len => Err(Error::too_large(&format!("a {of} name"), len, MAX_NAME_BYTES)),
    }
}
