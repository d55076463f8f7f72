//! The frame around each block, by which it can be found and read when no index leads to it.
//!
//! ```text
//! frame:  mark u16 | kind u8 | stored length u32 | plain length or 0 u32 | payload | crc u32
//! ```
//!
//! A file is frames from its first byte to its trailer. The CRC covers the whole frame and its place.
//! The mark is half of such a checksum of the head alone, so that a search for the next frame need
//! not sum a payload at each false start. Ordinary reads go by handles, and take only the kind from the head.

use std::fmt;
use std::sync::Arc;

use crate::codec::{Decoder, placed_checksum};
use crate::vfs::FileNumber;

pub(super) const HEAD_BYTES: usize = 11;
/// What a frame adds to its payload.
pub(super) const OVERHEAD: usize = HEAD_BYTES + size_of::<u32>();
/// The most that lz4 can expand its input.
const LZ4_MAX_RATIO: u64 = 255;

/// What a block holds. No value is a byte of UTF-8, or is common in other data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Rows = 0xf5,
    RowIndex,
    RangeTombstones,
    RangeTombstoneIndex,
    Filter,
    /// Zeros, which bring the lines of the block after it into line with the processor's.
    Padding,
    Footer,
    HashIndex,
    Columns,
    Symbols,
    /// Each row ends in a checksum of its own.
    CheckedRows,
}

impl Kind {
    pub(super) fn holds_rows(self) -> bool {
        matches!(self, Self::Rows | Self::CheckedRows | Self::Columns)
    }

    /// The kind that a frame claims to be of.
    #[inline(always)]
    pub(super) fn of_frame(frame: &[u8]) -> Option<Self> {
        Some(KINDS.get(usize::from(frame.get(2)?.checked_sub(Self::Rows as u8)?))?.0)
    }
}

/// Each kind in the order of its byte, with the words that complete "a block of".
const KINDS: [(Kind, &str); 11] = [
    (Kind::Rows, "rows"),
    (Kind::RowIndex, "the rows' index"),
    (Kind::RangeTombstones, "range tombstones"),
    (Kind::RangeTombstoneIndex, "the range tombstones' index"),
    (Kind::Filter, "the filter"),
    (Kind::Padding, "padding"),
    (Kind::Footer, "the footer"),
    (Kind::HashIndex, "the hash index"),
    (Kind::Columns, "columns"),
    (Kind::Symbols, "symbols"),
    (Kind::CheckedRows, "rows"),
];

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(KINDS[*self as usize - Kind::Rows as usize].1)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Head {
    pub kind: Kind,
    pub stored: u32,
    pub decompressed: u32,
}

impl Head {
    /// The head with which `bytes` begin, if they lie at `offset` of `file` and its mark holds.
    pub fn decode(file: FileNumber, offset: u64, bytes: &[u8]) -> Option<Self> {
        let (kind, mut input) = (Kind::of_frame(bytes)?, Decoder(bytes.get(3..)?));
        let head = Self { kind, stored: input.u32().ok()?, decompressed: input.u32().ok()? };
        bytes.starts_with(&head.encode(file, offset)).then_some(head)
    }

    pub fn frame_len(&self) -> usize {
        self.stored as usize + OVERHEAD
    }

    fn encode(&self, file: FileNumber, offset: u64) -> [u8; HEAD_BYTES] {
        let mut bytes = [0; HEAD_BYTES];
        bytes[2] = self.kind as u8;
        bytes[3..7].copy_from_slice(&self.stored.to_le_bytes());
        bytes[7..].copy_from_slice(&self.decompressed.to_le_bytes());
        let mark = placed_checksum(file.0, offset, &bytes[2..]) as u16;
        bytes[..2].copy_from_slice(&mark.to_le_bytes());
        bytes
    }
}

/// Appends the frame that will lie at `offset` of `file`.
pub(super) fn put(out: &mut Vec<u8>, file: FileNumber, offset: u64, head: Head, payload: &[u8]) {
    let start = out.len();
    out.extend_from_slice(&head.encode(file, offset));
    out.extend_from_slice(payload);
    let crc = placed_checksum(file.0, offset, &out[start..]);
    out.extend_from_slice(&crc.to_le_bytes());
}

/// The payload of a whole frame, if its checksum holds.
pub(super) fn checked_payload(file: FileNumber, offset: u64, frame: &[u8]) -> Option<&[u8]> {
    let (covered, crc) = frame.split_last_chunk()?;
    let holds = *crc == placed_checksum(file.0, offset, covered).to_le_bytes();
    covered.get(HEAD_BYTES..).filter(|_| holds)
}

/// A compressed payload's content, if that is `len` bytes long.
pub(crate) fn decompress(payload: &[u8], len: u32) -> Option<Arc<[u8]>> {
    // A damaged length must not make us allocate more than the payload could hold.
    let len = (u64::from(len) <= payload.len() as u64 * LZ4_MAX_RATIO).then_some(len as usize)?;
    let mut plain: Arc<[u8]> = std::iter::repeat_n(0, len).collect();
    (lz4_flex::block::decompress_into(payload, Arc::make_mut(&mut plain)).ok()? == len)
        .then_some(plain)
}

/// How many zeros a frame of padding at `offset` must hold, if one is needed, for the payload of the
/// next frame to begin at a multiple of `alignment`.
pub(super) fn padding(offset: u64, alignment: u64) -> Option<usize> {
    let shortfall = |payload: u64| (payload.next_multiple_of(alignment) - payload) as usize;
    let unpadded = offset + HEAD_BYTES as u64;
    (shortfall(unpadded) > 0).then(|| shortfall(unpadded + OVERHEAD as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_aligns_the_next_payload_from_any_offset() {
        for offset in 0..200 {
            let next = offset + padding(offset, 64).map_or(0, |zeros| (OVERHEAD + zeros) as u64);
            assert_eq!((next + HEAD_BYTES as u64) % 64, 0, "{offset}");
        }
    }

    #[test]
    fn a_frame_holds_only_whole_and_in_its_place() {
        let (file, mut frame) = (FileNumber(7), Vec::new());
        put(&mut frame, file, 90, Head { kind: Kind::Rows, stored: 3, decompressed: 0 }, b"row");
        assert_eq!(checked_payload(file, 90, &frame), Some(&b"row"[..]));
        assert_eq!(checked_payload(file, 91, &frame), None);
        assert_eq!(checked_payload(FileNumber(8), 90, &frame), None);
        for at in 0..frame.len() {
            let mut damaged = frame.clone();
            damaged[at] ^= 1;
            assert_eq!(checked_payload(file, 90, &damaged), None, "{at}");
        }
    }
}
