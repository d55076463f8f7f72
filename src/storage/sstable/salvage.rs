//! Finds the blocks of a file by their frames alone, trusting neither its index nor its footer.

use std::ops::Range;

use super::Bytes;
use super::footer::{MAGIC, TRAILER_BYTES};
use super::frame::{self, Head, Kind};
use crate::vfs::FileNumber;

/// A stretch of a file. Together, in order, they are the whole of it.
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
pub(super) fn pieces(number: FileNumber, file: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let (mut next, mut trailer) = (Some(0), None);
    std::iter::from_fn(move || {
        let start = next?;
        let (end, content) = match block_at(number, file, start) {
            _ if trailer.is_some_and(|bytes: [u8; TRAILER_BYTES]| file[start..] == bytes) => {
                (file.len(), Content::Trailer)
            }
            Some((head, plain)) => (start + head.frame_len(), Content::Block(head, plain)),
            None => {
                let mut later = start + 1..file.len();
                let end = later.find(|&at| block_at(number, file, at).is_some());
                let end = end.unwrap_or(file.len());
                let head = Head::decode(number, start as u64, &file[start..]);
                let head = head.filter(|head| start + head.frame_len() == end);
                (end, Content::Gap(head.map(|head| head.kind)))
            }
        };
        (next, trailer) = match content {
            Content::Block(head, _) => (Some(end), trailer_after(head)),
            _ => ((end < file.len()).then_some(end), None),
        };
        Some(Piece { bytes: start as u64..end as u64, content })
    })
}

fn trailer_after(head: Head) -> Option<[u8; TRAILER_BYTES]> {
    let trailer = (head.kind == Kind::Footer).then(|| [head.stored.to_le_bytes(), MAGIC].concat());
    trailer?.try_into().ok()
}

fn block_at(number: FileNumber, file: &[u8], offset: usize) -> Option<(Head, Bytes<'_>)> {
    let rest = &file[offset..];
    let head = Head::decode(number, offset as u64, rest)?;
    let payload = frame::checked_payload(number, offset as u64, rest.get(..head.frame_len())?)?;
    match head.decompressed {
        0 => Some((head, Bytes::borrowed(payload))),
        len => Some((head, Bytes::shared(frame::decompress(payload, len)?))),
    }
}
