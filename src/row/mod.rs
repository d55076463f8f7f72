//! What the engine stores: byte keys, rows of numbered cells, and range tombstones. Names and
//! types live above, so recovery and compaction never need them.

mod blob_ref;
mod builder;
mod encoding;
mod key;
mod merge;
mod range_tombstone;
mod raw;
mod selection;
mod whole_expiry;

pub(crate) use blob_ref::BlobRef;
pub(crate) use builder::{RowBuilder, Traits, WriteKind, WriteTime, stamp_row, with_callers_stamp};
pub(crate) use encoding::{LiveCells, LiveRow, StoredRow};
pub(crate) use key::{
    Direction, KeyHash, KeyRange, RowKey, abbreviate, common_prefix_len, compare, just_after,
};
pub(crate) use merge::{MergedRow, keeping_new_columns, merge_versions, sole_survivor};
pub(crate) use range_tombstone::{
    Fragmenter, RangeTombstone, RangeTombstoneCursor, TombstoneSource,
};
pub(crate) use raw::{RawCell, RowHead};
pub(crate) use selection::{Anchored, Anchors, Pieces, Selection, WIDE_ROW_BYTES, anchors_of};
use serde::{Deserialize, Serialize};

use crate::time::{Millis, Stamp};

/// Numbers a column within its table. Never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ColumnId(pub u32);

impl ColumnId {
    /// CQL's row marker: an empty cell that keeps a row alive without any other.
    pub const MARKER: Self = Self(0);
}

/// The cells of a column up to a stamp, which every new file leaves out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DroppedColumn {
    pub column: ColumnId,
    pub up_to: Stamp,
}

impl DroppedColumn {
    pub fn covers(self, cell: &Cell<'_>) -> bool {
        cell.slot.column == self.column && cell.stamp <= self.up_to
    }
}

/// Where a cell lies in its row. A path picks one of many cells in a column: an element of a
/// collection, or a name in a dynamic table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot<'a> {
    pub column: ColumnId,
    pub path: Option<&'a [u8]>,
}

impl Slot<'_> {
    pub const MARKER: Self = Self { column: ColumnId::MARKER, path: None };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Written,
    /// Its value is gone. It keeps its rank, and goes on hiding older cells.
    Expired,
    /// A tombstone. Without a path, it also deletes the column's older cells that have one.
    Deleted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cell<'a> {
    pub slot: Slot<'a>,
    pub stamp: Stamp,
    pub state: State,
    /// When it expires, or when it was deleted.
    pub end: Millis,
    pub value: &'a [u8],
}

impl Cell<'_> {
    #[inline]
    pub fn is_live(&self, now: Millis) -> bool {
        self.state == State::Written && now < self.end
    }
}

/// The tombstone of a row or of a range. It hides every cell up to and including its stamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deletion {
    pub stamp: Stamp,
    /// When it was written, which a caller's timestamp does not tell.
    pub at: Millis,
}
