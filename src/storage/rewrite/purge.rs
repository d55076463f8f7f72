//! Decides what a flush or a compaction may leave out.
//!
//! A dead cell or a tombstone still hides older cells. It can go only when no such cell can exist:
//! every file and memtable outside the job that may hold the key is newer, every later write will
//! be, and the table's grace for callers' timestamps has passed.

use std::sync::Arc;

use super::Restamp;
use crate::error::Result;
use crate::row::{
    Cell, DroppedColumn, KeyHash, MergedRow, RangeTombstone, RowKey, State, StoredRow,
};
use crate::stats::ReadStats;
use crate::storage::memtable::Memtable;
use crate::storage::read::SortedRun;
use crate::storage::sstable::{FileInfo, Purpose, SsTable};
use crate::time::{Millis, Stamp};

/// What one job must know of the time, and of the table outside it.
#[derive(Default)]
pub(crate) struct Purge {
    /// What has expired by this time may go.
    pub now: Millis,
    /// What died after this is still in its grace.
    pub died_by: Millis,
    pub dropped_columns: Vec<DroppedColumn>,
    pub restamp: Option<Restamp>,
    /// Whether each row is also looked up in the files outside the job.
    pub compacts_tombstones: bool,
    /// The lowest stamp that the engine can still give a write, or has given one that is not in
    /// `memtables`.
    pub next_stamp: Stamp,
    /// The rest of the table. Each memtable comes with its lowest stamp.
    pub memtables: Vec<(Arc<Memtable>, Stamp)>,
    pub runs: Vec<SortedRun>,
}

impl Purge {
    fn is_dropped(&self, cell: &Cell<'_>) -> bool {
        self.dropped_columns.iter().any(|dropped| dropped.covers(cell))
    }

    fn has_dropped_cells(&self, row: StoredRow<'_>) -> Result<bool> {
        let mut cells = row.cells();
        while let Some(cell) = cells.next()? {
            if self.is_dropped(&cell) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The row without what range tombstones hide up to `deleted_through`, without dropped columns and the values
    /// that have expired, and without the tombstones that can go. `None` if nothing is left.
    #[inline]
    pub(super) fn clean<'a>(
        &self,
        key: RowKey<'_>,
        row: &'a [u8],
        deleted_through: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        if self.compacts_tombstones {
            return self.compact_tombstones(key, row, deleted_through, cleaned);
        }
        self.clean_by(|| self.oldest_version_of(key), row, deleted_through, cleaned)
    }

    /// `oldest_elsewhere` gives a stamp that no value of the row outside the job lies below.
    #[inline]
    pub(super) fn clean_by<'a>(
        &self,
        oldest_elsewhere: impl FnOnce() -> Stamp,
        row: &'a [u8],
        deleted_through: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let stored = StoredRow::parse(row)?;
        if stored.stamp() <= deleted_through {
            return Ok(None);
        }
        if stored.uniform_expiry().is_some_and(|expiry| self.now < expiry)
            && self.restamp.is_none()
            && (self.dropped_columns.is_empty() || !self.has_dropped_cells(stored)?)
        {
            return Ok(Some(row));
        }

        let mut merged = MergedRow::of([row])?;
        merged.cells.retain(|cell| cell.stamp > deleted_through && !self.is_dropped(cell));
        merged.deletion.take_if(|deletion| deletion.stamp <= deleted_through);
        if merged.cells.is_empty() || merged.cells.iter().any(|cell| !cell.is_live(self.now)) {
            let oldest_elsewhere = oldest_elsewhere();
            let can_go = |stamp, died| stamp < oldest_elsewhere && died <= self.died_by;
            merged.cells.retain(|cell| {
                if cell.state == State::Written && !cell.is_live(self.now) {
                    (cell.state, cell.value) = (State::Expired, &[]);
                }
                let is_element = cell.slot.path.is_some() && cell.slot.column.0 > 1;
                let is_lost = match cell.state {
                    State::Written => return true,
                    State::Expired => planted!(ExpiredCellDropped),
                    State::Deleted => planted!(ElementTombstonePurged) && is_element,
                };
                !(can_go(cell.stamp, cell.end) || is_lost && cell.end <= self.died_by)
            });
            // Beside cells it costs next to nothing, and lets a get stop early.
            let alone = merged.cells.is_empty();
            merged.deletion.take_if(|deletion| alone && can_go(deletion.stamp, deletion.at));
        }
        if merged.is_empty() {
            return Ok(None);
        }
        if let Some(restamp) = &self.restamp {
            restamp.apply_to_row(stored, &mut merged);
        }
        merged.encode(cleaned);
        Ok(Some(cleaned))
    }

    pub(super) fn restamped(&self, mut tombstone: RangeTombstone) -> RangeTombstone {
        self.restamp.iter().for_each(|restamp| restamp.apply_to_range_tombstone(&mut tombstone));
        tombstone
    }

    pub fn can_drop_range_tombstone(&self, tombstone: &RangeTombstone) -> bool {
        if tombstone.deletion.at > self.died_by {
            return false;
        }
        let hash = KeyHash::of(tombstone.partition());
        let holds = |memtable: &Memtable| memtable.has_partition(tombstone.partition(), hash);
        let files = self.files_within(&tombstone.start, &tombstone.end);
        tombstone.deletion.stamp
            < self.oldest_among(holds, files, |file, stats| {
                file.may_hold(hash, Purpose::Query, stats)
            })
    }

    /// Whether a file holds nothing that lives or still has a use, so that it need not be read.
    pub fn can_drop_file(&self, file: &FileInfo) -> bool {
        if file.last_death > self.died_by.min(self.now) {
            return false;
        }
        if planted!(ExpiredFileDropped) {
            return file.newest < self.oldest_among(|_| true, std::iter::empty(), |_, _| Ok(true));
        }
        let others =
            self.files_within(&file.start, &file.end).filter(|own| own.info.number != file.number);
        file.newest < self.oldest_among(|_| true, others, |_, _| Ok(true))
    }

    fn files_within(&self, start: &[u8], end: &[u8]) -> impl Iterator<Item = &SsTable> {
        self.runs.iter().flat_map(move |run| run.within(start, Some(end))).map(Arc::as_ref)
    }

    pub fn end_of_grace(&self, died: Millis) -> Millis {
        Millis(died.0.saturating_add(self.now.0.saturating_sub(self.died_by.0)))
    }

    /// A stamp that no version of the row lies below, in the memtables or still to be written.
    pub(super) fn oldest_in_memory(&self, key: RowKey<'_>) -> Stamp {
        let holds = |memtable: &Memtable| memtable.has_row(key, KeyHash::of(key.partition()));
        self.oldest_among(holds, std::iter::empty(), |_, _| Ok(true))
    }

    /// A stamp that no version of the row outside the job lies below.
    pub(super) fn oldest_version_of(&self, key: RowKey<'_>) -> Stamp {
        let holds = |memtable: &Memtable| memtable.has_row(key, KeyHash::of(key.partition()));
        let runs = self.runs.iter().filter(|_| !planted!(PurgeIgnoresFiles));
        let files = runs.filter_map(|run| run.file_for(key.bytes));
        let files = files.filter(|file| file.info.may_hold_clustering(key.clustering()));
        let hash = KeyHash::of(key.bytes);
        self.oldest_among(holds, files, |file, stats| {
            file.may_hold_row(key, hash, Purpose::Query, stats)
        })
    }

    /// The lowest stamp to come, or in the memtables that `holds` picks, or in those of `files`
    /// that `may_hold` picks by their filters.
    fn oldest_among<'a>(
        &self,
        holds: impl Fn(&Memtable) -> bool,
        files: impl Iterator<Item = &'a SsTable>,
        may_hold: impl Fn(&SsTable, &mut ReadStats) -> Result<bool>,
    ) -> Stamp {
        let mut oldest = self.next_stamp;
        for (memtable, its_oldest) in &self.memtables {
            if *its_oldest < oldest && holds(memtable) && !planted!(PurgeIgnoresMemtables) {
                oldest = *its_oldest;
            }
        }
        // Keeping a tombstone is always safe. Failing here would let one damaged file stop every
        // flush, and with that all writes and the next open.
        let stats = &mut ReadStats::default();
        for file in files {
            if file.info.row_stamps.oldest < oldest && may_hold(file, stats).unwrap_or(true) {
                oldest = file.info.row_stamps.oldest;
            }
        }
        oldest
    }
}
