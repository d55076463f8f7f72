//! Where a file's blocks lie, and what the entries in them hold.
//!
//! ```text
//! index entry:      key: a prefix of the block's first key   value: its handle, as four varints
//! row entry:        key: the row's key                       value: partition length varint | row | [checksum u32]
//! tombstone entry:  key: the range's end                     value: partition length varint | stamp | time | start
//! ```

use serde::{Deserialize, Serialize};

use super::bloom::FilterIndex;
use super::columnar::SectionUsage;
use super::hash_index::HashIndex;
use crate::codec::{Decoder, part_checksum, put_varint};
use crate::error::Malformed;
use crate::row::{Deletion, KeyHash, RangeTombstone};
use crate::time::{Millis, Stamp};

pub(super) const MAGIC: [u8; 4] = *b"wrS1";
pub(super) const TRAILER_BYTES: usize = 8;
pub(super) const ROW_CHECKSUM_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BlockHandle {
    /// Where its frame begins.
    pub offset: u64,
    /// The payload's length in the file.
    pub stored: u32,
    /// Its length after decompression, or 0 if it is stored plain.
    pub decompressed: u32,
    /// Counts the file's blocks.
    pub ordinal: u32,
}

impl BlockHandle {
    pub fn plain(offset: u64, stored: u32, ordinal: usize) -> Self {
        Self { offset, stored, decompressed: 0, ordinal: ordinal as u32 }
    }

    pub fn encode(&self) -> Vec<u8> {
        // Postcard writes these fields as varints, and to a `Vec` it cannot fail.
        postcard::to_stdvec(self).unwrap_or_default()
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(bytes);
        Ok(Self {
            offset: input.varint()?,
            stored: input.number()?,
            decompressed: input.number()?,
            ordinal: input.number()?,
        })
    }
}

/// A section's index blocks, each under the first key in it.
pub(super) type Section = Vec<(Vec<u8>, BlockHandle)>;

#[derive(Serialize, Deserialize)]
pub(super) struct Footer {
    pub rows: Section,
    pub range_tombstones: Section,
    pub filter: FilterIndex,
    pub hash_index: HashIndex,
    pub blocks: u32,
    /// As in the manifest. It tells the file from another database's of the same number and length.
    pub newest: Stamp,
    /// It is stored behind the other fields, where format 1 has nothing.
    #[serde(skip)]
    pub additions: Additions,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Additions {
    /// Whether the hash index leads to rows that have checksums of their own. If not, it goes unused.
    pub has_checked_rows: bool,
    /// Whether the filter has [`wide`](super::bloom::wide) hashes in place of some keys.
    pub has_wide_partitions: bool,
    /// The table of symbols and its copy, if any block uses one.
    pub symbols: Vec<BlockHandle>,
    pub usage: Vec<SectionUsage>,
}

impl Footer {
    pub fn encode(&self) -> Vec<u8> {
        // To a `Vec` it cannot fail.
        postcard::to_stdvec(&(self, &self.additions)).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (mut footer, rest) = postcard::take_from_bytes::<Self>(bytes).map_err(|_| Malformed)?;
        if !rest.is_empty() {
            footer.additions = postcard::from_bytes(rest).map_err(|_| Malformed)?;
        }
        Ok(footer)
    }
}

/// The checksum with which an entry of checked rows ends, in the block at `place`. `value` is the rest of it.
#[inline(always)]
pub(super) fn row_checksum(place: u64, key: KeyHash, value: &[u8]) -> [u8; ROW_CHECKSUM_BYTES] {
    part_checksum(place ^ key.0, value)
}

pub(super) fn encode_tombstone(tombstone: &RangeTombstone, out: &mut Vec<u8>) {
    put_varint(out, tombstone.partition_len as u64);
    out.extend_from_slice(&tombstone.deletion.stamp.0.to_le_bytes());
    out.extend_from_slice(&tombstone.deletion.at.0.to_le_bytes());
    out.extend_from_slice(&tombstone.start);
}

pub(super) fn decode_tombstone(end: &[u8], value: &[u8]) -> Result<RangeTombstone, Malformed> {
    let mut input = Decoder(value);
    let partition_len = input.number()?;
    let deletion = Deletion { stamp: Stamp(input.i64()?), at: Millis(input.i64()?) };
    let start = input.0;
    if start >= end || !end.starts_with(start.get(..partition_len).ok_or(Malformed)?) {
        return Err(Malformed);
    }
    Ok(RangeTombstone { start: start.into(), end: end.into(), partition_len, deletion })
}
