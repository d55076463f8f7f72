//! The writes of one commit, encoded as the write-ahead log will store them.

use smallvec::SmallVec;

use super::wal::{Destination, HEADER_BYTES, Record, TableId};
use crate::error::{Error, Result};
use crate::row::{
    ColumnId, KeyRange, RowBuilder, RowKey, WriteKind, WriteTime, keeping_new_columns,
};

/// Writes that are committed whole or not at all. They get their stamps in the commit.
#[derive(Default)]
pub(crate) struct WriteBatch {
    pub(super) record: Record,
    /// The tables in which a put replaces whole rows only because its type has a field for each column,
    /// with the last column that it knew. If a table gains one before the commit, the put must keep that.
    pub(super) known_columns: SmallVec<[(TableId, ColumnId); 2]>,
}

/// A place between two writes of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Savepoint(pub(super) usize);

impl Savepoint {
    pub const START: Self = Self(HEADER_BYTES);

    /// The same place, once its batch has been appended to another at `end`.
    pub fn after(self, end: Self) -> Self {
        Self(self.0 + end.0 - HEADER_BYTES)
    }
}

impl WriteBatch {
    /// The most that one commit may log.
    pub const MAX_BYTES: usize = 256 << 20;

    #[inline]
    pub fn bytes(&self) -> usize {
        self.record.len() - HEADER_BYTES
    }

    #[inline]
    pub fn check_size(&self) -> Result<()> {
        match self.record.len() {
            ..=Self::MAX_BYTES => Ok(()),
            bytes => Err(Error::too_large("a batch", bytes, Self::MAX_BYTES)),
        }
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.record.len())
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        self.record.truncate(to.0);
    }

    /// Adds a write whose cells `fill` sets. After an error the batch must be rolled back.
    #[inline]
    pub fn write_row(
        &mut self,
        to: Destination<'_>,
        kind: WriteKind,
        time: WriteTime,
        fill: impl FnOnce(&mut RowBuilder<'_>) -> Result<()>,
    ) -> Result<()> {
        self.record.push(to, None, kind, time, fill)
    }

    /// Adds a range tombstone within the partition of `to`.
    pub fn delete_range(
        &mut self,
        to: Destination<'_>,
        range: &KeyRange,
        kind: WriteKind,
        time: WriteTime,
    ) -> Result<()> {
        let key = RowKey { bytes: &range.start, ..to.key };
        self.record.push(Destination { key, ..to }, range.end.as_deref(), kind, time, |_| Ok(()))
    }

    #[inline]
    pub fn note_known_columns(&mut self, table: TableId, last: ColumnId) {
        if !self.known_columns.contains(&(table, last)) {
            self.known_columns.push((table, last));
        }
    }

    /// A table may have gained columns since the batch's puts were made. Those must not erase what they
    /// could not know, so they get a tombstone for each known column in place of the row's.
    #[inline]
    pub(super) fn keep_new_columns(
        &mut self,
        has_column_after: impl Fn(TableId, ColumnId) -> bool,
    ) -> Result<()> {
        for &(table, known) in &self.known_columns {
            if has_column_after(table, known) {
                let mut kept = Record::default();
                let mut mutations = self.record.mutations();
                while let Some(mutation) = mutations.next()? {
                    let is_row = mutation.table == table && mutation.range_end.is_none();
                    let row = if is_row { keeping_new_columns(mutation.row, known)? } else { None };
                    kept.push_with_row(&mutation, row.as_deref().unwrap_or(mutation.row));
                }
                self.record = kept;
            }
        }
        Ok(())
    }

    pub fn append(&mut self, later: &Self) -> Result<()> {
        later.known_columns.iter().for_each(|&(table, last)| self.note_known_columns(table, last));
        Ok(self.record.push_copies(later.record.mutations())?)
    }
}
