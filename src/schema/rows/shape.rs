//! How one Rust type lies in one table.

use std::collections::BTreeSet;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use crate::error::Result;
use crate::row::{Cell, ColumnId, LiveRow, Slot};
use crate::schema::{Codec, Place, Schema, Stored};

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
    pub(super) names_shown: NamesShown,
}

pub(super) type CheckCell = fn(&Shape, &str, Stored<'_>) -> Result<()>;
pub(super) type NamesShown = fn(&Schema, &Shape, &LiveRow<'_>) -> Result<BTreeSet<String>>;

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Unit,
    /// The whole value is the cell of this name.
    Single {
        column: String,
        codec: Codec,
        is_option: bool,
        is_in_blob: bool,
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
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    /// The name that it is written under, and then its aliases.
    pub names: Vec<&'static str>,
    /// The one of them that is its column.
    pub column: &'static str,
    pub codec: Codec,
    pub is_written: bool,
    /// Whether it is nested and its column is a blob, as in the copy that a dump makes.
    pub(super) is_in_blob: bool,
    pub(super) takes_none: bool,
    pub(super) takes_any: bool,
    pub(super) when_absent: WhenAbsent,
    /// An enum may write a variant that it does not read, so each of its values is decoded again.
    pub(super) reads_back: bool,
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
            is_in_blob: false,
            takes_none,
            takes_any: false,
            when_absent,
            reads_back: false,
        }
    }

    /// Whether its `None` needs a [null](null_slot) to be told from an absent cell.
    #[inline]
    pub(super) fn stores_null(&self) -> bool {
        self.takes_none && matches!(self.when_absent, WhenAbsent::Default | WhenAbsent::Unknown)
    }
}

impl Struct {
    pub(super) fn new(fields: Vec<Field>, denies_unknown: bool) -> Self {
        let names = fields
            .iter()
            .enumerate()
            .flat_map(|(at, field)| field.names.iter().map(move |&name| (name, at)));
        let picks_cells = denies_unknown || fields.iter().any(|field| field.names.len() > 1);
        Self { positions: names.collect(), fields, picks_cells }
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
    pub(super) fn new(kind: Kind, check_cell: CheckCell, names_shown: NamesShown) -> Self {
        let (covers_up_to, unread, flaw, reads_back) = Default::default();
        Self { kind, covers_up_to, unread, flaw, reads_back, check_cell, names_shown }
    }

    /// Notes how the type lies in a table that has its columns.
    pub fn bind(&mut self, schema: &Schema) {
        let in_blob = |name: &str, codec: &Codec| {
            *codec == Codec::Nested
                && schema.column(name).is_some_and(|column| column.codec != Codec::Nested)
        };
        match &mut self.kind {
            Kind::Single { column, codec, is_in_blob, .. } => *is_in_blob = in_blob(column, codec),
            Kind::Struct(of) => {
                of.fields
                    .iter_mut()
                    .for_each(|field| field.is_in_blob = in_blob(field.column, &field.codec));
                of.picks_cells |= of.fields.iter().any(|field| field.is_in_blob);
            }
            _ => {}
        }
        let writes =
            |name| self.reads(name) && self.field(name).is_none_or(|field| field.is_written);
        let mut columns = schema.columns().iter().filter(|column| !column.is_static());
        let covers = !schema.is_dynamic() && columns.all(|column| writes(column.name()));
        self.covers_up_to =
            (covers && !matches!(self.kind, Kind::Flattened)).then_some(schema.last_column);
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

    /// Fails if the type could not read `value` from the column.
    #[inline]
    pub fn check_cell(&self, name: &str, value: Stored<'_>) -> Result<()> {
        let is_in_blob = match &self.kind {
            Kind::Single { column, is_in_blob, .. } => (column == name).then_some(*is_in_blob),
            Kind::Map { .. } => Some(false),
            _ => self.field(name).map(|field| field.is_in_blob),
        };
        is_in_blob
            .map_or(Ok(()), |is_in_blob| (self.check_cell)(self, name, value.nested_if(is_in_blob)))
    }

    /// The cells of `row`, each with its name and whether the type shows it.
    pub fn cells_shown<'a>(
        &self,
        schema: &'a Schema,
        row: &LiveRow<'a>,
    ) -> Result<Vec<(Cell<'a>, &'a str, bool)>> {
        let flattened =
            matches!(self.kind, Kind::Flattened).then(|| (self.names_shown)(schema, self, row));
        let (flattened, mut cells, mut all) =
            (flattened.transpose()?.unwrap_or_default(), row.cells(), Vec::new());
        while let Some(cell) = cells.next()? {
            let name = entry_of(schema, &cell)?.map(|(name, _)| name);
            all.extend(name.map(|name| (cell, name, self.reads(name) || flattened.contains(name))));
        }
        Ok(all)
    }
}

#[inline(never)]
fn newest_place<'a>(
    schema: &'a Schema,
    field: &Field,
    row: Option<&LiveRow<'_>>,
) -> Result<Place<'a>> {
    let mut newest = (None, schema.place(field.column)?);
    for place in field.names.iter().filter_map(|name| schema.place(name).ok()) {
        let stamp =
            row.map(|row| row.cell(place.slot())).transpose()?.flatten().map(|cell| cell.stamp);
        if stamp > newest.0 {
            newest = (stamp, place);
        }
    }
    Ok(newest.1)
}
