//! Reads the log back: after a crash, or beside the process that writes it.

use std::ops::RangeInclusive;

use super::record::{self, Header};
use super::{HEADER_BYTES, Mutations, SegmentInfo, Sequence};
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::vfs::{Directory, FileName, FileNumber};

/// Hands `apply` each commit after `flushed`, up to the first that is not there, and returns the
/// last one's number. The rest is a torn tail, unless the missing commit was once durable: the
/// manifest says so through `durable`, or a later record does. Then the log is damaged.
///
/// It stops early at `until`, and does not look at what follows, which may still be being written.
pub(crate) fn replay(
    directory: &Directory,
    segments: &[SegmentInfo],
    (flushed, durable): (Sequence, Sequence),
    until: Option<Sequence>,
    mut apply: impl FnMut(Sequence, Mutations<'_>) -> Result<(), Malformed>,
) -> Result<Sequence> {
    let mut last = flushed;
    let mut gap =
        (segments.first().map_or(FileName::Manifest, |first| FileName::Log(first.number)), 0);
    let damage = |(name, offset), last: Sequence| {
        let what = format!("commit {} was durable, and cannot be read", last.next().0);
        Error::corruption(&directory.path_of(name), offset, what)
    };
    let is_due = |last| until.is_none_or(|until| last < until);

    for &SegmentInfo { number, bytes: len } in segments {
        let file = directory.open_sized(FileName::Log(number), len)?;
        let bytes = file.read_at(0, len as usize)?;
        let mut offset = 0;
        while let Some((_, payload)) =
            record::read(number, &bytes, offset, |found| found == last.next() && is_due(last))
        {
            last = last.next();
            apply(last, Mutations(Decoder(payload)))
                .map_err(|_| file.corruption(offset as u64, "a record is malformed"))?;
            offset += HEADER_BYTES + payload.len();
            gap = (FileName::Log(number), offset as u64);
        }
        if !is_due(last) {
            break;
        }
        let mut later = intact_headers(number, &bytes, offset, plausible_after(last, segments));
        if later.any(|header| header.durable > last) {
            return Err(damage(gap, last));
        }
    }
    if durable > last { Err(damage(gap, last)) } else { Ok(last) }
}

/// The highest commit in a log that may be growing, and its segment. It is at least the last that
/// was logged before the call, unless that one's segment has been removed.
pub(crate) fn find_end(
    directory: &Directory,
    segments: &[SegmentInfo],
    flushed: Sequence,
) -> Result<Option<(SegmentInfo, Sequence)>> {
    for &segment in segments.iter().rev() {
        let Some(file) = directory.find(FileName::Log(segment.number))? else { continue };
        let bytes = file.sized(segment.bytes)?.read_at(0, segment.bytes as usize)?;
        let headers = intact_headers(segment.number, &bytes, 0, plausible_after(flushed, segments));
        if let Some(end) = headers.map(|header| header.sequence).max() {
            return Ok(Some((segment, end)));
        }
    }
    Ok(None)
}

/// The commits after `last` that the segments have room for.
fn plausible_after(last: Sequence, segments: &[SegmentInfo]) -> RangeInclusive<Sequence> {
    let most_records = segments.iter().map(|segment| segment.bytes / HEADER_BYTES as u64).sum();
    last.next()..=Sequence(last.0.saturating_add(most_records))
}

/// Those of the records from `offset` on, whatever lies between them.
fn intact_headers(
    segment: FileNumber,
    bytes: &[u8],
    mut offset: usize,
    plausible: RangeInclusive<Sequence>,
) -> impl Iterator<Item = Header> {
    const CHUNK: usize = 4096;
    let blank = bytes[offset..].rchunks(CHUNK).take_while(|chunk| **chunk == [0; CHUNK]).count();
    let end = bytes.len() - blank * CHUNK;
    std::iter::from_fn(move || {
        while offset < end {
            match record::read(segment, bytes, offset, |found| plausible.contains(&found)) {
                Some((header, payload)) => {
                    offset += HEADER_BYTES + payload.len();
                    return Some(header);
                }
                None => offset += 1,
            }
        }
        None
    })
}
