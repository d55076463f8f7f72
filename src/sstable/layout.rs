//! Where a file's blocks lie, and what the entries in them hold.
//!
//! ```text
//! index entry:  key: a prefix of the block's first key   value: its handle, as four varints
//! row entry:    key: the row's key                       value: split varint | row
//! span entry:   key: the span's end                      value: split varint | stamp | time | start
//! ```

use serde::{Deserialize, Serialize};

use super::filter::FilterLayout;
use super::shortcuts::Shortcuts;
use crate::codec::{Decoder, put_varint};
use crate::error::Malformed;
use crate::row::{Deletion, Span};
use crate::time::{Millis, Stamp};

pub(super) const MAGIC: [u8; 4] = *b"wrS1";
pub(super) const TRAILER_BYTES: usize = 8;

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
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(16);
        for field in
            [self.offset, self.stored.into(), self.decompressed.into(), self.ordinal.into()]
        {
            put_varint(&mut out, field);
        }
        out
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
pub(super) struct Layout {
    pub rows: Section,
    pub spans: Section,
    pub filter: FilterLayout,
    pub shortcuts: Shortcuts,
    pub blocks: u32,
    /// As in the manifest. It tells the file from another database's of the same number and length.
    pub newest: Stamp,
}

pub(super) fn encode_span(span: &Span, out: &mut Vec<u8>) {
    put_varint(out, span.split as u64);
    out.extend_from_slice(&span.deletion.stamp.0.to_le_bytes());
    out.extend_from_slice(&span.deletion.at.0.to_le_bytes());
    out.extend_from_slice(&span.start);
}

pub(super) fn decode_span(end: &[u8], value: &[u8]) -> Result<Span, Malformed> {
    let mut input = Decoder(value);
    let split = input.number()?;
    let deletion = Deletion { stamp: Stamp(input.i64()?), at: Millis(input.i64()?) };
    let start = input.0;
    if start >= end || !end.starts_with(start.get(..split).ok_or(Malformed)?) {
        return Err(Malformed);
    }
    Ok(Span { start: start.into(), end: end.into(), split, deletion })
}
