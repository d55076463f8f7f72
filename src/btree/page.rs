//! One page: a slotted node of the tree, or a piece of a long value.
//!
//! ```text
//! node:      crc u32 | level u8 | trend i8 | last insert u16 | count u16 | slot u16 * count | free | cell*
//! cell:      (key length | spills << 15) u16 | key | payload
//! overflow:  crc u32 | 0xff | 0 | next page u32 | bytes
//! ```
//!
//! Cells lie in key order from the page's end backwards, without gaps, so a slot also gives the
//! length of a cell. A branch's payload is a child. Its first key is never compared.
//!
//! A page from disk must pass [`Page::is_sound`]. After that no method can reach outside it.

use serde::{Deserialize, Serialize};

use crate::codec::placed_checksum;

const LEVEL: usize = 4;
const TREND: usize = 5;
const LAST_INSERT: usize = 6;
const NEXT: usize = 6;
const COUNT: usize = 8;
const HEADER_BYTES: usize = 10;
const SLOT_BYTES: usize = 2;
const SPILLS: usize = 1 << 15;

pub(super) const LEAF: u8 = 0;
pub(super) const OVERFLOW: u8 = 0xff;

/// A page's place in the file.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(super) struct PageId(pub u32);

/// The limits that follow from the size of a page.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PageSize(pub usize);

impl PageSize {
    pub fn is_valid(self) -> bool {
        self.0.is_power_of_two() && (256..=32 << 10).contains(&self.0)
    }

    /// The bytes for slots and cells, or for a piece of a value.
    pub fn capacity(self) -> usize {
        self.0 - HEADER_BYTES
    }

    /// Two always fit a page, so a split always has a place to cut.
    pub fn max_cell(self) -> usize {
        self.capacity() / 2 - SLOT_BYTES
    }

    pub fn max_key(self) -> usize {
        self.0 / 4
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cell<'a>(pub &'a [u8]);

impl<'a> Cell<'a> {
    pub const HEADER_BYTES: usize = 2;

    /// Starts a cell in `out`. Its payload is what the caller appends.
    pub fn begin(out: &mut Vec<u8>, key: &[u8]) {
        out.clear();
        out.extend_from_slice(&(key.len() as u16).to_le_bytes());
        out.extend_from_slice(key);
    }

    pub fn mark_spilling(cell: &mut [u8]) {
        cell[1] |= (SPILLS >> 8) as u8;
    }

    pub fn pointing(separator: &[u8], child: PageId) -> Vec<u8> {
        let mut cell = Vec::new();
        Self::begin(&mut cell, separator);
        cell.extend_from_slice(&child.0.to_le_bytes());
        cell
    }

    #[inline]
    fn key_end(self) -> usize {
        Self::HEADER_BYTES + (u16_at(self.0, 0) & !SPILLS)
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.0[Self::HEADER_BYTES..self.key_end()]
    }

    #[inline]
    pub fn payload(self) -> &'a [u8] {
        &self.0[self.key_end()..]
    }

    /// Whether the value goes on in overflow pages.
    #[inline]
    pub fn spills(self) -> bool {
        u16_at(self.0, 0) & SPILLS != 0
    }

    /// What it takes of a page's capacity.
    pub fn footprint(self) -> usize {
        self.0.len() + SLOT_BYTES
    }
}

#[inline]
fn u16_at(bytes: &[u8], at: usize) -> usize {
    u16::from_le_bytes([bytes[at], bytes[at + 1]]).into()
}

#[derive(Clone)]
pub(super) struct Page(pub Box<[u8]>);

impl Page {
    pub fn reset(&mut self, level: u8) {
        self.0.fill(0);
        self.0[LEVEL] = level;
    }

    pub fn seal(&mut self, id: PageId) {
        let crc = self.checksum(id);
        self.0[..LEVEL].copy_from_slice(&crc.to_le_bytes());
    }

    fn checksum(&self, id: PageId) -> u32 {
        placed_checksum(0, id.0.into(), &self.0[LEVEL..])
    }

    pub fn is_sound(&self, id: PageId) -> bool {
        let size = PageSize(self.0.len());
        if self.0[..LEVEL] != self.checksum(id).to_le_bytes() {
            return false;
        }
        let (count, is_leaf) = (self.count(), self.level() == LEAF);
        let slots_end = HEADER_BYTES + count * SLOT_BYTES;
        let is_sound = |index| {
            let (start, end) = (self.start_of(index), self.end_of(index));
            let cell = Cell(self.0.get(start..end).unwrap_or_default());
            start >= slots_end
                && (Cell::HEADER_BYTES..=size.max_cell()).contains(&cell.0.len())
                && cell.key_end() <= cell.0.len().min(Cell::HEADER_BYTES + size.max_key())
                && (is_leaf || cell.payload().len() == size_of::<PageId>())
        };
        self.level() == OVERFLOW
            || slots_end <= size.0 && (is_leaf || count > 0) && (0..count).all(is_sound)
    }

    #[inline]
    pub fn level(&self) -> u8 {
        self.0[LEVEL]
    }

    #[inline]
    pub fn count(&self) -> usize {
        u16_at(&self.0, COUNT)
    }

    fn set_u16(&mut self, at: usize, value: usize) {
        self.0[at..at + 2].copy_from_slice(&(value as u16).to_le_bytes());
    }

    #[inline]
    fn id_at(&self, at: usize) -> PageId {
        PageId((u16_at(&self.0, at) | u16_at(&self.0, at + 2) << 16) as u32)
    }

    fn set_id(&mut self, at: usize, id: PageId) {
        self.0[at..at + 4].copy_from_slice(&id.0.to_le_bytes());
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        u16_at(&self.0, HEADER_BYTES + index * SLOT_BYTES)
    }

    fn set_start(&mut self, index: usize, start: usize) {
        self.set_u16(HEADER_BYTES + index * SLOT_BYTES, start);
    }

    #[inline]
    fn end_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(self.0.len(), |before| self.start_of(before))
    }

    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'_> {
        Cell(&self.0[self.start_of(index)..self.end_of(index)])
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        (0..self.count()).map(|index| self.cell(index))
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        Cell(&self.0[self.start_of(index)..]).key()
    }

    #[inline]
    pub fn child(&self, index: usize) -> PageId {
        self.id_at(self.end_of(index) - size_of::<PageId>())
    }

    pub fn set_child(&mut self, index: usize, child: PageId) {
        self.set_id(self.end_of(index) - size_of::<PageId>(), child);
    }

    /// How much of the capacity is taken.
    pub fn used(&self) -> usize {
        self.count() * SLOT_BYTES + self.0.len() - self.end_of(self.count())
    }

    /// Where `key` is among the cells from `low` on, or else where it would go.
    #[inline]
    pub fn search(&self, mut low: usize, key: &[u8]) -> Result<usize, usize> {
        let mut high = self.count();
        while low < high {
            let middle = low.midpoint(high);
            match self.key(middle).cmp(key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// Returns whether there was room.
    #[must_use]
    pub fn insert(&mut self, index: usize, cell: Cell<'_>) -> bool {
        if self.used() + cell.footprint() > PageSize(self.0.len()).capacity() {
            return false;
        }
        let (count, end, len) = (self.count(), self.end_of(index), cell.0.len());
        let lowest = self.end_of(count);
        self.0.copy_within(lowest..end, lowest - len);
        self.0[end - len..end].copy_from_slice(cell.0);
        for later in (index..count).rev() {
            self.set_start(later + 1, self.start_of(later) - len);
        }
        self.set_start(index, end - len);
        self.set_u16(COUNT, count + 1);
        true
    }

    pub fn remove(&mut self, index: usize) {
        let (count, start) = (self.count(), self.start_of(index));
        let (lowest, len) = (self.end_of(count), self.end_of(index) - start);
        self.0.copy_within(lowest..start, lowest + len);
        for later in index + 1..count {
            self.set_start(later - 1, self.start_of(later) + len);
        }
        self.set_u16(COUNT, count - 1);
    }

    /// Returns whether the old cell had the same length, without which nothing is done.
    #[must_use]
    pub fn overwrite(&mut self, index: usize, cell: Cell<'_>) -> bool {
        let place = self.start_of(index)..self.end_of(index);
        let fits = place.len() == cell.0.len();
        if fits {
            self.0[place].copy_from_slice(cell.0);
        }
        fits
    }

    /// Replaces all cells, with ones that fit.
    pub fn refill(&mut self, cells: &[Cell<'_>]) {
        self.reset(self.level());
        for (index, &cell) in cells.iter().enumerate() {
            assert!(self.insert(index, cell), "the cells were measured");
        }
    }

    /// Notes an insert at `index`, and returns how many in a row have each come just after the one
    /// before, or if negative just before it.
    pub fn note_insert(&mut self, index: usize) -> i8 {
        let (last, trend) = (u16_at(&self.0, LAST_INSERT), self.0[TREND].cast_signed());
        let trend = match index.checked_sub(last) {
            Some(1) => trend.max(0).saturating_add(1),
            Some(0) => trend.min(0).saturating_sub(1),
            _ => 0,
        };
        self.set_trend(index, trend);
        trend
    }

    pub fn set_trend(&mut self, last_insert: usize, trend: i8) {
        self.0[TREND] = trend.cast_unsigned();
        self.set_u16(LAST_INSERT, last_insert);
    }

    /// Of an overflow page: the next one, and this one's bytes.
    pub fn piece(&self) -> (PageId, &[u8]) {
        (self.id_at(NEXT), &self.0[HEADER_BYTES..])
    }

    pub fn set_piece(&mut self, next: PageId, bytes: &[u8]) {
        self.set_id(NEXT, next);
        self.0[HEADER_BYTES..][..bytes.len()].copy_from_slice(bytes);
    }
}
