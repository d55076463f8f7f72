//! Walks one section of an SSTable, its rows or its range tombstones, in either direction.

use std::ops::Range;

use super::block::{Block, KeyBuffer};
use super::columnar::{ColumnCursor, Slice, Source};
use super::fence_pointers::FencePointers;
use super::file::Stored;
use super::footer::{BlockHandle, decode_tombstone};
use super::frame::{self, Kind};
use super::reader::{handle_at, position_in_index, row_within};
use super::{Bytes, Purpose, SsTable};
use crate::error::{Malformed, Result};
use crate::prefetch::{prefetch_after, prefetch_lines};
use crate::row::{Direction, RangeTombstone, RowKey, just_after};
use crate::stats::ReadStats;
use crate::time::Millis;

/// A walk reads ahead once it has come this far, and then as far again as it has come, up to the second.
const WALKED_BEFORE_READ_AHEAD: usize = 32 << 10;
const LONGEST_READ_AHEAD: usize = 1 << 20;
/// The lines of a column block that hold its head.
const HEAD_LINES: usize = 4;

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
    /// In a column block, its own block is empty.
    entries: Place<'a>,
    kind: Kind,
    len: usize,
    columns: Option<ColumnCursor<'a>>,
    key: KeyBuffer,
    partition_len: usize,
    row: Range<usize>,
    /// Where a block of rows was copied from, if that is a mapping.
    mapped: &'a [u8],
    /// How many bytes of the next block have been asked for.
    prefetched: usize,
    /// The bytes of the blocks that it has walked into, and how many of them the last read-ahead covers.
    walked: usize,
    read_ahead: usize,
}

impl Drop for SectionCursor<'_> {
    fn drop(&mut self) {
        self.columns.take().into_iter().for_each(ColumnCursor::recycle);
    }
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
            row: 0..0,
            mapped: &[],
            prefetched: 0,
            kind: Kind::Rows,
            len: 0,
            columns: None,
            walked: 0,
            read_ahead: WALKED_BEFORE_READ_AHEAD,
        }
    }

    #[inline(always)]
    pub fn key(&self) -> RowKey<'_> {
        RowKey { bytes: &self.key, partition_len: self.partition_len }
    }

    /// Call before [`row`](Self::row). A merge passes many keys whose rows it does not need.
    #[inline(always)]
    pub fn load_row(&mut self) -> Result<()> {
        match &mut self.columns {
            Some(columns) if self.kind == Kind::Columns => columns.read_row(self.entries.position),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        match &self.columns {
            Some(columns) if self.kind == Kind::Columns => columns.row(),
            _ => &self.entries.block.bytes[self.row.clone()],
        }
    }

    #[inline(always)]
    pub fn is_in_columns(&self) -> bool {
        self.kind == Kind::Columns
    }

    /// See [`ColumnCursor::slice`]. It begins at the current row.
    pub fn slice(
        &mut self,
        direction: Direction,
        limit: &[u8],
        most: usize,
        now: Millis,
    ) -> Result<Option<Slice<'_, 'a>>> {
        let Some(columns) = self.columns.as_mut().filter(|_| self.kind == Kind::Columns) else {
            return Ok(None);
        };
        // A long scan learns from the index that the limit lies in another block.
        let beyond = |own: usize| {
            if direction == Direction::Forward {
                own > self.index.position
            } else {
                own < self.index.position
            }
        };
        let is_clear =
            self.walked > 0 && position_in_index(&self.index.block, limit).is_ok_and(beyond);
        columns.slice(
            self.entries.position,
            direction,
            Some(limit).filter(|_| !is_clear),
            most,
            now,
        )
    }

    /// Moves so many rows further within the last slice. Only after a step, or with `reads_key`, is the key known again.
    pub fn skip(&mut self, rows: usize, direction: Direction, reads_key: bool) -> Result<()> {
        let position = &mut self.entries.position;
        *position =
            if direction == Direction::Forward { *position + rows } else { *position - rows };
        if reads_key { self.read_entry() } else { Ok(()) }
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
        self.load_entries(stats, None)?;
        let position = match &mut self.columns {
            Some(columns) if self.kind == Kind::Columns => columns.search(key)?.0,
            _ => {
                self.entries
                    .block
                    .search(key)
                    .map_err(|_| self.file.malformed(self.entries.offset))?
                    .0
            }
        };
        self.entries.position = position.min(self.len - 1);
        if (position == self.len) == (direction == Direction::Forward) {
            return self.advance(direction, stats);
        }
        self.read_entry().map(|()| true)
    }

    #[inline(always)]
    pub fn advance(&mut self, direction: Direction, stats: &mut ReadStats) -> Result<bool> {
        let has_stepped = step(&mut self.entries.position, self.len, direction);
        if !has_stepped && !self.next_block(direction, stats)? {
            return Ok(false);
        }
        self.read_entry()?;
        // The next block is copied whole, even after a seek into the middle of this one. So each row asks for
        // twice its size of that, which arrives while this one is read.
        if self.prefetched < self.mapped.len() {
            let (len, start) =
                (self.mapped.len(), self.mapped.as_ptr().wrapping_add(self.prefetched));
            let next = if direction == Direction::Forward {
                start.wrapping_add(len)
            } else {
                start.wrapping_sub(len)
            };
            self.prefetched += prefetch_after(next, 2 * self.row.len());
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
        self.load_entries(&mut ReadStats::default(), None)?;
        self.entries.position = pick(self.len);
        self.read_entry().and_then(|()| self.load_row()).map(|()| rows)
    }

    fn range_tombstone(&self) -> Result<RangeTombstone> {
        let place = &self.entries;
        if self.is_in_columns() {
            return Err(self.file.malformed(place.offset));
        }
        let value = place.block.value(place.position);
        value
            .and_then(|value| decode_tombstone(&self.key, &place.block.bytes[value]))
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
        self.load_entries(stats, Some(direction))?;
        self.entries.position = if forward { 0 } else { self.len - 1 };
        Ok(true)
    }

    fn load_index(
        &mut self,
        position: impl FnOnce(&Block<'_>) -> Result<usize, Malformed>,
    ) -> Result<()> {
        let (block, offset) =
            self.file.index_block(self.fences, self.index_number, self.purpose)?;
        let position = position(&block).map_err(|_| self.file.malformed(offset))?;
        self.index = Place { block, offset, position };
        Ok(())
    }

    /// `walk` is the direction, if it has come from the block beside this one.
    fn load_entries(&mut self, stats: &mut ReadStats, walk: Option<Direction>) -> Result<()> {
        let (file, index) = (self.file, &self.index);
        let handle =
            handle_at(&index.block, index.position).map_err(|_| file.malformed(index.offset))?;
        if let Some(direction) = walk {
            self.read_ahead(&handle, direction)?;
        }
        let stored = file.stored(&handle, self.purpose)?;
        stats.blocks += 1;
        stats.bytes_touched += u64::from(handle.stored.max(handle.decompressed));
        (self.kind, self.len, self.row, self.entries.offset) =
            (stored.kind(), 0, 0..0, handle.offset);
        self.mapped = &[];
        if self.kind == Kind::Columns {
            let columns = self.columns.get_or_insert_with(|| ColumnCursor::new(file, self.purpose));
            match stored {
                Stored::Mapped(frame) if self.purpose == Purpose::Projection => {
                    prefetch_lines(&frame[frame.len() - 1..], HEAD_LINES);
                    let payload =
                        Bytes::borrowed(&frame[frame::HEAD_BYTES..][..handle.stored as usize]);
                    columns.open_lazily(Source {
                        payload,
                        offset: handle.offset,
                        place: file.place_of(&handle),
                    })?;
                }
                stored => file.open_columns(columns, &handle, stored)?,
            }
            self.len = columns.len();
            return Ok(());
        }
        let payload = match stored {
            // The scan may rest in this block for any time, so it takes a copy and checks that.
            Stored::Mapped(frame) => {
                (self.mapped, self.prefetched) = (frame, 0);
                let copy = std::mem::take(&mut self.entries.block.bytes).replaced_by(frame);
                let payload = file.check(&handle, &copy)?;
                copy.slice(payload)
            }
            Stored::Copied(_, payload) => Bytes::shared(payload),
        };
        self.entries.block = Block::parse(payload).map_err(|_| file.malformed(handle.offset))?;
        self.entries.block.begin_key(&mut self.key);
        self.len = self.entries.block.len();
        Ok(())
    }

    /// Mappings are read at random, so a long walk must ask for what lies ahead.
    fn read_ahead(&mut self, handle: &BlockHandle, direction: Direction) -> Result<()> {
        let block = self.file.extent(handle)?;
        self.walked += block.len();
        if self.walked >= self.read_ahead {
            let len = self.walked.min(LONGEST_READ_AHEAD);
            self.read_ahead = self.walked + len;
            match direction {
                Direction::Forward => {
                    self.file.read_ahead(block.start..block.start + len, block.start + len)
                }
                Direction::Backward => self.file.read_ahead(
                    block.end.saturating_sub(len)..block.end,
                    block.end.saturating_sub(2 * len),
                ),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_entry(&mut self) -> Result<()> {
        let Place { block, offset, position } = &self.entries;
        if let Some(columns) = self.columns.as_mut().filter(|_| self.kind == Kind::Columns) {
            self.partition_len = self.key.rewrite(|key| columns.read_key(*position, key))?;
            return Ok(());
        }
        let entry = block
            .read(*position, &mut self.key)
            .and_then(|value| row_within(&block.bytes, value, self.kind));
        let entry = entry.ok().filter(|&(partition_len, _)| partition_len <= self.key.len());
        (self.partition_len, self.row) = entry.ok_or_else(|| self.file.malformed(*offset))?;
        Ok(())
    }
}
