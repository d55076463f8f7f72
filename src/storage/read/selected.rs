//! Reads some cells of one row. Where its versions are wide, only those cells are taken from each and merged.

use super::get::{Found, Lookup};
use crate::error::{Malformed, Result};
use crate::row::{
    Anchored, Anchors, ColumnId, KeyHash, LiveRow, Pieces, Selection, Slot, StoredRow, anchors_of,
};
use crate::stats::ReadStats;
use crate::storage::memtable::MemtableSnapshot;
use crate::storage::sstable::{Bytes, SsTable};
use crate::time::Millis;

/// Says which cells a read needs. It is called only if the row turns out to be wide.
pub(crate) type Select<'a> = &'a dyn Fn(&mut Selection);

/// What is done with a stored row costs far more for each cell than reading it, so that is cut at a smaller size.
const STORED_CUT_SOONER: usize = 16;

/// Cuts versions down to a selection.
pub(super) struct Cut<'s> {
    select: Select<'s>,
    now: Millis,
    /// A smaller version is not cut, unless another is.
    pub least_bytes: usize,
    /// Set once a version has been cut.
    selection: Option<Selection>,
    /// If it is set, it takes live cells from both ends of each version that is cut.
    samples: Option<Vec<(ColumnId, Option<Vec<u8>>)>>,
}

impl<'s> Cut<'s> {
    pub fn new(select: Select<'s>, now: Millis, least_bytes: usize) -> Self {
        Self { select, now, least_bytes, selection: None, samples: None }
    }

    fn apply(&mut self, row: &impl Pieces) -> Result<Option<Bytes<'static>>> {
        let selection = self.selection.get_or_insert_with(|| {
            let mut selection = Selection::default();
            (self.select)(&mut selection);
            selection
        });
        if let Some(samples) = &mut self.samples {
            let head = StoredRow::parse(row.head())?;
            for piece in [0, row.count() - 1].into_iter().filter_map(|number| row.piece(number)) {
                let mut cells = head.cells_in(&piece);
                while let Some(cell) = cells.next()? {
                    if cell.is_live(self.now) && !selection.dropped.contains(&cell.slot.column) {
                        samples.push((cell.slot.column, cell.slot.path.map(Vec::from)));
                        break;
                    }
                }
            }
        }
        Ok(selection.apply(row)?.map(|cells| Bytes::shared(cells.into())))
    }

    pub fn of_row(&mut self, row: &[u8], anchors: &Anchors) -> Result<Bytes<'static>> {
        Ok(self.apply(&Anchored::new(row, anchors)?)?.ok_or(Malformed)?)
    }

    pub fn of_cached(
        &mut self,
        file: &SsTable,
        key: &[u8],
        hash: KeyHash,
    ) -> Result<Option<Bytes<'static>>> {
        file.cached_row(key, hash).map_or(Ok(None), |row| self.apply(&row))
    }

    /// For a row that has just been read from `file`, which caches it for the next time.
    pub fn of_stored(
        &mut self,
        file: &SsTable,
        key: &[u8],
        hash: KeyHash,
        row: &[u8],
    ) -> Result<Bytes<'static>> {
        let anchors = Vec::from_iter(anchors_of(row));
        file.cache_row(key, hash, &Anchored::new(row, &anchors)?);
        self.of_row(row, &anchors)
    }
}

impl<'a> Lookup<'a> {
    /// Returns whether the versions have been cut.
    fn find_cut(
        &self,
        cut: &mut Cut<'_>,
        snapshots: &[MemtableSnapshot],
        found: &mut Found<'a>,
        stats: &mut ReadStats,
    ) -> Result<bool> {
        *found = Found::new();
        self.find(snapshots, cut.now, found, Some(cut), stats)?;
        // A narrow version's other cells might be hidden by tombstones that have been cut from a wide one.
        for version in found.versions.iter_mut() {
            if cut.selection.is_some() {
                *version = cut.of_row(version, &[])?;
            }
        }
        Ok(cut.selection.is_some())
    }

    /// Finds the cut's cells, and enough others to tell whether the row lives. Mostly a few samples will do. Returns
    /// whether any cells are left out.
    #[inline(never)]
    pub(super) fn find_selected(
        &self,
        mut cut: Cut<'_>,
        snapshots: &[MemtableSnapshot],
        found: &mut Found<'a>,
        stats: &mut ReadStats,
    ) -> Result<bool> {
        cut.samples = Some(Vec::new());
        while self.find_cut(&mut cut, snapshots, found, stats)? {
            if let Some(row) = found.row(cut.now, &mut Vec::new())?
                && (row.cells().next()?.is_some() || planted!(WideRowTakenForAbsent))
            {
                return Ok(true);
            }
            let Some((samples, selection)) = cut.samples.take().zip(cut.selection.as_mut()) else {
                *found = Found::new();
                return self.find(snapshots, cut.now, found, None, stats).map(|()| false);
            };
            for (column, path) in samples {
                selection.add(Slot { column, path: path.as_deref() });
            }
        }
        Ok(false)
    }

    /// Shows `use_row` the row with its tombstones, be it dead or alive, and whether it has only the selected cells.
    pub fn get_stored<T>(
        &self,
        now: Millis,
        stats: &mut ReadStats,
        use_row: impl FnOnce(LiveRow<'_>, bool) -> T,
    ) -> Result<T> {
        let mut found = Found::new();
        let is_cut = match self.select {
            Some(select) => {
                let cut = Cut::new(select, now, self.wide_row_bytes() / STORED_CUT_SOONER);
                self.find_selected(cut, &[], &mut found, stats)?
            }
            None => self.find(&[], now, &mut found, None, stats).map(|()| false)?,
        };
        let mut merged = Vec::new();
        let absent =
            LiveRow { row: StoredRow::empty(), deleted_through: found.deleted_through, now };
        Ok(use_row(found.row(now, &mut merged)?.unwrap_or(absent), is_cut))
    }
}
