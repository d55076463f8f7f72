//! Finds a segment's intact records whatever lies between them, and writes salvaged ones anew.

use std::ops::{Range, RangeInclusive};

use super::record::{self, Header};
use super::{HEADER_BYTES, Mutations, Record, SegmentInfo, Sequence};
use crate::codec::Decoder;
use crate::error::Result;
use crate::vfs::{Directory, FileName, FileNumber};

/// A record whose checksum holds.
pub(crate) struct Intact<'a> {
    pub bytes: Range<usize>,
    pub sequence: Sequence,
    /// The last commit that was durable when it was written.
    pub durable: Sequence,
    payload: &'a [u8],
}

impl<'a> Intact<'a> {
    pub fn mutations(&self) -> Mutations<'a> {
        Mutations(Decoder(self.payload))
    }
}

/// The commits after `last` that the segments have room for.
pub(crate) fn plausible_after(last: Sequence, log: &[SegmentInfo]) -> RangeInclusive<Sequence> {
    let most_records = log.iter().map(|segment| segment.bytes / HEADER_BYTES as u64).sum();
    last.next()..=Sequence(last.0.saturating_add(most_records))
}

/// Where the zeros at the end of a segment begin.
pub(crate) fn written_len(bytes: &[u8]) -> usize {
    const CHUNK: usize = 4096;
    let blank = bytes.rchunks(CHUNK).take_while(|chunk| **chunk == [0; CHUNK]).count();
    let rest = &bytes[..bytes.len() - blank * CHUNK];
    rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

/// The records from `offset` on. `plausible` spares a checksum at each byte of a damaged stretch.
pub(crate) fn intact_records(
    segment: FileNumber,
    bytes: &[u8],
    mut offset: usize,
    plausible: RangeInclusive<Sequence>,
) -> impl Iterator<Item = Intact<'_>> {
    let end = offset + written_len(&bytes[offset..]);
    std::iter::from_fn(move || {
        let (start, (Header { sequence, durable }, payload)) = (offset..end).find_map(|start| {
            Some((start, record::read(segment, bytes, start, |found| plausible.contains(&found))?))
        })?;
        offset = start + HEADER_BYTES + payload.len();
        Some(Intact { bytes: start..offset, sequence, durable, payload })
    })
}

/// Writes and syncs a full segment, whose commits follow `last`, and moves `last` past them. The
/// manifest that names it must call them durable.
pub(crate) fn write_segment(
    directory: &Directory,
    number: FileNumber,
    last: &mut Sequence,
    records: impl Iterator<Item = Result<Record>>,
) -> Result<SegmentInfo> {
    let mut bytes = Vec::new();
    for record in records {
        let header = Header { sequence: last.next(), durable: *last };
        bytes.extend_from_slice(record?.seal(header, number, bytes.len()));
        *last = header.sequence;
    }
    let file = directory.create(FileName::Log(number))?;
    file.write_at(0, &bytes)?;
    file.sync()?;
    Ok(SegmentInfo { number, bytes: bytes.len() as u64 })
}
