//! Reads what is left of a file, around the sectors that the drive cannot read.

use std::io;
use std::ops::Range;

use super::{Directory, File, FileName};
use crate::error::{Error, Result};

/// We write no file this large.
pub(super) const MAX_BYTES: u64 = 4 << 30;
pub(super) const CHUNK_BYTES: usize = 1 << 20;
/// A read through the page cache fails for a whole page.
const PAGE_BYTES: usize = 4096;

/// The default is a missing file.
#[derive(Default)]
pub(crate) struct SalvageReader {
    /// With zeros for what is unreadable.
    pub bytes: Vec<u8>,
    /// `None` if the file is missing.
    pub len: Option<u64>,
    /// In order, and not adjacent.
    pub unreadable: Vec<Range<u64>>,
}

impl File {
    /// Reads the file, up to the length that it should have. An error that does not blame the medium,
    /// such as a lack of permission, is no damage, and is returned.
    pub fn remains(&self, expected: Option<u64>) -> Result<SalvageReader> {
        self.remains_within(0..expected.unwrap_or(u64::MAX))
    }

    /// As [`remains`](Self::remains), for a part of the file.
    pub fn remains_within(&self, part: Range<u64>) -> Result<SalvageReader> {
        // Reading begins at a page, so that a bad one costs no bytes beside it.
        let (len, before) = (self.len()?, part.start as usize % PAGE_BYTES);
        let first = part.start - before as u64;
        let wanted = len.min(part.end).saturating_sub(first).min(MAX_BYTES) as usize;
        let failed = |cause: io::Error| Error::io("read", &self.path, &cause);
        let (mut bytes, mut unreadable) = (Vec::new(), Vec::<Range<u64>>::new());
        bytes.try_reserve_exact(wanted).map_err(|cause| failed(cause.into()))?;
        bytes.resize(wanted, 0);
        let read = |buffer: &mut [u8], offset| try_read(self, buffer, offset).map_err(failed);
        for (chunk, start) in bytes.chunks_mut(CHUNK_BYTES).zip((first..).step_by(CHUNK_BYTES)) {
            if read(chunk, start)? {
                continue;
            }
            for (page, offset) in chunk.chunks_mut(PAGE_BYTES).zip((start..).step_by(PAGE_BYTES)) {
                if !read(page, offset)? {
                    page.fill(0);
                    let before = unreadable.pop_if(|before| before.end == offset);
                    let start = before.map_or(offset, |before| before.start);
                    unreadable.push(start..offset + page.len() as u64);
                }
            }
        }
        bytes.drain(..before.min(wanted));
        Ok(SalvageReader { bytes, len: Some(len), unreadable })
    }
}

impl Directory {
    /// See [`File::remains`].
    pub fn salvage(&self, name: FileName, expected: Option<u64>) -> Result<SalvageReader> {
        self.find(name)?.map_or_else(|| Ok(SalvageReader::default()), |file| file.remains(expected))
    }
}

/// Returns whether the medium gave the bytes.
fn try_read(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<bool> {
    /// The same on every Unix.
    const EIO: i32 = 5;
    match file.raw.read_exact_at(buffer, offset) {
        Err(cause) if cause.raw_os_error() == Some(EIO) => Ok(false),
        other => other.map(|()| true),
    }
}
