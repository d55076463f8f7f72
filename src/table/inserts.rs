//! A bulk load's rows as lists of values, for columns that are named once.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{Load, Staging, Target};
use crate::error::{Error, Result};
use crate::row::{RowBuilder, Slot, WriteKind};
use crate::schema::keys::{EncodedKey, Picked};
use crate::schema::{Column, Place, Schema};
use crate::value::{Type, ValueRef};

/// Adds rows to a load as CQL's `INSERT` would, from [`Load::inserts`]. `None` deletes a cell, and the
/// columns that are not named keep theirs. It is the quickest way in for columns that are known only at
/// run time.
///
/// ```
/// use widerow::{Table, Type, ValueRef};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let prices: Table = db.table("prices").partition_key("item").column("item", Type::Text).open()?;
///
/// let mut load = prices.load()?;
/// let mut inserts = load.inserts(&["price", "item"])?;
/// inserts.add(&[Some(ValueRef::Int(3)), Some(ValueRef::Text("tea"))])?;
/// inserts.add(&[None, Some(ValueRef::Text("jam"))])?;
/// assert_eq!(load.commit()?.rows, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Inserts<'a> {
    load: &'a mut Load,
    layout: Layout,
}

/// Where each column lies among a row's values.
struct Layout {
    schema: Arc<Schema>,
    len: usize,
    partition: Vec<usize>,
    clustering: Vec<usize>,
    /// In the order of their slots, so that a row needs no sort.
    cells: Vec<(usize, Cell)>,
    statics: Vec<(usize, Cell)>,
    /// A row of counters is there only while it has one.
    marks_rows: bool,
}

enum Cell {
    Declared(Column),
    Dynamic(String),
}

impl Cell {
    #[inline]
    fn place(&self) -> Place<'_> {
        match self {
            Self::Declared(column) => Place::Declared(column),
            Self::Dynamic(name) => Place::Dynamic(name),
        }
    }
}

impl Load {
    /// Begins to add rows that have these columns, among which are all of the key's.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if a column of the key is left out, or a
    /// name is given twice or is not the table's.
    pub fn inserts(&mut self, columns: &[&str]) -> Result<Inserts<'_>> {
        let entry = &self.table.binding.entry;
        let layout = Layout::new(entry.schema.load_full(), columns);
        Ok(Inserts { layout: layout.map_err(|error| entry.with_table(error))?, load: self })
    }
}

impl Inserts<'_> {
    /// Adds a row, with one value for each column. One that has only its partition key and static columns
    /// sets those.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) for a wrong number or type of values.
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a `None` in the key, or for a partition key
    /// that is empty in a table made by CQL. The row is left out, and the load can still be used.
    #[inline]
    pub fn add(&mut self, values: &[Option<ValueRef<'_>>]) -> Result<()> {
        self.load.add(|staging, target| self.layout.stage(staging, target, values))
    }
}

impl fmt::Debug for Inserts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inserts").field(&self.load.table.name()).finish()
    }
}

impl Layout {
    fn new(schema: Arc<Schema>, names: &[&str]) -> Result<Self> {
        let mut places = HashMap::new();
        for (at, name) in names.iter().enumerate() {
            if places.insert(*name, at).is_some() {
                return Err(Error::mismatch(format_args!("{name} is given twice")));
            }
        }
        let mut places_of = |key: &[Column]| -> Result<Vec<usize>> {
            let missing = |name| Error::mismatch(format_args!("its key {name} is not given"));
            let names = key.iter().map(Column::name);
            names.map(|name| places.remove(name).ok_or_else(|| missing(name))).collect()
        };
        let partition = places_of(schema.partition_key())?;
        let clustering = places_of(schema.clustering_key())?;
        let mut all = Vec::new();
        for (at, name) in names.iter().enumerate().filter(|(_, name)| places.contains_key(*name)) {
            all.push(match schema.place(name)? {
                Place::Declared(column) => (at, Cell::Declared(column.clone())),
                Place::Dynamic(name) => (at, Cell::Dynamic(name.to_owned())),
            });
        }
        all.sort_by(|(_, a), (_, b)| a.place().slot().cmp(&b.place().slot()));
        let (statics, cells) = all.into_iter().partition(|(_, cell)| cell.place().is_static());
        let is_counter = |column: &Column| *column.value_type() == Type::Counter;
        let marks_rows = schema.columns().is_empty() || !schema.columns().iter().all(is_counter);
        Ok(Self { schema, len: names.len(), partition, clustering, cells, statics, marks_rows })
    }

    #[inline]
    fn stage(
        &self,
        staging: &mut Staging,
        target: Target<'_>,
        values: &[Option<ValueRef<'_>>],
    ) -> Result<()> {
        if values.len() != self.len {
            let (given, wanted) = (values.len(), self.len);
            return Err(Error::mismatch(format_args!("{given} values for {wanted} columns")));
        }
        let (keys, mut key) = (&target.binding.entry.keys, EncodedKey::default());
        let partition = key_of(&self.partition, &keys.partition, values)?;
        keys.encode_partition(&partition, &mut key)?;
        if keys.token_order && keys.is_empty_partition(&key) {
            let name = keys.partition[0].name();
            return Err(Error::invalid(format_args!("its partition key {name} cannot be empty")));
        }
        let how = (WriteKind::Update, target.timing(&self.schema)?);
        if !self.statics.is_empty() {
            let fill = |out: &mut RowBuilder<'_>| write(&self.statics, values, out);
            staging.write_row(target, &key.to_static(), how, fill)?;
            let mut of_row = self.clustering.iter().chain(self.cells.iter().map(|(at, _)| at));
            if of_row.all(|&at| values[at].is_none()) {
                return Ok(());
            }
        }
        let clustering = key_of(&self.clustering, &keys.clustering, values)?;
        keys.encode_clustering(&clustering, &mut key)?;
        staging.write_row(target, &key, how, |out| {
            if self.marks_rows {
                out.set(Slot::MARKER, Some(&[]));
            }
            write(&self.cells, values, out)
        })
    }
}

#[inline]
fn key_of<'a>(
    places: &'a [usize],
    columns: &[Column],
    values: &'a [Option<ValueRef<'a>>],
) -> Result<Picked<'a>> {
    match places.iter().zip(columns).find(|&(&at, _)| values[at].is_none()) {
        Some((_, null)) => {
            Err(Error::invalid(format_args!("its key {} cannot be null", null.name())))
        }
        None => Ok(Picked(places, values)),
    }
}

#[inline]
fn write(
    cells: &[(usize, Cell)],
    values: &[Option<ValueRef<'_>>],
    out: &mut RowBuilder<'_>,
) -> Result<()> {
    for (at, cell) in cells {
        let (place, value) = (cell.place(), &values[*at]);
        // Spelled out for the commonest types, so that each is compiled with its width.
        match *value {
            Some(ValueRef::Int(number)) => place.write_plainly(ValueRef::Int(number), out)?,
            Some(ValueRef::BigInt(number)) => place.write_plainly(ValueRef::BigInt(number), out)?,
            Some(ValueRef::Double(number)) => place.write_plainly(ValueRef::Double(number), out)?,
            Some(ValueRef::Text(text)) => place.write_plainly(ValueRef::Text(text), out)?,
            _ => place.write_or_delete(*value, out)?,
        }
    }
    Ok(())
}
