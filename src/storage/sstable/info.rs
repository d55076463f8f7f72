//! What the manifest knows of a file, so that reads and strategies can judge it unopened.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::Malformed;
use crate::row::{BlobRef, RangeTombstone, RowKey, State, StoredRow, compare};
use crate::time::{Millis, Stamp, StampRange};
use crate::vfs::{FileName, FileNumber};

/// An SSTable, as a compaction [`Strategy`](crate::compaction::Strategy) sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    pub(crate) number: FileNumber,
    pub(crate) bytes: u64,
    pub(crate) plain_bytes: u64,
    /// Whether its blocks of rows were offered to lz4.
    pub(crate) compressed: bool,
    pub(crate) rows: u64,
    pub(crate) range_tombstones: u64,
    pub(crate) tombstones: u64,
    /// Its rows and range tombstones lie from `start` up to, but without, `end`.
    pub(crate) start: Vec<u8>,
    pub(crate) end: Vec<u8>,
    /// The lowest and highest clustering key in any partition. In a time series every partition is
    /// in every file, and only these tell the files apart.
    pub(crate) first_clustering: Vec<u8>,
    pub(crate) last_clustering: Vec<u8>,
    /// Of its rows and their cells.
    pub(crate) row_stamps: StampRange,
    /// Of its rows and range tombstones.
    pub(crate) newest: Stamp,
    /// When its first and its last cell expires or was deleted.
    pub(crate) first_death: Millis,
    pub(crate) last_death: Millis,
    /// Whether any of its cells has a time to live.
    pub(crate) may_expire: bool,
    /// It is in no run, and holds large rows that are reached only by their blob references.
    pub(crate) is_blob_file: bool,
    /// The plain bytes that its blob references stand for, in each blob file.
    pub(crate) blob_refs: BTreeMap<FileNumber, u64>,
    /// How many columns its table had dropped when it was written. It has no cell of those.
    pub(crate) dropped_columns: usize,
    /// `None` if it is a file by itself, which has its number.
    pub(crate) compound: Option<CompoundPlace>,
}

/// Where an SSTable lies in a compound file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompoundPlace {
    pub file: FileNumber,
    pub file_bytes: u64,
    pub offset: u64,
}

impl FileInfo {
    /// Its size on disk, without the large rows that are kept apart.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The size of its keys and rows before compression. Unlike [`bytes`](Self::bytes), it means
    /// the same in every file.
    pub fn plain_bytes(&self) -> u64 {
        self.plain_bytes
    }

    /// Whether lz4 has had it, or columns have saved a quarter of it without.
    pub(crate) fn is_packed(&self) -> bool {
        self.compressed || self.bytes <= self.plain_bytes / 4 * 3
    }

    /// How many rows it holds, dead ones included.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// How many deleted cells, rows and ranges it holds.
    pub fn tombstones(&self) -> u64 {
        self.tombstones
    }

    /// The encoded keys that it covers. They compare as bytes.
    pub fn keys(&self) -> Range<&[u8]> {
        &self.start..&self.end
    }

    /// The file that holds it, whose number its checksums cover.
    pub(crate) fn file(&self) -> FileNumber {
        self.compound.map_or(self.number, |place| place.file)
    }

    pub(crate) fn file_name(&self) -> FileName {
        FileName::SsTable(self.file())
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        self.compound.map_or(self.bytes, |place| place.file_bytes)
    }

    /// Where it lies in its file.
    pub(crate) fn extent(&self) -> Range<u64> {
        let offset = self.compound.map_or(0, |place| place.offset);
        offset..offset.saturating_add(self.bytes)
    }

    pub(super) fn new(number: FileNumber, compressed: bool) -> Self {
        Self {
            number,
            bytes: 0,
            plain_bytes: 0,
            compressed,
            rows: 0,
            range_tombstones: 0,
            tombstones: 0,
            start: Vec::new(),
            end: Vec::new(),
            first_clustering: Vec::new(),
            last_clustering: Vec::new(),
            row_stamps: StampRange::default(),
            newest: Stamp::MIN,
            first_death: Millis::NEVER,
            last_death: Millis(i64::MIN),
            may_expire: false,
            is_blob_file: false,
            blob_refs: BTreeMap::new(),
            dropped_columns: 0,
            compound: None,
        }
    }

    /// Accounts for a row, but for `end`, which the writer sets last.
    #[inline]
    pub(super) fn add_row(&mut self, key: RowKey<'_>, bytes: &[u8]) -> Result<(), Malformed> {
        let (row, clustering) = (StoredRow::parse(bytes)?, key.clustering());
        if self.rows == 0 {
            self.add_start(key.bytes);
            clustering.clone_into(&mut self.first_clustering);
        }
        if clustering.is_empty() {
            self.first_clustering.clear();
        } else if compare(clustering, &self.last_clustering).is_gt() {
            clustering.clone_into(&mut self.last_clustering);
        } else if compare(clustering, &self.first_clustering).is_lt()
            && !(planted!(StaticRowOutOfBounds) && key.is_static())
        {
            clustering.clone_into(&mut self.first_clustering);
        }
        if let Some(blob_ref) = BlobRef::of(bytes) {
            *self.blob_refs.entry(blob_ref.file).or_default() += u64::from(blob_ref.plain_bytes);
        }
        self.rows += 1;
        self.plain_bytes += (key.bytes.len() + bytes.len()) as u64;
        self.row_stamps.include(row.stamp());
        self.newest = self.newest.max(row.stamp());
        if let Some(expiry) = row.uniform_expiry() {
            self.may_expire |= expiry != Millis::NEVER;
            self.add_death(expiry);
            return Ok(());
        }
        let (mut cells, mut any_cell) = (row.cells(), false);
        while let Some(cell) = cells.next()? {
            any_cell = true;
            if !planted!(OlderCellsNotInStamps) {
                self.row_stamps.include(cell.stamp);
            }
            self.tombstones += u64::from(cell.state != State::Written);
            self.may_expire |= cell.state == State::Written && cell.end != Millis::NEVER;
            self.add_death(cell.end);
        }
        if let Some(deletion) = row.deletion() {
            self.last_death = self.last_death.max(deletion.at);
            if !any_cell {
                self.tombstones += 1;
                self.add_death(deletion.at);
            }
        }
        Ok(())
    }

    pub(super) fn add_range_tombstone(&mut self, tombstone: &RangeTombstone) {
        self.add_start(&tombstone.start);
        tombstone.end[..].clone_into(&mut self.end);
        self.range_tombstones += 1;
        self.tombstones += 1;
        self.plain_bytes += tombstone.plain_bytes() as u64;
        self.newest = self.newest.max(tombstone.deletion.stamp);
        self.add_death(tombstone.deletion.at);
    }

    fn add_start(&mut self, key: &[u8]) {
        if self.rows + self.range_tombstones == 0 || *key < *self.start {
            key.clone_into(&mut self.start);
        }
    }

    #[inline]
    fn add_death(&mut self, time: Millis) {
        self.first_death = self.first_death.min(time);
        self.last_death = self.last_death.max(time);
    }

    /// With the rows that its blob references stand for.
    pub(crate) fn bytes_with_blob_refs(&self) -> u64 {
        self.bytes + self.blob_refs.values().sum::<u64>()
    }

    #[inline(always)]
    pub(crate) fn may_hold_clustering(&self, clustering: &[u8]) -> bool {
        if clustering.is_empty() {
            return self.rows > 0 && self.first_clustering.is_empty();
        }
        self.rows > 0
            && compare(&self.first_clustering, clustering).is_le()
            && compare(clustering, &self.last_clustering).is_le()
    }
}

/// The size of some files on disk.
pub(crate) fn bytes_of<'a>(files: impl IntoIterator<Item = &'a Arc<FileInfo>>) -> u64 {
    files.into_iter().map(|file| file.bytes).sum()
}
