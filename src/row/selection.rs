//! Takes some cells out of a wide row, at a cost that follows their number and not the row's size.
//!
//! Versions merge slot by slot, but for the tombstones of the row and of a column. A selection takes those along, so
//! the selected cells of each version merge into the selected cells of the row.

use std::ops::Deref;

use super::encoding::IS_BLOB_REF;
use super::{ColumnId, Slot, StoredRow};
use crate::error::Malformed;

/// A narrower row is quicker read whole.
pub(crate) const WIDE_ROW_BYTES: usize = 4 << 10;
const PIECE_BYTES: usize = 2 << 10;

/// Where each of a row's pieces but the first begins among its cells.
pub(crate) type Anchors = [[u8; 4]];

/// They end at a malformed cell, which the read then reports.
pub(crate) fn anchors_of(row: &[u8]) -> impl Iterator<Item = [u8; 4]> {
    let mut cells = StoredRow::parse(row).ok().map(|row| (row.cells(), row.cell_bytes()));
    std::iter::from_fn(move || {
        let (cells, all) = cells.as_mut()?;
        let start = cells.bytes_left();
        while start - cells.bytes_left() < PIECE_BYTES {
            cells.next().ok()??;
        }
        (cells.bytes_left() > 0).then(|| ((*all - cells.bytes_left()) as u32).to_ne_bytes())
    })
}

/// A row's cells in stretches that can be had one by one.
pub(crate) trait Pieces {
    type Piece: Deref<Target = [u8]>;

    /// The row without its cells.
    fn head(&self) -> &[u8];
    /// There is at least one.
    fn count(&self) -> usize;
    /// `None` if it is not at hand.
    fn piece(&self, number: usize) -> Option<Self::Piece>;
}

/// A whole row in its pieces.
pub(crate) struct Anchored<'a> {
    head: Vec<u8>,
    cells: &'a [u8],
    anchors: &'a Anchors,
}

impl<'a> Anchored<'a> {
    pub fn new(row: &'a [u8], anchors: &'a Anchors) -> Result<Self, Malformed> {
        let cells = StoredRow::parse(row)?.encoded_cells();
        let mut head = row[..cells.as_ptr().addr() - row.as_ptr().addr()].to_vec();
        // Only a blob reference without a live cell is read unresolved, so its empty values will do.
        head[0] &= !IS_BLOB_REF;
        Ok(Self { head, cells, anchors })
    }
}

impl<'a> Pieces for Anchored<'a> {
    type Piece = &'a [u8];

    fn head(&self) -> &[u8] {
        &self.head
    }

    fn count(&self) -> usize {
        self.anchors.len() + 1
    }

    fn piece(&self, number: usize) -> Option<&'a [u8]> {
        let anchor = |number| self.anchors.get(number).map(|&own| u32::from_ne_bytes(own) as usize);
        let start = number.checked_sub(1).map_or(Some(0), anchor)?;
        self.cells.get(start..anchor(number).unwrap_or(self.cells.len()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Extent {
    Column,
    Cell(Option<Vec<u8>>),
}

/// The cells that a read needs. The marker is always among them.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    /// In order.
    parts: Vec<(ColumnId, Extent)>,
    /// The columns whose cells do not keep a row in existence.
    pub dropped: Vec<ColumnId>,
}

impl Default for Selection {
    fn default() -> Self {
        Self { parts: vec![(ColumnId::MARKER, Extent::Column)], dropped: Vec::new() }
    }
}

impl Selection {
    /// A slot without a path stands for its whole column.
    pub fn add(&mut self, Slot { column, path }: Slot<'_>) {
        match path {
            None => self.insert((column, Extent::Column)),
            Some(path) => {
                self.insert((column, Extent::Cell(None)));
                self.insert((column, Extent::Cell(Some(path.to_vec()))));
            }
        }
    }

    /// Adds the slots that a write names.
    pub fn add_slots_of(&mut self, row: StoredRow<'_>) -> Result<(), Malformed> {
        let mut cells = row.cells();
        while let Some(cell) = cells.next()? {
            self.add(cell.slot);
        }
        Ok(())
    }

    fn insert(&mut self, part: (ColumnId, Extent)) {
        if let Err(place) = self.parts.binary_search(&part) {
            self.parts.insert(place, part);
        }
    }

    /// The row with only these cells. `None` if a piece is not at hand.
    pub fn apply(&self, row: &impl Pieces) -> Result<Option<Vec<u8>>, Malformed> {
        let (head, mut out) = (StoredRow::parse(row.head())?, row.head().to_vec());
        let mut whole_column = None;
        for (column, extent) in &self.parts {
            let path = match extent {
                _ if whole_column == Some(column) => continue,
                Extent::Column => {
                    whole_column = Some(column);
                    None
                }
                Extent::Cell(path) => path.as_deref(),
            };
            let first = Slot { column: *column, path };
            let is_past = |slot: Slot<'_>| match extent {
                Extent::Column => slot.column > *column,
                Extent::Cell(_) => slot > first,
            };
            // The last piece that begins at or before the first slot.
            let (mut low, mut high) = (0, row.count());
            while high - low > 1 {
                let middle = low.midpoint(high);
                let Some(piece) = row.piece(middle) else { return Ok(None) };
                let cell = head.cells_in(&piece).next()?.ok_or(Malformed)?;
                if cell.slot <= first { low = middle } else { high = middle }
            }
            'pieces: for number in low..row.count() {
                let Some(piece) = row.piece(number) else { return Ok(None) };
                let (mut cells, mut start) = (head.cells_in(&piece), 0);
                while let Some(cell) = cells.next()? {
                    let end = piece.len() - cells.bytes_left();
                    if is_past(cell.slot) {
                        break 'pieces;
                    }
                    if cell.slot >= first {
                        out.extend_from_slice(&piece[start..end]);
                    }
                    start = end;
                }
            }
        }
        Ok(Some(out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::{MergedRow, RowBuilder, WriteKind, WriteTime};

    #[test]
    fn a_selection_gives_just_its_cells_and_their_columns_tombstones() {
        let mut random = fastrand::Rng::with_seed(1);
        let paths: Vec<_> = (0..400_u16).map(u16::to_be_bytes).collect();
        let slot = |random: &mut fastrand::Rng| Slot {
            column: ColumnId(random.u32(0..6)),
            path: (random.u8(..20) > 0).then(|| &paths[random.usize(..paths.len())][..]),
        };
        for _ in 0..200 {
            let mut row = Vec::new();
            let mut builder = RowBuilder::begin(&mut row, WriteKind::Update, WriteTime::default());
            for _ in 0..random.usize(..1500) {
                let len = if random.u8(..) == 0 { 5000 } else { random.usize(..12) };
                builder.set(slot(&mut random), Some(&vec![7; len]));
            }
            builder.finish().unwrap();
            let wanted: Vec<_> = (0..random.usize(..12)).map(|_| slot(&mut random)).collect();
            let mut selection = Selection::default();
            wanted.iter().for_each(|&slot| selection.add(slot));

            let anchors = Vec::from_iter(anchors_of(&row));
            let selected =
                selection.apply(&Anchored::new(&row, &anchors).unwrap()).unwrap().unwrap();
            let mut expected = MergedRow::of([&row[..]]).unwrap();
            expected.cells.retain(|cell| {
                let Slot { column, path } = cell.slot;
                let takes =
                    |own: &Slot<'_>| own.path.is_none() || path.is_none() || own.path == path;
                column == ColumnId::MARKER
                    || wanted.iter().any(|own| own.column == column && takes(own))
            });
            assert_eq!(selected, expected.encoded_as_written(None));
        }
    }
}
