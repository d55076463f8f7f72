//! Finds keys in a column block, and puts its rows together again.
//!
//! It reads only a copy of the block, whose bytes it has checked there. So a scan that rests for hours cannot meet
//! rot that came meanwhile.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::integers::partition_point;
use super::layout::*;
use super::section::Section;
use super::symbols::Symbols;
use super::values::Values;
use crate::codec::{Decoder, part_checksum, put_varint, unzigzag};
use crate::error::{Error, Malformed, Result};
use crate::prefetch::prefetch_past;
use crate::row::{RowHead, compare};
use crate::storage::sstable::{Bytes, Purpose};
use crate::time::{Millis, Stamp};

/// How many sets of buffers a thread keeps for its next reads, and the most sections that one may have.
const KEPT_BUFFERS: usize = 4;
const KEPT_SECTIONS: usize = 64;

/// The file that a block lies in.
pub(crate) trait Origin: Sync {
    fn symbols(&self, purpose: Purpose) -> Result<Arc<Symbols>>;
    fn corruption(&self, offset: u64, what: &str) -> Error;
}

/// A block's payload, which need not have been checked.
#[derive(Default)]
pub(crate) struct Source<'a> {
    pub payload: Bytes<'a>,
    pub offset: u64,
    /// What its checksums are seeded with.
    pub place: u64,
}

#[derive(Default)]
pub(super) struct Buffers {
    /// The payload begins at `start`. Only the head and the loaded sections mean anything.
    pub block: Vec<u8>,
    start: usize,
    /// Those past `section_count` are spare.
    pub sections: Vec<Section>,
    pub section_count: usize,
    probe: Vec<u8>,
    row: Vec<u8>,
}

thread_local! {
    /// A read of one row would spend more on its allocations than on the row.
    #[expect(clippy::vec_box, reason = "a cursor is moved often, and holds them by a pointer")]
    static SPARE: RefCell<Vec<Box<Buffers>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct ColumnCursor<'a> {
    origin: &'a dyn Origin,
    purpose: Purpose,
    source: Source<'a>,
    pub(super) buffers: Box<Buffers>,
    symbols: Option<Arc<Symbols>>,
    rows: usize,
    pub(super) partitions: usize,
    pub(super) first_expiry: Millis,
    is_all_loaded: bool,
    /// The partition whose key was put last: its number, its rows and the length of its key.
    partition: (usize, Range<usize>, usize),
}

impl ColumnCursor<'_> {
    /// Leaves its buffers to the thread's next cursor.
    pub fn recycle(self) {
        if self.buffers.sections.len() <= KEPT_SECTIONS {
            _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < KEPT_BUFFERS {
                    spare.push(self.buffers);
                }
            });
        }
    }
}

impl<'a> ColumnCursor<'a> {
    pub fn new(origin: &'a dyn Origin, purpose: Purpose) -> Self {
        Self {
            origin,
            purpose,
            source: Source::default(),
            buffers: SPARE
                .try_with(|spare| spare.borrow_mut().pop())
                .ok()
                .flatten()
                .unwrap_or_default(),
            symbols: None,
            rows: 0,
            partitions: 0,
            first_expiry: Millis::NEVER,
            is_all_loaded: false,
            partition: (0, 0..0, 0),
        }
    }

    /// Moves to the block at `offset`. `copy` fills a buffer with bytes that it has checked, and says where among
    /// them the payload is.
    #[inline]
    pub fn open_whole(
        &mut self,
        offset: u64,
        copy: impl FnOnce(&mut Vec<u8>) -> Result<Range<usize>>,
    ) -> Result<()> {
        self.source = Source { offset, ..Source::default() };
        self.rows = 0;
        let payload = copy(&mut self.buffers.block)?;
        self.buffers.start = payload.start;
        self.parse_head(payload.end, true).map_err(|_| self.malformed())
    }

    /// Moves to a block, whose sections are then copied and checked as they are needed.
    pub fn open_lazily(&mut self, source: Source<'a>) -> Result<()> {
        let Buffers { block, start, .. } = &mut *self.buffers;
        let len = source.payload.len();
        if block.len() < len {
            block.resize(len, 0);
        }
        let mut after_head = Decoder(&source.payload);
        let head_len = after_head.bytes().map_or(len, |_| len - after_head.0.len());
        (*start, self.rows, self.source) = (0, 0, source);
        self.copy_checked(0..head_len, self.source.place)?;
        self.parse_head(len, false).map_err(|_| self.malformed())
    }

    fn copy_checked(&mut self, bytes: Range<usize>, seed: u64) -> Result<()> {
        let with_checksum = bytes.start..bytes.end + CHECKSUM_BYTES;
        let holds = self.source.payload.get(with_checksum.clone()).is_some_and(|stored| {
            // The next block is much like this one, and the scan will want the same parts of it.
            prefetch_past(stored, self.source.payload.len());
            let copy = &mut self.buffers.block[with_checksum];
            copy.copy_from_slice(stored);
            copy[bytes.len()..] == part_checksum(seed, &copy[..bytes.len()])
        });
        if holds {
            Ok(())
        } else {
            Err(self.origin.corruption(self.source.offset, "a block fails its checksum"))
        }
    }

    #[inline]
    fn parse_head(&mut self, end: usize, is_whole: bool) -> Result<(), Malformed> {
        let Buffers { block, start, sections, section_count, .. } = &mut *self.buffers;
        let mut payload = Decoder(&block[*start..end]);
        let mut head = Decoder(payload.bytes()?);
        let head_end = end - payload.0.len();
        let mut next_apart = head_end + CHECKSUM_BYTES;
        let (rows, partitions): (usize, usize) = (head.number()?, head.number()?);
        if !(1..=MAX_ROWS).contains(&rows) || !(1..=rows).contains(&partitions) {
            return Err(Malformed);
        }
        self.first_expiry = Millis(unzigzag(head.varint()?).cast_signed());
        let mut count = 0;
        while count < FIRST_COLUMN || !head.is_empty() {
            let section = match sections.get_mut(count) {
                Some(section) => section,
                None => sections.push_mut(Section::default()),
            };
            let in_head = |head: &mut Decoder<'_>, len| {
                head.take(len).map(|_| head_end - head.0.len() - len..head_end - head.0.len())
            };
            section.flags = if count < FIRST_COLUMN { HAS_VALUES } else { head.u8()? };
            if count >= FIRST_COLUMN {
                let len = head.number()?;
                section.header = in_head(&mut head, len)?;
            }
            let len = head.number::<u32>()? as usize;
            if len < SHORTEST_APART {
                section.bytes = in_head(&mut head, len)?;
            } else {
                section.bytes = next_apart..next_apart + len;
                next_apart += len + CHECKSUM_BYTES;
            }
            if next_apart > end {
                return Err(Malformed);
            }
            section.is_loaded = false;
            section.window.clear();
            if is_whole || len < SHORTEST_APART {
                section
                    .note_loaded(block, if count < CLUSTERING_KEYS { partitions } else { rows })?;
            }
            count += 1;
        }
        (*section_count, self.rows, self.partitions) = (count, rows, partitions);
        (self.is_all_loaded, self.partition) = (false, (0, 0..0, 0));
        Ok(())
    }

    #[cold]
    pub(super) fn malformed(&self) -> Error {
        self.origin.corruption(self.source.offset, "a block is malformed")
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Makes a section ready for [`values`](Self::values).
    #[inline(always)]
    pub(super) fn load(&mut self, number: usize) -> Result<()> {
        let section = &self.buffers.sections[number];
        if section.flags & USES_SYMBOLS != 0 && self.symbols.is_none() {
            self.symbols = Some(self.origin.symbols(self.purpose)?);
        }
        if section.is_loaded { Ok(()) } else { self.copy_section(number) }
    }

    #[inline(never)]
    fn copy_section(&mut self, number: usize) -> Result<()> {
        self.copy_checked(
            self.buffers.sections[number].bytes.clone(),
            seed_of(self.source.place, number),
        )?;
        let Buffers { block, sections, .. } = &mut *self.buffers;
        let count = if number < CLUSTERING_KEYS { self.partitions } else { self.rows };
        sections[number].note_loaded(block, count).map_err(|_| self.malformed())
    }

    #[inline(always)]
    pub(super) fn values(&self, number: usize) -> Values<'_> {
        let Section { values_start, count, .. } = self.buffers.sections[number];
        Values {
            bytes: &self.buffers.block[values_start..],
            count,
            symbols: self.symbols.as_deref(),
        }
    }

    /// The word for one value of a section of keys or times.
    #[inline(always)]
    fn word(&mut self, number: usize, index: usize) -> Result<u64> {
        self.load(number)?;
        let Buffers { block, sections, .. } = &mut *self.buffers;
        sections[number].word(block, None, index).map_err(|_| self.malformed())
    }

    /// Appends one value of a section of keys.
    #[inline(always)]
    pub(super) fn put_value(
        &mut self,
        number: usize,
        index: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let word = self.word(number, index)?;
        let window = &self.buffers.sections[number].window;
        window.form.put(word, &window.heap, out);
        Ok(())
    }

    /// The rows of a partition.
    pub(super) fn rows_of(&mut self, partition: usize) -> Result<Range<usize>> {
        self.load(PARTITION_ENDS)?;
        let rows = self.values(PARTITION_ENDS).as_numbers().ok().flatten().map(|ends| {
            let start = partition.checked_sub(1).map_or(0, |before| ends.integers.get(before));
            start as usize..ends.integers.get(partition) as usize
        });
        rows.filter(|rows| rows.start < rows.end && rows.end <= self.rows)
            .ok_or_else(|| self.malformed())
    }

    /// The partition of a row, and all its rows.
    pub(super) fn partition_of(&mut self, row: usize) -> Result<(usize, Range<usize>)> {
        let (last, rows, _) = self.partition.clone();
        let number = if rows.contains(&row) {
            return Ok((last, rows));
        } else if row == rows.end {
            last + usize::from(row > 0)
        } else {
            self.load(PARTITION_ENDS)?;
            let ends = self.values(PARTITION_ENDS).as_numbers().ok().flatten();
            ends.map_or(0, |ends| ends.integers.search(0..self.partitions, |end| end <= row as u64))
        };
        let rows = self.rows_of(number)?;
        if rows.contains(&row) { Ok((number, rows)) } else { Err(self.malformed()) }
    }

    /// Makes `key` that of a row, and returns the length of its partition. It must be as the last call left it.
    #[inline]
    pub fn read_key(&mut self, row: usize, key: &mut Vec<u8>) -> Result<usize> {
        if !self.partition.1.contains(&row) {
            let (number, rows) = self.partition_of(row)?;
            key.clear();
            self.put_value(PARTITION_KEYS, number, key)?;
            self.partition = (number, rows, key.len());
        }
        key.truncate(self.partition.2);
        self.put_value(CLUSTERING_KEYS, row, key).map(|()| self.partition.2)
    }

    /// The first position in `range` of a section of keys whose value is not below `target`.
    fn search_section(
        &mut self,
        number: usize,
        range: Range<usize>,
        target: &[u8],
        probe: &mut Vec<u8>,
    ) -> Result<usize> {
        self.load(number)?;
        if let Some(numbers) = self.values(number).as_numbers().map_err(|_| self.malformed())? {
            return Ok(numbers.search(range, target));
        }
        let mut outcome = Ok(());
        let position = partition_point(range, |index| {
            probe.clear();
            self.buffers.sections[number].window.forget_walk(index);
            _ = self.put_value(number, index, probe).map_err(|error| outcome = Err(error));
            compare(probe, target).is_lt()
        });
        outcome.map(|()| position)
    }

    /// The position of the first row whose key is not below `key`.
    pub fn search(&mut self, key: &[u8]) -> Result<usize> {
        let mut probe = std::mem::take(&mut self.buffers.probe);
        let position = self.search_with(key, &mut probe);
        self.buffers.probe = probe;
        position
    }

    fn search_with(&mut self, key: &[u8], probe: &mut Vec<u8>) -> Result<usize> {
        let after = self.search_section(PARTITION_KEYS, 0..self.partitions, key, probe)?;
        // A key inside a partition sorts just after that partition's own key.
        let Some(before) = after.checked_sub(1) else { return Ok(0) };
        let rows = self.rows_of(before)?;
        probe.clear();
        self.put_value(PARTITION_KEYS, before, probe)?;
        match key.strip_prefix(&probe[..]) {
            Some(clustering) => self.search_section(CLUSTERING_KEYS, rows, clustering, probe),
            None => Ok(rows.end),
        }
    }

    /// The row at `key`, if there is one.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let position = self.search(key)?;
        if position == self.rows {
            return Ok(None);
        }
        let mut found = std::mem::take(&mut self.buffers.probe);
        let is_equal = self.read_key(position, &mut found).map(|_| compare(&found, key).is_eq());
        self.buffers.probe = found;
        if is_equal? { self.read_row(position).map(|()| Some(self.row())) } else { Ok(None) }
    }

    /// What [`read_row`](Self::read_row) has put together.
    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        &self.buffers.row
    }

    pub fn read_row(&mut self, row: usize) -> Result<()> {
        if !self.is_all_loaded {
            (0..self.buffers.section_count).try_for_each(|number| self.load(number))?;
            self.is_all_loaded = true;
        }
        put_row(&mut self.buffers, self.symbols.as_deref(), row).map_err(|_| self.malformed())
    }
}

#[inline(always)]
fn put_row(buffers: &mut Buffers, symbols: Option<&Symbols>, row: usize) -> Result<(), Malformed> {
    let Buffers { block, sections, section_count, row: out, .. } = buffers;
    let (fixed, columns) = sections[..*section_count].split_at_mut(FIRST_COLUMN);

    let flags = fixed[ROW_FLAGS].word(block, None, row)? as u8;
    let stamp = Stamp::from_parts(
        fixed[MICROS].word(block, None, row)?.cast_signed(),
        fixed[TICKS].word(block, None, row)?.cast_signed(),
    );
    out.clear();
    out.push(flags);
    out.extend_from_slice(&stamp.0.to_le_bytes());
    for (section, is_there) in [EXPIRIES, WRITTEN].into_iter().zip(RowHead::times_in(flags)) {
        if is_there {
            out.extend_from_slice(
                &fixed[section]
                    .word(block, None, row)?
                    .cast_signed()
                    .wrapping_add(stamp.millis().0)
                    .to_le_bytes(),
            );
        }
    }
    for column in columns.iter_mut().filter(|column| column.has(block, row)) {
        let header = &block[column.header.clone()];
        match header {
            &[tag] => out.push(tag),
            _ => out.extend_from_slice(header),
        }
        if column.flags & HAS_VALUES != 0 {
            let word = column.word(block, symbols, column.rank(block, row))?;
            let window = &column.window;
            if !header.is_empty() {
                put_varint(out, window.form.len_of(word) as u64 + 2);
            }
            window.form.put(word, &window.heap, out);
        }
    }
    Ok(())
}
