//! One section of a block that is being read, with the values of it that were decoded last.

use std::ops::Range;

use super::layout::IS_SPARSE;
use super::symbols::Symbols;
use super::values::{Form, Values};
use crate::error::Malformed;

/// A walk decodes one value, then four times as many at each step, up to this.
const LARGEST_WINDOW: usize = 64;

#[derive(Default)]
pub(super) struct Section {
    pub flags: u8,
    /// These two are places in the block.
    pub header: Range<usize>,
    pub bytes: Range<usize>,
    /// Whether its bytes have been copied and checked.
    pub is_loaded: bool,
    /// These two hold once it is loaded.
    pub count: usize,
    pub values_start: usize,
    pub window: Window,
}

impl Section {
    #[inline(always)]
    pub fn is_sparse(&self) -> bool {
        self.flags & IS_SPARSE != 0
    }

    /// Call once its bytes are in `block`. It has `rows` values unless it is sparse.
    #[inline(always)]
    pub fn note_loaded(&mut self, block: &[u8], rows: usize) -> Result<(), Malformed> {
        (self.count, self.values_start) = (rows, self.bytes.start);
        if self.is_sparse() {
            self.values_start +=
                Some(rows.div_ceil(8)).filter(|&len| len <= self.bytes.len()).ok_or(Malformed)?;
            self.count = self.rank(block, rows);
        }
        self.is_loaded = true;
        Ok(())
    }

    #[inline(always)]
    pub fn has(&self, block: &[u8], row: usize) -> bool {
        !self.is_sparse() || block[self.bytes.start + row / 8] >> (row % 8) & 1 != 0
    }

    #[inline(always)]
    pub fn values<'b>(&self, block: &'b [u8], symbols: Option<&'b Symbols>) -> Values<'b> {
        Values { bytes: &block[self.values_start..], count: self.count, symbols }
    }

    /// The word for one value, which the window then holds.
    #[inline(always)]
    pub fn word(
        &mut self,
        block: &[u8],
        symbols: Option<&Symbols>,
        index: usize,
    ) -> Result<u64, Malformed> {
        match self.window.words.get(index.wrapping_sub(self.window.start)) {
            Some(&word) => Ok(word),
            None => self.window.move_to(index, self.values(block, symbols)),
        }
    }

    /// How many of the rows before `row` have a cell.
    #[inline(always)]
    pub fn rank(&self, block: &[u8], row: usize) -> usize {
        if !self.is_sparse() {
            return row;
        }
        let bits = &block[self.bytes.start..][..row.div_ceil(8)];
        let (words, rest) = bits.split_at(row / 64 * 8);
        let last = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
            & !(u64::MAX << (row % 64));
        let whole: u32 =
            words.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word).count_ones()).sum();
        (whole + last.count_ones()) as usize
    }
}

#[derive(Default)]
pub(super) struct Window {
    start: usize,
    pub form: Form,
    words: Vec<u64>,
    pub heap: Vec<u8>,
}

impl Window {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.words.clear();
    }

    #[inline(never)]
    fn move_to(&mut self, index: usize, values: Values<'_>) -> Result<u64, Malformed> {
        let (len, wider) = (self.words.len(), (4 * self.words.len()).clamp(1, LARGEST_WINDOW));
        let range = if index == self.start + len && index < values.count {
            index..values.count.min(index + wider)
        } else if index + 1 == self.start {
            self.start.saturating_sub(wider)..self.start
        } else {
            index..index + 1
        };
        self.start = range.start;
        self.words.resize(range.len(), 0);
        self.heap.clear();
        self.form = values
            .decode(self.start, &mut self.words, &mut self.heap)
            .inspect_err(|_| self.words.clear())?;
        Ok(self.words[index - self.start])
    }
}
