//! Finds the blocks of a file by their frames alone, trusting neither its index nor its footer.

use std::ops::Range;

use super::Bytes;
use super::footer::{MAGIC, TRAILER_BYTES};
use super::frame::{self, Head, Kind};
use crate::vfs::FileNumber;

/// What is left of one SSTable.
#[derive(Clone, Copy)]
pub(crate) struct Contents<'a> {
    pub file: FileNumber,
    /// Where `bytes` begin in that file.
    pub offset: u64,
    pub bytes: &'a [u8],
}

/// The SSTables of a file that may be a compound one, as far as their footers tell them apart. There is at least one.
pub(crate) fn members(file: FileNumber, bytes: &[u8]) -> impl Iterator<Item = Contents<'_>> {
    let mut rest = Some(Contents { file, offset: 0, bytes });
    std::iter::from_fn(move || {
        let all = rest?;
        let is_footer = |piece: &Piece<'_>| matches!(piece.content, Content::Block(head, _) if head.kind == Kind::Footer);
        let end = pieces(all).find(is_footer).map(|own| own.bytes.end + TRAILER_BYTES as u64);
        let len = end.map_or(usize::MAX, |end| (end - all.offset) as usize).min(all.bytes.len());
        let (own, others) = all.bytes.split_at(len);
        let offset = all.offset + len as u64;
        rest = (!others.is_empty()).then_some(Contents { file, offset, bytes: others });
        Some(Contents { bytes: own, ..all })
    })
}

/// A stretch of an SSTable. Together, in order, they are the whole of it.
pub(super) struct Piece<'a> {
    pub bytes: Range<u64>,
    pub content: Content<'a>,
}

pub(super) enum Content<'a> {
    /// An intact block, decompressed.
    Block(Head, Bytes<'a>),
    /// Bytes without one. The kind is known if they are one frame whose head has survived.
    Gap(Option<Kind>),
    Trailer,
}

/// The last piece is the trailer or a gap, which is empty if the file ends between two blocks.
pub(super) fn pieces(contents: Contents<'_>) -> impl Iterator<Item = Piece<'_>> {
    let Contents { file: number, offset, bytes: file } = contents;
    let (mut next, mut trailer) = (Some(0), None);
    std::iter::from_fn(move || {
        let start = next?;
        let (end, content) = match block_at(contents, start) {
            _ if trailer.is_some_and(|bytes: [u8; TRAILER_BYTES]| file[start..] == bytes) => {
                (file.len(), Content::Trailer)
            }
            Some((head, plain)) => (start + head.frame_len(), Content::Block(head, plain)),
            None => {
                let mut later = start + 1..file.len();
                let end = later.find(|&at| block_at(contents, at).is_some());
                let end = end.unwrap_or(file.len());
                let head = Head::decode(number, offset + start as u64, &file[start..]);
                let head = head.filter(|head| start + head.frame_len() == end);
                (end, Content::Gap(head.map(|head| head.kind)))
            }
        };
        (next, trailer) = match content {
            Content::Block(head, _) => (Some(end), trailer_after(head)),
            _ => ((end < file.len()).then_some(end), None),
        };
        Some(Piece { bytes: offset + start as u64..offset + end as u64, content })
    })
}

fn trailer_after(head: Head) -> Option<[u8; TRAILER_BYTES]> {
    let trailer = (head.kind == Kind::Footer).then(|| [head.stored.to_le_bytes(), MAGIC].concat());
    trailer?.try_into().ok()
}

fn block_at(contents: Contents<'_>, start: usize) -> Option<(Head, Bytes<'_>)> {
    let (offset, rest) = (contents.offset + start as u64, &contents.bytes[start..]);
    let head = Head::decode(contents.file, offset, rest)?;
    let payload = frame::checked_payload(contents.file, offset, rest.get(..head.frame_len())?)?;
    match head.decompressed {
        0 => Some((head, Bytes::borrowed(payload))),
        len => Some((head, Bytes::shared(frame::decompress(payload, len)?))),
    }
}
