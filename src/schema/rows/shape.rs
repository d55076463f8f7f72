//! How one Rust type lies in one table.

use std::collections::BTreeSet;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::flattened::{Entries, entries_of};
use super::form::Packed;
use crate::error::{Error, Result};
use crate::row::{Cell, ColumnId, LiveRow, Slot};
use crate::schema::derivation::Source;
use crate::schema::projection::Wanted;
use crate::schema::{Codec, Column, Place, Schema, Stored};

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub kind: Kind,
    /// The table's last column, if the type writes all columns up to it.
    pub covers_up_to: Option<ColumnId>,
    /// The names that the type writes and does not read.
    pub unread: BTreeSet<String>,
    /// Why some of its values would not read back as they were put.
    pub flaw: Option<String>,
    /// Whether each put must be decoded again, since samples could not show that it will decode.
    pub(super) reads_back: bool,
    pub(super) check_cell: CheckCell,
    pub(super) repack: Repack,
}

pub(super) type CheckCell = fn(&Shape, &str, Stored<'_>) -> Result<()>;
/// Reads a value from entries, and writes it again.
pub(super) type Repack = fn(&Entries<'_>) -> Result<Packed>;

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Unit,
    /// The whole value is the cell of this name.
    Single {
        column: String,
        codec: Codec,
        is_option: bool,
    },
    Struct(Struct),
    /// A struct with `flatten`. Serde tells its names only as it writes them.
    Flattened,
    /// It shows every cell of a row.
    Map {
        takes_none: bool,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct Struct {
    pub fields: Vec<Field>,
    positions: HashMap<&'static str, usize, FixedState>,
    /// Whether serde cannot be handed a row's cells just as they come.
    pub(super) picks_cells: bool,
    /// Whether serde's derive reads it, which takes the fields as a sequence too.
    pub(super) is_derived: bool,
    /// Whether it is derived, and each field is bound to a later column than the one before.
    pub(super) is_in_column_order: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    /// The name that it is written under, and then its aliases.
    pub names: Vec<&'static str>,
    /// The one of them that is its column.
    pub column: &'static str,
    pub codec: Codec,
    pub is_written: bool,
    pub(super) takes_none: bool,
    pub(super) takes_any: bool,
    pub(super) when_absent: WhenAbsent,
    /// An enum may write a variant that it does not read, so each of its texts is decoded again.
    pub(super) reads_back: bool,
    /// The position and the number of its column when the table was opened, if that has one cell in each row.
    pub(super) bound_to: Option<(usize, ColumnId)>,
}

/// What serde makes of a field that a row has no cell for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WhenAbsent {
    None,
    Default,
    Error,
    Unknown,
}

impl Field {
    pub(super) fn new(name: &'static str, codec: Codec, takes_none: bool) -> Self {
        let (names, when_absent) = (vec![name], WhenAbsent::Unknown);
        Self {
            names,
            column: name,
            codec,
            is_written: true,
            takes_none,
            takes_any: false,
            when_absent,
            reads_back: false,
            bound_to: None,
        }
    }

    /// The column that it is bound to, unless a change of schema has moved that.
    #[inline(always)]
    pub(super) fn column_in<'s>(&self, schema: &'s Schema) -> Option<&'s Column> {
        let (position, id) = self.bound_to?;
        schema.columns.get(position).filter(|column| column.id == id)
    }

    /// Whether its `None` needs a [null](null_slot) to be told from an absent cell.
    #[inline]
    pub(super) fn stores_null(&self) -> bool {
        self.takes_none && matches!(self.when_absent, WhenAbsent::Default | WhenAbsent::Unknown)
    }
}

impl Struct {
    pub(super) fn new(fields: Vec<Field>, denies_unknown: bool, is_derived: bool) -> Self {
        let names = fields
            .iter()
            .enumerate()
            .flat_map(|(at, field)| field.names.iter().map(move |&name| (name, at)));
        let picks_cells = denies_unknown || fields.iter().any(|field| field.names.len() > 1);
        Self {
            positions: names.collect(),
            fields,
            picks_cells,
            is_derived,
            is_in_column_order: false,
        }
    }

    #[inline]
    pub(super) fn position_of(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }
}

/// An empty cell here says that a column was put as `None`. Only serde types read it, and a value wins over it.
#[inline]
pub(crate) fn null_slot(column: &str) -> Slot<'_> {
    Slot { column: ColumnId::MARKER, path: Some(column.as_bytes()) }
}

/// The name of a cell's column and its value, which a null lacks.
pub(super) fn entry_of<'a>(schema: &'a Schema, cell: &Cell<'a>) -> Result<Option<Entry<'a>>> {
    Ok(match cell.slot {
        Slot { column: ColumnId::MARKER, path } => {
            path.and_then(|name| Some((str::from_utf8(name).ok()?, None)))
        }
        _ => schema.read_cell(cell)?.map(|(name, value)| (name, Some(value))),
    })
}

pub(super) type Entry<'a> = (&'a str, Option<Stored<'a>>);

impl Shape {
    pub(super) fn new(kind: Kind, check_cell: CheckCell, repack: Repack) -> Self {
        let (covers_up_to, unread, flaw, reads_back) = Default::default();
        Self { kind, covers_up_to, unread, flaw, reads_back, check_cell, repack }
    }

    /// Notes how the type lies in a table that has its columns.
    pub fn bind(&mut self, schema: &Schema) {
        let writes =
            |name| self.reads(name) && self.field(name).is_none_or(|field| field.is_written);
        let mut columns = schema.columns().iter().filter(|column| !column.is_static());
        let covers = !schema.is_dynamic() && columns.all(|column| writes(column.name()));
        self.covers_up_to =
            (covers && !matches!(self.kind, Kind::Flattened)).then_some(schema.last_column);
        let Kind::Struct(of) = &mut self.kind else { return };
        for field in &mut of.fields {
            let column = schema
                .position_of(field.column)
                .map(|position| (position, &schema.columns[position]));
            let plain = column.filter(|(_, column)| !column.is_static() && !column.is_thawed());
            field.bound_to = plain.map(|(position, column)| (position, column.id));
        }
        let places = Vec::from_iter(of.fields.iter().map(|field| field.bound_to));
        of.is_in_column_order = of.is_derived && !places.contains(&None) && places.is_sorted();
    }

    pub fn codec_of(&self, name: &str) -> Option<&Codec> {
        match &self.kind {
            Kind::Single { column, codec, .. } => (column == name).then_some(codec),
            _ => Some(&self.field(name)?.codec),
        }
    }

    #[inline]
    pub fn field(&self, name: &str) -> Option<&Field> {
        let Kind::Struct(of) = &self.kind else { return None };
        Some(&of.fields[of.position_of(name)?])
    }

    /// The column that a field's name or alias stands for.
    #[inline]
    pub fn column_of<'a>(&self, name: &'a str) -> &'a str {
        self.aliases_of(name).map_or(name, |field| field.column)
    }

    /// The field of this name, if it has several.
    #[inline(always)]
    pub fn aliases_of(&self, name: &str) -> Option<&Field> {
        match &self.kind {
            Kind::Struct(Struct { picks_cells: true, .. }) => {
                self.field(name).filter(|field| field.names.len() > 1)
            }
            _ => None,
        }
    }

    /// Where `row` holds the value that the type reads under `name`.
    #[inline(always)]
    pub fn place_in<'a>(
        &self,
        schema: &'a Schema,
        name: &'a str,
        row: Option<&LiveRow<'_>>,
    ) -> Result<Place<'a>> {
        match self.aliases_of(name) {
            Some(field) => newest_place(schema, field, row),
            None => schema.place(name),
        }
    }

    pub fn stores_null(&self, name: &str) -> bool {
        matches!(self.kind, Kind::Flattened | Kind::Map { takes_none: true })
            || self.field(name).is_some_and(Field::stores_null)
    }

    /// Whether the type reads the column, as far as can be told without a row.
    pub fn reads(&self, name: &str) -> bool {
        match &self.kind {
            Kind::Unit | Kind::Flattened => false,
            Kind::Single { column, .. } => column == name,
            Kind::Struct(of) => of.position_of(name).is_some(),
            Kind::Map { .. } => true,
        }
    }

    /// Lists the columns that the type reads. Returns false if a batch of them would not tell it all that a row does.
    #[inline]
    pub fn list_columns(&self, schema: &Schema, wanted: &mut Vec<Wanted>) -> bool {
        let mut is_plain = !schema.is_dynamic();
        let mut want = |column: &Column| {
            wanted.push(Wanted::Plain(Source::Cell(column.id)));
            is_plain &= !column.is_thawed();
        };
        let named = |name| schema.position_of(name).map(|position| &schema.columns[position]);
        match &self.kind {
            Kind::Unit => {}
            Kind::Map { takes_none: false } => schema.columns().iter().for_each(want),
            Kind::Single { column, .. } if let Some(column) = named(column) => want(column),
            Kind::Struct(of) if !of.picks_cells => of
                .fields
                .iter()
                .filter_map(|field| field.column_in(schema).or_else(|| named(field.column)))
                .for_each(want),
            _ => return false,
        }
        is_plain
    }

    /// Fails if the type could not read `value` from the column.
    #[inline]
    pub fn check_cell(&self, name: &str, value: Stored<'_>) -> Result<()> {
        if self.reads(name) { (self.check_cell)(self, name, value) } else { Ok(()) }
    }

    /// Fails if the type could not read a row without the column.
    pub fn check_absence(&self, name: &str) -> Result<()> {
        match self
            .field(name)
            .filter(|field| !field.takes_none && field.when_absent == WhenAbsent::Error)
        {
            Some(_) => Err(Error::mismatch(format_args!(
                "the row type needs a value for {name}: make the field an Option, or give it a serde default"
            ))),
            None => Ok(()),
        }
    }

    /// The name of a cell in `row` that the type neither shows nor writes, if there is one.
    pub fn unseen_in<'a>(&self, schema: &'a Schema, row: &LiveRow<'a>) -> Result<Option<&'a str>> {
        let flattened = matches!(self.kind, Kind::Flattened).then(|| self.names_shown(schema, row));
        let shown = flattened.transpose()?.unwrap_or_default();
        let mut names = entries_of(schema, row)?.into_keys();
        Ok(names.find(|&name| {
            !self.reads(name) && !shown.contains(name) && !self.unread.contains(name)
        }))
    }
}

#[inline(never)]
fn newest_place<'a>(
    schema: &'a Schema,
    field: &Field,
    row: Option<&LiveRow<'_>>,
) -> Result<Place<'a>> {
    let newest = row.map(|row| schema.newest_of(&field.names, row)).transpose()?.flatten();
    schema.place(newest.unwrap_or(field.column))
}
