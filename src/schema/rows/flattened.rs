//! Tells which cells of a row belong to a struct with `flatten`, whose names serde does not list.
//!
//! Only reading shows that. A cell is the struct's own if the struct writes its name after reading the row,
//! or if it changes what the struct reads.

use std::collections::btree_map::Entry::Vacant;
use std::collections::{BTreeMap, BTreeSet};

use super::form::Packed;
use super::shape::{Entry, Shape, entry_of};
use crate::error::{Error, Result};
use crate::row::{Cell, LiveRow, Slot};
use crate::schema::{Schema, Stored};

/// A row's values by name. A null has none.
pub(super) type Entries<'a> = BTreeMap<&'a str, Option<Stored<'a>>>;

/// The live cells of a row, and what each holds.
fn cells_of<'a>(schema: &'a Schema, row: &LiveRow<'a>) -> Result<Vec<(Cell<'a>, Entry<'a>)>> {
    let mut cells = row.cells();
    let mut all = Vec::new();
    while let Some(cell) = cells.next()? {
        all.extend(entry_of(schema, &cell)?.map(|entry| (cell, entry)));
    }
    Ok(all)
}

/// Nulls come first in a row, so a value takes the place of one.
pub(super) fn entries_of<'a>(schema: &'a Schema, row: &LiveRow<'a>) -> Result<Entries<'a>> {
    Ok(cells_of(schema, row)?.into_iter().map(|(_, entry)| entry).collect())
}

/// Reads a row. A cell that its last put has kept for another program is left out if it gets in the way.
pub(super) fn read<'a, T>(
    schema: &'a Schema,
    row: &LiveRow<'a>,
    decode: impl Fn(&Entries<'a>) -> Result<T>,
) -> Result<T> {
    decode(&entries_of(schema, row)?).or_else(|error| {
        let Some(put) = row.cell(Slot::MARKER)? else { return Err(error) };
        let (kept, own): (Vec<_>, Vec<_>) =
            cells_of(schema, row)?.into_iter().partition(|(cell, _)| cell.stamp < put.stamp);
        let mut entries: Entries<'a> = own.into_iter().map(|(_, entry)| entry).collect();
        let mut value = decode(&entries).map_err(|_| error)?;
        for (_, (name, cell)) in kept.into_iter().rev() {
            if let Vacant(free) = entries.entry(name) {
                free.insert(cell);
                match decode(&entries) {
                    Ok(with_it) => value = with_it,
                    Err(_) => _ = entries.remove(name),
                }
            }
        }
        Ok(value)
    })
}

impl Shape {
    /// The names that a flattened type writes after it has read `row`.
    pub fn names_shown(&self, schema: &Schema, row: &LiveRow<'_>) -> Result<BTreeSet<String>> {
        let packed = read(schema, row, self.repack)?;
        Ok(packed.entries().into_keys().map(str::to_owned).collect())
    }

    /// The cells of `old` that a flattened type's put of `new` must delete, so that only `new` is read.
    pub fn cells_replaced<'a>(
        &self,
        schema: &'a Schema,
        old: &LiveRow<'a>,
        new: &LiveRow<'a>,
    ) -> Result<Vec<Slot<'a>>> {
        let shown = self.names_shown(schema, old).unwrap_or_default();
        let mut entries = entries_of(schema, new)?;
        let put = (self.repack)(&entries)?;
        let mut replaced = Vec::new();
        for (cell, (name, value)) in cells_of(schema, old)? {
            if entries.contains_key(name) {
                continue;
            }
            entries.insert(name, value);
            let is_own = shown.contains(name) || changes(&put, (self.repack)(&entries));
            entries.remove(name);
            replaced.extend(is_own.then_some(cell.slot));
        }
        Ok(replaced)
    }
}

/// A cell that the type cannot read is another program's, unless it lies under a field's alias.
fn changes(put: &Packed, with_cell: Result<Packed, Error>) -> bool {
    with_cell.map_or_else(
        |error| error.to_string().contains("duplicate field"),
        |read| !read.is_same(put),
    )
}
