//! Names and types: how a table's keys and rows become the engine's bytes and numbered cells.

mod cells;
pub(crate) mod keys;
pub(crate) mod rows;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use cells::{Codec, Place, Stored};
use foldhash::fast::FixedState;
use hashbrown::HashMap;
use keys::KeyLayout;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::row::ColumnId;
use crate::value::Type;

/// The longest name of a table or a column.
const MAX_NAME_BYTES: usize = 65_535;
/// Holds every cell of a dynamic table, each under its name.
const DYNAMIC: ColumnId = ColumnId(1);
/// Up to here, comparing names beats hashing one.
const FEW_COLUMNS: usize = 6;

/// A column of a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    name: String,
    codec: Codec,
    descending: bool,
    id: ColumnId,
}

impl Column {
    pub(crate) fn of_key(name: &str, of: Type, descending: bool) -> Self {
        Self { name: name.to_owned(), codec: Codec::Plain(of), descending, id: ColumnId::MARKER }
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type. A column of nested Rust values is a blob, in MessagePack.
    #[inline]
    pub fn value_type(&self) -> Type {
        self.codec.value_type()
    }

    /// Whether it is a clustering column whose highest values come first.
    #[inline]
    pub fn is_descending(&self) -> bool {
        self.descending
    }

    pub(crate) fn codec(&self) -> Codec {
        self.codec
    }
}

/// A table's keys and columns, as of one moment.
// The order of the fields is part of the file format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(crate) keys: Arc<KeyLayout>,
    /// By rising id.
    columns: Vec<Column>,
    last_column: ColumnId,
    dynamic: bool,
    pub(crate) default_ttl: Option<Duration>,
    pub(crate) takes_timestamps: bool,
    #[serde(skip)]
    positions: HashMap<String, usize, FixedState>,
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
            positions: HashMap::default(),
        }
    }

    pub(crate) fn into_dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let malformed = |_| Error::new(ErrorKind::Corruption, "its schema is malformed");
        let mut schema: Self = postcard::from_bytes(bytes).map_err(malformed)?;
        schema.positions =
            schema.columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        Ok(schema)
    }

    pub(crate) fn to_bytes(&self) -> Result<Arc<[u8]>> {
        let bytes = postcard::to_stdvec(self);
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

    #[inline(always)]
    fn position_of(&self, name: &str) -> Option<usize> {
        match self.columns.len() {
            ..=FEW_COLUMNS => self.columns.iter().position(|column| column.name == name),
            _ => self.positions.get(name).copied(),
        }
    }

    #[inline(always)]
    fn column_with_id(&self, id: ColumnId) -> Option<&Column> {
        // Ids rise, and have no gaps unless a column was dropped.
        let likely = id.0.checked_sub(self.columns.first()?.id.0)?;
        self.columns.get(likely as usize).filter(|column| column.id == id).or_else(|| {
            let position = self.columns.binary_search_by_key(&id, |column| column.id);
            position.ok().map(|position| &self.columns[position])
        })
    }

    /// Adds a column whose name is free.
    pub(crate) fn add_column(&mut self, name: &str, codec: Codec) -> Result<()> {
        check_name("column", name)?;
        let id = self.last_column.0.checked_add(1);
        self.last_column = ColumnId(id.ok_or_else(|| Error::invalid("it has too many columns"))?);
        self.positions.insert(name.to_owned(), self.columns.len());
        let name = name.to_owned();
        self.columns.push(Column { name, codec, descending: false, id: self.last_column });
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
