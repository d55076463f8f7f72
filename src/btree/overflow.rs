//! Values too long for a leaf, which go on in a chain of overflow pages.
//!
//! ```text
//! payload:  bytes in the chain u32 | first page u32 | the value's start
//! ```
//!
//! What would only part fill a page stays in the leaf if it can, as in SQLite.

use super::MAX_VALUE_BYTES;
use super::page::{Cell, OVERFLOW, PageId};
use super::pager::Slot;
use super::tree::{Step, Tree};
use crate::codec::Decoder;
use crate::error::Result;

const POINTER_BYTES: usize = 8;

/// What is left of a chain.
struct Chain {
    bytes: usize,
    next: PageId,
}

impl Tree {
    /// Makes a leaf's cell in `cell`, and any overflow pages that it needs.
    pub fn make_cell(&mut self, cell: &mut Vec<u8>, key: &[u8], value: &[u8]) -> Result<()> {
        Cell::begin(cell, key);
        let (room, capacity) =
            (self.pager.size.max_cell() - cell.len(), self.pager.size.capacity());
        if value.len() <= room {
            cell.extend_from_slice(value);
            return Ok(());
        }
        let remainder = Some(value.len() % capacity).filter(|len| POINTER_BYTES + len <= room);
        let (start, rest) = value.split_at(remainder.unwrap_or(0));
        let mut first = PageId::default();
        for piece in rest.chunks(capacity).rev() {
            let (id, page) = self.pager.create(OVERFLOW)?;
            page.set_piece(first, piece);
            first = id;
            self.shape.overflow_pages = self.shape.overflow_pages.saturating_add(1);
        }
        Cell::mark_spilling(cell);
        cell.extend_from_slice(&(rest.len() as u32).to_le_bytes());
        cell.extend_from_slice(&first.0.to_le_bytes());
        cell.extend_from_slice(start);
        Ok(())
    }

    fn chain(&self, leaf: Slot, step: Step) -> Result<Chain> {
        let mut payload = Decoder(self.pager.at(leaf).cell(step.index).payload());
        match (payload.u32(), payload.u32()) {
            (Ok(bytes), Ok(first)) if bytes as usize <= MAX_VALUE_BYTES => {
                Ok(Chain { bytes: bytes as usize, next: PageId(first) })
            }
            _ => Err(self.pager.damage(step.page, "a long value is malformed")),
        }
    }

    /// Puts the key and the value of a cell that spills into the buffer. Returns the key's length,
    /// and how many overflow pages were read.
    pub fn gather(&mut self, leaf: Slot, step: Step) -> Result<(usize, usize)> {
        let (mut chain, cell) = (self.chain(leaf, step)?, self.pager.at(leaf).cell(step.index));
        let (key_len, pages) = (cell.key().len(), chain.bytes.div_ceil(self.pager.size.capacity()));
        self.buffer.clear();
        self.buffer.extend_from_slice(cell.key());
        self.buffer.extend_from_slice(&cell.payload()[POINTER_BYTES..]);
        for _ in 0..pages {
            let (next, bytes) = self.pager.page(chain.next, OVERFLOW)?.piece();
            let piece = &bytes[..bytes.len().min(chain.bytes)];
            self.buffer.extend_from_slice(piece);
            chain = Chain { bytes: chain.bytes - piece.len(), next };
        }
        Ok((key_len, pages))
    }

    /// Frees a cell's overflow pages, if it has any.
    pub fn free_overflow(&mut self, leaf: Slot, step: Step) -> Result<()> {
        if !self.pager.at(leaf).cell(step.index).spills() {
            return Ok(());
        }
        let Chain { bytes, mut next } = self.chain(leaf, step)?;
        for _ in 0..bytes.div_ceil(self.pager.size.capacity()) {
            let (after, _) = self.pager.page(next, OVERFLOW)?.piece();
            self.pager.free(std::mem::replace(&mut next, after));
            self.shape.overflow_pages = self.shape.overflow_pages.saturating_sub(1);
        }
        Ok(())
    }
}
