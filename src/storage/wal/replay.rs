//! Reads the log back: after a crash, or beside the process that writes it.

use super::salvage::{intact_records, plausible_after};
use super::{HEADER_BYTES, Mutations, SegmentInfo, Sequence, record};
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::vfs::{Directory, FileName};

/// How far a replay came.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Replayed {
    pub last: Sequence,
    /// The intact commits past a tear.
    pub stranded: u64,
}

/// Hands `apply` each commit after `flushed`, up to the first that is not there. The rest is a torn
/// tail, unless the missing commit was once durable: `durable` says so, or a later record does. Then
/// the log is damaged.
///
/// It stops early at `until`, and does not look at what follows, which may still be being written.
pub(crate) fn replay(
    directory: &Directory,
    segments: &[SegmentInfo],
    (flushed, durable): (Sequence, Sequence),
    until: Option<Sequence>,
    mut apply: impl FnMut(Sequence, Mutations<'_>) -> Result<(), Malformed>,
) -> Result<Replayed> {
    let mut last = flushed;
    let mut stranded = 0;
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
        for later in intact_records(number, &bytes, offset, plausible_after(last, segments)) {
            if later.durable > last && !planted!(DamageTakenForTear) {
                return Err(damage(gap, last));
            }
            stranded += u64::from(later.bytes.len() > HEADER_BYTES);
        }
    }
    let is_damaged = durable > last && !planted!(DamageTakenForTear);
    if is_damaged { Err(damage(gap, last)) } else { Ok(Replayed { last, stranded }) }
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
        let records = intact_records(segment.number, &bytes, 0, plausible_after(flushed, segments));
        if let Some(end) = records.map(|record| record.sequence).max() {
            return Ok(Some((segment, end)));
        }
    }
    Ok(None)
}
