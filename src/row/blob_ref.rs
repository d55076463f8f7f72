//! A blob reference stands in for a large row that is kept apart, so that compactions copy only the reference.
//!
//! ```text
//! blob reference:  the row, flagged and with every value emptied | blob file u64 | plain bytes u32
//! ```
//!
//! So it tells all that the row would of stamps, deaths and tombstones. It must be resolved before its
//! values are read, or merged with another version's.

use super::encoding::{BLOB_REF_BYTES, IS_BLOB_REF};
use super::{MergedRow, State};
use crate::error::Malformed;
use crate::vfs::FileNumber;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct BlobRef {
    /// It has the row under the same key.
    pub file: FileNumber,
    /// Of the key and the row.
    pub plain_bytes: u32,
}

impl BlobRef {
    #[inline(always)]
    pub fn is(row: &[u8]) -> bool {
        row.first().is_some_and(|flags| flags & IS_BLOB_REF != 0)
    }

    #[inline(always)]
    pub fn of(row: &[u8]) -> Option<Self> {
        let (rest, plain_bytes) = Self::is(row).then(|| row.split_last_chunk())??;
        let file = FileNumber(u64::from_le_bytes(*rest.last_chunk()?));
        Some(Self { file, plain_bytes: u32::from_le_bytes(*plain_bytes) })
    }

    /// Replaces the contents of `out` with a blob reference for `row`, which is still to be [filled
    /// in](Self::fill_in). Returns whether that is small enough to be worth it.
    pub fn draft(row: &[u8], out: &mut Vec<u8>) -> Result<bool, Malformed> {
        let mut outline = MergedRow::of([row])?;
        outline.cells.iter_mut().for_each(|cell| cell.value = &[]);
        outline.encode(out);
        out[0] |= IS_BLOB_REF;
        out.extend_from_slice(&[0; BLOB_REF_BYTES]);
        Ok(outline.has_values() && 2 * out.len() <= row.len())
    }

    /// Makes a draft, or another blob reference, lead where this one does.
    pub fn fill_in(self, blob_ref: &mut Vec<u8>) {
        blob_ref.truncate(blob_ref.len().saturating_sub(BLOB_REF_BYTES));
        blob_ref.extend_from_slice(&self.file.0.to_le_bytes());
        blob_ref.extend_from_slice(&self.plain_bytes.to_le_bytes());
    }
}

impl MergedRow<'_> {
    /// Whether it is more than tombstones and what is left of expired cells.
    pub fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| cell.state == State::Written)
    }
}
