//! A ticket stands in for a large row that is kept apart, so that compactions copy only the ticket.
//!
//! ```text
//! ticket:  the row, flagged and with every value emptied | value file u64 | plain bytes u32
//! ```
//!
//! So it tells all that the row would of stamps, deaths and tombstones. It must be redeemed before its
//! values are read, or merged with another version's.

use super::encoding::{IS_TICKET, TICKET_BYTES};
use super::{MergedRow, State};
use crate::error::Malformed;
use crate::vfs::FileNumber;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    /// It has the row under the same key.
    pub file: FileNumber,
    /// Of the key and the row.
    pub plain_bytes: u32,
}

impl Ticket {
    #[inline(always)]
    pub fn is(row: &[u8]) -> bool {
        row.first().is_some_and(|flags| flags & IS_TICKET != 0)
    }

    #[inline(always)]
    pub fn of(row: &[u8]) -> Option<Self> {
        let (rest, plain_bytes) = Self::is(row).then(|| row.split_last_chunk())??;
        let file = FileNumber(u64::from_le_bytes(*rest.last_chunk()?));
        Some(Self { file, plain_bytes: u32::from_le_bytes(*plain_bytes) })
    }

    /// Replaces the contents of `out` with a ticket for `row`, which is still to be [filled
    /// in](Self::fill_in). Returns whether that is small enough to be worth it.
    pub fn draft(row: &[u8], out: &mut Vec<u8>) -> Result<bool, Malformed> {
        let mut outline = MergedRow::of([row])?;
        outline.cells.iter_mut().for_each(|cell| cell.value = &[]);
        outline.encode(out);
        out[0] |= IS_TICKET;
        out.extend_from_slice(&[0; TICKET_BYTES]);
        Ok(outline.has_values() && 2 * out.len() <= row.len())
    }

    /// Makes a draft, or another ticket, lead where this one does.
    pub fn fill_in(self, ticket: &mut Vec<u8>) {
        ticket.truncate(ticket.len().saturating_sub(TICKET_BYTES));
        ticket.extend_from_slice(&self.file.0.to_le_bytes());
        ticket.extend_from_slice(&self.plain_bytes.to_le_bytes());
    }
}

impl MergedRow<'_> {
    /// Whether it is more than tombstones and what is left of expired cells.
    pub fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| cell.state == State::Written)
    }
}
