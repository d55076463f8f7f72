//! The one rule for merging versions of a row: the highest rank wins, cell by cell.
//!
//! It is commutative, associative and idempotent. So any memtables and files may be merged, in any
//! order, and a compaction strategy can cost speed but never correctness.

use smallvec::SmallVec;

use super::encoding::Defaults;
use super::{Cell, ColumnId, Deletion, LiveRow, Slot, State, StoredRow};
use crate::error::Malformed;
use crate::time::{Millis, Stamp};

/// Cassandra's order. At equal stamps a tombstone beats a cell that expires, which beats one that
/// does not; then the later expiry wins, then the greater bytes.
fn rank<'a>(cell: &Cell<'a>) -> impl Ord + use<'a> {
    let (deleted, expired) = (cell.state == State::Deleted, cell.state == State::Expired);
    (cell.stamp, deleted, cell.end != Millis::NEVER, cell.end, expired, cell.value)
}

/// The cells and the deletion that survive a merge.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct MergedRow<'a> {
    pub deletion: Option<Deletion>,
    pub cells: SmallVec<[Cell<'a>; 16]>,
}

impl<'a> MergedRow<'a> {
    pub fn of(versions: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, Malformed> {
        Self::of_parsed(versions.into_iter().map(StoredRow::parse))
    }

    fn of_parsed(
        versions: impl Iterator<Item = Result<StoredRow<'a>, Malformed>>,
    ) -> Result<Self, Malformed> {
        let mut merged = Self { deletion: None, cells: SmallVec::new() };
        for row in versions {
            let row = row?;
            merged.deletion = merged.deletion.max(row.deletion());
            let mut cells = row.cells();
            while let Some(cell) = cells.next()? {
                merged.cells.push(cell);
            }
        }
        let best_first = |a: &Cell<'a>, b: &Cell<'a>| rank(b).cmp(&rank(a));
        merged.cells.sort_unstable_by(|a, b| a.slot.cmp(&b.slot).then_with(|| best_first(a, b)));
        merged.cells.dedup_by_key(|cell| cell.slot);
        merged.drop_hidden_cells();
        Ok(merged)
    }

    pub fn drop_hidden_cells(&mut self) {
        let row_deleted = self.deletion.map_or(Stamp::MIN, |deletion| deletion.stamp);
        // A column's own tombstone has no path, so it sorts before the cells that it hides.
        let mut column_deleted = None;
        self.cells.retain(|cell| {
            let hidden = column_deleted.is_some_and(|(column, stamp)| {
                column == cell.slot.column
                    && cell.stamp <= stamp
                    && !(planted!(ClearedElementsSurvive) && cell.stamp == stamp)
            });
            if cell.slot.path.is_none() && cell.state == State::Deleted {
                column_deleted = Some((cell.slot.column, cell.stamp));
            }
            !hidden && cell.stamp > row_deleted
        });
    }

    pub fn is_empty(&self) -> bool {
        self.deletion.is_none() && self.cells.is_empty()
    }

    /// Replaces the contents of `out` with this row.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let written = self.deletion.filter(|d| d.at != d.stamp.millis()).map(|d| d.at);
        self.encode_as_written(written, out);
    }

    pub fn encoded(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        self.encode(&mut encoded);
        encoded
    }

    /// For a row that is still to be committed, whose head tells whether its stamp is a caller's.
    pub(super) fn encoded_as_written(&self, written: Option<Millis>) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(128);
        self.encode_as_written(written, &mut encoded);
        encoded
    }

    fn encode_as_written(&self, written: Option<Millis>, out: &mut Vec<u8>) {
        let stamps = self.cells.iter().map(|cell| cell.stamp).chain(self.deletion.map(|d| d.stamp));
        let first_value = self.cells.iter().find(|cell| cell.state != State::Deleted);
        let defaults = Defaults {
            stamp: stamps.max().unwrap_or_default(),
            expiry: first_value.map_or(Millis::NEVER, |cell| cell.end),
            written,
        };
        out.clear();
        defaults.put_head(out, self.deletion.map(|d| defaults.stamp.0.abs_diff(d.stamp.0)));
        for cell in &self.cells {
            out[0] |= defaults.put_cell(out, cell);
        }
    }
}

impl<'a> LiveRow<'a> {
    /// Shows `use_row` the row as it would be with more versions, and under a range tombstone of this stamp.
    pub fn with_versions<T>(
        self,
        more: impl IntoIterator<Item = &'a [u8]>,
        deleted_through: Stamp,
        use_row: impl FnOnce(LiveRow<'_>) -> T,
    ) -> Result<T, Malformed> {
        let deleted_through = deleted_through.max(self.deleted_through);
        let versions = more.into_iter().map(StoredRow::parse).chain([Ok(self.row)]);
        let merged = MergedRow::of_parsed(versions)?.encoded();
        Ok(use_row(LiveRow { row: StoredRow::parse(&merged)?, deleted_through, now: self.now }))
    }
}

/// Merges one or more versions of a row. Where one of them hides all the others, returns its
/// position and copies nothing; otherwise the result is in `merged`.
pub(crate) fn merge_versions<'a>(
    versions: impl Iterator<Item = &'a [u8]> + Clone,
    merged: &mut Vec<u8>,
) -> Result<Option<usize>, Malformed> {
    let survivor = sole_survivor(versions.clone())?;
    if survivor.is_none() {
        MergedRow::of(versions)?.encode(merged);
    }
    Ok(survivor)
}

/// The position of the version that hides all the others, if one does. Any may be a blob reference.
pub(crate) fn sole_survivor<'a>(
    versions: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<usize>, Malformed> {
    let mut newest: Option<(usize, StoredRow<'_>)> = None;
    let mut runner_up = Stamp::MIN;
    for (position, version) in versions.enumerate() {
        let row = StoredRow::parse(version)?;
        let loser = match newest {
            Some((_, best)) if best.stamp() >= row.stamp() => Some(row),
            _ => newest.replace((position, row)).map(|(_, best)| best),
        };
        runner_up = runner_up.max(loser.map_or(Stamp::MIN, |loser| loser.stamp()));
    }
    Ok(newest.filter(|(_, row)| row.hides_up_to() >= runner_up).map(|(position, _)| position))
}

/// A put that hides only the older cells of the columns up to `last_known`, in place of the whole row.
/// `None` if `row` is no put.
pub(crate) fn keeping_new_columns(
    row: &[u8],
    last_known: ColumnId,
) -> Result<Option<Vec<u8>>, Malformed> {
    let stored = StoredRow::parse(row)?;
    let mut merged = MergedRow::of([row])?;
    let Some(Deletion { stamp, at }) = merged.deletion.take_if(|own| own.stamp < stored.stamp())
    else {
        return Ok(None);
    };
    let is_written =
        |slot: &Slot<'_>| merged.cells.binary_search_by_key(slot, |cell| cell.slot).is_ok();
    let slots = (1..=last_known.0).map(|id| Slot { column: ColumnId(id), path: None });
    let unwritten: Vec<_> = slots.filter(|slot| !is_written(slot)).collect();
    let tombstone = |slot| Cell { slot, stamp, state: State::Deleted, end: at, value: &[] };
    merged.cells.extend(unwritten.into_iter().map(tombstone));
    merged.cells.sort_by_key(|cell| cell.slot);
    Ok(Some(merged.encoded_as_written(stored.written())))
}
