//! Walks one section of an SSTable, its rows or its range tombstones, in either direction.

use std::ops::Range;

use super::block::{Block, KeyBuffer};
use super::fence_pointers::FencePointers;
use super::footer::decode_tombstone;
use super::reader::{handle_at, position_in_index};
use super::{Purpose, SsTable};
use crate::codec::Decoder;
use crate::error::{Malformed, Result};
use crate::prefetch::prefetch_past;
use crate::row::{Direction, RangeTombstone, RowKey, just_after};
use crate::stats::ReadStats;

const PREFETCH_DISTANCE: usize = 3072;

/// A block, where it lies in the file, and a position in it. Before the first seek, the block is empty.
#[derive(Default)]
struct Place<'a> {
    block: Block<'a>,
    offset: u64,
    position: usize,
}

#[inline]
fn step(position: &mut usize, len: usize, direction: Direction) -> bool {
    let next = match direction {
        Direction::Forward => *position + 1,
        Direction::Backward => position.wrapping_sub(1),
    };
    if next < len {
        *position = next;
    }
    next < len
}

/// Each move returns whether it found an entry. After `false`, only a seek makes sense.
pub(crate) struct SectionCursor<'a> {
    file: &'a SsTable,
    fences: &'a FencePointers,
    purpose: Purpose,
    index_number: usize,
    index: Place<'a>,
    entries: Place<'a>,
    key: KeyBuffer,
    /// Every entry's value begins with the length of its partition.
    partition_len: usize,
    value: Range<usize>,
    row_start: usize,
}

impl<'a> SectionCursor<'a> {
    pub(super) fn new(file: &'a SsTable, fences: &'a FencePointers, purpose: Purpose) -> Self {
        Self {
            file,
            fences,
            purpose,
            index_number: 0,
            index: Place::default(),
            entries: Place::default(),
            key: KeyBuffer::default(),
            partition_len: 0,
            value: 0..0,
            row_start: 0,
        }
    }

    #[inline(always)]
    pub fn key(&self) -> RowKey<'_> {
        RowKey { bytes: &self.key, partition_len: self.partition_len }
    }

    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        &self.entries.block.bytes[self.row_start..self.value.end]
    }

    /// Moves to the first row at or after `to`; backward, to the last row before it.
    pub fn seek(&mut self, to: &[u8], direction: Direction, stats: &mut ReadStats) -> Result<bool> {
        let found = self.find(to, direction, stats)?;
        // Only a file that is out of order fails this. A scan could seek in it for ever.
        let (start, end) = match direction {
            Direction::Forward => (to, &self.file.info.end[..]),
            Direction::Backward => (&self.file.info.start[..], to),
        };
        if found && !(start..end).contains(&&self.key[..]) {
            return Err(self.file.malformed(self.entries.offset));
        }
        Ok(found)
    }

    fn find(&mut self, key: &[u8], direction: Direction, stats: &mut ReadStats) -> Result<bool> {
        if self.fences.section.is_empty() {
            return Ok(false);
        }
        self.index_number = self.fences.index_block_for(key);
        self.load_index(|index| position_in_index(index, key))?;
        let mut past_the_block = false;
        self.load_entries(stats, |block| {
            let (position, _) = block.search(key)?;
            past_the_block = position == block.len();
            Ok(position.min(block.len() - 1))
        })?;
        if past_the_block == (direction == Direction::Forward) {
            return self.advance(direction, stats);
        }
        self.read_entry().map(|()| true)
    }

    #[inline(always)]
    pub fn advance(&mut self, direction: Direction, stats: &mut ReadStats) -> Result<bool> {
        let has_stepped = step(&mut self.entries.position, self.entries.block.len(), direction);
        if !has_stepped && !self.next_block(direction, stats)? {
            return Ok(false);
        }
        self.read_entry()?;
        if direction == Direction::Forward {
            // In a mapped file, this reaches into the next block before the walk does.
            prefetch_past(self.row(), PREFETCH_DISTANCE);
        }
        Ok(true)
    }

    /// In the section of range tombstones: the one that covers `key`, or else the next in `direction`.
    pub(super) fn nearest_tombstone(
        &mut self,
        key: &[u8],
        direction: Direction,
        stats: &mut ReadStats,
    ) -> Result<Option<RangeTombstone>> {
        // Range tombstones are filed under their ends.
        let after = just_after(key);
        if self.find(&after, Direction::Forward, stats)? {
            let tombstone = self.range_tombstone()?;
            if !tombstone.is_behind(key, direction) {
                return Ok(Some(tombstone));
            }
        }
        let found = direction == Direction::Backward && self.find(&after, direction, stats)?;
        found.then(|| self.range_tombstone()).transpose()
    }

    /// Moves to the row that lies the fraction `along` into the section, and returns how many rows
    /// there would be if all blocks were like those on the way to it.
    pub fn seek_fraction(&mut self, along: f64) -> Result<f64> {
        let (mut along, mut rows) = (along, 1.0);
        let mut pick = |len: usize| {
            let exact = along * len as f64;
            (along, rows) = (exact.fract(), rows * len as f64);
            (exact as usize).min(len.saturating_sub(1))
        };
        self.index_number = pick(self.fences.section.len());
        self.load_index(|index| Ok(pick(index.len())))?;
        self.load_entries(&mut ReadStats::default(), |block| Ok(pick(block.len())))?;
        self.read_entry().map(|()| rows)
    }

    fn range_tombstone(&self) -> Result<RangeTombstone> {
        let place = &self.entries;
        decode_tombstone(&self.key, &place.block.bytes[self.value.clone()])
            .map_err(|_| self.file.malformed(place.offset))
    }

    #[inline(never)]
    fn next_block(&mut self, direction: Direction, stats: &mut ReadStats) -> Result<bool> {
        let forward = direction == Direction::Forward;
        let near_end = |block: &Block<'_>| Ok(if forward { 0 } else { block.len() - 1 });
        if !step(&mut self.index.position, self.index.block.len(), direction) {
            if !step(&mut self.index_number, self.fences.section.len(), direction) {
                return Ok(false);
            }
            self.load_index(near_end)?;
        }
        self.load_entries(stats, near_end).map(|()| true)
    }

    fn load_index(
        &mut self,
        position: impl FnOnce(&Block<'_>) -> Result<usize, Malformed>,
    ) -> Result<()> {
        let (_, handle) = self.fences.section.get(self.index_number).ok_or(Malformed)?;
        let block = self.file.block(handle, self.purpose)?;
        let position = position(&block).map_err(|_| self.file.malformed(handle.offset))?;
        self.index = Place { block, offset: handle.offset, position };
        Ok(())
    }

    fn load_entries(
        &mut self,
        stats: &mut ReadStats,
        position: impl FnOnce(&Block<'_>) -> Result<usize, Malformed>,
    ) -> Result<()> {
        let index = &self.index;
        let handle = handle_at(&index.block, index.position)
            .map_err(|_| self.file.malformed(index.offset))?;
        let block = self.file.block(&handle, self.purpose)?;
        stats.blocks += 1;
        stats.bytes_touched += block.bytes.len() as u64;
        let position = position(&block).map_err(|_| self.file.malformed(handle.offset))?;
        block.begin_key(&mut self.key);
        self.entries = Place { block, offset: handle.offset, position };
        Ok(())
    }

    #[inline(always)]
    fn read_entry(&mut self) -> Result<()> {
        let Place { block, offset, position } = &self.entries;
        let malformed = |_| self.file.malformed(*offset);
        self.value = block.read(*position, &mut self.key).map_err(malformed)?;
        let mut value = Decoder(&block.bytes[self.value.clone()]);
        let len = value.number().ok().filter(|&len| len <= self.key.len());
        self.partition_len = len.ok_or(Malformed).map_err(malformed)?;
        self.row_start = self.value.end - value.0.len();
        Ok(())
    }
}
