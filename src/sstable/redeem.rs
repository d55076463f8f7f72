//! Follows a ticket to its row.

use super::{Bytes, Purpose, SsTable};
use crate::error::Result;
use crate::row::{StoredRow, Ticket};
use crate::stats::ReadStats;

impl SsTable {
    /// The file to which one of its tickets leads.
    pub fn value_file(&self, ticket: Ticket) -> Result<&Self> {
        let position = self.value_files.binary_search_by_key(&ticket.file, |file| file.info.number);
        let unlisted =
            |_| self.corruption(0, "it refers to a file that the manifest does not list");
        Ok(&self.value_files[position.map_err(unlisted)?])
    }

    /// The row for what this file stores under `key`. `None` if that is the row, and no ticket.
    #[inline(always)]
    pub fn redeem(
        &self,
        (key, stored): (&[u8], &[u8]),
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let Some(ticket) = Ticket::of(stored) else { return Ok(None) };
        self.value_file(ticket)?.row_for((key, stored), purpose, tally).map(Some)
    }

    #[inline(never)]
    fn row_for(
        &self,
        (key, ticket): (&[u8], &[u8]),
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<Bytes<'_>> {
        let stamp = StoredRow::parse(ticket)?.stamp();
        let row = self.get_by_index(key, purpose, tally)?.filter(|row| {
            !Ticket::is(row) && StoredRow::parse(row).is_ok_and(|row| row.stamp() == stamp)
        });
        row.ok_or_else(|| self.corruption(0, "it lacks a row that another file refers to"))
    }
}
