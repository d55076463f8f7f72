//! Reads the log back after a crash.

use std::ops::RangeInclusive;

use super::{HEADER_BYTES, Mutations, SegmentInfo, Sequence, record};
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::vfs::{Directory, FileName, FileNumber};

/// Hands `apply` each commit after `flushed`, up to the first that is not there, and returns the
/// last one's number. The rest is a torn tail, unless the missing commit was once durable: the
/// manifest says so through `durable`, or a later record does. Then the log is damaged.
pub(crate) fn replay(
    directory: &Directory,
    segments: &[SegmentInfo],
    (flushed, durable): (Sequence, Sequence),
    mut apply: impl FnMut(Sequence, Mutations<'_>) -> Result<(), Malformed>,
) -> Result<Sequence> {
    let mut last = flushed;
    let mut gap =
        (segments.first().map_or(FileName::Manifest, |first| FileName::Log(first.number)), 0);
    let damage = |(name, offset), last: Sequence| {
        let what = format!("commit {} was durable, and cannot be read", last.next().0);
        Error::corruption(&directory.path_of(name), offset, what)
    };
    let most_records = segments.iter().map(|segment| segment.bytes / HEADER_BYTES as u64).sum();

    for &SegmentInfo { number, bytes: len } in segments {
        let file = directory.open_sized(FileName::Log(number), len)?;
        let bytes = file.read_at(0, len as usize)?;
        let mut offset = 0;
        while let Some((_, payload)) =
            record::read(number, &bytes, offset, |found| found == last.next())
        {
            last = last.next();
            apply(last, Mutations(Decoder(payload)))
                .map_err(|_| file.corruption(offset as u64, "a record is malformed"))?;
            offset += HEADER_BYTES + payload.len();
            gap = (FileName::Log(number), offset as u64);
        }
        let later = last.next()..=Sequence(last.0.saturating_add(most_records));
        if durable_according_to(number, &bytes, offset, &later) > last {
            return Err(damage(gap, last));
        }
    }
    if durable > last { Err(damage(gap, last)) } else { Ok(last) }
}

/// The highest commit that any intact record from `offset` on knew to be durable.
fn durable_according_to(
    segment: FileNumber,
    bytes: &[u8],
    mut offset: usize,
    plausible: &RangeInclusive<Sequence>,
) -> Sequence {
    const CHUNK: usize = 4096;
    let blank = bytes[offset..].rchunks(CHUNK).take_while(|chunk| **chunk == [0; CHUNK]).count();
    let end = bytes.len() - blank * CHUNK;
    let mut durable = Sequence::default();
    while offset < end {
        match record::read(segment, bytes, offset, |found| plausible.contains(&found)) {
            Some((header, payload)) => {
                durable = durable.max(header.durable);
                offset += HEADER_BYTES + payload.len();
            }
            None => offset += 1,
        }
    }
    durable
}
