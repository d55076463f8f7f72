//! A hash index leads from a key's hash straight to its row, in a file that is read in place.
//!
//! ```text
//! line:  slot u32 * 16
//! slot:  ten bits of the hash << 22 | the row's line in its block << 16 | the block's ordinal
//! ```
//!
//! Through the index, a get waits for memory three times: for the filter, the index and the row.
//! A slot is loaded along with the filter, and names the few lines of the block that matter.
//!
//! It is only a hint. A key that is not where its slot leads is looked up in the index. So a
//! full line may leave keys out, and a damaged one costs time but cannot change an answer. A row that is
//! there proves itself by its own checksum, so the rest of its block need not be read.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::footer::BlockHandle;
use crate::prefetch::{LINE_BYTES, prefetch_line, prefetch_lines};
use crate::row::KeyHash;

const SLOT_BYTES: usize = size_of::<u32>();
const SLOTS: usize = LINE_BYTES / SLOT_BYTES;
/// On average. About one key in forty then finds its line full.
const KEYS_PER_LINE: usize = 13;
/// For smaller rows, a hash index and their checksums would add a sixth to the file.
pub(crate) const MIN_ROW_BYTES: usize = 50;
const TAG_SHIFT: u32 = 22;
const LINE_SHIFT: u32 = 16;
const LAST_LINE: usize = (1 << (TAG_SHIFT - LINE_SHIFT)) - 1;
/// The lines that hold a typical row, or the heads and offsets of a block.
const LINES_AHEAD: usize = 4;

/// Where a file's hash index lies.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct HashIndex {
    /// The offset of the first line.
    pub start: u64,
    pub lines: u32,
    /// The mean distance between blocks.
    block_bytes: u32,
    /// The offset and length of each block by its ordinal. One that holds no rows has no length
    /// here, so that a damaged slot cannot lead to it.
    pub blocks: Vec<(u32, u32)>,
}

/// Where a row probably lies.
pub(super) struct HashIndexEntry {
    pub block: BlockHandle,
    /// Within the block, rounded down to a line.
    pub offset: usize,
}

impl HashIndexEntry {
    /// Asks for the lines of the block's payload that a search for the row will touch.
    #[inline(always)]
    pub fn prefetch_in(&self, payload: &[u8]) {
        for start in [self.offset, 0] {
            prefetch_lines(payload.get(start..).unwrap_or_default(), LINES_AHEAD);
        }
    }
}

#[inline]
fn tag_of(hash: KeyHash) -> u32 {
    // Never zero, which marks a free slot.
    (hash.0 as u32 >> TAG_SHIFT).max(1)
}

#[inline]
fn line_of(hash_high: u32, lines: u32) -> usize {
    ((u64::from(hash_high) * u64::from(lines)) >> 32) as usize
}

impl HashIndex {
    /// Where the line for `hash` lies in a file of `len` bytes.
    #[inline(always)]
    pub fn line(&self, len: usize, hash: KeyHash) -> Option<Range<usize>> {
        let offset = line_of((hash.0 >> 32) as u32, self.lines) * LINE_BYTES;
        let end = usize::try_from(self.start).ok()?.checked_add(offset + LINE_BYTES)?;
        (self.lines > 0 && end <= len).then_some(end - LINE_BYTES..end)
    }

    #[inline(always)]
    pub fn find(&self, file: &[u8], hash: KeyHash) -> Option<HashIndexEntry> {
        let line: &[u8; LINE_BYTES] = file[self.line(file.len(), hash)?].first_chunk()?;
        let (slots, tag) = (line.as_chunks().0, tag_of(hash));
        // Without a branch, which would be mispredicted each time. Two that match spoil each other.
        let matching = |slot: u32| if slot >> TAG_SHIFT == tag { slot } else { 0 };
        let slot = slots.iter().fold(0, |found, &slot| matching(u32::from_le_bytes(slot)) | found);
        let ordinal = usize::from(slot as u16);
        // Blocks are about equally long. A look nearby overlaps the walk of the page tables with the
        // wait for the block's exact place.
        file.get(ordinal.wrapping_mul(self.block_bytes as usize)).map(prefetch_line);
        let &(start, stored) =
            self.blocks.get(ordinal).filter(|&&(_, stored)| slot != 0 && stored != 0)?;
        let offset = ((slot >> LINE_SHIFT) as usize & LAST_LINE) * LINE_BYTES;
        Some(HashIndexEntry { block: BlockHandle::plain(start.into(), stored, ordinal), offset })
    }
}

#[derive(Default)]
pub(super) struct HashIndexBuilder {
    /// The high half of each key's hash, and its slot.
    slots: Vec<(u32, u32)>,
    blocks: Vec<(u32, u32)>,
}

impl HashIndexBuilder {
    /// Notes a row that lies `offset` bytes into the next block of the file.
    #[inline]
    pub fn add_row(&mut self, hash: KeyHash, offset: usize) {
        if let Ok(ordinal) = u16::try_from(self.blocks.len()) {
            let line = (offset / LINE_BYTES).min(LAST_LINE) as u32;
            let slot = tag_of(hash) << TAG_SHIFT | line << LINE_SHIFT | u32::from(ordinal);
            self.slots.push(((hash.0 >> 32) as u32, slot));
        }
    }

    /// Notes each block of the file, of any kind.
    pub fn add_block(&mut self, handle: &BlockHandle, holds_rows: bool) {
        let offset = u32::try_from(handle.offset).ok().filter(|_| holds_rows);
        if self.blocks.len() <= u16::MAX.into() {
            self.blocks.push(offset.map_or((0, 0), |offset| (offset, handle.stored)));
        }
    }

    /// The lines and the rest, for blocks that end at `end`, unless a hash index would not pay.
    pub fn finish(self, end: u64) -> Option<(Vec<u8>, HashIndex)> {
        // A file of a few blocks is searched quickly anyway.
        if self.blocks.len() < 8 || self.slots.is_empty() {
            return None;
        }
        let count = self.slots.len().div_ceil(KEYS_PER_LINE);
        let (mut bytes, mut used) = (vec![0; count * LINE_BYTES], vec![0u8; count]);
        for (hash_high, slot) in self.slots {
            let line = line_of(hash_high, count as u32);
            if usize::from(used[line]) < SLOTS {
                bytes.as_chunks_mut().0[line * SLOTS + usize::from(used[line])] =
                    slot.to_le_bytes();
                used[line] += 1;
            }
        }
        let block_bytes = (end / self.blocks.len() as u64) as u32;
        Some((bytes, HashIndex { start: 0, lines: count as u32, block_bytes, blocks: self.blocks }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK_BYTES: u64 = 4000;
    const INDEX_BLOCK: u64 = 7;

    fn hash_of(row: u64) -> KeyHash {
        KeyHash::of(&row.to_le_bytes())
    }

    fn build(rows_per_block: u64) -> Option<(Vec<u8>, HashIndex)> {
        let mut builder = HashIndexBuilder::default();
        for block in 0..500 {
            for row in 0..rows_per_block {
                builder.add_row(
                    hash_of(block * rows_per_block + row),
                    (row * BLOCK_BYTES / rows_per_block) as usize,
                );
            }
            let handle = BlockHandle {
                offset: block * BLOCK_BYTES,
                stored: 3900,
                decompressed: 0,
                ordinal: block as u32,
            };
            builder.add_block(&handle, block != INDEX_BLOCK);
        }
        builder.finish(500 * BLOCK_BYTES)
    }

    #[test]
    fn nearly_every_key_is_led_to_its_row() {
        let (file, hash_index) = build(20).unwrap();
        let is_led_right = |&row: &u64| {
            hash_index.find(&file, hash_of(row)).is_some_and(|HashIndexEntry { block, offset }| {
                (block.offset, offset)
                    == (row / 20 * BLOCK_BYTES, (row % 20 * 200) as usize / 64 * 64)
                    && block.stored == 3900
            })
        };
        assert!((0..10_000).filter(is_led_right).count() > 9_500);
        let misled = (10_000..20_000).filter(|&row| hash_index.find(&file, hash_of(row)).is_some());
        assert!(misled.count() < 200);
    }

    #[test]
    fn no_slot_leads_to_a_block_without_rows() {
        let (file, hash_index) = build(20).unwrap();
        let found = (0..10_000).filter_map(|row| hash_index.find(&file, hash_of(row)));
        assert!(
            found.map(|found| u64::from(found.block.ordinal)).all(|block| block != INDEX_BLOCK)
        );
    }
}
