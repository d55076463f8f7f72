//! What a column block holds.
//!
//! ```text
//! block:    head bytes | checksum u32 | section*
//! head:     rows varint | partitions varint | first expiry zigzag varint | length varint * 8 | column*
//! column:   flags u8 | header bytes | length varint
//! section:  [a bit for each row] | values | [checksum u32]
//! ```
//!
//! A section of under 32 bytes lies in the head, after its length. Any other has a checksum of its own, so a scan
//! of one column need not touch the rest.
//!
//! A column holds the cells that have the same header, which is all of a cell before its size. A dead cell has
//! no value, and its size is part of the header. The column with an empty header holds the *odd* rows, each with
//! all its bytes after the times.

use serde::{Deserialize, Serialize};

use super::values::Encoding;
use crate::row::ColumnId;

pub(crate) const MAX_ROWS: usize = 1024;
pub(super) const SHORTEST_APART: usize = 32;
pub(super) const CHECKSUM_BYTES: usize = 4;

/// For each partition: the position after its last row, and its key.
pub(super) const PARTITION_ENDS: usize = 0;
pub(super) const PARTITION_KEYS: usize = 1;
/// The others have a value for each row.
pub(super) const CLUSTERING_KEYS: usize = 2;
pub(super) const ROW_FLAGS: usize = 3;
/// The two parts of the stamp. Ticks are nearly all zero, and would put ten bits into each step of a whole stamp.
pub(super) const MICROS: usize = 4;
pub(super) const TICKS: usize = 5;
/// In milliseconds after the stamp, so that one time to live is a constant. They are empty if no row has the field.
pub(super) const EXPIRIES: usize = 6;
pub(super) const WRITTEN: usize = 7;
pub(super) const FIRST_COLUMN: usize = 8;

/// Not every row has a cell, so the section begins with a bit for each.
pub(super) const IS_SPARSE: u8 = 1;
pub(super) const HAS_VALUES: u8 = 1 << 1;
pub(super) const USES_SYMBOLS: u8 = 1 << 2;

/// What a section stores, as a user would tell them apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Content {
    PartitionKey,
    ClusteringKey,
    Cells(ColumnId),
    Times,
    /// Odd rows.
    WholeRows,
}

/// The bytes that a file spends on one content in one encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SectionUsage {
    pub content: Content,
    pub encoding: Encoding,
    pub bytes: u64,
}

/// Where a section's checksum says that it belongs, in the block whose own is `place`.
pub(super) fn seed_of(place: u64, section: usize) -> u64 {
    place.wrapping_add(section as u64 + 1)
}
