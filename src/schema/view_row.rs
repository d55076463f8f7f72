//! How a view stores a row. Its marker holds the table's cells with their own times, as an encoded row. Where the
//! table's row is wide, a cell that changes later is stored by itself, as an *amendment*.
//!
//! ```text
//! amendment:  path: column u32 | has path u8 | path     value: a row of that one cell
//! ```

#[cfg(feature = "cql")]
use crate::error::Malformed;
use crate::row::{Cell, ColumnId, MergedRow, RowBuilder, Slot};
#[cfg(feature = "cql")]
use crate::row::{LiveRow, StoredRow};

/// No table gets as far as this column.
pub(crate) const AMENDMENTS: Slot<'_> = Slot { column: ColumnId(u32::MAX), path: None };

pub(crate) fn amend(cell: &Cell<'_>, out: &mut RowBuilder<'_>) {
    let Slot { column, path } = cell.slot;
    let path =
        [&column.0.to_be_bytes()[..], &[path.is_some().into()], path.unwrap_or_default()].concat();
    let value = MergedRow { deletion: None, cells: [*cell].into_iter().collect() }.encoded();
    out.set(Slot { path: Some(&path), ..AMENDMENTS }, Some(&value));
}

/// The table's cells in a row of its view. They lie in `amended` if there are amendments.
#[cfg(feature = "cql")]
pub(crate) fn cells_of<'a>(
    row: LiveRow<'a>,
    amended: &'a mut Vec<u8>,
) -> Result<Option<LiveRow<'a>>, Malformed> {
    let mut stored = row.cells();
    let Some(marker) = stored.next()?.filter(|cell| cell.slot == Slot::MARKER) else {
        return Ok(None);
    };
    let mut newest_first = MergedRow { deletion: None, cells: Default::default() };
    while let Some(amendment) = stored.next()? {
        newest_first.cells.extend(StoredRow::parse(amendment.value)?.cells().next()?);
    }
    let mut bytes = marker.value;
    if !newest_first.is_empty() {
        newest_first.cells.extend(MergedRow::of([bytes])?.cells);
        newest_first.cells.sort_by_key(|cell| cell.slot);
        newest_first.cells.dedup_by_key(|cell| cell.slot);
        newest_first.encode(amended);
        bytes = amended;
    }
    Ok(Some(LiveRow { row: StoredRow::parse(bytes)?, deleted_through: Default::default(), ..row }))
}
