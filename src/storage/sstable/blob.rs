//! Follows a blob reference to its row.

use super::columnar::Origin;
use super::{Bytes, Purpose, SsTable};
use crate::error::Result;
use crate::row::{BlobRef, StoredRow};
use crate::stats::ReadStats;

impl SsTable {
    /// The file to which one of its blob references leads.
    pub fn blob_file(&self, blob_ref: BlobRef) -> Result<&Self> {
        let position =
            self.blob_files.binary_search_by_key(&blob_ref.file, |file| file.info.number);
        let unlisted =
            |_| self.corruption(0, "it refers to a file that the manifest does not list");
        Ok(&self.blob_files[position.map_err(unlisted)?])
    }

    /// The row for what this file stores under `key`. `None` if that is the row, and no blob reference.
    pub fn resolve_blob(
        &self,
        (key, stored): (&[u8], &[u8]),
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let Some(blob_ref) = BlobRef::of(stored) else { return Ok(None) };
        let file = self.blob_file(blob_ref)?;
        let stamp = StoredRow::parse(stored)?.stamp();
        let row = file.get_by_index(key, purpose, stats)?.filter(|row| {
            !BlobRef::is(row) && StoredRow::parse(row).is_ok_and(|row| row.stamp() == stamp)
        });
        row.map(Some)
            .ok_or_else(|| file.corruption(0, "it lacks a row that another file refers to"))
    }
}
